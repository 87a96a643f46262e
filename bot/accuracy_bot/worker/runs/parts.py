"""Splits a batch among data-parallel ranks, and has an unsharded model follow them.

That model takes the parts in turn and averages their gradients. For most models this is the run on
the whole batch. With BatchNorm, dropout or a loss that is no plain mean, it is what the ranks do.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from ...wire.jobs import Recipe
from .. import environment
from ..copies.snapshot import ByRank
from ..example import Arguments
from ..hooks import torch_internals
from ..paths import Step


def batch_of(arguments: Arguments) -> int:
    return next((len(each) for each in torch_internals.tensors_in(arguments) if each.dim()), 0)


def on_part(step: Step, rank: int, parts: int, recipe: Recipe) -> Step:
    """Every part draws the same random numbers, so that one process can repeat them all."""

    def run(arguments: Arguments, *weights: torch.Tensor) -> Any:
        if (batch := batch_of(arguments)) < parts:
            raise ValueError(f"a batch of {batch} cannot be split among {parts} ranks")

        def part(whole: torch.Tensor) -> torch.Tensor:
            made = whole.tensor_split(parts)[rank] if whole.dim() and len(whole) == batch else whole
            torch_internals.copy_dynamic_marks(whole, made)
            return made

        environment.seed_everything(recipe.seed)
        result = step(torch_internals.map_tensors(part, arguments), *weights)
        return [ByRank({rank: each}) for each in result] if weights else ByRank({rank: result})

    return run


def in_turn(step: Step, model: nn.Module, optimizer: Any, parts: int, recipe: Recipe) -> Step:
    """The buffers end as the first rank's, which are the ones that DDP keeps."""

    def run(arguments: Arguments, *weights: torch.Tensor) -> Any:
        before = {name: each.clone() for name, each in model.named_buffers()}
        results = []
        for rank in reversed(range(parts)):
            for name, each in model.named_buffers():
                if name in before and not each.equal(before[name]):
                    each.data = before[name].clone()
            results.append(on_part(step, rank, parts, recipe)(arguments, *weights))
        if not weights:
            return _joined(results)
        for each in model.parameters():
            each.grad = None if each.grad is None else each.grad / parts
        if optimizer is not None:
            optimizer.step()
        return list(map(_joined, zip(*results, strict=True)))

    return run


def _joined(results: Any) -> ByRank:
    return ByRank({rank: value for each in reversed(results) for rank, value in each.items()})
