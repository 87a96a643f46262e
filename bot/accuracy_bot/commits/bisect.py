"""`accuracy-bot bisect`: measures on this machine whichever commit the trail wants next."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from accuracy_bot.commits.measure import Commits, open_commits
from accuracy_bot.commits.revisions import History
from accuracy_bot.commits.search import shows_regression
from accuracy_bot.commits.trail import AT_GOOD_END, Range, Trail, follow
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Results, merge
from accuracy_bot.runner.request import Request
from accuracy_bot.suite.run import Progress


@dataclass(frozen=True)
class Bisected:
    # Oldest first, each with its short name and subject. With more than one, it is any of them.
    suspects: dict[str, str]
    skipped: list[str]
    measurements: int
    # The last suspect against the good commit.
    comparison: Comparison

    @property
    def first_bad(self) -> str | None:
        return next(iter(self.suspects)) if len(self.suspects) == 1 else None


def bisect(request: Request, good: str, bad: str, folder: Path, progress: Progress) -> Bisected:
    history = History()
    good, bad = history.commit("--good", good), history.commit("--bad", bad)
    fork_point = functools.cache(functools.partial(history.fork_point, good))
    between = Range(good, history.between(good, bad), fork_point)
    ends, told = {good: "good", bad: "bad"}, 0
    with open_commits(request, history, history.changed(good, bad), progress) as commits:
        taken = _Measurements(commits, folder, ends, progress)
        for commit, end in ends.items():
            progress.say(f"Checking the {end} end, {history.title(commit)}")
            taken.add(commit, None)
        while True:
            sought, trail = _worst_trail(between, taken.results)
            for commit, mark in list(trail.marks.items())[told:]:
                progress.say(f"{commit[:7]} is {mark}.")
            told = len(trail.marks)
            if not trail.wanted:
                break
            title = history.title(trail.wanted)
            progress.say(f"{len(trail.suspects):,} commits left. Trying {title}")
            taken.add(trail.wanted, None if trail.wanted in ends else sought.case.profile)
    if trail.obstacle in AT_GOOD_END:
        raise _not_good(good, sought)
    if trail.obstacle not in (None, "unmeasurable"):
        raise _not_bad(bad, sought.was_checked)
    last = compare(taken.results[trail.suspects[-1]], taken.results[good])
    return Bisected(
        {commit: history.title(commit) for commit in trail.suspects},
        [commit for commit, mark in trail.marks.items() if mark == "skipped"],
        taken.count,
        replace(last, cases=tuple(each for each in last.cases if each.case == sought.case)),
    )


class _Measurements:
    def __init__(
        self, commits: Commits, folder: Path, ends: Mapping[str, str], progress: Progress
    ) -> None:
        self._commits, self._folder, self._ends, self._progress = commits, folder, ends, progress
        self.results: dict[str, Results] = {}
        self.count = 0

    def add(self, commit: str, profile: str | None) -> None:
        out = self._folder / f"{self.count + 1}-{commit[:7]}.json"
        try:
            measured = self._commits.measure(commit, out, profile)
        except InputError as error:
            if commit in self._ends:
                raise InputError(f"At --{self._ends[commit]} {commit[:12]}: {error}") from None
            self._progress.say(f"At {commit[:7]}: {error}")
            measured = Results()
        else:
            self.count += 1
        # A case that this measurement lacks loses its earlier attempts, so it is not wanted again.
        earlier, cases = self.results.get(commit, Results()), measured.by_case()
        kept = [each for each in earlier.attempts if each.case in cases]
        self.results[commit] = merge([earlier.model_copy(update={"attempts": kept}), measured])


def _worst_trail(between: Range, measured: Mapping[str, Results]) -> tuple[CaseResult, Trail]:
    """Of the profile that is worst at the bad end, among those that the good end allows."""
    good, bad = measured[between.good], measured[between.bad]
    trails = [
        (each, follow(each.case, between, measured, may_repeat=True))
        for each in compare(bad, good).cases
    ]
    if not trails:
        raise _not_bad(between.bad, was_checked=False)

    def rank(pair: tuple[CaseResult, Trail]) -> tuple[bool, ...]:
        result, trail = pair
        has_good_end = trail.obstacle not in AT_GOOD_END
        return shows_regression(result), has_good_end, result.verdict == "fail", result.was_checked

    return max(trails, key=rank)


def _not_good(commit: str, result: CaseResult) -> InputError:
    why = f"{result.case.label} is not measured there"
    if outcome := result.baseline:
        what = "a finding" if outcome.passed and outcome.finding else f"the status {outcome.status}"
        why = f"{result.case.label} has {what} there"
    return InputError(f"--good {commit[:12]} is not good: {why}. Give an older commit.")


def _not_bad(commit: str, was_checked: bool) -> InputError:
    how = "passes, and does not drift" if was_checked else "is not measured"
    return InputError(
        f"--bad {commit[:12]} is not bad: the model {how}. Give the options that show the "
        "problem, or a later commit."
    )
