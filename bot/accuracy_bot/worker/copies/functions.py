"""Lets a function be copied, cast and moved as a module is, along with the weights that it uses."""

from __future__ import annotations

import contextlib
import copy
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import nn

# How many closures, containers and attributes may lie between a function and its weights.
MAX_DEPTH = 10


class Function(nn.Module):  # type: ignore[misc]
    """Owns every module and tensor that `function` refers to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        reached = held_by(function)
        for name, each in reached:
            if isinstance(each, nn.Module):
                self.add_module(self._unused(name), each)
        owned, learnt = set(map(id, self._tensors().values())), {}
        for name, each in reached:
            if not isinstance(each, torch.Tensor) or id(each) in owned:
                continue
            if each.requires_grad:
                learnt[id(each)] = each if isinstance(each, nn.Parameter) else nn.Parameter(each)
                self.register_parameter(self._unused(name), learnt[id(each)])
            else:
                self.register_buffer(self._unused(name), each)
        self.function = rebind(function, learnt)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def _apply(self, *args: Any, **kwargs: Any) -> Function:
        """Every cast and move comes here, and puts new tensors in the buffers' places."""
        before = self._tensors()
        super()._apply(*args, **kwargs)
        after = self._tensors()
        replaced = {id(old): after[name] for name, old in before.items() if after[name] is not old}
        self.function = rebind(self.function, replaced)
        return self

    def _tensors(self) -> dict[str, torch.Tensor]:
        return dict([*self.named_parameters(), *self.named_buffers()])

    def _unused(self, name: str) -> str:
        name = re.sub(r"\W", "_", name).strip("_") or "held"
        while hasattr(self, name):
            name += "_"
        return name


def as_given(model: Any) -> Any:
    """The module or function as the factory returned it."""
    return model.function if isinstance(model, Function) else model


def held_by(function: Any) -> list[tuple[str, Any]]:
    """The modules and tensors that it refers to, each with a name."""
    found = ((name, each) for name, each, _ in _walk(function))
    return [(name, each) for name, each in found if isinstance(each, nn.Module | torch.Tensor)]


def rebind(function: Any, replacements: Mapping[int, Any]) -> Any:
    """`function`, with the objects of these ids replaced. The original is left as it was."""
    graph = {id(each): set(map(id, parts.values())) for _, each, parts in _walk(function)}
    stale = graph.keys() & replacements.keys()
    while more := {key for key, parts in graph.items() if key not in stale and parts & stale}:
        stale |= more
    made = {key: replacements[key] for key in stale if key in replacements}

    def remade(old: Any) -> Any:
        if id(old) in made or id(old) not in stale:
            return made.get(id(old), old)
        # What can be changed is noted before it is filled, since it may refer to itself.
        if isinstance(old, FunctionType):
            new = made[id(old)] = _empty_function(old, stale)
            _fill_function(new, old, remade)
        elif isinstance(old, MethodType):
            made[id(old)] = MethodType(remade(old.__func__), remade(old.__self__))
        elif isinstance(old, partial):
            made[id(old)] = partial(remade(old.func), *remade(old.args), **remade(old.keywords))
        elif isinstance(old, tuple):
            made[id(old)] = getattr(old, "_make", tuple)(map(remade, old))
        else:
            new = made[id(old)] = copy.copy(old)
            is_container = isinstance(old, list | dict)
            for key, part in parts_of(old).items():
                (new if is_container else vars(new))[key] = remade(part)
        return made[id(old)]

    return remade(function)


def _walk(start: Any) -> Iterator[tuple[str, Any, dict[Any, Any]]]:
    """All that `start` leads to, short of the inside of a module, with a name and its parts."""
    pending, seen = [("", start, 0)], {id(start)}
    for name, value, depth in pending:
        parts = parts_of(value) if depth < MAX_DEPTH else {}
        yield name, value, parts
        for key, part in parts.items():
            if id(part) not in seen and not isinstance(part, str | int | float):
                seen.add(id(part))
                pending.append((key if isinstance(key, str) else f"{name}_{key}", part, depth + 1))


def parts_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, FunctionType):
        defaults = {"__defaults__": value.__defaults__, "__kwdefaults__": value.__kwdefaults__}
        marks = {f"__{key}": each for key, each in vars(value).items()}
        return _globals_of(value) | _cells_of(value) | defaults | marks
    if isinstance(value, MethodType):
        return {"self": value.__self__, "function": value.__func__}
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if isinstance(value, dict):
        # A subclass's own methods may load anything, as those of a lazy registry do.
        return dict(dict.items(value))
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    is_whole = isinstance(value, nn.Module | torch.Tensor | ModuleType | type)
    if is_whole or _is_torchs(type(value).__module__):
        return {}
    return dict(getattr(value, "__dict__", {}))


def _cells_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def _globals_of(function: FunctionType) -> dict[str, Any]:
    """Those that it names, but for functions that it imports from an installed library."""
    scope, codes = function.__globals__, [function.__code__]
    if _is_torchs(scope.get("__name__")):
        return {}
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    named = {name: scope[name] for code in codes for name in code.co_names if name in scope}
    return {
        name: each
        for name, each in named.items()
        if not isinstance(each, FunctionType)
        or each.__module__ == scope.get("__name__")
        or not each.__code__.co_filename.startswith((sys.prefix, sys.base_prefix))
    }


def _empty_function(old: FunctionType, stale: set[int]) -> FunctionType:
    has_own_globals = any(id(each) in stale for each in _globals_of(old).values())
    scope = dict(old.__globals__) if has_own_globals else old.__globals__
    cells = tuple(CellType() for _ in old.__code__.co_freevars)
    return FunctionType(old.__code__, scope, old.__name__, None, cells)


def _fill_function(new: FunctionType, old: FunctionType, remade: Callable[[Any], Any]) -> None:
    new.__globals__.update({name: remade(each) for name, each in _globals_of(old).items()})
    cells = dict(zip(new.__code__.co_freevars, new.__closure__ or (), strict=True))
    for name, each in _cells_of(old).items():
        cells[name].cell_contents = remade(each)
    new.__defaults__, new.__kwdefaults__ = remade(old.__defaults__), remade(old.__kwdefaults__)
    vars(new).update({key: remade(each) for key, each in vars(old).items()})


def _is_torchs(module_name: object) -> bool:
    return str(module_name).partition(".")[0] == "torch"
