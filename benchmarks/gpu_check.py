"""The first thing to run on a GPU: doctor, the GPU tests, dpn107 and a slice of detection.

It uses the Python that runs it as it is, and downloads nothing.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results_file import load_results
from accuracy_bot.runner import machine
from benchmarks.harness import time_command

ROOT = Path(__file__).resolve().parent.parent
CORES_PER_STEP = 2
FIND_DEVICE = "from accuracy_bot.worker import device; print(device.best(), device.count('cuda'))"


def steps(device: str, gpus: int) -> dict[str, list[str]]:
    """Arguments for Python, with the longest step first."""
    on_device = ["--device", device]
    # A CPU takes minutes for a step of dpn107 at the usual batch, and has no fast float16.
    amp, batch = ("amp_bf16", 2) if device == "cpu" else ("amp_fp16", 8)
    dpn107 = ["-m", "accuracy_bot", "run", "dpn107", "--weights", "seeded", *on_device]
    dpn107 += ["--set", f"batch_size={batch}"]
    tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", "tests"]
    watched = [str(ROOT / "benchmarks/small_gpt.py"), *on_device]
    ranks = [*tests, "-m", "not slow", str(ROOT / "tests/worker/test_ranks.py")]
    return {
        **({"ranks over NCCL": ranks} if gpus > 1 else {}),
        f"dpn107, {amp} training": [*dpn107, "--mode", "training", "--dtype", amp],
        "dpn107, bfloat16 inference": [*dpn107, "--dtype", "bfloat16"],
        "GPU tests": [*tests, str(ROOT / "tests/worker/test_gpu.py")],
        "links": [*tests, str(ROOT / "tests/worker/test_links.py")],
        "watch": ["-m", "accuracy_bot", "watch", "--", sys.executable, *watched, "--steps", "20"],
        "GPU models": [*tests, str(ROOT / "tests/worker/test_gpu_models.py")],
        "detection": ["-m", "benchmarks.detection", "--slice", "--work", ".", *on_device],
        "doctor": ["-m", "accuracy_bot", "doctor", *on_device],
    }


def say(line: str) -> None:
    # With its newline in one write, or the lines of two threads run together.
    print(f"{line}\n", end="", flush=True)


def run_step(name: str, arguments: list[str], work: Path, env: dict) -> tuple[bool, str]:
    folder = work / re.sub(r"\W+", "-", name)
    shutil.rmtree(folder, ignore_errors=True)
    say(f"Starting {name}.")
    env = env | {"XDG_CACHE_HOME": str(folder / "cache")}
    code, seconds, host_mib = time_command([sys.executable, *arguments], folder, env, "output.txt")
    line = f"{'FAIL' if code else 'pass'}  {name}: {seconds:.0f} s, {host_mib:,.0f} MiB on the host"
    logs = "".join(log.read_text(errors="replace") for log in folder.rglob("*.log"))
    if peaks := re.findall(r"^Peak memory on (?!cpu)\S+ (\d+) MiB", logs, re.MULTILINE):
        line += f", {max(map(int, peaks)):,} MiB on the device"
    if (results := folder / "results.json").exists():
        for found in compare(load_results(results)).cases:
            if found.outcome and (worst := found.outcome.shown.worst) and worst.ratio:
                line += f". {found.outcome.status}, with an RMSE ratio of {worst.ratio:.2f}"
    if code:
        line += f"\n{(folder / 'output.txt').read_text(errors='replace')[-3000:]}"
    return not code, line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="default: the best that torch sees")
    parser.add_argument("--only", default="", help="run the steps whose name has this in it")
    parser.add_argument("--work", type=Path, default=Path("build/gpu-check"))
    arguments = parser.parse_args()
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = os.pathsep.join(str(Path(each).resolve()) for each in (ROOT, ROOT / "bot", *given))
    found = subprocess.check_output(
        [sys.executable, "-c", FIND_DEVICE], cwd=ROOT / "bot", text=True
    )
    best, gpus = found.split()[-2:]
    device, work = arguments.device or best, arguments.work.resolve()
    offered = steps(device, int(gpus) * (device == "cuda"))
    chosen = {name: step for name, step in offered.items() if arguments.only in name}
    if not chosen:
        parser.error(f"--only {arguments.only}: the steps are {'; '.join(offered)}")
    print(f"Checking {device}. The logs go in {work}.", flush=True)
    env = {"PYTHONPATH": paths, "TEST_DEVICE": device, "HF_HUB_OFFLINE": "1"}
    failures = 0
    with ThreadPoolExecutor(max(1, machine.cpu_count() // CORES_PER_STEP)) as pool:
        for step in as_completed(pool.submit(run_step, *e, work, env) for e in chosen.items()):
            passed, line = step.result()
            failures += not passed
            say(line)
    print(f"{len(chosen) - failures} of {len(chosen)} steps passed on {device}.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
