"""The runs that were made on a commit. GitHub's list of them is only one of the sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.notes import Note, join, reveal
from accuracy_bot.github.client.objects import Pull, Run
from accuracy_bot.github.client.statuses import CommandRun, History


@dataclass(frozen=True)
class Runs:
    """Those of every pull request that has the commit as its head."""

    # Of the workflow that measures the whole suite, as they are now.
    suites: list[Run]
    history: History
    # Those that have expired or were deleted, and may have had a failure.
    gone: list[int]


def find_runs(job: Job, commit: str, event: str) -> Runs:
    history, plan = job.statuses.history(commit), job.inputs.plan
    if job.event.issue and plan and job.run_id not in {each.id for each in history.commands}:
        # The status that announced this very run has expired.
        own = CommandRun(job.run_id, "diagnose" if plan.diagnose else "rerun", False)
        history = replace(history, commands=[*history.commands, own])
    return _find(job, commit, event, history)


def recall(job: Job, runs: Runs, pulls: Sequence[Pull]) -> Runs:
    """Add what only the comments of a commit's pull requests still know."""
    hidden = [
        reveal(pull.head.sha, job.comments.get(pull.number, "report"))
        for pull in pulls
        if pull.event == "pull_request"
    ]
    notes = join(runs.history.notes, *hidden)
    if notes == runs.history.notes:
        return runs
    return _find(job, pulls[0].head.sha, pulls[0].event, replace(runs.history, notes=notes))


def _find(job: Job, commit: str, event: str, history: History) -> Runs:
    trigger = job.event.workflow_run
    found = job.repository.find_runs(job.inputs.workflow, event=event, head_sha=commit)
    listed = {run.id: run for run in found}
    noted = {run for run, _ in history.notes} - {command.id for command in history.commands}
    suites, gone, commands = [], [], list(history.commands)
    for run_id in sorted({*listed, *noted, *([trigger.id] if trigger else [])}):
        run, notes = listed.get(run_id), history.notes_on(run_id) or {1: Note()}
        outcomes = {note.outcome for note in notes.values()}
        if trigger and run_id == trigger.id:
            run = job.repository.run(run_id) or trigger
        # The list can be behind on a run's state. One that did nothing is not worth a request.
        elif not (run and (run.conclusion == "skipped" or outcomes == {"idle"})):
            run = job.repository.run(run_id)
        if run is None:
            gone += [run_id] if outcomes & {"seen", "failed"} else []
        elif (run.workflow, run.event, run.head_sha) == (job.inputs.workflow, event, commit):
            suites.append(run)
        elif run.event == "issue_comment":
            # The status that announced it has expired. Only that one tells of a diagnosis.
            commands.append(CommandRun(run_id, "rerun", "seen" not in outcomes, run.created_at))
    return Runs(suites, replace(history, commands=commands), gone)
