"""Looks for false reds: a sound compiler must get no finding, on real models or awkward ones.

Each run is kept in the work folder, so a second call scores again without measuring.
"""

import argparse
import sys
from pathlib import Path

from accuracy_bot.harness.presets import PRESETS
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results_file import load_results
from accuracy_bot.report.notices import warnings
from accuracy_bot.runner.plan import Task
from benchmarks.architectures import TASKS
from benchmarks.awkward_models import CASES
from benchmarks.detection import ROOT, file_for, links_in, measure, task_for

SEEDS = (1337, 1, 2)
SMALL_BATCH = {"batch_size": 2}
# Six of PyTorch's models for each, chosen because they are quick on a CPU.
QUICK_TO_TRAIN = (
    "mobilenetv2_100",
    "visformer_small",
    "beit_base_patch16_224",
    "deit_base_distilled_patch16_224",
    "vit_base_patch16_siglip_256",
    "deit_tiny_patch16_224.fb_in1k",
)
HUGGING_FACE = (
    "DistilBertForMaskedLM",
    "ElectraForCausalLM",
    "GPT2ForSequenceClassification",
    "PLBartForCausalLM",
    "RobertaForCausalLM",
    "T5Small",
)
AWKWARD = f"{ROOT}/benchmarks/awkward_models.py"
GROUPS: dict[str, list[Task]] = {
    "awkward": [
        task_for(f"{AWKWARD}:{name}", mode, dtype, {"seed": seed})
        for seed in SEEDS
        for name, mode, dtype in CASES
    ],
    "awkward-16": [
        task_for(f"{AWKWARD}:{name}", mode, dtype, {})
        for dtype in ("bfloat16", "amp_bf16")
        for name, mode, usual in CASES
        if usual == "float32"
    ],
    "architectures": [
        task_for(f"{ROOT}/benchmarks/architectures.py:{name}", "training", "bfloat16", {})
        for name in TASKS
    ],
    "inference": [
        task_for(model, "inference", "float32", SMALL_BATCH) for model in PRESETS["pytorch"].models
    ],
    "training": [task_for(model, "training", "float32", SMALL_BATCH) for model in QUICK_TO_TRAIN],
    "bfloat16": [
        task_for(model, "inference", "bfloat16", SMALL_BATCH)
        for model in (*PRESETS["pytorch"].models, "dpn107")
    ],
    "amp": [
        *(task_for(m, "training", "amp_bf16", SMALL_BATCH) for m in (*QUICK_TO_TRAIN, "dpn107")),
        *(task_for(f"hf:{m}", "training", "amp_bf16", {"batch_size": 1}) for m in HUGGING_FACE),
    ],
}


def score(work: Path, group: str) -> bool:
    """Prints each case that is not plainly green, and says whether none has a finding."""
    findings = failures = unchecked = 0
    largest, attempts = 0.0, []
    for task in GROUPS[group]:
        (found,) = compare(load_results(file_for(work, task))).cases
        look = found.outcome.shown.attempt.close_look
        attempts.append(found.outcome.shown.attempt)
        findings += found.finding is not None
        failures += not found.outcome.passed
        unchecked += bool(found.unchecked or look is None or look.unfinished)
        excesses = map(found.outcome.shown.evidence.excess, look.tensors) if look else ()
        largest = max([largest, *excesses])
        notes = [found.finding and found.finding.message, found.reason, *warnings(found)]
        if found.verdict != "pass" or any(notes):
            label = f"{task.case.label.rpartition(':')[2]}, seed {task.settings.seed}"
            print(f"- {label}: {found.outcome.status}.", *filter(None, notes))
    print(
        f"{group}: of {len(GROUPS[group])} cases, {findings} have a finding, {failures} fail "
        f"PyTorch's rule and {unchecked} were not fully checked. The largest steady error is "
        f"{largest:.1f} times its envelope. {links_in(attempts)}",
        flush=True,
    )
    return not findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group", action="append", choices=GROUPS, help="default: all")
    parser.add_argument("--work", type=Path, default=Path("build/soundness"))
    arguments = parser.parse_args()
    groups = arguments.group or list(GROUPS)
    measure(arguments.work, [task for group in groups for task in GROUPS[group]])
    are_sound = [score(arguments.work, group) for group in groups]
    return int(not all(are_sound))


if __name__ == "__main__":
    sys.exit(main())
