"""The `plan` step: whether to measure, and what."""

from accuracy_bot.github.client.artifacts import (
    SKIPPED,
)
from accuracy_bot.github.client.job import Job, Plan
from accuracy_bot.github.evidence.skips import why_idle, why_too_old
from accuracy_bot.github.planning import announce, leave_note, pin, plan_for
from accuracy_bot.records.errors import InputError
from accuracy_bot.report.escape import text


def plan(job: Job) -> None:
    pull = job.event.pull
    if pull is None:
        commit = job.variable("GITHUB_SHA")
        scope = "main" if job.is_trusted else f"run-{job.run_id}"
        planned = pin(job, Plan(commit=commit, cache_scope=scope), commit, job.branch or "")
        announce(job, planned, job.inputs.shards)
        return
    if reason := why_idle(job, pull):
        # Without this, the report could not tell this run from one that lost its results.
        leave_note(job, f"{SKIPPED}-attempt-{job.attempt}", reason)
        job.output(skip=reason)
        job.summarise(text(reason))
    elif problem := why_too_old(job, pull):
        raise InputError(problem)
    planned = plan_for(job, pull).model_copy(update={"may_reuse": True})
    # Even after a skip, since a workflow that does not read `skip` goes on to measure.
    announce(job, planned, job.inputs.shards)
