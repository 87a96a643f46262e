"""Times us beside PyTorch's harness, on the same models, weights and machine.

The harness loads only pretrained weights, so seeded ones are put in a private Hugging Face cache
and both sides load them from there. Graph caches are off for both. Each repetition starts with
empty caches, and runs each side cold and then warm.
"""

import argparse
import compileall
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import accuracy_bot
from accuracy_bot.runner import machine
from benchmarks.harness import Timed, check_copy, run_harness, run_ours

MODELS = {
    "inference": ["resnet18", "lcnet_050", "mobilenetv3_large_100", "deit_tiny_patch16_224"],
    "training": ["resnet18", "deit_tiny_patch16_224"],
}
# In a process of its own, since a child's peak memory starts from its parent's.
PUBLISH = """\
import pathlib, sys
import safetensors.torch
from benchmarks.detection import task_for
from accuracy_bot.runner.recipe import recipe_for
from accuracy_bot.worker.sources import timm
for name in sys.argv[2:]:
    model = timm.build(recipe_for(task_for(name, "inference", "float32", {}), "cpu")).model
    hub_id = model.pretrained_cfg["hf_hub_id"].replace("/", "--")
    repository, revision = pathlib.Path(sys.argv[1], "models--" + hub_id), "0" * 40
    for folder in ("refs", "snapshots/" + revision):
        (repository / folder).mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(revision)
    safetensors.torch.save_model(model, repository / "snapshots" / revision / "model.safetensors")
"""


def harness_suite(harness: Path, mode: str, folder: Path, env: dict, processes: int) -> Timed:
    started = time.monotonic()
    with ThreadPoolExecutor(processes) as pool:
        runs = list(
            pool.map(lambda m: run_harness(harness, m, mode, "float32", folder, env), MODELS[mode])
        )
    statuses = {model: status for run in runs for model, status in run.statuses.items()}
    return Timed(statuses, time.monotonic() - started, max(run.peak_mib for run in runs))


def outside_torch(run: Timed) -> float:
    """The share of all workers' time spent starting, building, comparing or idle."""
    workers = min(machine.cpu_count(), len(run.attempts))
    return 1 - sum(each.torch_seconds or 0 for each in run.attempts) / (workers * run.seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=Path, help="a copy of PyTorch's benchmarks/dynamo")
    parser.add_argument("--mode", choices=MODELS, default="inference")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--split-repeats", type=int, default=3, help="for the two-process harness")
    parser.add_argument("--work", type=Path, default=Path("build/speed"))
    arguments = parser.parse_args()
    harness, work, mode = arguments.harness.resolve(), arguments.work.resolve(), arguments.mode
    check_copy(harness, MODELS[mode])
    # An installed program has bytecode, which Python may be told not to save for a checkout.
    for source in (Path(accuracy_bot.__file__).parent, harness):
        compileall.compile_dir(source, quiet=2)
    subprocess.run([sys.executable, "-c", PUBLISH, work / "hub", *MODELS[mode]], check=True)
    env = {"HF_HUB_CACHE": str(work / "hub"), "HF_HUB_OFFLINE": "1"}

    def on_main(folder: Path) -> Timed:
        timed = run_ours(MODELS[mode], mode, "float32", folder, env)
        shutil.copy(folder / "results.json", work / "main.json")
        return timed

    def on_pr(folder: Path) -> Timed:
        baseline = ("--baseline", str(work / "main.json"))
        timed = run_ours(MODELS[mode], mode, "float32", folder, env, *baseline)
        if measured := [each.case.model for each in timed.attempts if not each.reused]:
            sys.exit(f"These did not give main's bits, though nothing changed: {measured}")
        return timed

    sides = {
        "ours, main": on_main,
        "ours, a PR that changes no output": on_pr,
        "harness": lambda folder: harness_suite(harness, mode, folder, env, 1),
        "harness, two processes": lambda folder: harness_suite(harness, mode, folder, env, 2),
    }
    runs: dict[tuple[str, str], list[Timed]] = defaultdict(list)
    for repeat in range(arguments.repeats):
        for side, run in list(sides.items())[: None if repeat < arguments.split_repeats else -1]:
            shutil.rmtree(work / "run", ignore_errors=True)
            for caches in ("cold", "warm"):
                runs[side, caches].append(timed := run(work / "run"))
                print(f"{side}, {caches}: {timed.seconds:.1f} s", file=sys.stderr, flush=True)

    print("| Side | Caches | Runs (s) | Median (s) | Speed-up | Peak MiB | Outside torch |")
    print("|---|---|---|--:|--:|--:|--:|")
    medians = {key: median(run.seconds for run in each) for key, each in runs.items()}
    for (side, caches), each in runs.items():
        outside = f"{median(map(outside_torch, each)):.0%}" if side.startswith("ours") else ""
        speed_up = medians["harness", caches] / medians[side, caches]
        print(
            f"| {side} | {caches} | {', '.join(f'{run.seconds:.0f}' for run in each)} "
            f"| {medians[side, caches]:.1f} | {speed_up:.2f} "
            f"| {max(run.peak_mib for run in each):,.0f} | {outside} |"
        )
    statuses = {tuple(sorted(run.statuses.items())) for each in runs.values() for run in each}
    print(f"\nStatuses: {statuses}")
    return int(len(statuses) > 1)


if __name__ == "__main__":
    sys.exit(main())
