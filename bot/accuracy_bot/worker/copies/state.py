"""What a model keeps besides its parameters and buffers: attributes, closures and globals."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import torch
from torch import nn

from . import attributes, functions

# Starts the name of a tensor that is held there.
PREFIX = "attribute "
MAX_VALUES = 200_000
_PLAIN = (int, float, complex, str, bytes, type(None))


@dataclass
class State:
    # By its path: each plain value, and the form of everything else.
    values: dict[str, Any] = field(default_factory=dict)
    # The tensors that modules hold, which each copy of the model has for itself.
    own: dict[str, torch.Tensor] = field(default_factory=dict)
    # Those that only code refers to, which the copies may share.
    shared: dict[str, torch.Tensor] = field(default_factory=dict)

    def changed_since(self, before: State) -> set[str]:
        """The variables that hold anything else now."""
        paths = self.values.keys() | before.values.keys()
        return {root_of(each) for each in paths if self.values.get(each) != before.values.get(each)}

    def tensors(self, start: State) -> list[tuple[str, torch.Tensor]]:
        """Its own, and of the shared ones those that are new since `start`."""
        old, found = set(map(id, start.shared.values())), list(self.own.items())
        counts: Counter[str] = Counter()
        for path, tensor in self.shared.items():
            if id(tensor) not in old:
                found.append((f"{root_of(path)}[new {counts[root_of(path)]}]", tensor))
                counts[root_of(path)] += 1
        return [(PREFIX + path, tensor) for path, tensor in found]


def root_of(name: str) -> str:
    return name.removeprefix(PREFIX).partition("[")[0].partition(" (call ")[0]


def read(model: nn.Module) -> State:
    state = State()
    seen = {id(each) for each in (*model.parameters(), *model.buffers())}
    names = {id(module): f"{name}." * bool(name) for name, module in model.named_modules()}
    pending = deque(
        (names[id(module)] + key, value, True) for module, key, value in attributes.of(model)
    )
    pending += [("", type(module), False) for module in model.modules()]
    while pending and len(state.values) < MAX_VALUES:
        path, value, is_own = pending.popleft()
        if isinstance(value, _PLAIN):
            state.values[path] = repr(value)
        elif isinstance(value, torch.Tensor):
            state.values[path] = "a tensor"
            if id(value) not in seen:
                (state.own if is_own else state.shared)[path] = value
        elif id(value) not in seen:
            seen.add(id(value))
            is_code = isinstance(value, FunctionType | MethodType | type)
            if isinstance(value, set | frozenset):
                state.values[path] = len(value)
            pending += [(*part, is_own and not is_code) for part in _parts(path, value)]
    return state


def _parts(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple | deque | dict):
        items = dict.items(value) if isinstance(value, dict) else enumerate(value)
        for number, (key, part) in enumerate(items):
            yield f"{path}[{key if isinstance(key, int | str) else number}]", part
    elif isinstance(value, type):
        for kind in (each for each in value.__mro__ if not _is_library(each)):
            yield from ((f"{kind.__name__}.{key}", part) for key, part in vars(kind).items())
    elif isinstance(value, FunctionType | MethodType):
        parts = functions.parts_of(value).items()
        yield from ((key, part) for key, part in parts if not key.startswith("__"))
    elif isinstance(value, SimpleNamespace) or not _is_library(type(value)):
        yield from ((f"{path}.{key}", part) for key, part in functions.parts_of(value).items())
        yield "", type(value)


def _is_library(kind: type) -> bool:
    """Python's and torch's own objects, such as a logger, are no part of a model."""
    package = str(kind.__module__).partition(".")[0]
    return package in ("torch", __name__.partition(".")[0], *sys.stdlib_module_names)
