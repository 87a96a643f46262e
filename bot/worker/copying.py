"""Copies of a user's model and inputs that share no state with the originals."""

from __future__ import annotations

import copy
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import nn

from . import faithful, snapshot, torch_internals
from .functions import Function, rebind
from .sources import Inputs


def copy_model(model: nn.Module) -> nn.Module:
    """A part that is compiled stays so, and runs on the copy's own weights."""
    # deepcopy refuses an activation that a model has kept.
    kept = [*faithful.plain_tensors(model), *model.buffers()]
    memo: dict[int, Any] = {id(each): each.detach().clone() for each in kept if each.grad_fn}
    memo |= {id(each): each for each in torch_internals.compile_settings_in(model)}
    functions = [
        (module, key, value)
        for module in model.modules()
        for key, value in vars(module).items()
        if isinstance(value, FunctionType) or (isinstance(module, Function) and key == "function")
    ]
    memo |= {id(value): value for _, _, value in functions}
    copied: nn.Module = copy.deepcopy(model, memo)
    made = {key: value for key, value in memo.items() if key != id(value)}
    for module, key, value in functions:
        # deepcopy leaves a closure on the old module, and drops what Module.compile() made.
        if id(module) in made and vars(made[id(module)]).get(key, value) is value:
            vars(made[id(module)])[key] = rebind(value, made)
    return copied


def tensors_of(inputs: Inputs) -> list[torch.Tensor]:
    """Each once, including those in objects such as a cache of keys and values."""
    leaves = torch_internals.leaves_in(inputs)
    leaves += [found for each in objects_in(inputs) for _, found in snapshot.leaves(each, "input")]
    return list({id(each): each for each in leaves if isinstance(each, torch.Tensor)}.values())


def objects_in(inputs: Inputs) -> list[Any]:
    """The arguments that can hold state and are no plain container."""
    return [
        each
        for each in torch_internals.leaves_in(inputs)
        if getattr(each, "__dict__", None) or getattr(each, "__slots__", None)
        if not isinstance(each, torch.Tensor | type | FunctionType)
    ]


def map_inputs(change: Callable[[torch.Tensor], torch.Tensor], inputs: Inputs) -> Inputs:
    """A copy with each tensor changed. What is passed twice, in one call or two, stays one."""
    memo: dict[int, Any] = {id(each): change(each) for each in tensors_of(inputs)}
    for each in objects_in(inputs):
        trying = dict(memo)
        try:
            copy.deepcopy(each, trying)
        except Exception:
            # It holds something such as a lock or an open file, so every run gets the same one.
            continue
        memo = trying
    shared = {id(each): each for each in torch_internals.leaves_in(inputs)}
    return copy.deepcopy(inputs, shared | memo)
