"""A model with its inputs, as a source gives it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

# Positional and keyword arguments.
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# The arguments of each call, in order.
Inputs = tuple[Arguments, ...]


@dataclass(frozen=True)
class Example:
    """A model before any cast."""

    model: nn.Module
    inputs: Inputs
    loss: Callable[[Any], torch.Tensor] | None = None
    # From the model to what is called, where its owner compiles it.
    compile: Callable[[Any], Any] | None = None
    # Is given the model and a call's arguments, and makes the call.
    step: Callable[..., Any] | None = None
    # From the model and a device mesh to the model that each rank runs.
    parallelize: Callable[[nn.Module, Any], Any] | None = None
    has_ranks: bool = False
    # How many ranks share the batch out among them.
    parts: int = 1
    # It is the user's own, so nothing is left out for the sake of the harness's protocol.
    is_as_made: bool = False
    # Its owner has written out the calls, so they are made once and no optimiser comes between.
    is_scripted: bool = False
    # The modules that `step` calls itself, by name, which are then the ones to compile.
    stepped_modules: tuple[str, ...] = ()
    has_reentrant_checkpoint: bool = False
    # It stays in eval mode while it trains.
    trains_in_eval_mode: bool = False
    # For the call with other values, where small changes to `inputs` would leave it blind.
    other_inputs: Inputs | None = None
    # The attributes that eager itself does not repeat, or sets otherwise when it is compiled.
    unwatched: frozenset[str] = frozenset()
    # Recorded with the environment.
    facts: dict[str, str] = field(default_factory=dict)
    # The model as it was before `quantize`.
    unquantized: nn.Module | None = None
