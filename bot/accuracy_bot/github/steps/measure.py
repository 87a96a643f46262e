"""The `plan`, `measure` and `import` steps. The last two run beside the code under test."""

import contextlib
import json
import subprocess
import sys
import uuid
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from accuracy_bot.github.client.artifacts import (
    FINISHED_FILE,
    RESULTS_FILE,
    SKIPPED,
    artifact_name,
    matrix_file,
    probe_name,
)
from accuracy_bot.github.client.job import INPUT_PREFIX, Job, Plan
from accuracy_bot.github.client.objects import Pull
from accuracy_bot.github.evidence.ancestors import recorded_ancestors
from accuracy_bot.github.evidence.skips import why_idle, why_too_old
from accuracy_bot.github.steps.offer import write_baseline
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import write_atomically
from accuracy_bot.report.escape import text
from accuracy_bot.store.baseline import HISTORY

# Enough recorded commits to reach every target, even one that is measured less often.
PLANNED_COMMITS = 3 * HISTORY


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
    write_atomically(_upload_folder(job, artifact) / "reason.txt", words)


def measure(job: Job) -> None:
    inputs, planned = job.inputs, given_plan(job, "measure")
    apart = probe_name("probed", planned.commit, inputs.target, job.attempt)
    folder = _upload_folder(job, apart if planned.is_probe else None)
    baseline = folder.with_suffix(".baseline.json")
    write_baseline(job, planned, baseline)
    options = [
        *inputs.arguments,
        *(["--target", inputs.target] if inputs.target else []),
        *(f"--profile={profile}" for profile in planned.profiles),
        *([] if planned.diagnose else ["--shard", inputs.shard]),
        *("--python", inputs.python, "--baseline", str(baseline)),
        *("--commit", planned.commit, "--cache-scope", planned.cache_scope),
    ]
    _run(job, folder, ["diagnose" if planned.diagnose else "run", *options], planned.models)


def import_(job: Job) -> None:
    pull, planned = job.event.pull_request, job.inputs.plan
    commit = pull.head.sha if pull else job.variable("GITHUB_SHA")
    # No shell sees the input, so patterns are expanded here.
    words = [each for word in job.inputs.arguments for each in sorted(glob(word)) or [word]]  # noqa: PTH207
    arguments = ["import", *words, "--commit", planned.commit if planned else commit]
    _run(job, _upload_folder(job), arguments, [])


def _upload_folder(job: Job, name: str | None = None) -> Path:
    """Named before any work starts, so that a job that is cancelled still uploads."""
    inputs = job.inputs
    folder = Path(job.variable("RUNNER_TEMP")) / f"accuracy-results-{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    label = "-".join(filter(None, [job.variable("GITHUB_JOB"), inputs.target, inputs.shard]))
    job.output(artifact=name or artifact_name(label, job.attempt), folder=str(folder))
    return folder


def _run(job: Job, folder: Path, arguments: Sequence[str], models: Sequence[str]) -> None:
    out, shards = folder / RESULTS_FILE, int(job.inputs.shard.partition("/")[2])
    jobs = int(job.environment.get("ACCURACY_MATRIX_JOBS") or 1)
    write_atomically(folder / matrix_file(job.variable("GITHUB_JOB"), jobs, shards), "")
    environment = {k: v for k, v in job.environment.items() if not k.startswith(INPUT_PREFIX)}
    command = [
        sys.executable,
        "-I",
        "-m",
        "accuracy_bot",
        *arguments,
        "--out",
        str(out),
        "--",
        *models,
    ]
    code = _wait_for(subprocess.Popen(command, env=environment))
    # 1 is a failing case, which is for the report to judge: main may fail it too.
    if code not in (0, 1) or not out.is_file():
        raise InputError(f"`accuracy-bot {arguments[0]}` ended with code {code}. See above.")
    write_atomically(folder / FINISHED_FILE, "")


def _wait_for(process: "subprocess.Popen[bytes]") -> int:
    """On a cancel, the runner signals this process alone, and again a few seconds later."""
    try:
        return process.wait()
    except KeyboardInterrupt:
        # Only once, since a second signal would cut short its cleaning up.
        process.terminate()
        while process.returncode is None:
            with contextlib.suppress(KeyboardInterrupt):
                process.wait()
        raise
