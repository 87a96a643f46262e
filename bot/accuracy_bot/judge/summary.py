"""An attempt with only its worst tensors: small enough to keep for good."""

from collections.abc import Collection

from accuracy_bot.judge.evidence import Evidence, recorded_limits
from accuracy_bot.judge.findings import excuse_for, findings_in
from accuracy_bot.judge.status import Assessment, assess
from accuracy_bot.records.results import Attempt, CloseLook
from accuracy_bot.records.settings import Limits, suite_limits
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.policy import RAISED_RATIO, RUNGS


def summarise(attempt: Attempt) -> Attempt:
    limits = recorded_limits(attempt)
    variants = [limits]
    if limits != suite_limits(attempt.case):
        # The worst under each tighter limit too, which later shows if an override is needed.
        variants += [
            limits.model_copy(update={"tolerance": tolerance, "small_tensor_multiplier": small})
            for tolerance in (*(r for r in RUNGS if r < limits.tolerance), limits.tolerance)
            for small in {False, limits.small_tensor_multiplier}
        ]
    judged = [assess(attempt, variant) for variant in variants]
    kept = {tensor.name: tensor for each in judged for tensor in _deciding(each)}
    look = attempt.close_look
    return attempt.model_copy(
        update={
            "complete": False,
            "call_hashes": (),
            "tensors": TensorTable(kept.values()),
            "first_call": TensorTable(),
            "close_look": look and _of_look(Evidence(attempt), look, kept),
        }
    )


def _deciding(judged: Assessment) -> list[Figures]:
    """The worst tensor and, if that alone would be excused, one that is not."""
    worst, evidence = judged.worst, judged.evidence
    if not (worst and judged.failing):
        return [worst] if worst else []
    blamed = (each for each in (worst, *judged.failing) if not excuse_for([worst, each], evidence))
    return [worst, next(blamed, worst)]


def _of_look(evidence: Evidence, look: CloseLook, judged: Collection[str]) -> CloseLook:
    """Of each call the highest ratios, and enough to find each kind of finding and failure."""
    attempt, steady_ratio = evidence.attempt, evidence.sensitivity.steady_ratio
    kept: dict[object, Figures] = {}
    for finding in findings_in(Evidence(attempt, Limits(tolerance=evidence.limits.tolerance))):
        if finding.tensor:
            kept.setdefault((finding.kind, finding.tensor.call), finding.tensor)
    for tensor in sorted(look.tensors, key=steady_ratio, reverse=True):
        is_raised = steady_ratio(tensor) > RAISED_RATIO
        if is_raised or tensor.call == look.main_call or attempt.status != "pass":
            kept.setdefault(tensor.call, tensor)
        if is_raised and tensor.envelope is not None:
            kept.setdefault(("steady", tensor.call), tensor)
        if attempt.status != "pass" and evidence.fails_rule(tensor):
            kept.setdefault(("fails", tensor.call), tensor)
        if attempt.status != "pass" and tensor.call == look.main_call and tensor.name in judged:
            kept["judged", tensor.name] = tensor
    tensors = {(each.call, each.name): each for each in kept.values()}
    return look.model_copy(update={"tensors": TensorTable(tensors.values())})
