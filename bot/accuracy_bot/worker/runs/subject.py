"""The model under test with its inputs, in the dtype and layout of the run."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import get_args

import torch
from torch import nn

from ...wire.events import FloatName
from ...wire.jobs import Recipe
from .. import environment
from ..copies import copying
from ..copies.attributes import change_attributes
from ..example import Example, Inputs
from ..hooks import same_draws
from ..sources import source_for
from . import quantized


def build(recipe: Recipe) -> Example:
    """It stays where it was made, and is never run: each trial moves its own copy to the device."""
    environment.seed_everything(recipe.seed)
    example = source_for(recipe.model).build(recipe)
    # Only now, so that the weights are those that its maker gets.
    same_draws.in_any_layout()
    same_draws.in_order()
    model, inputs = example.model, example.inputs
    if dtype := recipe.dtype and getattr(torch, recipe.dtype):
        model, inputs = cast_model(model, dtype), cast_inputs(inputs, dtype)
    model.train(recipe.training and not example.trains_in_eval_mode)
    if recipe.channels_last:
        model = model.to(memory_format=torch.channels_last)
        inputs = copying.map_inputs(_to_channels_last, inputs, keep_layout=False)
    example = replace(example, model=model, inputs=inputs)
    if recipe.quantize:
        example = replace(example, unquantized=copying.copy_model(model))
        quantized.quantize(model, recipe)
    return example


def own_dtype(example: Example) -> FloatName:
    """That of most of its weights, or else of its inputs."""
    weights = [*example.model.parameters(), *example.model.buffers()]
    for tensors in (weights, copying.tensors_of(example.inputs)):
        sizes: dict[FloatName, int] = {
            name: sum(each.numel() for each in tensors if each.dtype == getattr(torch, name))
            for name in get_args(FloatName)
        }
        if any(sizes.values()):
            return max(sizes, key=sizes.__getitem__)
    return "float32"


def cast_model(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    if dtype == torch.float64:
        quantized.dequantize(model)
    # Unlike Module.to, these leave complex buffers alone.
    methods = {torch.float64: "double", torch.float32: "float", torch.float16: "half"}
    return getattr(model, methods.get(dtype, "bfloat16"))()


def home_of(model: nn.Module) -> torch.device:
    """Where its maker put it."""
    held = chain(model.parameters(), model.buffers())
    return next((each.device for each in held), torch.device("cpu"))


def move_model(model: nn.Module, home: torch.device, device: torch.device) -> nn.Module:
    """Plain tensors go too, unless the maker kept them away from `home`."""
    before = dict(model.named_buffers())
    model.to(device)
    # An attribute may be another name for a buffer, which `to` has replaced.
    moved = {id(before[name]): each for name, each in model.named_buffers()}
    change_attributes(
        model, lambda each: moved.get(id(each), each.to(device) if each.device == home else each)
    )
    return model


def cast_inputs(inputs: Inputs, dtype: torch.dtype) -> Inputs:
    return copying.map_inputs(lambda t: t.to(dtype) if t.is_floating_point() else t, inputs)


def _to_channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor
