"""The `measure` and `import` steps, which run beside the code under test."""

import subprocess
import sys
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from accuracy_bot.github.client.artifacts import (
    FINISHED_FILE,
    RESULTS_FILE,
    matrix_file,
    probe_name,
)
from accuracy_bot.github.client.job import INPUT_PREFIX, Job
from accuracy_bot.github.planning import (
    given_plan,
    upload_folder,
)
from accuracy_bot.github.steps.offer import write_baseline
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import write_atomically
from accuracy_bot.runner.children import child, terminate


def measure(job: Job) -> None:
    inputs, planned = job.inputs, given_plan(job, "measure")
    apart = probe_name("probed", planned.commit, inputs.target, job.attempt)
    folder = upload_folder(job, apart if planned.is_probe else None)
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
    _run(job, upload_folder(job), arguments, [])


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
    # On a cancel, the runner signals this process alone, and again a few seconds later.
    with child(lambda: subprocess.Popen(command, env=environment), terminate) as process:
        code = process.wait()
    # 1 is a failing case, which is for the report to judge: main may fail it too.
    if code not in (0, 1) or not out.is_file():
        raise InputError(f"`accuracy-bot {arguments[0]}` ended with code {code}. See above.")
    write_atomically(folder / FINISHED_FILE, "")
