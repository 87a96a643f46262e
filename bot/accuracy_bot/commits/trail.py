"""One case's bisection, replayed from whatever has been measured so far.

It keeps no state, so `accuracy-bot bisect` can ask it in a loop, and a workflow once in each job.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from accuracy_bot.commits.search import Mark, Search, mark_of, shows_regression
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.records.results import Results
from accuracy_bot.records.settings import Case
from accuracy_bot.wire.statuses import SUPERSEDED

MAX_ATTEMPTS = 3
Obstacle = Literal[
    "unfinished",
    "unmeasurable",
    "good_end_unmeasurable",
    "bad_end_unmeasurable",
    "good_end_fails",
    "not_reproduced",
    "flaky",
]
AT_GOOD_END = ("good_end_unmeasurable", "good_end_fails")


@dataclass(frozen=True)
class Range:
    good: str
    # The commits after `good`, each after its parents. The last is bad.
    parents: Mapping[str, Sequence[str]]
    # Where a commit's branch left the good one's history. Empty if they share none.
    fork_point: Callable[[str], str]

    @classmethod
    def line(cls, commits: Sequence[str]) -> "Range":
        """From the good commit to the bad one, with no merges."""
        parents = {commit: [parent] for parent, commit in pairwise(commits)}
        return cls(commits[0], parents, lambda _: commits[0])

    @property
    def bad(self) -> str:
        return list(self.parents)[-1]


@dataclass(frozen=True)
class Trail:
    # Oldest first. The last is bad.
    suspects: Sequence[str]
    # Why no commit is named.
    obstacle: Obstacle | None = None
    # The commit to measure next.
    wanted: str | None = None
    marks: Mapping[str, Mark] = field(default_factory=dict)


def follow(
    case: Case, commits: Range, measured: Mapping[str, Results], may_repeat: bool = False
) -> Trail:
    """A commit that did not build has no attempts.

    With `may_repeat`, a commit is wanted again while another attempt could change its mark.
    Without it, attempts that disagree decide nothing.
    """
    replay = _Replay(case, commits, measured, may_repeat)
    search = Search(commits.parents)
    marks: dict[str, Mark] = {}
    try:
        if obstacle := replay.check_ends():
            return Trail(search.suspects, obstacle)
        while commit := search.next():
            marks[commit] = replay.mark(commit)
            search.mark(commit, marks[commit])
    except _Wanted as wanted:
        return Trail(search.suspects, "unfinished", wanted.commit, marks)
    return Trail(search.suspects, "unmeasurable" if search.suspects[1:] else None, marks=marks)


@dataclass
class _Wanted(Exception):
    """The replay has caught up with what is measured."""

    commit: str


class _Replay:
    def __init__(
        self, case: Case, commits: Range, measured: Mapping[str, Results], may_repeat: bool
    ) -> None:
        self._case, self._commits, self._may_repeat = case, commits, may_repeat
        self._measured = {commit: _only(case, each) for commit, each in measured.items()}
        # Two runs of one commit have disagreed, so one that passes proves little.
        self._has_varied = False

    def check_ends(self) -> Obstacle | None:
        first, last = self._commits.good, self._commits.bad
        good = self._judge(first)
        self._repeat_if(first, _is_doubtful(good))
        bad = self._judge(last)
        obstacle = self._obstacle(good, bad)
        if obstacle not in AT_GOOD_END:
            # Twice at least, to learn whether it always shows.
            is_first = len(self._measured[last].attempts) == 1
            self._repeat_if(last, is_first or _is_doubtful(bad) or obstacle == "not_reproduced")
        self._has_varied = _varies(bad)
        return obstacle

    def mark(self, commit: str) -> Mark:
        mark = self._own_mark(commit)
        fork = self._commits.fork_point(commit) if mark == "bad" else ""
        # A branch that did not begin good may only lack a fix that the good end has.
        if fork not in ("", self._commits.good) and self._own_mark(fork) != "good":
            return "good"
        return mark

    def _own_mark(self, commit: str) -> Mark:
        result, sought = self._judge(commit), self._judge(self._commits.bad)
        mark = "skipped" if self._is_unsettled(result) else mark_of(result, sought)
        if mark == "bad" and not _is_as_bad(result, sought):
            mark = "good"
        self._has_varied |= _varies(result)
        self._repeat_if(commit, _is_doubtful(result) or (self._has_varied and mark == "good"))
        return mark

    def _obstacle(self, good: CaseResult, bad: CaseResult) -> Obstacle | None:
        if not bad.was_checked:
            return "bad_end_unmeasurable"
        if not good.was_checked:
            return "good_end_unmeasurable"
        if self._is_unsettled(good) or self._is_unsettled(bad):
            return "flaky"
        if not shows_regression(bad):
            return "not_reproduced"
        return "good_end_fails" if _is_as_bad(good, bad) or not good.was_compared else None

    def _judge(self, commit: str) -> CaseResult:
        if commit not in self._measured:
            raise _Wanted(commit)
        judged = compare(self._measured[commit], self._measured[self._commits.good]).cases
        return judged[0] if judged else CaseResult(self._case, "not_measured", "incomplete")

    def _repeat_if(self, commit: str, would_help: bool) -> None:
        has_room = 0 < len(self._measured[commit].attempts) < MAX_ATTEMPTS
        if self._may_repeat and has_room and would_help:
            raise _Wanted(commit)

    def _is_unsettled(self, result: CaseResult) -> bool:
        outcome = result.outcome
        return bool(outcome and outcome.passes and outcome.failures and not self._may_repeat)


def _only(case: Case, results: Results) -> Results:
    attempts = [each for each in results.attempts if each.case == case]
    return Results(policy=results.policy, attempts=attempts)


def _is_as_bad(result: CaseResult, sought: CaseResult) -> bool:
    """A commit that only brings a warning is not the one that broke the case."""
    worsened, good = ("new_failure", "worse"), sought.baseline
    if good and (good.finding or not good.passed) and sought.change in worsened:
        return result.change in worsened
    return result.has_failed if sought.has_failed else shows_regression(result)


def _is_doubtful(result: CaseResult) -> bool:
    """Whether one more attempt could change its outcome."""
    outcome = result.outcome
    if outcome is None or outcome.finding:
        return False
    if outcome.status in (*SUPERSEDED, "worker_fail"):
        return len(outcome.assessments) == 1
    return outcome.passes_needed is not None and outcome.failures < 2


def _varies(result: CaseResult) -> bool:
    assessments = result.outcome.assessments if result.outcome else ()
    return len({(each.status, each.attempt.outputs_hash) for each in assessments}) > 1
