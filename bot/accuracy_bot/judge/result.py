"""What became of each case, and the verdict of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from accuracy_bot.judge import graph_breaks
from accuracy_bot.judge.differences import Difference
from accuracy_bot.judge.drift import Growth
from accuracy_bot.judge.findings.finding import Finding
from accuracy_bot.judge.status import Outcome
from accuracy_bot.judge.suggest import Refusal, Suggestion
from accuracy_bot.judge.unchecked import Unchecked
from accuracy_bot.judge.verdict import Change, Verdict
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.records.settings import Case
from accuracy_bot.wire.statuses import COMPILED_AND_COMPARED


@dataclass(frozen=True)
class CaseResult:
    """What became of one case."""

    case: Case
    change: Change
    verdict: Verdict
    outcome: Outcome | None = None
    baseline: Outcome | None = None
    advice: Suggestion | Refusal | None = None
    diagnosis: Diagnosis | None = None
    # Why the case was not measured or is flaky, or the reason given to skip or accept it.
    reason: str | None = None
    loosened: tuple[Difference, ...] = ()
    needs_loosening: bool = False
    # For `drift` and `worse`.
    growth: Growth | None = None
    # The finding that stands for the case, and why it is only a warning, if it is.
    finding: Finding | None = None
    waived: str | None = None
    unchecked: Unchecked | None = None
    # For a case with no baseline: main's case of the same model that is most like it.
    relative: Outcome | None = None

    @property
    def graph_breaks(self) -> tuple[int | None, int | None]:
        return graph_breaks.counts(self.outcome, self.baseline)

    @property
    def has_more_graph_breaks(self) -> bool:
        return graph_breaks.have_risen(self.outcome, self.baseline)

    @property
    def has_failed(self) -> bool:
        """By its status or by a finding, whoever is to blame."""
        has_finding = self.finding is not None and not self.waived
        return self.outcome is not None and (has_finding or not self.outcome.passed)

    @property
    def suggestion(self) -> Suggestion | None:
        return self.advice if isinstance(self.advice, Suggestion) else None

    @property
    def drift_unchecked(self) -> bool:
        """It passes here and on main, but the two cannot be compared more closely."""
        if self.change != "unchanged" or not (self.outcome and self.baseline):
            return False
        if self.outcome.shown.attempt.watched:
            return False
        return not self.outcome.shown.evidence.is_comparable_with(self.baseline.shown.evidence)

    @property
    def identical(self) -> bool | None:
        """Whether every attempt's outputs equal main's bit for bit. None if a side has none."""
        here, there = (
            {each.attempt.outputs_hash for each in side.assessments} - {None} if side else set()
            for side in (self.outcome, self.baseline)
        )
        return len(here | there) == 1 if here and there else None

    @property
    def is_newly_skipped(self) -> bool:
        main = self.baseline
        return self.change == "skipped" and main is not None and main.status != "pass_due_to_skip"

    @property
    def was_checked(self) -> bool:
        not_run = ("skipped", "not_measured", "not_checked")
        return self.outcome is not None and self.change not in not_run

    @property
    def was_compared(self) -> bool:
        assessments = self.outcome.assessments if self.outcome and self.was_checked else ()
        return any(each.status in COMPILED_AND_COMPARED for each in assessments)


@dataclass(frozen=True)
class Comparison:
    cases: tuple[CaseResult, ...]
    commit: str | None = None
    baseline_commit: str | None = None
    has_baseline: bool = False
    # Why the run as a whole cannot pass.
    problems: tuple[str, ...] = ()
    # Those of main's targets that this run left out, though it ran on another of them.
    dropped_targets: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        verdicts = {result.verdict for result in self.cases}
        if "fail" in verdicts:
            return "fail"
        is_whole = not self.problems and any(result.was_compared for result in self.cases)
        return "pass" if is_whole and "incomplete" not in verdicts else "incomplete"

    def verdict_despite(self, problems: Sequence[str]) -> Verdict:
        """The commit's verdict, given reasons why results may be missing. Any rules out a pass."""
        return "incomplete" if problems and self.verdict == "pass" else self.verdict
