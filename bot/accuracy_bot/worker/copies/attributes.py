"""Tensors that a module holds as plain attributes, which `Module.to` and `deepcopy` mishandle."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from ..hooks import torch_internals

_MODULE_INTERNALS = frozenset(vars(nn.Module()))


def plain_tensors(model: nn.Module) -> list[torch.Tensor]:
    """Tensors that modules hold, alone or in containers, and have not registered."""
    return torch_internals.tensors_in([value for _, _, value in _attributes(model)])


def change_attributes(model: nn.Module, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Of each plain tensor. One that two modules hold stays one."""
    held = plain_tensors(model)
    changed = {id(each): change(each) for each in held}
    for module, key, value in list(_attributes(model)):
        if any(changed[id(each)] is not each for each in torch_internals.tensors_in(value)):
            vars(module)[key] = torch_internals.map_tensors(lambda each: changed[id(each)], value)


def of(model: nn.Module) -> Iterator[tuple[nn.Module, str, Any]]:
    """Each attribute that a module's own code has set."""
    for module in model.modules():
        for key, value in vars(module).items():
            if key not in _MODULE_INTERNALS:
                yield module, key, value


def _attributes(model: nn.Module) -> Iterator[tuple[nn.Module, str, Any]]:
    return (each for each in of(model) if isinstance(each[2], torch.Tensor | list | tuple | dict))
