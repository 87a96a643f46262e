"""Runs our command and a copy of PyTorch's harness, for the benchmarks that compare them."""

import csv
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from accuracy_bot.records.results import Attempt
from accuracy_bot.records.results_file import load_results
from accuracy_bot.wire.sources import bare_name, source_of


@dataclass(frozen=True)
class Timed:
    statuses: dict[str, str]
    seconds: float
    # Of the largest single process.
    peak_mib: float
    attempts: tuple[Attempt, ...] = ()


def check_copy(harness: Path, models: list[str]) -> None:
    for name in ("timm_models.py", "timm_models.yaml", "timm_models_list.txt"):
        if not (harness / name).is_file():
            sys.exit(f"{harness} has no {name}. Give the path of PyTorch's benchmarks/dynamo.")
    listed = (harness / "timm_models_list.txt").read_text().split()
    if missing := [model for model in models if model not in listed]:
        sys.exit(f"Add lines such as '{missing[0]} 8' to {harness}/timm_models_list.txt: {missing}")


def run_harness(
    harness: Path, model: str, mode: str, dtype: str, folder: Path, env: dict, *more: str
) -> Timed:
    script, model = harness / f"{source_of(model).suite}.py", bare_name(model)
    out = folder / f"{model}.csv"
    out.unlink(missing_ok=True)
    command = [sys.executable, script, "--accuracy", f"--{mode}", f"--{dtype}"]
    command += ["--backend", "inductor", "-d", "cpu", "--only", model, "--output", out, *more]
    caches = {
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"),
        "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    }
    _, seconds, peak = time_command(command, folder, env | caches, f"{model}.log")
    if not out.exists():
        sys.exit(f"The harness wrote no result. See {folder / model}.log.")
    statuses = {row["name"]: row["accuracy"] for row in csv.DictReader(out.read_text().split("\n"))}
    return Timed(statuses, seconds, peak)


def run_ours(
    models: list[str], mode: str, dtype: str, folder: Path, env: dict, *more: str
) -> Timed:
    out = folder / "results.json"
    out.unlink(missing_ok=True)
    command = [
        sys.executable,
        "-m",
        "accuracy_bot",
        "run",
        *models,
        "--mode",
        mode,
        "--dtype",
        dtype,
    ]
    command += ["--device", "cpu", "--cache-dir", folder / "cache", "--out", out, *more]
    _, seconds, peak = time_command(command, folder, env, "run.log")
    attempts = tuple(load_results(out).attempts)
    return Timed({each.case.model: each.status for each in attempts}, seconds, peak, attempts)


def time_command(command: list, folder: Path, env: dict, log_name: str) -> tuple[int, float, float]:
    """Its exit code, its seconds, and the peak MiB of its largest process."""
    # Inductor keeps its precompiled header under TMPDIR, so a cold run needs a new one.
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    env = {**os.environ, **env, "TMPDIR": str(folder / "tmp")}
    started = time.monotonic()
    with (folder / log_name).open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    return process.returncode, time.monotonic() - started, usage.ru_maxrss / 1024
