"""Scores PyTorch's rule and ours on the same runs: planted faults, and harmless changes.

Each run is kept in the work folder, so a second call scores again without measuring.
"""

import argparse
import hashlib
import sys
from pathlib import Path

from benchmarks.detection_cases import FAULTS, HARMLESS, MODELS
from bot.judge.compare import Finding, compare
from bot.records.config import Profile
from bot.records.results import Results
from bot.records.results_file import load_results, save_results
from bot.records.settings import Case, Settings, default_limits
from bot.runner.plan import Task
from bot.runner.pool import measure_all
from bot.runner.request import Request
from bot.runner.session import open_session

ROOT = Path(__file__).resolve().parent.parent


def setup_file(work: Path, call: str) -> Path:
    path = work / f"fault_{hashlib.sha256(call.encode()).hexdigest()[:8]}.py"
    work.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"import runpy\n\nfaults = runpy.run_path({str(ROOT / 'benchmarks/faults.py')!r})\n"
        f"globals().update(faults)\n{call}\n"
    )
    return path.resolve()


def task_for(model: str, mode: str, dtype: str, change: dict) -> Task:
    case = Case(model=model, profile=f"{mode}-{dtype}", device="cpu", mode=mode, dtype=dtype)
    settings = Settings(mode=mode, dtype=dtype, weights="seeded", **change)
    return Task(case, settings, default_limits(settings.mode))


def file_for(work: Path, task: Task) -> Path:
    return work / f"{task.slug}-{hashlib.sha256(repr(task).encode()).hexdigest()[:8]}.json"


def measure(work: Path, tasks: list[Task]) -> None:
    missing = {file_for(work, task): task for task in tasks if not file_for(work, task).exists()}
    if not missing:
        return
    request = Request(
        models=MODELS, forced=Profile(weights="seeded"), device="cpu", cache_scope="benchmarks"
    )
    with open_session(request, work / "logs") as session:
        for number, (task, measured) in enumerate(measure_all(session, [*missing.values()]), 1):
            save_results(Results(attempts=measured.attempts), file_for(work, task))
            print(f"[{number}/{len(missing)}] {task.case.label}", file=sys.stderr)


def judge(work: Path, task: Task) -> Finding:
    clean = task_for(task.case.model, task.settings.mode, task.settings.dtype, {})
    here, main = (load_results(file_for(work, each)) for each in (task, clean))
    if main.attempts[0].status != "pass" or not here.attempts[0].complete:
        sys.exit(f"{task}: did not run as planned: {here.attempts[0].error}")
    if task.settings.setup and here.attempts[0].outputs_hash == main.attempts[0].outputs_hash:
        sys.exit(f"{task.settings.setup} changes no bit of {task.case.label}, so it is no fault.")
    return compare(here, main).findings[0]


def table(title: str, labels: list[str], findings: list[Finding]) -> None:
    print(f"\n| Model | Mode | Dtype | {title} | PyTorch | Ours | Growth |\n|{'---|' * 6}--:|")
    for label, finding in zip(labels, findings, strict=True):
        case, growth = finding.case, f"{finding.growth.factor:,.1f}" if finding.growth else ""
        print(
            f"| {case.model} | {case.mode} | {case.dtype} | `{label}` | {finding.outcome.status} "
            f"| {finding.change} | {growth} |"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/detection"))
    work = parser.parse_args().work
    faulty = [task_for(*way, {"setup": str(setup_file(work, call))}) for *way, call in FAULTS]
    harmless = [task_for(*each) for each in HARMLESS]
    clean = [task_for(*way, {}) for *way, _ in [*FAULTS, *HARMLESS]]
    measure(work, [*clean, *faulty, *harmless])
    faults, changes = ([judge(work, task) for task in tasks] for tasks in (faulty, harmless))
    table("Fault", [each[3] for each in FAULTS], faults)
    table("Change", [str(each[3].get("inductor_options", each[3])) for each in HARMLESS], changes)

    missed_by_torch = [finding for finding in faults if finding.outcome.passed]
    missed = [finding for finding in faults if finding.change == "unchanged"]
    print()
    for dtype in ("float32", "bfloat16"):
        total, theirs, ours = (
            sum(finding.case.dtype == dtype for finding in findings)
            for findings in (faults, missed_by_torch, missed)
        )
        print(f"{dtype}: of {total} faults PyTorch's rule misses {theirs}, and ours {ours}.")
        if dtype == "float32":
            flagged_share = 1 - ours / total
    failed_by_torch = sum(not finding.outcome.passed for finding in changes)
    false_failures = sum(f.verdict != "pass" and f.outcome.passed for f in changes)
    drifts = sum(finding.change == "drift" for finding in changes)
    print(
        f"Of {len(changes)} harmless changes PyTorch's rule fails {failed_by_torch}. "
        f"We fail {false_failures} more, and call {drifts} drift."
    )
    is_sensitive = flagged_share >= 0.95 and 2 * len(missed) <= len(missed_by_torch)
    return int(not (is_sensitive and not false_failures and drifts <= 1))


if __name__ == "__main__":
    sys.exit(main())
