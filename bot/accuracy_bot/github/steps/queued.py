"""What the `report` step does when a run is queued: mark its commit, and free the GPUs."""

from collections.abc import Sequence
from itertools import islice

from accuracy_bot.github.client.api import PAGE_SIZE
from accuracy_bot.github.client.job import Job
from accuracy_bot.github.client.notes import Note
from accuracy_bot.github.client.objects import Pull, Run
from accuracy_bot.records.server_errors import Refusal
from accuracy_bot.report.escape import text

# Each push stops the work on the head before it. The second is for a push that GitHub ran nothing
# for, or whose job failed.
OLD_HEADS = 2


def on_queued(job: Job, trigger: Run) -> list[str]:
    """Gives the commits that the branch has just left."""
    source, branch = trigger.source
    if trigger.event == "merge_group":
        _set_pending(job, trigger)
    elif source and branch and (pulls := job.repository.pulls_from(source, branch, "all")):
        if any(pull.state == "open" for pull in pulls):
            _set_pending(job, trigger)
        commits: list[str] = []
        try:
            commits, running = _outdated(job, trigger, pulls)
            for run_id in running:
                job.repository.cancel(run_id)
        except Refusal as error:
            job.summarise(text(f"Outdated runs were not stopped. {error}"))
        return [commit for commit in commits if commit != trigger.head_sha]
    return []


def _set_pending(job: Job, trigger: Run) -> None:
    # This job can start after the one that reports on the run's end.
    run = job.repository.run(trigger.id)
    if run is None or (run.status == "completed" and not run.needs_approval):
        return
    # A run that waits changes no verdict: nobody may ever approve it.
    if run.needs_approval and job.statuses.history(run.head_sha).state not in (None, "pending"):
        return
    words = "Waiting for approval to run" if run.needs_approval else "Waiting for the results"
    seen = {(run.id, run.run_attempt): Note()}
    job.statuses.set(run.head_sha, "pending", words, seen, job.url_of(run.id))


def _outdated(job: Job, trigger: Run, pulls: Sequence[Pull]) -> tuple[list[str], list[int]]:
    """The latest commits that no longer need a report, and the unfinished runs and reruns."""
    # A merged commit keeps its run, whose report says what was merged.
    wanted = {pull.head.sha for pull in pulls if pull.state == "open" or pull.merged_at}
    if any(pull.state == "open" for pull in pulls):
        wanted.add(trigger.head_sha)
    filters = {"event": trigger.event, "branch": trigger.head_branch or ""}
    recent = islice(job.repository.find_runs(job.inputs.workflow, **filters), PAGE_SIZE)
    # A later run may be of a head that was pushed a moment ago.
    earlier = [run for run in recent if run.source == trigger.source and run.id < trigger.id]
    old = [run for run in earlier if run.head_sha not in wanted]
    commits = dict.fromkeys(run.head_sha for run in (trigger, *old) if run.head_sha not in wanted)
    latest = list(commits)[:OLD_HEADS]
    reruns = [run for commit in latest for run in _reruns(job, trigger, commit)]
    return latest, [run.id for run in old if run.status != "completed"] + reruns


def _reruns(job: Job, trigger: Run, commit: str) -> list[int]:
    """The commands in progress on a commit, unless they may be another pull request's."""
    unreported = [each.id for each in job.statuses.command_runs(commit) if not each.has_reported]
    if not unreported:
        return []
    runs = job.repository.find_runs(job.inputs.workflow, event=trigger.event, head_sha=commit)
    return unreported if all(run.source == trigger.source for run in runs) else []
