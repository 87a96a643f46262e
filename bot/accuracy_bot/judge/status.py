"""From tensors to an attempt's status, and from attempts to a case's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from accuracy_bot.judge.differences import has_other_install
from accuracy_bot.judge.findings import Finding, fails_rule, findings_in
from accuracy_bot.judge.rounding import bug_excess, steady_excess
from accuracy_bot.judge.rule import Check, Rule
from accuracy_bot.judge.unchecked import Unchecked, find_unchecked
from accuracy_bot.records.results import Attempt, CloseLook
from accuracy_bot.records.settings import Limits, Status, default_limits, suite_limits
from accuracy_bot.records.tensors import Figures, TensorTable
from accuracy_bot.wire.figures import MADE_UP
from accuracy_bot.wire.sensitivity import sensitivity
from accuracy_bot.wire.statuses import COMPARED, NOISY
from accuracy_bot.wire.statuses import PASSING as PASSING
from accuracy_bot.wire.statuses import SUPERSEDED as SUPERSEDED
from accuracy_bot.wire.statuses import VOTING as VOTING

NEVER_OUTVOTED_LOAD = 10
UNRELATED_RUNS = (
    "Nothing shows that the runs are repeats of one case, so no pass outvotes a failure."
)
# The tolerances that are ever suggested.
RUNGS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16)


@dataclass(frozen=True)
class Assessment:
    """An attempt under some limits."""

    attempt: Attempt
    limits: Limits
    status: Status
    worst: Figures | None = None
    load: float | None = None
    failing: tuple[Figures, ...] = ()

    @property
    def passed(self) -> bool:
        """By its status. Findings are judged on top of this."""
        return self.status in PASSING or self.is_adams_noise

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return findings_in(self.attempt, self.limits)

    @cached_property
    def unchecked(self) -> tuple[Unchecked, ...]:
        return find_unchecked(self.attempt)

    @cached_property
    def is_adams_noise(self) -> bool:
        """It fails PyTorch's rule, yet each step is right from the weights that it started with.

        Adam turns a rounding that flips a tiny gradient's sign into a full step the other way.
        """
        attempt, look = self.attempt, self.attempt.close_look
        if self.status != "fail_accuracy" or not look or look.unfinished or not attempt.settings:
            return False
        steps = [each for each in look.tensors if each.call not in MADE_UP]
        dtype = attempt.case.dtype
        # Overruling PyTorch takes more than the lack of a finding.
        if any(steady_excess(each, dtype) >= bug_excess(dtype) / 2 for each in steps):
            return False
        return (
            attempt.settings.optimizer != "sgd"
            and {each.call for each in steps} >= {"first", "second", "optimizer"}
            and not any(fails_rule(each, attempt, self.limits) for each in steps)
            and not (self.findings or self.unchecked)
        )

    @property
    def rule(self) -> Rule:
        return Rule.for_attempt(self.attempt, self.limits)

    @cached_property
    def blind_tensors(self) -> int:
        """How many tensors are so small that zeros would pass in their place."""
        passes_zeros = self.rule.passes_zeros
        return sum(passes_zeros(each) for each in self.attempt.tensors if each.reference_rms)

    @property
    def is_decisive(self) -> bool:
        """A failure that no number of passes can outvote."""
        if self.status == "fail_accuracy":
            return (self.load or 0) >= NEVER_OUTVOTED_LOAD
        return self.status not in (*VOTING, *SUPERSEDED)


@dataclass(frozen=True)
class Outcome:
    """A case's attempts on one commit, and what they add up to."""

    assessments: tuple[Assessment, ...]
    # The attempt whose figures stand for the case.
    shown: Assessment
    passes: int
    failures: int
    # How many more passes would win the vote. None if it is won, or cannot be.
    passes_needed: int | None = None
    # Imported runs that are not known to be repeats, of which some passed and some failed.
    is_mixed: bool = False

    @property
    def status(self) -> Status:
        return self.shown.status

    @property
    def passed(self) -> bool:
        return self.shown.passed

    @property
    def finding(self) -> Finding | None:
        """The worst finding that needs no baseline. No other attempt outvotes one."""
        return next((each.findings[0] for each in self.assessments if each.findings), None)

    @property
    def timeouts(self) -> int:
        return sum(each.status == "timeout" for each in self.assessments)

    @property
    def is_superseded(self) -> bool:
        return self.status in SUPERSEDED


def recorded_limits(attempt: Attempt) -> Limits:
    return attempt.limits or default_limits(attempt.case.mode)


def assess(attempt: Attempt, limits: Limits | None = None) -> Assessment:
    """Judge an attempt under `limits`, by default the ones that it recorded."""
    limits = limits or recorded_limits(attempt)
    rule = Rule.for_attempt(attempt, limits)
    worst, worst_check, failing = None, Check(True, -1.0), []
    bar = 0.0
    for tensor in attempt.tensors:
        # Most tensors neither fail nor beat the worst so far, and the whole rule is slow.
        if rule.is_surely_under(tensor, bar):
            continue
        check = rule.check(tensor)
        if not check.passed:
            failing.append(tensor)
        if (not check.passed, check.load) > (not worst_check.passed, worst_check.load):
            worst, worst_check = tensor, check
            bar = min(check.load, 1.0) if check.passed else 1.0
    status = _status(attempt, limits, tensors_pass=not failing)
    # A log may name a tensor and give no figure, which is unknown rather than hopeless.
    has_figures = worst and (attempt.complete or worst[3:] != Figures("")[3:])
    load = worst_check.load if has_figures else None
    return Assessment(attempt, limits, status, worst, load, tuple(failing))


def vote(assessments: Sequence[Assessment]) -> Outcome:
    """More than half of the attempts must pass, and some failures are never outvoted."""
    series: dict[str | None, list[Assessment]] = {}
    for each in assessments:
        series.setdefault(each.attempt.series, []).append(each)
    if len(series) > 1:
        return _worst_of([_count_votes(each) for each in series.values()], assessments)
    return _count_votes(assessments)


def _count_votes(assessments: Sequence[Assessment]) -> Outcome:
    counted = [each for each in assessments if each.status not in SUPERSEDED] or assessments[-1:]
    passed = [each for each in counted if each.passed]
    failed = [each for each in counted if not each.passed]
    needed = None
    if decisive := [each for each in failed if each.is_decisive]:
        shown = max(decisive, key=lambda each: (each.status != "fail_accuracy", each.load or 0))
    elif len(passed) > len(failed):
        shown = max(passed, key=lambda each: (each.status == "pass", each.load or 0))
    else:
        shown = max(failed, key=lambda each: each.load or 0)
        needed = len(failed) - len(passed) + 1 if shown.status == "fail_accuracy" else None
    return Outcome(tuple(assessments), shown, len(passed), len(failed), needed)


def _worst_of(outcomes: Sequence[Outcome], assessments: Sequence[Assessment]) -> Outcome:
    failed = [each.shown for each in outcomes if not each.passed]
    return Outcome(
        tuple(assessments),
        _count_votes(failed or [each.shown for each in outcomes]).shown,
        sum(each.passes for each in outcomes),
        sum(each.failures for each in outcomes),
        is_mixed=0 < len(failed) < len(outcomes),
    )


def as_recorded(attempts: Sequence[Attempt]) -> Outcome | None:
    """The outcome under each attempt's own limits, or None if nothing was measured."""
    usable = [assess(attempt) for attempt in attempts if not attempt.weights_unavailable]
    return vote(usable) if usable else None


def as_on_main(attempts: Sequence[Attempt]) -> Outcome | None:
    """A commit may be measured for weeks, and passes under an old torch say nothing of today's."""
    dated = [each for each in attempts if each.created and each.status not in SUPERSEDED]
    if dated:
        latest = max(dated, key=lambda each: each.created.timestamp() if each.created else 0)
        attempts = [each for each in attempts if not has_other_install(each, latest)]
    return as_recorded(attempts)


def summarise(attempt: Attempt) -> Attempt:
    """The attempt with only its worst tensors: small enough to keep for good."""
    limits = recorded_limits(attempt)
    variants = [limits]
    if limits != suite_limits(attempt.case):
        # The worst under each tighter limit too, which later shows if an override is needed.
        variants += [
            limits.model_copy(update={"tolerance": tolerance, "small_tensor_multiplier": small})
            for tolerance in (
                *(rung for rung in RUNGS if rung < limits.tolerance),
                limits.tolerance,
            )
            for small in {False, limits.small_tensor_multiplier}
        ]
    worst = (assess(attempt, variant).worst for variant in variants)
    tensors = TensorTable({tensor.name: tensor for tensor in worst if tensor}.values())
    look = attempt.close_look and _summarise_look(attempt, attempt.close_look, limits)
    return attempt.model_copy(
        update={
            "complete": False,
            "call_hashes": (),
            "tensors": tensors,
            "first_call": TensorTable(),
            "close_look": look,
        }
    )


def _summarise_look(attempt: Attempt, look: CloseLook, limits: Limits) -> CloseLook:
    """Of each call the highest ratios, and enough to find each kind of finding and failure."""
    noise = sensitivity(attempt.case.dtype)
    ranked = sorted(look.tensors, key=noise.steady_ratio, reverse=True)
    kept: dict[object, Figures] = {}
    for finding in findings_in(attempt, Limits(tolerance=limits.tolerance)):
        if finding.tensor:
            kept.setdefault((finding.kind, finding.tensor.call), finding.tensor)
    for tensor in ranked:
        is_needed = tensor.call == look.main_call or attempt.status != "pass"
        if is_needed or noise.steady_ratio(tensor) > noise.factor:
            kept.setdefault(tensor.call, tensor)
        if tensor.envelope is not None and noise.steady_ratio(tensor) > noise.factor:
            kept.setdefault(("steady", tensor.call), tensor)
        if attempt.status != "pass" and fails_rule(tensor, attempt, limits):
            kept.setdefault(("fails", tensor.call), tensor)
    tensors = {(each.call, each.name): each for each in kept.values()}
    return look.model_copy(update={"tensors": TensorTable(tensors.values())})


def _is_looser(limits: Limits, attempt: Attempt) -> bool:
    recorded = recorded_limits(attempt)
    names = ("tolerance", "small_tensor_multiplier", "cosine", "iou")
    return any(getattr(limits, name) > getattr(recorded, name) for name in names)


def _status(attempt: Attempt, limits: Limits, tensors_pass: bool) -> Status:
    status = attempt.status
    if status not in COMPARED:
        return status
    if limits.eager_not_deterministic:
        return "pass_due_to_skip"
    if attempt.eager_runs_differ:
        status = "eager_two_runs_differ"
    elif attempt.complete:
        status = "pass" if tensors_pass else "fail_accuracy"
    elif status == "fail_accuracy" and attempt.tensors and _is_looser(limits, attempt):
        # With only some tensors known, the status stands unless looser limits cover them.
        status = "pass" if tensors_pass else status
    if limits.non_deterministic and status in NOISY:
        return "pass"
    return status
