"""From tensors to an attempt's status, and from attempts to a case's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from accuracy_bot.judge.differences import has_other_install
from accuracy_bot.judge.evidence import Evidence, is_judged_again, recorded_limits
from accuracy_bot.judge.findings import excuse_for, findings_in
from accuracy_bot.judge.findings.finding import Finding
from accuracy_bot.judge.rule import Check, Rule
from accuracy_bot.judge.unchecked import Unchecked, find_unchecked
from accuracy_bot.records.results import Attempt
from accuracy_bot.records.settings import Limits
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.policy import NEVER_OUTVOTED_LOAD
from accuracy_bot.wire.statuses import COMPARED, NOISY, PASSING, SUPERSEDED, VOTING, Status

UNRELATED_RUNS = (
    "Nothing shows that the runs are repeats of one case, so no pass outvotes a failure."
)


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
        return self.status in PASSING or self.excuse is not None

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.attempt, self.limits)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return findings_in(self.evidence)

    @cached_property
    def unchecked(self) -> tuple[Unchecked, ...]:
        return find_unchecked(self.evidence)

    @cached_property
    def excuse(self) -> str | None:
        """Why it is right, although it fails PyTorch's rule."""
        if self.status != "fail_accuracy" or self.findings or self.unchecked:
            return None
        return excuse_for(self.failing, self.evidence)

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
    elif len(counted) == len(passed) == 1:
        shown = passed[0]
    elif len(passed) > len(failed):
        shown = max(passed, key=lambda e: (bool(e.findings), e.status == "pass", e.load or 0))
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
    elif tensors_pass and is_judged_again(attempt, limits):
        status = "pass"
    if limits.non_deterministic and status in NOISY:
        return "pass"
    return status
