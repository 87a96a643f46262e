"""Times `accuracy-bot history` on invented results: 65 models, two profiles and 200 commits.

.venv/bin/python benchmarks/history_page.py history.html
"""

import hashlib
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

from accuracy_bot.harness.presets import PRESETS, PYTORCH_PROFILES
from accuracy_bot.records.results import Attempt, Planned, Results
from accuracy_bot.records.results_file import save_results
from accuracy_bot.records.settings import Case, Limits
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.wire.figures import Figures

COMMITS = 200
MODELS = PRESETS["pytorch"].models + [f"my_model_{number:02}" for number in range(47)]
CASES = [
    Case(model=model, profile=profile, target="H100", device="cuda", **way)
    for model in MODELS
    for profile, way in PYTORCH_PROFILES.items()
]


def invent(number: int, commit: int) -> Attempt | None:
    """Steady noise, with a regression, a crash, a bump, a drift, a flaky case and a lost shard."""
    if commit in (57, 58) and number % 4 == 0:
        return None
    noise = random.Random(number * COMMITS + commit)
    ratio = random.Random(number).uniform(0.5, 1.3) * noise.uniform(0.97, 1.03)
    ratio *= {
        9: 14 if commit >= 171 else 1,
        15: 3.4 if commit >= 90 else 1,
        18: 1 + commit / 110,
        23: noise.uniform(2, 3.3),
        28: 40 if 120 <= commit < 131 else 1,
    }.get(number, 1)
    tolerance = 0.08 if number == 15 and commit >= 98 else 0.01
    tensor = Figures("head.weight", "bfloat16", (1000, 512), 0.004 * ratio, 0.004, close_at=1.0)
    status = "pass" if 0.004 * ratio <= 0.012 + tolerance / 10 else "fail_accuracy"
    crashes = (number == 4 and commit >= 160) or (commit == 140 and number % 2 == 1)
    return Attempt(
        case=CASES[number],
        status="fail_to_run" if crashes else status,
        error="RuntimeError: CUDA error: an illegal memory access" if crashes else None,
        created=datetime(2026, 6, 1, tzinfo=timezone.utc) + timedelta(hours=12 * commit),
        limits=Limits(tolerance=tolerance),
        environment={
            "triton": "3.6.0" if commit >= 90 else "3.5.1",
            "cudnn": "9.15" if commit >= 171 else "9.13",
            "timm": "1.0.32" if commit >= 30 else "1.0.31",
        },
        tensors=TensorTable([] if crashes else [tensor]),
    )


def main(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{commit}.json") for commit in range(COMMITS)]
        for commit, path in enumerate(files):
            attempts = filter(None, (invent(number, commit) for number in range(len(CASES))))
            results = Results(
                scope="suite",
                commit=hashlib.sha1(str(commit).encode()).hexdigest(),
                plan=[Planned(case=case) for case in CASES],
                attempts=list(attempts),
            )
            save_results(results, path)
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "accuracy_bot", "history", *files, "--html", page], check=True
        )
        seconds, cpu = time.perf_counter() - start, os.times().children_user
        print(f"{seconds:.1f} s ({cpu:.1f} s of CPU), {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
