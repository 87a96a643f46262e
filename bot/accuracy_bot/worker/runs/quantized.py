"""Weights that torchao has quantised, whether `quantize` asked for it or the model's owner did."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from ...wire.jobs import Recipe, Scheme
from ..event_log import FactoryMistake
from ..hooks import torch_internals

INT4_GROUP = 32


def configs() -> dict[Scheme, Any]:
    from torchao import quantization as ao

    # They would otherwise change Inductor's options, which are what is under test.
    alone = {"set_inductor_config": False}
    return {
        "int8_weight_only": ao.Int8WeightOnlyConfig(**alone),
        "int8_dynamic": ao.Int8DynamicActivationInt8WeightConfig(**alone),
        "float8_weight_only": ao.Float8WeightOnlyConfig(**alone),
        # Int4WeightOnlyConfig needs kernels that only some GPUs have.
        "int4_weight_only": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(INT4_GROUP)),
    }


def quantize(model: nn.Module, recipe: Recipe) -> None:
    from torchao.quantization import quantize_

    assert recipe.quantize
    group = INT4_GROUP if recipe.quantize == "int4_weight_only" else 1
    suitable = [
        layer
        for layer in linear_layers(model)
        if layer.in_features % group == 0 and not is_quantized(layer.weight)
    ]
    if not suitable:
        sized = f" whose input is a multiple of {group} wide" * (group > 1)
        raise FactoryMistake(
            f"{recipe.model} has no unquantised Linear layer{sized}, so `quantize: "
            f"{recipe.quantize}` would change nothing. Leave the setting out for this model."
        )
    quantize_(nn.ModuleList(suitable), configs()[recipe.quantize])


def linear_layers(model: nn.Module) -> list[nn.Linear]:
    """MultiheadAttention reads its last layer's weight and never calls it, so that is none."""
    read_only = nn.modules.linear.NonDynamicallyQuantizableLinear
    layers = (each for each in model.modules() if isinstance(each, nn.Linear))
    return [each for each in layers if not isinstance(each, read_only)]


def is_quantized(tensor: torch.Tensor) -> bool:
    is_subclass = torch_internals.is_subclass(tensor)
    return is_subclass and type(tensor).dequantize is not torch.Tensor.dequantize


def has_quantized_activations(model: nn.Module) -> bool:
    return any(
        getattr(weight, key, None) is not None
        for weight in filter(is_quantized, model.parameters())
        for key in ("act_quant_kwargs", "activation_quantization")
    )


def dequantize(model: nn.Module) -> None:
    """Put plain weights of the same values in place of the quantised ones."""
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if is_quantized(weight):
                setattr(module, name, nn.Parameter(weight.dequantize(), requires_grad=False))
