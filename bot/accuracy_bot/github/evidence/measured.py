"""Everything that has been measured on a commit, rebuilt from the runs that measured it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from accuracy_bot.github.client.artifacts import Probe, Stored
from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.notes import Note, has_failure, last_upload
from accuracy_bot.github.client.objects import Pull
from accuracy_bot.github.evidence.readings import (
    Gap,
    Reading,
    read_command,
    read_suite,
)
from accuracy_bot.github.evidence.runs import Runs, find_runs, recall
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Results, merge
from accuracy_bot.records.settings import Case
from accuracy_bot.report.rows import File


@dataclass(frozen=True)
class Evidence:
    results: Results
    gaps: list[Gap]
    notices: list[str] = field(default_factory=list)
    readings: Sequence[Reading] = ()
    # Whether every job of some run of the suite is known to have succeeded. A rerun's own report
    # cannot see that of its jobs.
    has_whole_suite: bool = False

    @property
    def probes(self) -> list[Probe]:
        return [probe for reading in self.readings for probe in reading.probes]

    def notes(self, blocking: Collection[Case]) -> dict[tuple[int, int], Note]:
        """What to remember of each attempt of each run, given the cases whose results block."""
        notes: dict[tuple[int, int], Note] = {}
        for reading in self.readings:
            has_failed = any(each.case in blocking for each in reading.results.attempts)
            for attempt, note in reading.notes.items():
                outcome = "failed" if has_failed and note.outcome != "idle" else note.outcome
                notes[reading.run, attempt] = replace(note, outcome=outcome)
        return notes


def gather(job: Job, pull: Pull, runs: Runs | None) -> Evidence:
    commit = pull.head.sha
    runs = runs or recall(job, find_runs(job, commit, pull.event), [pull])
    readings, gaps = _read_suites(job, pull, runs)
    has_whole_suite = any(each.results.attempts and not each.gap for each in readings)
    notices = []
    for command in runs.history.commands:
        reading = read_command(job, command, commit, runs.history.notes_on(command.id))
        if command.task == "diagnose":
            if not reading.results.diagnoses and not (reading.gap and reading.gap.is_running):
                notices.append(f"Run {command.id} was to diagnose a failure, and gave no answer.")
            diagnoses = Results(diagnoses=reading.results.diagnoses)
            reading = Reading(command.id, diagnoses, None, files=reading.files)
        readings.append(reading)
        gaps += [reading.gap] if reading.gap else []
    readings.sort(key=lambda reading: reading.run)
    left = []
    for gap in sorted(gaps, key=lambda gap: gap.run):
        if not _is_made_up_for(gap, readings):
            left.append(gap)
        elif gap.cases is None and has_failure(runs.history.notes_on(gap.run).values()):
            notices.append(f"Run {gap.run} had a failure, which may be missing from this report.")
    results = Results(commit=commit)
    for reading in readings:
        try:
            results = merge([results, reading.results])
        except InputError as error:
            left.append(Gap(reading.run, f"Run {reading.run} is left out. {error}", None))
    return Evidence(results, left, notices, readings, has_whole_suite)


def links(job: Job, files: Mapping[str, Stored]) -> dict[str, File]:
    return {
        key: File(each.path, f"{job.url_of(each.run)}/artifacts/{each.artifact}")
        for key, each in files.items()
    }


def _read_suites(job: Job, pull: Pull, runs: Runs) -> tuple[list[Reading], list[Gap]]:
    readings, gaps = [], [_gone(run, runs) for run in runs.gone]
    has_suite, approvals = False, []
    for run in (each for each in runs.suites if each.head_repository == pull.head.repo):
        reading = read_suite(job, run, runs.history.notes_on(run.id))
        readings.append(reading)
        gap = reading.gap
        # Another branch at this commit has moved on, or its pull request was closed.
        is_withdrawn = run.conclusion == "cancelled" and run.head_branch != pull.head.ref
        is_withdrawn &= not (gap and gap.is_lost)
        if gap and gap.is_empty and run.needs_approval:
            approvals.append(gap)
        elif not (reading.is_idle or (is_withdrawn and run.run_attempt == 1)):
            has_suite |= not (gap and gap.is_empty)
            gaps += [gap] if gap else []
    if has_suite or runs.gone:
        # On a fork even an edit of the title starts a run that waits, with nothing to add.
        return readings, [replace(gap, is_empty=False) for gap in gaps]
    words = "The suite has not been run on this commit, or its run has expired."
    never = Gap(0, words, None, is_empty=True)
    return readings, gaps + approvals or [never]


def _gone(run: int, runs: Runs) -> Gap:
    since = last_upload(runs.history.notes_on(run).values())
    return Gap(run, f"Run {run} has expired or was deleted.", None, since=since, is_lost=True)


def _is_made_up_for(gap: Gap, readings: Sequence[Reading]) -> bool:
    def is_later(reading: Reading) -> bool:
        if gap.since and reading.started and reading.started < gap.since:
            return False
        return reading.run > gap.run

    later = [r.results for r in readings if is_later(r) and not r.gap and r.results.attempts]
    if any(results.scope in ("suite", "import") for results in later):
        return True
    measured = {attempt.case for results in later for attempt in results.attempts}
    return bool(later) and gap.cases is not None and gap.cases <= measured
