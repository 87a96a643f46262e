"""A source turns a name into a model and its inputs. `wire/sources.py` lists them."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

import torch
from torch import nn

from ...wire.events import Problem
from ...wire.jobs import Recipe
from ...wire.sources import source_of

# Positional and keyword arguments.
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# The arguments of each call, in order.
Inputs = tuple[Arguments, ...]
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)


class FactoryMistake(Exception):
    """The user's factory is wrong, which says nothing about the compiler."""


class WeightsUnavailable(Exception):
    """Pretrained weights could not be fetched, which says nothing about the compiler."""


@dataclass(frozen=True)
class Example:
    """A model with dropout off, before any cast."""

    model: nn.Module
    inputs: Inputs
    loss: Callable[[Any], torch.Tensor] | None = None
    # From the model to what is called, where its owner compiles it.
    compile: Callable[[Any], Any] | None = None
    # Is given the model and a call's arguments, and makes the call.
    step: Callable[..., Any] | None = None
    # Its owner has written out the calls, so they are made once and no optimiser comes between.
    is_scripted: bool = False
    # The modules that `step` calls itself, by name, which are then the ones to compile.
    stepped_modules: tuple[str, ...] = ()
    # It stays in eval mode while it trains.
    trains_in_eval_mode: bool = False
    # For the call with other values, where small changes to `inputs` would leave it blind.
    other_inputs: Inputs | None = None
    # Recorded with the environment.
    facts: dict[str, str] = field(default_factory=dict)
    # The model as it was before `quantize`.
    unquantized: nn.Module | None = None


class Source(Protocol):
    """What each file here defines."""

    def build(self, recipe: Recipe) -> Example: ...

    def problems(self, name: str, pretrained: bool) -> Iterator[Problem]:
        """Why `build` would fail, as far as that is cheap to know."""


def source_for(model: str) -> Source:
    return cast(Source, importlib.import_module(f".{source_of(model).name}", __package__))


def as_arguments(given: Any) -> Arguments:
    if isinstance(given, Mapping):
        return (), dict(given)
    return (tuple(given) if isinstance(given, tuple | list) else (given,)), {}


def turn_dropout_off(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, _DROPOUTS):
            module.p = 0.0
        elif isinstance(module, nn.MultiheadAttention):
            module.dropout = 0.0
