"""Checks the optimiser apart from the gradients that it is given.

Adam's first step is the learning rate times the gradient's sign, so one rounding in a gradient
near zero moves a weight by twice the rate. Here each side's two steps are taken again in float64
from that side's own gradients, which leaves only the optimiser's arithmetic to differ.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import torch

from ...wire import policy
from ...wire.figures import Figures
from ..copies.snapshot import Snapshot
from ..runs import figures
from ..runs.prepared import PreparedCase
from ..runs.trial import LEARNING_RATE, make_optimizer


def compare(case: PreparedCase, compiled: list[Snapshot]) -> Iterator[Figures]:
    envelope = policy.ADAM_ENVELOPE * LEARNING_RATE if case.recipe.optimizer == "adam" else 0.0
    for name, initial in case.subject.model.named_parameters():
        eager, result = case.eager[-1][name], compiled[-1][name]
        if not (initial.is_floating_point() and initial.numel() and eager.isfinite().all()):
            continue
        for_eager, for_result = (_stepped(case, name, initial, s) for s in (case.eager, compiled))
        found = Figures(
            name,
            str(result.dtype).removeprefix("torch."),
            tuple(result.shape),
            compiled_rmse=figures.rms((for_result - result).nan_to_num(0, 0, 0)),
            eager_rmse=figures.rms(for_eager - eager),
            reference_rms=figures.rms(for_eager),
            misplaced=int((~result.isfinite()).sum()),
            envelope=envelope,
            role="parameter",
        )
        yield found._replace(least_ratio=case.recipe.sensitivity.ratio(found))


def _stepped(
    case: PreparedCase, name: str, initial: torch.Tensor, iterations: list[Snapshot]
) -> torch.Tensor:
    weight = initial.detach().to("cpu", torch.float64, copy=True)
    optimizer = make_optimizer([weight], replace(case.recipe, device="cpu"))
    for taken in iterations:
        weight.grad = taken[f"{name}.grad"].double()
        optimizer.step()
    return weight
