"""Find the first commit at which a case fails, has a finding or drifts."""

from dataclasses import dataclass, replace
from pathlib import Path

from accuracy_bot.commits.measure import Commits, open_commits
from accuracy_bot.commits.revisions import History
from accuracy_bot.commits.search import Mark, Search, mark_of, shows_regression
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Results, merge
from accuracy_bot.runner.request import Request
from accuracy_bot.suite.run import Progress
from accuracy_bot.wire.statuses import SUPERSEDED

MAX_ATTEMPTS = 3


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
    search = Search(history.between(good, bad))
    with open_commits(request, history, history.changed(good, bad), progress) as commits:
        steps = _Steps(commits, folder)
        progress.say(f"Checking the good end, {history.title(good)}")
        steps.check_good_end(good)
        progress.say(f"Checking the bad end, {history.title(bad)}")
        steps.check_bad_end(bad)
        forks: dict[str, Mark] = {good: "good"}
        while commit := search.next():
            progress.say(f"{len(search.suspects):,} commits left. Trying {history.title(commit)}")
            mark = _mark(steps, commit, progress)
            if mark == "bad" and (fork := history.fork_point(good, commit)):
                if fork not in forks:
                    progress.say(f"Checking where its branch began, {history.title(fork)}")
                    forks[fork] = _mark(steps, fork, progress)
                if forks[fork] != "good":
                    progress.say(f"{commit[:7]} may only lack a fix that the good end has.")
                    mark = "good"
            search.mark(commit, mark)
    suspects = {commit: history.title(commit) for commit in search.suspects}
    return Bisected(suspects, search.skipped, steps.count, steps.judge(search.suspects[-1]))


def _mark(steps: "_Steps", commit: str, progress: Progress) -> Mark:
    try:
        mark = steps.try_commit(commit)
    except InputError as error:
        mark = "skipped"
        progress.say(f"At {commit[:7]}: {error}")
    progress.say(f"{commit[:7]} is {mark}.")
    return mark


class _Steps:
    def __init__(self, commits: Commits, folder: Path) -> None:
        self._commits, self._folder = commits, folder
        self._results: dict[str, Results] = {}
        self._good = Results()
        # The bad end's worst case, which is the one to follow.
        self._sought: CaseResult | None = None
        # Two runs of one commit have disagreed, so one that passes proves little.
        self._is_flaky = False
        self.count = 0

    def check_good_end(self, commit: str) -> None:
        self._measure_end("--good", commit)
        while any(map(_is_doubtful, self.judge(commit).cases)):
            self._measure_end("--good", commit)
        self._good = self._results[commit]
        case_results = self.judge(commit).cases
        if not any(map(_is_sound, case_results)):
            raise _already_bad(commit, case_results[0] if case_results else None)

    def check_bad_end(self, commit: str) -> None:
        for attempt in range(MAX_ATTEMPTS):
            self._measure_end("--bad", commit)
            case_results = self.judge(commit).cases
            regressed = [each for each in case_results if shows_regression(each)]
            new = [each for each in regressed if self._was_sound(each)]
            if regressed and not new:
                raise _already_bad(self._good.commit or "", regressed[0])
            self._sought = max(new, key=lambda each: each.verdict == "fail", default=None)
            # Twice at least, to learn whether it always shows.
            if attempt and self._sought and not _is_doubtful(self._sought):
                break
        if self._sought is None or self._sought.outcome is None:
            how = (
                "passes, and does not drift"
                if any(map(_is_sound, case_results))
                else "is not measured"
            )
            raise InputError(
                f"--bad {commit[:12]} is not bad: the model {how}. Give the options that show the "
                "problem, or a later commit."
            )
        self._is_flaky = _varies(self._sought)

    def try_commit(self, commit: str) -> Mark:
        assert self._sought
        for _ in range(MAX_ATTEMPTS):
            self._measure(commit)
            if not (case_results := self.judge(commit).cases):
                return "skipped"
            mark = mark_of(case_results[0], self._sought)
            self._is_flaky |= _varies(case_results[0])
            if not (_is_doubtful(case_results[0]) or (self._is_flaky and mark == "good")):
                break
        return mark

    def judge(self, commit: str) -> Comparison:
        comparison = compare(self._results[commit], self._good if self._good.attempts else None)
        if self._sought is None:
            return comparison
        followed = (each for each in comparison.cases if each.case == self._sought.case)
        return replace(comparison, cases=tuple(followed))

    def _was_sound(self, result: CaseResult) -> bool:
        return any(f.case == result.case and _is_sound(f) for f in compare(self._good).cases)

    def _measure_end(self, option: str, commit: str) -> None:
        try:
            self._measure(commit)
        except InputError as error:
            raise InputError(f"At {option} {commit[:12]}: {error}") from None

    def _measure(self, commit: str) -> None:
        profile = self._sought.case.profile if self._sought else None
        out = self._folder / f"{self.count + 1}-{commit[:7]}.json"
        measured = self._commits.measure(commit, out, profile)
        self._results[commit] = merge([self._results.get(commit, Results()), measured])
        self.count += 1


def _is_sound(result: CaseResult) -> bool:
    return result.was_compared and not shows_regression(result)


def _is_doubtful(result: CaseResult) -> bool:
    """Whether one more attempt could change its outcome."""
    outcome = result.outcome
    if outcome is None or len(outcome.assessments) >= MAX_ATTEMPTS or outcome.finding:
        return False
    if outcome.status in (*SUPERSEDED, "worker_fail"):
        return len(outcome.assessments) == 1
    return outcome.passes_needed is not None and outcome.failures < 2


def _varies(result: CaseResult) -> bool:
    assessments = result.outcome.assessments if result.outcome else ()
    return len({(each.status, each.attempt.outputs_hash) for each in assessments}) > 1


def _already_bad(commit: str, result: CaseResult | None) -> InputError:
    why = "it does not have the model"
    if result and (outcome := result.baseline or result.outcome):
        what = "a finding" if outcome.passed and outcome.finding else f"the status {outcome.status}"
        why = f"{result.case.label} has {what} there"
    elif result:
        why = f"{result.case.label} is not measured there"
    return InputError(f"--good {commit[:12]} is not good: {why}. Give an older commit.")
