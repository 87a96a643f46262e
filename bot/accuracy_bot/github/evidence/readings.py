"""What one run measured, and whether any of it is missing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from accuracy_bot.github.client.artifacts import Probe, Stored, Uploads, read_uploads
from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.notes import Note, Outcome, has_failure, last_upload
from accuracy_bot.github.client.objects import Run
from accuracy_bot.github.client.statuses import CommandRun
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Results, merge
from accuracy_bot.records.settings import Case
from accuracy_bot.report.wording import count

_ENDINGS = {"cancelled": "was cancelled", "timed_out": "timed out", "skipped": "was skipped"}


@dataclass(frozen=True)
class Gap:
    """Why a run cannot be relied on, and what a later run must measure to make up for it."""

    run: int
    message: str
    # None stands for the whole suite.
    cases: frozenset[Case] | None
    is_running: bool = False
    # No result of the suite was ever made, so none can be lost.
    is_empty: bool = False
    # No run from before this makes up for it: its restart, or the upload of what is lost.
    since: datetime | None = None
    # GitHub no longer has results that it had, or may have had.
    is_lost: bool = False


@dataclass(frozen=True)
class Reading:
    """What one run uploaded."""

    run: int
    results: Results
    gap: Gap | None
    started: datetime | None = None
    files: Mapping[str, Stored] = field(default_factory=dict)
    # By attempt. `clean` means only that it was read whole: judging may yet make it `failed`.
    notes: Mapping[int, Note] = field(default_factory=dict)
    probes: Sequence[Probe] = ()

    @property
    def is_idle(self) -> bool:
        return self.gap is None and not self.results.plan and not self.results.attempts


def read_own_run(job: Job, commit: str) -> Reading:
    return _read(job.run_id, read_uploads(job.api, job.run_id, commit), None, is_full=True)


def read_suite(job: Job, run: Run, notes: Mapping[int, Note]) -> Reading:
    if run.needs_approval or run.status != "completed":
        return _running(run)
    if run.conclusion == "skipped" or (len(notes) == run.run_attempt and _only_idle(notes)):
        return Reading(run.id, Results(), None)
    uploads = read_uploads(job.api, run.id, run.head_sha)
    if not uploads.attempts and not uploads.was_skipped:
        # "Re-run all jobs" may have deleted them a moment ago.
        now = job.repository.run(run.id)
        if now and now.run_attempt > run.run_attempt:
            return read_suite(job, now, notes)
    ending = None if run.conclusion == "success" else _ENDINGS.get(run.conclusion or "", "failed")
    reading = _read(run.id, uploads, ending, is_full=True)
    if uploads.was_skipped and not (ending or uploads.attempts):
        reading = Reading(run.id, Results(), None)
    reading = _with_attempts(job, reading, uploads, range(1, run.run_attempt + 1), notes)
    return _dated(reading, run)


def read_command(job: Job, command: CommandRun, commit: str, notes: Mapping[int, Note]) -> Reading:
    uploads = read_uploads(job.api, command.id, commit)
    reading = _read(command.id, uploads, None, is_full=False)
    is_own = command.id == job.run_id
    # An attempt from before the first note was on another commit.
    first = min(notes, default=1)
    last = max([first, *notes, *uploads.attempts, job.attempt if is_own else 1])
    run = None
    if last > 1 or (reading.gap and not is_own):
        run = job.repository.run(command.id)
    if run and not is_own:
        last = max(last, run.run_attempt)
        is_restarted = last > 1 and notes.get(last, Note()).outcome == "seen"
        if run.status != "completed" and (is_restarted or not command.has_reported):
            return _running(run)
        if run.conclusion == "success" and not uploads.parts and not uploads.unusable:
            uploads = Uploads(unusable=["its artifacts are gone."])
            reading = _read(run.id, uploads, None, is_full=False)
    reading = _with_attempts(job, reading, uploads, range(first, last + 1), notes)
    started = command.started or (run.created_at if run else None)
    return replace(_dated(reading, run) if run else reading, started=started)


def _only_idle(notes: Mapping[int, Note]) -> bool:
    return {note.outcome for note in notes.values()} == {"idle"}


def _running(run: Run) -> Reading:
    state = "is waiting for approval" if run.needs_approval else "has not finished"
    # One that waits after an approved attempt is a re-run, which may have deleted results.
    is_empty = run.needs_approval and run.run_attempt == 1
    gap = Gap(run.id, f"Run {run.id} {state}.", None, True, is_empty)
    return _dated(Reading(run.id, Results(), gap, notes={run.run_attempt: Note()}), run)


def _dated(reading: Reading, run: Run) -> Reading:
    gap = reading.gap
    if gap and run.run_attempt > 1:
        gap = replace(gap, since=max(filter(None, [gap.since, run.run_started_at]), default=None))
    return replace(reading, gap=gap, started=run.run_started_at or run.created_at)


def _with_attempts(
    job: Job, reading: Reading, uploads: Uploads, attempts: range, notes: Mapping[int, Note]
) -> Reading:
    """Account for the artifacts that have expired or were deleted.

    "Re-run all jobs" deletes every earlier one. That loses nothing if they held no failure.
    """
    oldest = min(uploads.attempts, default=attempts[-1])
    read: Outcome = "seen" if uploads.unusable else "idle" if reading.is_idle else "clean"
    found: dict[int, Note] = {}
    lost: dict[int, Note] = {}
    for attempt in attempts:
        note, left = notes.get(attempt, Note()), uploads.attempts.get(attempt, Note())
        if attempt >= oldest:
            if left.artifacts < note.artifacts or (has_failure([note]) and not uploads.attempts):
                lost[attempt] = note
            else:
                found[attempt] = replace(left, outcome=read)
        elif note.outcome == "seen" and _ran_nothing(job, reading.run, attempt):
            found[attempt] = Note("idle")
        elif note.outcome in ("seen", "failed"):
            lost[attempt] = note
    if not lost:
        return replace(reading, notes=found)
    worst = max(lost, key=lambda attempt: has_failure([lost[attempt]]))
    what = {"failed": "had a failure", "seen": "was never reported"}.get(lost[worst].outcome)
    message = (
        f"Attempt {worst} of run {reading.run} {what or 'was reported'}, and results of it are "
        'gone: they expired or were deleted, as by "Re-run all jobs".'
    )
    if reading.gap and uploads.attempts:
        message = f"{reading.gap.message} {message}"
    gap = Gap(reading.run, message, None, since=last_upload(lost.values()), is_lost=True)
    return replace(reading, gap=gap, notes=found)


def _ran_nothing(job: Job, run_id: int, attempt: int) -> bool:
    # Approving a run can start its second attempt.
    earlier = job.repository.run(run_id, attempt)
    return bool(earlier and (earlier.needs_approval or earlier.conclusion == "startup_failure"))


def _read(run: int, uploads: Uploads, ending: str | None, *, is_full: bool) -> Reading:
    try:
        results = merge(uploads.parts)
    except InputError as error:
        results, uploads = Results(), Uploads(unusable=[str(error)])
    cases = results.by_case()
    missing = frozenset(case for case, attempts in cases.items() if not attempts)
    faults = list(_faults(uploads, len(missing)))
    if not faults and not ending:
        return Reading(run, results, None, files=uploads.files, probes=uploads.probes)
    message = " ".join([f"Run {run} {ending or 'is not complete'}.", *faults])
    # A rerun that uploaded nothing has lost nothing, so any later one makes up for it.
    is_unknown = not missing and (is_full or (uploads.unusable and not cases))
    is_empty = is_full and not uploads.parts and not uploads.unusable
    wanted = None if is_unknown or uploads.may_lack_a_target else missing or frozenset(cases)
    gap = Gap(run, message, wanted, False, is_empty)
    return Reading(run, results, gap, files=uploads.files, probes=uploads.probes)


def _faults(uploads: Uploads, missing: int) -> Iterator[str]:
    yield from (f"Not used: {reason}" for reason in uploads.unusable[:3])
    if len(uploads.unusable) > 3:
        yield f"Nor were {len(uploads.unusable) - 3} more artifacts."
    if not uploads.parts and not uploads.unusable:
        yield "It uploaded no results."
    if uploads.unfinished:
        yield f"{count(uploads.unfinished, 'job')} stopped early."
    if uploads.absent and not uploads.unusable:
        yield f"It has no artifact from {count(uploads.absent, 'job')}."
    if missing:
        yield f"It has no result for {count(missing, 'planned case')}."
