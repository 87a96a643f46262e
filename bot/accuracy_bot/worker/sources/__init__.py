"""A source turns a name into a model and its inputs. `wire/sources.py` lists them."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, cast

from torch import nn

from ...wire.events import Problem
from ...wire.jobs import Recipe
from ...wire.sources import source_of
from ..example import Arguments, Example

_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)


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
