"""The runs that were made on a commit. GitHub's list of them is only one of the sources."""

from dataclasses import dataclass

from bot.github.job import Job
from bot.github.objects import Run
from bot.github.statuses import History


@dataclass(frozen=True)
class Runs:
    """Those of every pull request that has the commit as its head."""

    # Of the workflow that measures the whole suite, as they are now.
    suites: list[Run]
    history: History
    # Those that had a failure, and that someone has deleted.
    deleted: list[int]


def find_runs(job: Job, commit: str, event: str) -> Runs:
    history, trigger = job.statuses.history(commit), job.event.workflow_run
    found = job.repository.find_runs(job.inputs.workflow, event=event, head_sha=commit)
    listed = {run.id: run for run in found}
    noted = {run for run, _ in history.notes} - {command.id for command in history.commands}
    suites, deleted = [], []
    for run_id in sorted({*listed, *noted, *([trigger.id] if trigger else [])}):
        run, notes = listed.get(run_id), history.notes_on(run_id)
        if trigger and run_id == trigger.id:
            run = job.repository.run(run_id) or trigger
        # The list can be behind on a run's state. One that did nothing is not worth a request.
        elif not (run and (run.conclusion == "skipped" or set(notes.values()) == {"idle"})):
            run = job.repository.run(run_id)
        if run is None:
            deleted += [run_id] if "failed" in notes.values() else []
        elif (run.workflow, run.event, run.head_sha) == (job.inputs.workflow, event, commit):
            suites.append(run)
    return Runs(suites, history, deleted)
