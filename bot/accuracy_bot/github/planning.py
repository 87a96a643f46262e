"""What the measuring jobs of a run are told to do, and where a job leaves its files."""

import json
import uuid
from pathlib import Path

from accuracy_bot.github.client.artifacts import (
    artifact_name,
)
from accuracy_bot.github.client.job import Job, Plan
from accuracy_bot.github.client.objects import Pull
from accuracy_bot.github.evidence.ancestors import recorded_ancestors
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import write_atomically
from accuracy_bot.store.baseline import HISTORY

# Enough recorded commits to reach every target, even one that is measured less often.
PLANNED_COMMITS = 3 * HISTORY


def plan_for(job: Job, pull: Pull) -> Plan:
    whole_suite = Plan(commit=pull.head.sha, cache_scope=f"pr-{pull.number}")
    merge_base = job.repository.merge_base(pull.base_revision, pull.head.sha)
    return pin(job, whole_suite, merge_base, pull.base.ref)


def announce(job: Job, planned: Plan, shards: int) -> None:
    job.output(
        plan=planned.model_dump_json(),
        commit=planned.commit,
        shards=json.dumps([f"{index + 1}/{shards}" for index in range(shards)]),
    )


def pin(job: Job, planned: Plan, base: str | None, branch: str) -> Plan:
    lineage = recorded_ancestors(job, base, branch) if base else []
    commits = [entry.commit for entry in lineage[:PLANNED_COMMITS]]
    return planned.model_copy(update={"store": job.data_branch.revision, "lineage": commits})


def given_plan(job: Job, step: str) -> Plan:
    if job.inputs.plan is None:
        raise InputError(f"The `{step}` step needs the `plan` input, from a planning step.")
    return job.inputs.plan


def leave_note(job: Job, artifact: str, words: str) -> None:
    """Upload an artifact whose name is what matters."""
    write_atomically(upload_folder(job, artifact) / "reason.txt", words)


def upload_folder(job: Job, name: str | None = None) -> Path:
    """Named before any work starts, so that a job that is cancelled still uploads."""
    inputs = job.inputs
    folder = Path(job.variable("RUNNER_TEMP")) / f"accuracy-results-{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    label = "-".join(filter(None, [job.variable("GITHUB_JOB"), inputs.target, inputs.shard]))
    job.output(artifact=name or artifact_name(label, job.attempt), folder=str(folder))
    return folder
