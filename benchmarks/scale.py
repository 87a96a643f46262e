"""The bot at scale, against the fake GitHub of the tests, on generated figures.

python -m benchmarks.scale [large] [history]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timezone
from hashlib import sha256
from pathlib import Path

from accuracy_bot.github.client.job import DATA_BRANCH, FIGURES_REF
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.records.results_file import save_results
from accuracy_bot.records.settings import Limits, Settings
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.store.storage import Ref, Remote
from accuracy_bot.store.store import Store
from tests.builders import case, results
from tests.github.fake.hub import Hub
from tests.github.fake.server import serve
from tests.github.stage import Stage, start

SHARDS = 8
PROFILES = ("infer-fp32", "infer-bf16", "train-fp32", "train-amp")
ENVIRONMENT = {
    "python": "3.11.7",
    "torch": "2.15.0a0+git",
    "torch_file": "/home/runner/work/pytorch/pytorch/torch/__init__.py",
    "triton": "3.8.0",
    "cuda": "13.0",
    "cudnn": "91301",
    "driver": "580.82.07",
    "device": "NVIDIA H100 80GB HBM3",
    "timm": "1.0.32",
    "accuracy_bot": "0.1.0",
}
# Starts a command from a small process, so that this large one's memory is not counted.
USAGE = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)
"""
noise = random.Random(0)


def figures(count: int, fails: bool) -> TensorTable:
    """Every float column that the worker fills, at full precision."""

    def near(centre: float) -> list[float]:
        return [centre * (0.75 + noise.random() / 2) for _ in range(count)]

    compiled = near(1e-3)
    compiled[0] = 3.3e-3 if fails else compiled[0]
    return TensorTable.from_columns(
        {
            "name": [
                f"stages.{n // 300}.blocks.{n // 6}.conv{n % 6}.weight.grad" for n in range(count)
            ],
            "dtype": ["float32"] * count,
            "shape": [[64 << n % 4, 64, 3, 3] for n in range(count)],
            "compiled_rmse": compiled,
            "eager_rmse": near(1e-3),
            "reference_rms": near(0.5),
            "close_at": near(0.05),
            "zeros_close_at": near(2),
            "max_abs_diff": near(0.02),
            "mean_abs_diff": near(1e-3),
            "cosine": [1 - gap for gap in near(1e-5)],
        }
    )


def run(commit: str, models: int, tensors: int, failing_every: int | None = None) -> Results:
    attempts = []
    for index in range(models * len(PROFILES)):
        fails = failing_every is not None and index % failing_every == 0
        model, profile = divmod(index, len(PROFILES))
        attempts.append(
            Attempt(
                case=case(f"model_{model}", PROFILES[profile], target="NVIDIA H100 80GB HBM3"),
                status="fail_accuracy" if fails else "pass",
                commit=commit,
                created=datetime.now(timezone.utc),
                settings=Settings(),
                limits=Limits(),
                environment=ENVIRONMENT | {"torch": ENVIRONMENT["torch"] + commit[:7]},
                weights_hash=sha256(b"weights %d" % index).hexdigest(),
                inputs_hash=sha256(b"inputs %d" % index).hexdigest(),
                outputs_hash=noise.randbytes(32).hex(),
                seconds=noise.uniform(20, 200),
                torch_seconds=noise.uniform(20, 200),
                log=f"results.logs/model_{model}-{PROFILES[profile]}.log",
                complete=tensors > 1,
                tensors=figures(tensors, fails),
            )
        )
    return results(*attempts, commit=commit, scope="suite")


def configure(hub: Hub, models: int) -> str:
    names = ", ".join(f"model_{index}" for index in range(models))
    profiles = ", ".join(f"{name}: {{}}" for name in PROFILES)
    return hub.push("main", {CONFIG_PATH: f"models: [{names}]\nprofiles: {{{profiles}}}\n"})


def open_store(hub: Hub, scratch: Path) -> Store:
    remote = Remote(f"file://{hub.git_dir}", "unused", scratch)
    return Store(
        Ref(remote, DATA_BRANCH, keep_history=True), Ref(remote, FIGURES_REF, keep_history=False)
    )


def timed(label: str, arguments: list[str], environment: dict[str, str], code: int) -> None:
    started = time.perf_counter()
    command = [sys.executable, "-c", USAGE, sys.executable, "-m", "accuracy_bot", *arguments]
    printed = subprocess.check_output(command, env=os.environ | environment)
    ended, cpu, peak = map(float, printed.split())
    assert ended == code
    print(f"{label}: {time.perf_counter() - started:.1f} s ({cpu:.1f} s of CPU), {peak:.2f} GB")


def report(stage: Stage, number: int, head: Results, label: str) -> None:
    """The Action's whole report step: download, judge, render and post."""
    shards = [head.model_copy(update={"attempts": head.attempts[n::SHARDS]}) for n in range(SHARDS)]
    event = {"workflow_run": stage.measure(number, *shards)}
    job = stage.hub.start_run("accuracy-report.yml", "workflow_run")
    stage.hub.requests.clear()
    timed(label, ["github", "report"], stage.environment(job, "report", event), 0)
    state, comment = stage.seen(number)
    assert state == "failure" and "against merge base" in comment
    print(f"  {len(stage.hub.requests)} API requests; {comment.splitlines()[2]}")


def large(stage: Stage, folder: Path) -> None:
    main = run(configure(stage.hub, 250), 250, 1500)
    open_store(stage.hub, folder / "scratch").add(main, datetime.now(timezone.utc))
    number = stage.open_pull()
    head = run(stage.head(number), 250, 1500, failing_every=10)
    paths = [folder / "head.json", folder / "main.json"]
    for each, path in zip((head, main), paths, strict=True):
        save_results(each, path)
    print(f"1,000 cases of 1,500 tensors: {paths[0].stat().st_size / 1e6:.0f} MB a side")
    timed("accuracy-bot report", ["report", str(paths[0]), "--baseline", str(paths[1])], {}, 1)
    report(stage, number, head, f"The report step, {SHARDS} shards")


def history(stage: Stage, folder: Path) -> None:
    hub, store = stage.hub, open_store(stage.hub, folder / "scratch")
    hub.clock -= 365 * 86400
    for day in range(1, 366):
        hub.clock += 86400
        # A summary keeps the worst tensor, so it is as large for one as for 1,500.
        is_reported = day in (1, 365)
        daily = run(configure(hub, 65), 65, 2 if is_reported else 1)
        store.add(daily, datetime.fromtimestamp(hub.clock, timezone.utc))
        if is_reported:
            number = stage.open_pull(f"day-{day}")
            head = run(stage.head(number), 65, 2, failing_every=100)
            report(stage, number, head, f"The report step on day {day}, 260 cases, {SHARDS} shards")
    for state in ("as pushed", "after git gc"):
        size = int(hub.git("rev-list", "--objects", "--disk-usage", DATA_BRANCH))
        print(f"A year of daily history for 260 cases, {state}: {size / 1e6:.1f} MB")
        hub.git("gc", "--quiet")


if __name__ == "__main__":
    parts = {"large": large, "history": history}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, serve(Path(scratch) / "hub") as served:
            parts[name](start(served, Path(scratch) / "jobs"), Path(scratch))
