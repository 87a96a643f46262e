"""Everything that has been measured on a commit, rebuilt from the runs that measured it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bot.github.artifacts import Uploads, read_uploads
from bot.github.job import Job
from bot.github.objects import Pull, Run
from bot.github.statuses import CommandRun
from bot.records.errors import InputError
from bot.records.results import Results, merge
from bot.records.settings import Case
from bot.report.wording import count

_ENDINGS = {"cancelled": "was cancelled", "timed_out": "timed out", "skipped": "was skipped"}


@dataclass(frozen=True)
class Gap:
    """Why a run cannot be relied on, and what a later run must measure to make up for it."""

    run: int
    message: str
    # None stands for the whole suite.
    cases: frozenset[Case] | None
    is_running: bool = False


@dataclass(frozen=True)
class Evidence:
    results: Results
    gaps: list[Gap]
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reading:
    """What one run uploaded."""

    run: int
    results: Results
    gap: Gap | None


def gather(job: Job, pull: Pull) -> Evidence:
    commit = pull.head.sha
    runs = job.repository.runs_of(pull, job.inputs.workflow)
    readings = [_read_full_run(job, run) for run in runs if run.conclusion != "skipped"]
    gaps = [] if readings else [Gap(0, "The suite has not been run on this commit.", None)]
    notices = []
    for command in job.statuses.command_runs(commit):
        reading = _read_command(job, command, commit)
        if command.task == "diagnose":
            if not reading.results.diagnoses and not (reading.gap and reading.gap.is_running):
                notices.append(f"Run {command.id} was to diagnose a failure, and gave no answer.")
            reading = Reading(command.id, Results(diagnoses=reading.results.diagnoses), None)
        readings.append(reading)
    readings.sort(key=lambda reading: reading.run)
    gaps += [reading.gap for reading in readings if reading.gap]
    gaps = [gap for gap in gaps if not _is_made_up_for(gap, readings)]
    results = Results(commit=commit)
    for reading in readings:
        try:
            results = merge([results, reading.results])
        except InputError as error:
            gaps.append(Gap(reading.run, f"Run {reading.run} is left out. {error}", None))
    return Evidence(results, gaps, notices)


def read_own_run(job: Job, commit: str) -> Reading:
    return _read(job.run_id, read_uploads(job.api, job.run_id, commit), None, is_full=True)


def _read_full_run(job: Job, run: Run) -> Reading:
    if run.needs_approval or run.status != "completed":
        return _running(run)
    uploads = read_uploads(job.api, run.id, run.head_sha)
    ending = None if run.conclusion == "success" else _ENDINGS.get(run.conclusion or "", "failed")
    return _read(run.id, uploads, ending, is_full=True)


def _read_command(job: Job, command: CommandRun, commit: str) -> Reading:
    uploads = read_uploads(job.api, command.id, commit)
    reading = _read(command.id, uploads, None, is_full=False)
    if reading.gap is None or command.id == job.run_id:
        return reading
    run = job.repository.run(command.id)
    if run and run.status != "completed" and not command.has_reported:
        return _running(run)
    if run and run.conclusion == "success" and not uploads.parts and not uploads.unusable:
        return _read(run.id, Uploads(unusable=["its artifacts are gone."]), None, is_full=False)
    return reading


def _running(run: Run) -> Reading:
    state = "is waiting for approval" if run.needs_approval else "has not finished"
    return Reading(run.id, Results(), Gap(run.id, f"Run {run.id} {state}.", None, True))


def _read(run: int, uploads: Uploads, ending: str | None, *, is_full: bool) -> Reading:
    try:
        results = merge(uploads.parts)
    except InputError as error:
        results, uploads = Results(), Uploads(unusable=[str(error)])
    cases = results.by_case()
    missing = frozenset(case for case, attempts in cases.items() if not attempts)
    faults = list(_faults(uploads, len(missing)))
    if not faults and not ending:
        return Reading(run, results, None)
    message = " ".join([f"Run {run} {ending or 'is not complete'}.", *faults])
    if missing:
        return Reading(run, results, Gap(run, message, missing))
    # A rerun that uploaded nothing has lost nothing, so any later one makes up for it.
    is_unknown = is_full or (uploads.unusable and not cases)
    return Reading(run, results, Gap(run, message, None if is_unknown else frozenset(cases)))


def _faults(uploads: Uploads, missing: int) -> Iterator[str]:
    yield from (f"Not used: {reason}" for reason in uploads.unusable[:3])
    if len(uploads.unusable) > 3:
        yield f"Nor were {len(uploads.unusable) - 3} more artifacts."
    if not uploads.parts and not uploads.unusable:
        yield "It uploaded no results."
    if uploads.unfinished:
        yield f"{count(uploads.unfinished, 'job')} stopped early."
    if missing:
        yield f"It has no result for {count(missing, 'planned case')}."


def _is_made_up_for(gap: Gap, readings: Sequence[Reading]) -> bool:
    later = [r.results for r in readings if r.run > gap.run and not r.gap and r.results.attempts]
    if any(results.scope in ("suite", "import") for results in later):
        return True
    measured = {attempt.case for results in later for attempt in results.attempts}
    return bool(later) and gap.cases is not None and gap.cases <= measured
