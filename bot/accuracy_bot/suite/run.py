"""Measure a suite, writing results as it goes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from accuracy_bot.diagnose.flow import investigate
from accuracy_bot.diagnose.symptom import symptom_of
from accuracy_bot.judge.compare import compare, policy_of
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.records.results import Attempt, Planned, Policy, Results
from accuracy_bot.records.results_file import check_replaceable
from accuracy_bot.report.wording import count
from accuracy_bot.runner import shards
from accuracy_bot.runner.journal import Journal
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.pool import measure_all
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.session import Measured, Session, open_session

DIAGNOSED_FAILURES = 3
DIAGNOSIS_SECONDS = 300


class Progress(Protocol):
    def say(self, message: str) -> None: ...
    def expect(self, cases: int) -> None: ...
    def started(self, task: Task) -> None: ...
    def ended(self, task: Task, attempts: Sequence[Attempt]) -> None: ...


def logs_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}.logs")


def run_suite(
    request: Request,
    out: Path,
    progress: Progress,
    resume: bool = True,
    loaded: set[str] | None = None,
) -> Results:
    """`loaded` gets the path of every file that the workers read."""
    check_replaceable(out)
    with open_session(request, logs_folder(out)) as session:
        plan, own = _split(session)
        policy = policy_of(request.config)
        stated = None if policy == Policy() else policy
        start = Results(scope=session.scope, commit=session.commit, policy=stated, plan=plan)
        journal = Journal(out, session, start)
        journal.begin(resume)
        done = {attempt.case for attempt in journal.results.attempts}
        if done:
            progress.say(
                f"Resuming an interrupted run: {len(done)} of {len(own)} already measured."
            )
        _measure(session, [task for task in own if task.case not in done], journal, progress)
        if request.baseline:
            _confirm_failures(session, journal, progress)
            _diagnose_failures(session, journal, progress)
        if loaded is not None:
            loaded.update(journal.files)
        return journal.finish()


def judge_own_part(
    results: Results, shard: tuple[int, int] | None, baseline: Results | None
) -> Comparison:
    """What `report` would say, without the cases that are left to other shards."""
    comparison = compare(results, baseline)
    if shard is None:
        return comparison
    own = {planned.case for planned in results.plan if planned.shard == _shard_name(shard)}
    return replace(comparison, cases=tuple(f for f in comparison.cases if f.case in own))


def needs_attention(
    results: Results, shard: tuple[int, int] | None, baseline: Results | None
) -> bool:
    """Whether this run's verdict is not a pass. A shard answers only for its own cases."""
    comparison = judge_own_part(results, shard, baseline)
    if shard is None:
        return comparison.verdict != "pass"
    return any(result.verdict != "pass" for result in comparison.cases)


def _split(session: Session) -> tuple[list[Planned], list[Task]]:
    """The plan of every shard, and this shard's tasks with the longest first."""
    tasks, shard = session.tasks, session.request.shard
    index, total = shard or (1, 1)
    seconds = shards.durations(tasks, session.request.baseline)
    assigned = shards.assign(seconds, total)
    plan = [
        Planned(case=task.case, shard=_shard_name(shard and (number, total)))
        for task, number in zip(tasks, assigned, strict=True)
    ]
    own = [tasks[each] for each in shards.longest_first(seconds) if assigned[each] == index]
    if not session.request.baseline:
        # Other shards have other caches, so this can decide only the order.
        own.sort(key=lambda task: -session.cache.durations.get(task.slug, math.inf))
    return plan, own


def _new_failures(session: Session, journal: Journal) -> list[CaseResult]:
    case_results = compare(journal.results, session.request.baseline).cases
    return [result for result in case_results if result.change in ("new_failure", "flaky")]


def _confirm_failures(session: Session, journal: Journal, progress: Progress) -> None:
    """Measure each new failure again in a fresh process, and once more if that ties the vote."""
    for attempts_so_far in (1, 2):
        doubtful = {
            result.case
            for result in _new_failures(session, journal)
            if (outcome := result.outcome)
            # No attempt outvotes a finding, which further inputs have confirmed already.
            and not (outcome.passed and result.finding)
            and len(outcome.assessments) == attempts_so_far
            and (attempts_so_far == 1 or outcome.passes_needed == 1)
        }
        if doubtful:
            progress.say(f"Confirming {count(len(doubtful), 'new failure')}.")
            _measure(session, [t for t in session.tasks if t.case in doubtful], journal, progress)


def _diagnose_failures(session: Session, journal: Journal, progress: Progress) -> None:
    case_results = compare(journal.results, session.request.baseline).cases
    changed = ("new_failure", "flaky", "worse")
    suspects = [
        result
        for result in case_results
        if (result.change == "drift" or (result.change in changed and result.verdict == "fail"))
        and symptom_of(result)
    ]
    # First where it decides whether to offer a bump, then where it decides whether drift is a bug.
    suspects.sort(key=lambda each: (each.suggestion is None, each.change != "drift"))
    for result in suspects[:DIAGNOSED_FAILURES]:
        progress.say(f"Diagnosing {result.case.label}.")
        diagnosis, _ = investigate(session, result, DIAGNOSIS_SECONDS, thorough=False)
        journal.add_diagnosis(diagnosis)
        progress.say(f"{result.case.label}: {diagnosis.cause}. {diagnosis.evidence[0]}")


def _shard_name(shard: tuple[int, int] | None) -> str | None:
    return f"{shard[0]}/{shard[1]}" if shard else None


def _measure(session: Session, tasks: Sequence[Task], journal: Journal, progress: Progress) -> None:
    # Together, since each addition writes the whole file again.
    if skipped := [session.measure(task, session.slots[0]) for task in tasks if task.limits.skip]:
        journal.add(Measured([each for measured in skipped for each in measured.attempts]))
    rest = [task for task in tasks if not task.limits.skip]
    progress.expect(len(rest))
    for task, measured in measure_all(session, rest, progress.started):
        journal.add(measured)
        progress.ended(task, measured.attempts)
