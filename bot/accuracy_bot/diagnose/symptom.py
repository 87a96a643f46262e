"""What exactly is wrong in a case, so that experiments can tell whether it went away."""

import math
from dataclasses import dataclass, replace

from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.status import Assessment
from accuracy_bot.wire import jobs, policy
from accuracy_bot.wire.figures import CallName, Figures
from accuracy_bot.wire.statuses import CRASHES


@dataclass(frozen=True)
class Symptom:
    # The tensors that are wrong, and the worst of them. Neither, for a crash.
    suspects: tuple[Figures, ...] = ()
    tensor: str | None = None
    ratio: float = 1.0
    # Halfway, on a log scale, between the error seen and eager's.
    max_rmse: float | None = None
    # It is not PyTorch's rule that fails.
    is_drift: bool = False
    call: CallName | None = None
    kind: str | None = None

    @property
    def for_worker(self) -> jobs.Symptom:
        kinds = self.kind == "aliasing", self.kind == "side_effect"
        return jobs.Symptom(self.tensor, self.max_rmse, self.ratio, self.call, *kinds)

    def is_in(self, judged: Assessment) -> bool:
        if not self.is_drift or not judged.passed:
            return not judged.passed
        if self.kind not in (None, "error"):
            return any(finding.kind == self.kind for finding in judged.findings)
        found = judged.evidence.find(self.call, self.tensor or "")
        return found is not None and not (found.compiled_rmse or 0) <= (self.max_rmse or 0)


def symptom_of(result: CaseResult) -> Symptom | None:
    """None where there is nothing that experiments on the compiler could explain."""
    if (
        result.outcome is None
        or result.change == "not_checked"
        or result.outcome.shown.attempt.watched
    ):
        return None
    shown, finding = result.outcome.shown, result.finding
    if shown.status in CRASHES:
        return Symptom()
    evidence = shown.evidence
    if finding and finding.kind != "diagnosed" and (shown.passed or not evidence.is_pytorchs):
        if finding.tensor is None:
            return Symptom(is_drift=True, call=finding.call, kind=finding.kind)
        found = _around(finding.tensor, (finding.tensor,), result)
        return replace(found, is_drift=True, kind=finding.kind)
    if result.growth and shown.passed:
        return replace(
            _around(result.growth.tensor, (result.growth.tensor,), result), is_drift=True
        )
    if shown.worst is None or shown.passed or shown.status != "fail_accuracy":
        return None
    suspects = shown.failing
    if not evidence.is_pytorchs:
        # The envelope is that of the main call, which PyTorch's figures are not from.
        suspects = tuple(filter(evidence.fails_rule, evidence.of_main_call()))
    return _around(shown.worst, suspects, result)


def _around(tensor: Figures, suspects: tuple[Figures, ...], result: CaseResult) -> Symptom:
    assert result.outcome
    base, error = result.outcome.shown.evidence.sensitivity.base(tensor), tensor.compiled_rmse
    if not error or not math.isfinite(error + base):
        return Symptom(suspects, tensor.name, call=tensor.call)
    least, most = error * policy.MIN_SOUND_SHARE, error * policy.MAX_SOUND_SHARE
    sound = max(base, least, min(tensor.envelope or 0, most))
    sound = min(sound, max(tensor.eager_rmse or 0, most))
    return Symptom(suspects, tensor.name, error / sound, math.sqrt(error * sound), call=tensor.call)
