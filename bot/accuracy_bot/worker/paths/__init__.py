"""A path turns a model into something to call. `wire/paths.py` lists them."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from torch import nn

from ...wire.jobs import Recipe
from ..example import Arguments, Example

# Takes one call's arguments, and in training the weights of the loss.
Step = Callable[..., Any]


@dataclass(frozen=True)
class Uncompiled:
    recipe: Recipe
    example: Example
    # This trial's copy of the example's.
    model: nn.Module
    # One iteration around any stand-in for the model: autocast, and in training the loss, the
    # backward pass and the optimiser.
    step_around: Callable[[Any], Step]
    first_arguments: Callable[[], Arguments]
    autocast: Callable[[], AbstractContextManager[Any]]
    # A path that fixes some sizes adds what raises on arguments that it was not made for.
    size_checks: list[Callable[..., Any]]


def compile_step(uncompiled: Uncompiled) -> Step:
    """Each file here defines a function of this name."""
    path = importlib.import_module(f".{uncompiled.recipe.via}", __package__)
    step: Step = path.compile_step(uncompiled)
    return step
