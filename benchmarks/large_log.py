"""Measures the time and peak memory of `accuracy-bot import` on a 500 MB log.

    .venv/bin/python benchmarks/large_log.py

Exits 1 if a model is lost, or if the import takes 200 MB of memory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from accuracy_bot.harness.entry import MAX_ENTRIES

SIZE = 500_000_000
MAX_MEMORY = 200_000_000
STAMP = "2026-08-01T10:00:00.0000000Z "
NOISE = (
    "W0801 10:00:00.000000 4242 torch/_inductor/utils.py:1436] [0/0] Not enough SMs to autotune",
    "\x1b[32m  triton_mm_17 0.0123 ms 98.2% BLOCK_K=32, BLOCK_M=64, num_warps=4\x1b[0m",
    '  File "torch/_dynamo/eval_frame.py", line 736, in compile_wrapper',
    "    buf12 = empty_strided_cuda((8, 64, 56, 56), (200704, 1, 3584, 64), torch.float16)",
    "        pass",
)
FAILURE = (
    "RMSE (res-fp64): 0.03100, (ref-fp64): 0.00900 and shape=torch.Size([64]). "
    "res.dtype: torch.float32, multiplier: 3.000000, tol: 0.010000",
    "Accuracy failed for key name stem.weight.grad",
    "fail_accuracy",
)


def stamped(*lines: str) -> str:
    return "".join(f"{STAMP}{line}\n" for line in lines)


def log(models: int, filler: str) -> Iterator[str]:
    for number in range(models):
        yield stamped(f"cuda train model_{number}")
        for _ in range(SIZE // models // len(filler) + 1):
            yield filler
        yield "\n" + stamped(*FAILURE)


def measure(name: str, models: int, filler: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "job.log"), Path(folder, "results.json")
        with path.open("w") as file:
            file.writelines(log(models, filler))
        start = time.perf_counter()
        command = [sys.executable, "-m", "accuracy_bot", "import", path, "--out", out]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        attempts = json.loads(out.read_text())["attempts"]
        found = sum("compiled_rmse" in attempt["tensors"] for attempt in attempts)
        print(
            f"{name}: {path.stat().st_size / 1e6:.0f} MB, {found:,} of {models:,} failures, "
            f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
            f"peak {peak / 1e6:.0f} MB"
        )
    return found == models and peak < MAX_MEMORY


if __name__ == "__main__":
    outcomes = [
        measure("a noisy job", 130, stamped(*NOISE)),
        measure("one endless line", 1, "#" * 65536),
        measure("the most models allowed", MAX_ENTRIES, "#" * 999 + "\n"),
    ]
    sys.exit(0 if all(outcomes) else 1)
