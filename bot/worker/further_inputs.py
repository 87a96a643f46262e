"""Settles whether a raised error is the compiler's doing, or the luck of one input.

A ReLU or max-pool decision that flips gives a correct compile a huge error ratio, but only on
some inputs. A fault gives one on all of them. Nothing is compiled again.
"""

from __future__ import annotations

import math
import traceback
from typing import Any

import torch

from . import figures, private
from .bench import Bench
from .subject import Inputs
from .trial import Trial

MAX_FURTHER_INPUTS = 6
# Enough to draw every rounding anew in bfloat16, and little enough to stay the same kind of input.
SPREAD = 0.03


def settle_doubts(bench: Bench, compiled: Trial, rows: list[figures.Row]) -> None:
    """Give each row with a raised error its `least_ratio` over further inputs."""
    sensitivity = bench.job["sensitivity"]

    def ratio(row: figures.Row) -> float:
        base = max(row["eager_rmse"], sensitivity["floor"] * row["reference_rms"])
        return float(row["compiled_rmse"] / base) if base > 0 else 0.0

    def is_raised(row: figures.Row) -> bool:
        is_large = math.prod(row["shape"]) >= sensitivity["large"]
        factor = sensitivity["large_factor" if is_large else "factor"]
        return bool(factor < row.get("least_ratio", ratio(row)) < math.inf)

    raised = [row for row in rows if "compiled_rmse" in row and is_raised(row)]
    if any(ratio(row) > 50 and row["compiled_rmse"] > row["reference_rms"] / 2 for row in raised):
        # A tensor that is mostly error leaves no doubt to settle.
        return
    try:
        for number in range(1, MAX_FURTHER_INPUTS + 1):
            if not any(map(is_raised, raised)):
                return
            errors = _errors(bench, compiled, number, [row["name"] for row in raised])
            for row, again in zip(raised, errors, strict=True):
                row["least_ratio"] = min(row.get("least_ratio", ratio(row)), ratio(again))
    except Exception:
        # Made-up inputs may be invalid for the model, and must not change its status.
        traceback.print_exc()


def _errors(bench: Bench, compiled: Trial, number: int, names: list[str]) -> list[figures.Row]:
    inputs = _vary(bench.subject.inputs, number)

    def run(trial: Trial) -> list[torch.Tensor]:
        result = trial.run(inputs, iterations=1)[0]
        return [result[name] for name in names]

    # The reference needs the most memory, so it runs while no other result is held.
    reference = run(bench.trial("reference"))
    eager = run(bench.trial("eager"))
    compiled.restore()
    return list(map(figures.errors, reference, eager, run(compiled)))


def _vary(inputs: Inputs, number: int) -> Inputs:
    generator = torch.Generator().manual_seed(number)
    varied: dict[int, Any] = {}

    def vary(tensor: torch.Tensor) -> Any:
        changed = tensor.detach().clone()
        if tensor.is_floating_point():
            noise = torch.rand(tensor.shape, generator=generator, device="cpu")
            changed.mul_((1 + SPREAD * (2 * noise - 1)).to(tensor))
        elif tensor.dim():
            changed.copy_(tensor.roll(number, -1))
        return varied.setdefault(id(tensor), changed.requires_grad_(tensor.requires_grad))

    result: Inputs = private.map_tensors(vary, inputs)
    return result
