"""Copies of a user's model and inputs that share no state with the originals."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import torch
from torch import nn

from ..example import Inputs
from ..hooks import torch_internals
from . import memory, snapshot
from .attributes import plain_tensors
from .functions import Function, held_by, rebind


def copy_model(model: nn.Module, copied_already: Mapping[int, Any] | None = None) -> nn.Module:
    """A part that is compiled stays so, and runs on the copy's own weights."""
    # deepcopy refuses an activation that a model has kept.
    kept = [*plain_tensors(model), *model.buffers()]
    memo: dict[int, Any] = {id(each): each.detach().clone() for each in kept if each.grad_fn}
    memo |= {id(each): each for each in torch_internals.compile_settings_in(model)}
    functions = [
        (module, key, value)
        for module in model.modules()
        for key, value in vars(module).items()
        if isinstance(value, FunctionType) or (isinstance(module, Function) and key == "function")
    ]
    memo |= {id(value): value for _, _, value in functions}
    memo |= copied_already or {}
    copied: nn.Module = copy.deepcopy(model, memo)
    made = {key: value for key, value in memo.items() if key != id(value)}
    for module, key, value in functions:
        # deepcopy leaves a closure on the old module, and drops what Module.compile() made.
        if id(module) in made and vars(made[id(module)]).get(key, value) is value:
            # A call may have put a new tensor in the place of one that was registered.
            held = (each for _, each in held_by(value) if isinstance(module, Function))
            made |= {id(t): t.detach().clone() for t in held if _is_loose(t) and id(t) not in made}
            vars(made[id(module)])[key] = rebind(value, made)
    return copied


def _is_loose(held: Any) -> bool:
    return isinstance(held, torch.Tensor) and not isinstance(held, nn.Parameter)


def copy_hook(
    hook: Any, original: nn.Module, model: nn.Module, convert: Callable[[Any], Any]
) -> Any:
    """`hook` refers to `model` in place of `original`, and to converted copies of all else."""
    if not (held := held_by(hook)):
        return hook
    theirs, ours = (
        dict([*each.named_modules(), *each.named_parameters(), *each.named_buffers()])
        for each in (original, model)
    )
    made = {id(each): ours[name] for name, each in theirs.items() if name in ours}
    for _, each in held:
        if id(each) not in made:
            is_module = isinstance(each, nn.Module)
            made[id(each)] = convert(copy_model(each, made) if is_module else each.detach().clone())
    return rebind(hook, made)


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


def map_inputs(
    change: Callable[[torch.Tensor], torch.Tensor], inputs: Inputs, keep_layout: bool = True
) -> Inputs:
    """A copy with each tensor changed. What is passed twice, in one call or two, stays one."""
    tensors = tensors_of(inputs)
    memo: dict[int, Any] = {id(each): change(each) for each in tensors}
    alike = [each for each in tensors if _is_alike(each, memo[id(each)])]
    by_storage = defaultdict(list)
    for each in alike if keep_layout else ():
        by_storage[each.untyped_storage().data_ptr(), each.dtype].append(each)
    for group in by_storage.values():
        is_kept = group[0].stride() == memo[id(group[0])].stride() and not group[1:]
        if not is_kept and any(memo[id(each)] is not each for each in group):
            memo |= _laid_out_as(group, memo)
    for each in alike:
        torch_internals.copy_dynamic_marks(each, memo[id(each)])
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


def _is_alike(old: torch.Tensor, new: torch.Tensor) -> bool:
    is_plain = type(old) is torch.Tensor and old.layout == torch.strided
    is_plain = is_plain and not (old.is_nested or old.is_quantized)
    return bool(is_plain and old.numel() and old.shape == new.shape)


def _laid_out_as(views: list[torch.Tensor], changed: dict[int, Any]) -> dict[int, torch.Tensor]:
    """The changed values as slices or expansions of one buffer, which a plain copy packs apart."""
    spans = [memory.span(each) for each in views]
    width = views[0].element_size()
    start, end = min(first for first, _ in spans) // width, max(last for _, last in spans) // width
    buffer, made = changed[id(views[0])].new_zeros(end - start), {}
    for old in views:
        values = changed[id(old)]
        view = buffer.as_strided(old.shape, old.stride(), old.storage_offset() - start).detach()
        # Along a dimension that is expanded, there is only one element to write.
        distinct = tuple(slice(None if step else 1) for step in old.stride())
        view[distinct].copy_(values.detach()[distinct])
        made[id(old)] = view
    return {key: view.requires_grad_(changed[key].requires_grad) for key, view in made.items()}
