"""One case's bisection, replayed from whatever has been measured so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from accuracy_bot.commits.search import Mark, Search, mark_of, shows_regression
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.records.results import Results
from accuracy_bot.records.settings import Case

Obstacle = Literal[
    "unfinished",
    "unmeasurable",
    "good_end_unmeasurable",
    "bad_end_unmeasurable",
    "good_end_fails",
    "not_reproduced",
    "flaky",
]


@dataclass(frozen=True)
class Trail:
    last_good: str
    # Oldest first. The last is bad.
    suspects: Sequence[str]
    # Why no commit is named.
    obstacle: Obstacle | None = None
    # The commit to measure next.
    wanted: str | None = None


def follow(case: Case, line: Sequence[str], measured: Mapping[str, Results]) -> Trail:
    """`line` runs from the good commit to the bad one. One that did not build has no attempts."""
    good, *commits = line
    if untried := [end for end in (good, line[-1]) if end not in measured]:
        return Trail(good, commits, "unfinished", untried[0])
    reference = _only(case, measured[good])

    def judge(commit: str) -> CaseResult:
        case_results = compare(_only(case, measured[commit]), reference).cases
        return case_results[0] if case_results else CaseResult(case, "not_measured", "incomplete")

    sought = judge(line[-1])
    if obstacle := _check_ends(judge(good), sought):
        return Trail(good, commits, obstacle)
    search = Search({commit: [parent] for parent, commit in pairwise(line)})
    while (commit := search.next()) and commit in measured:
        search.mark(commit, _mark(judge(commit), sought))
    suspects = search.suspects
    last_good = line[line.index(suspects[0]) - 1]
    if commit:
        return Trail(last_good, suspects, "unfinished", commit)
    return Trail(last_good, suspects, "unmeasurable" if suspects[1:] else None)


def _only(case: Case, results: Results) -> Results:
    attempts = [each for each in results.attempts if each.case == case]
    return Results(policy=results.policy, attempts=attempts)


def _check_ends(good: CaseResult, bad: CaseResult) -> Obstacle | None:
    if not bad.was_checked:
        return "bad_end_unmeasurable"
    if not good.was_checked:
        return "good_end_unmeasurable"
    if _is_flaky(good) or _is_flaky(bad):
        return "flaky"
    if not shows_regression(bad):
        return "not_reproduced"
    return "good_end_fails" if _is_as_bad(good, bad) or not good.was_compared else None


def _mark(result: CaseResult, sought: CaseResult) -> Mark:
    mark = "skipped" if _is_flaky(result) else mark_of(result, sought)
    return "good" if mark == "bad" and not _is_as_bad(result, sought) else mark


def _is_as_bad(result: CaseResult, sought: CaseResult) -> bool:
    """A commit that only brings a warning is not the one that broke the case."""
    worsened = ("new_failure", "worse")
    if sought.baseline and not sought.baseline.passed and sought.change in worsened:
        return result.change in worsened
    if sought.outcome and not sought.outcome.passed:
        return bool(result.outcome and not result.outcome.passed)
    return result.has_failed if sought.has_failed else shows_regression(result)


def _is_flaky(result: CaseResult) -> bool:
    return bool(result.outcome and result.outcome.passes and result.outcome.failures)
