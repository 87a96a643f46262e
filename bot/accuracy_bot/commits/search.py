"""The search for the first bad commit, and what one measured commit tells it."""

from collections.abc import Mapping, Sequence
from typing import Literal

from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.standing import has_other_error
from accuracy_bot.judge.unchecked import machine_fault
from accuracy_bot.wire.statuses import COMPILED_AND_COMPARED

Mark = Literal["good", "bad", "skipped"]
# Each commit keeps a bit for every other.
MAX_COMMITS = 20_000


class Search:
    """Halves a history that may have merges."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        """The commits after the good one, each after its parents. The last is bad."""
        self._commits = list(parents)
        self._lineage: dict[str, int] = {}
        for index, commit in enumerate(self._commits):
            bits = 1 << index
            for parent in parents[commit]:
                bits |= self._lineage.get(parent, 0)
            self._lineage[commit] = bits
        self._suspected = self._lineage[self._commits[-1]]
        self.skipped: list[str] = []

    @property
    def suspects(self) -> list[str]:
        """Oldest first. The last is known to be bad."""
        return [each for index, each in enumerate(self._commits) if self._suspected >> index & 1]

    def mark(self, commit: str, mark: Mark) -> None:
        if mark == "skipped":
            self.skipped.append(commit)
        else:
            lineage = self._lineage[commit]
            self._suspected &= lineage if mark == "bad" else ~lineage

    def next(self) -> str | None:
        """None once no measurement can narrow the suspects."""
        suspects = self.suspects
        place = {each: (self._lineage[each] & self._suspected).bit_count() for each in suspects}
        holes = [place[each] for each in self.skipped if each in place]
        # Broken commits come in stretches, so each further one keeps the search further away.
        margin = 2 ** len(holes) // 2

        def cost(commit: str) -> tuple[int, int]:
            distance = min((abs(place[commit] - hole) for hole in holes), default=margin)
            return -min(distance, margin), abs(2 * place[commit] - len(suspects))

        untried = (each for each in suspects[:-1] if each not in self.skipped)
        return min(untried, key=cost, default=None)


def shows_regression(result: CaseResult) -> bool:
    """Against a good commit: it fails, has a finding or drifts, whether or not that blocks."""
    return result.has_failed or bool(
        result.finding or result.change in ("drift", "more_graph_breaks")
    )


def mark_of(result: CaseResult, at_bad_end: CaseResult) -> Mark:
    """A commit that breaks in another way than the bad end says nothing about that."""
    outcome, sought = result.outcome, at_bad_end.outcome
    if outcome is None or sought is None or result.change in ("skipped", "not_measured"):
        return "skipped"
    if outcome.status not in COMPILED_AND_COMPARED:
        if machine_fault(outcome.shown.attempt):
            return "skipped"
        is_same = outcome.status == sought.status and not has_other_error(outcome, sought)
        return "bad" if is_same else "skipped"
    # Drift that came and went is not the cause of a later failure.
    is_as_bad = _is_wrong(result) or not _is_wrong(at_bad_end)
    if shows_regression(result) and is_as_bad:
        return "bad"
    needs_figures = sought.passed and not sought.finding
    return "skipped" if result.unchecked or (needs_figures and result.drift_unchecked) else "good"


def _is_wrong(result: CaseResult) -> bool:
    return bool(result.finding or (result.outcome and not result.outcome.passed))
