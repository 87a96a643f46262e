"""Scores PyTorch's rule and ours on the same runs: planted faults, and harmless changes.

Each run is kept in the work folder, so a second call scores again without measuring.
"""

import argparse
import hashlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.records.config import Profile
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.records.results_file import load_results, save_results
from accuracy_bot.records.settings import Case, Settings, default_limits
from accuracy_bot.runner.machine import Device
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.pool import in_slots
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.session import Measured, open_session
from accuracy_bot.wire.links import LINKS
from benchmarks.detection_cases import CULPRITS, FAULTS, HARMLESS, MODELS, SLICE

ROOT = Path(__file__).resolve().parent.parent


def setup_file(work: Path, call: str) -> Path:
    path = work / f"fault_{hashlib.sha256(call.encode()).hexdigest()[:8]}.py"
    work.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"import runpy\n\nfaults = runpy.run_path({str(ROOT / 'benchmarks/faults.py')!r})\n"
        f"globals().update(faults)\n{call}\n"
    )
    return path.resolve()


def task_for(model: str, mode: str, dtype: str, change: dict, device: str = "cpu") -> Task:
    case = Case(model=model, profile=f"{mode}-{dtype}", device=device, mode=mode, dtype=dtype)
    settings = Settings(mode=mode, dtype=dtype, weights="seeded", **change)
    return Task(case, settings, default_limits(settings.mode))


def file_for(work: Path, task: Task) -> Path:
    return work / f"{task.slug}-{hashlib.sha256(repr(task).encode()).hexdigest()[:8]}.json"


def measure(work: Path, tasks: list[Task], mains: dict[Path, Task] | None = None) -> None:
    """`mains` gives, by a task's file, the measured task that is its baseline."""
    missing = {file_for(work, task): task for task in tasks if not file_for(work, task).exists()}
    if not missing:
        return
    seeded, kind = Profile(weights="seeded"), tasks[0].case.device
    request = Request(models=MODELS, forced=seeded, device=kind, cache_scope="benchmarks")

    def with_baseline(task: Task, device: Device) -> Measured:
        main = (mains or {}).get(file_for(work, task))
        attempts = load_results(file_for(work, main)).attempts if main else []
        # A fault stands for a change to the code, so the setting that plants it does not count.
        planted = main and main.settings.model_copy(update={"setup": task.settings.setup})
        baseline = Results(attempts=[a.model_copy(update={"settings": planted}) for a in attempts])
        return replace(session, request=replace(request, baseline=baseline)).measure(task, device)

    with open_session(request, work / "logs") as session:
        done = in_slots(session.slots, [*missing.values()], with_baseline)
        for number, (task, measured) in enumerate(done, 1):
            save_results(Results(attempts=measured.attempts), file_for(work, task))
            print(f"[{number}/{len(missing)}] {task.case.label}", file=sys.stderr)


class Scored(NamedTuple):
    label: str
    against_main: CaseResult
    alone: CaseResult
    # The largest rise of a tensor's error since main, if any counts as drift.
    growth: float

    @property
    def operators(self) -> str:
        found = self.alone.diagnosis
        return " in ".join(filter(None, [found.operator, found.part_of])) if found else ""

    @property
    def is_located(self) -> bool:
        given = (words for part, words in CULPRITS.items() if part in self.label)
        return any(word in self.operators for word in next(given, self.label.split("'")[1:2]))


def score(work: Path, label: str, task: Task, clean: Task, is_fault: bool) -> Scored:
    here, main = (load_results(file_for(work, each)) for each in (task, clean))
    attempt = here.attempts[0]
    if compare(main).verdict != "pass" or not attempt.complete:
        sys.exit(f"{task}: did not run as planned: {attempt.error}")
    if is_fault and attempt.outputs_hash == main.attempts[0].outputs_hash:
        sys.exit(f"{label} changes no bit of {task.case.label}, so it is no fault.")
    (found,), (alone,) = compare(here, main).cases, compare(here).cases
    return Scored(label, found, alone, found.growth.factor if found.growth else 0.0)


def table(title: str, rows: list[Scored]) -> None:
    print(
        f"\n| Model | Mode | Dtype | {title} | PyTorch | Against main | Alone | Growth | Operator |"
    )
    print(f"|{'---|' * 7}--:|---|")
    for row in rows:
        label, found, alone, growth = row
        case = found.case
        cells = [case.model.removeprefix("test_"), case.mode, case.dtype, f"`{label}`"]
        cells += [
            found.outcome.status,
            found.change,
            alone.verdict,
            f"{growth:,.1f}" * bool(growth),
            row.operators,
        ]
        print(f"| {' | '.join(cells)} |")


def links_in(attempts: list[Attempt]) -> str:
    links = [link for each in attempts if each.close_look for link in each.close_look.links or ()]
    parts = []
    for name in LINKS:
        found = [each for each in links if each.link == name]
        compared, total = sum(e.compared for e in found), sum(e.total for e in found)
        largest = max((each.excess for each in found), default=0)
        parts.append(f"{name} compared {compared:,} of {total:,}, with excess up to {largest:.2g}")
    return f"Links: {'; '.join(parts)}."


def summarise(faults: list[Scored], changes: list[Scored]) -> bool:
    """Prints the totals, and says whether they meet the project's targets."""
    is_met = True
    print()
    for dtype in ("float32", "16 bits"):
        rows = [
            row for row in faults if (row.alone.case.dtype == "float32") == (dtype == "float32")
        ]
        theirs = sum(row.alone.outcome.status != "pass" for row in rows)
        red = sum(row.against_main.verdict == "fail" for row in rows)
        drift = sum(row.against_main.change == "drift" for row in rows)
        alone = sum(row.alone.verdict != "pass" for row in rows)
        located = sum(row.is_located for row in rows)
        print(
            f"{dtype}: of {len(rows)} faults PyTorch's rule fails {theirs}. Against main {red} are "
            f"red and {drift} more are drift. With no baseline {alone} are not green, and "
            f"{located} name the operator."
        )
        is_met &= min(red, alone) >= (30 / 32 if dtype == "float32" else 0.9) * len(rows)
        is_met &= located >= 0.8 * len(rows)
    theirs = sum(row.alone.outcome.status != "pass" for row in changes)
    red = sum({row.against_main.verdict, row.alone.verdict} != {"pass"} for row in changes)
    drift = sum(row.against_main.change == "drift" for row in changes)
    print(
        f"Of {len(changes)} harmless changes PyTorch's rule fails {theirs}. With a baseline or "
        f"without, {red} are not green and {drift} are drift."
    )
    print(links_in([row.alone.outcome.shown.attempt for row in changes]))
    return is_met and not red


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/detection"))
    parser.add_argument("--adam", action="store_true", help="training alone, with CUDA's optimiser")
    parser.add_argument("--slice", action="store_true", help="a few rows that suit any device")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    work, adam, kind = arguments.work, arguments.adam, arguments.device.partition(":")[0]
    if kind != "cpu" and not arguments.slice:
        parser.error("some faults are in the CPU's code, so --device needs --slice")

    def task(way: list[str], change: dict, fault: str = "") -> Task:
        calls = "; ".join(filter(None, ["capturable_adam()" * adam, fault]))
        setup = {"setup": str(setup_file(work, calls))} if calls else {}
        return task_for(*way, change | setup | ({"optimizer": "adam"} if adam else {}), kind)

    def wanted(rows: list[tuple]) -> list[tuple]:
        rows = [row for row in rows if not arguments.slice or row in SLICE]
        return [row for row in rows if not adam or row[1] == "training"]

    faults = [(call, task(way, {}, call), task(way, {})) for *way, call in wanted(FAULTS)]
    changes = [
        (str(change.get("inductor_options", change)), task(way, change), task(way, {}))
        for *way, change in wanted(HARMLESS)
    ]
    rows = [*faults, *changes]
    measure(work, [clean for _, _, clean in rows])
    mains = {file_for(work, changed): clean for _, changed, clean in rows}
    measure(work, [changed for _, changed, _ in rows], mains)
    scored_faults = [score(work, *row, is_fault=True) for row in faults]
    scored_changes = [score(work, *row, is_fault=False) for row in changes]
    table("Fault", scored_faults)
    table("Change", scored_changes)
    return int(not summarise(scored_faults, scored_changes))


if __name__ == "__main__":
    sys.exit(main())
