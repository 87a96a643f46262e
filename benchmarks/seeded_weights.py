"""Checks that seeded weights leave the accuracy check able to see.

For each model, one eager forward pass in float64 and one in bfloat16, on the same rounded
weights and input. Zeros must fail in place of the output, and bfloat16's error should be small.
"""

import argparse
import sys
from pathlib import Path

import torch

from accuracy_bot.harness.model_list import read_model_list
from accuracy_bot.harness.presets import PRESETS
from accuracy_bot.judge.rule import Rule
from accuracy_bot.runner.recipe import recipe_for
from accuracy_bot.worker.runs import figures
from accuracy_bot.worker.runs.subject import build
from accuracy_bot.worker.runs.trial import Call, Trial
from benchmarks.detection import task_for

MAX_RELATIVE_ERROR = 0.05
# Of PyTorch's list of 65, this share must be under the error limit, dpn107 among them.
MIN_SHARE = 56 / 65


def measure(model: str, batch_size: int, device: str) -> tuple[float, float, bool]:
    recipe = recipe_for(
        task_for(model, "inference", "bfloat16", {"batch_size": batch_size}), device
    )
    subject = build(recipe)
    reference, eager = (
        Trial(subject, recipe, role).run(Call(subject.inputs))[0]["output"]
        for role in ("reference", "eager")
    )
    row = figures.describe("output", reference, eager, torch.zeros_like(eager))
    # bfloat16 has the largest error, so zeros that fail here also fail in the other dtypes.
    zeros_pass = Rule(tolerance=0.001, equal_nan=True).check(row).passed
    assert row.reference_rms is not None and row.eager_rmse is not None
    return row.reference_rms, row.eager_rmse / row.reference_rms, zeros_pass


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_list", type=Path, nargs="?", help="default: PyTorch's current 18")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    path = arguments.model_list
    models = (read_model_list(path.read_text(), str(path)) if path else PRESETS["pytorch"]).models
    blind, noisy = [], []
    print("| Model | Output RMS | bfloat16 error | Zeros pass |\n|---|--:|--:|---|")
    for model in models:
        rms, error, zeros_pass = measure(model, arguments.batch_size, arguments.device)
        print(
            f"| {model} | {rms:.3g} | {error:.2%} | {'yes' if zeros_pass else 'no'} |", flush=True
        )
        blind += [model] if zeros_pass else []
        noisy += [] if error < MAX_RELATIVE_ERROR else [model]
    print(f"\n{len(models)} built. Zeros pass for: {blind}. Error of 5% or more: {noisy}.")
    return int(bool(blind) or "dpn107" in noisy or 1 - len(noisy) / len(models) < MIN_SHARE - 1e-9)


if __name__ == "__main__":
    sys.exit(main())
