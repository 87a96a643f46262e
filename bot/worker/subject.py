"""The model under test with its inputs, from timm or from a factory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from . import environment, private

Inputs = tuple[tuple[Any, ...], dict[str, Any]]
HALF_DTYPES = {
    "bfloat16": torch.bfloat16,
    "amp_bf16": torch.bfloat16,
    "float16": torch.float16,
    "amp_fp16": torch.float16,
}
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)


@dataclass(frozen=True)
class Subject:
    """Kept on the CPU and never run: each trial moves its own copy to the device."""

    model: nn.Module
    inputs: Inputs
    loss: Callable[[Any], torch.Tensor]
    autocast: torch.dtype | None = None


def build(job: dict[str, Any]) -> Subject:
    settings = job["settings"]
    environment.seed_everything(settings["seed"])
    if ".py:" in job["model"]:
        subject = _from_factory(job["model"])
    else:
        from . import timm_models

        model, image = timm_models.build(job["model"], settings, job["device"], job.get("cache"))
        subject = Subject(model, ((image,), {}), default_loss)
    uses_amp = settings["dtype"].startswith("amp") or settings["force_amp"]
    half = HALF_DTYPES.get(settings["dtype"])
    dtype = torch.float32 if uses_amp or half is None else half
    model = cast_model(subject.model, dtype).train(settings["mode"] == "training")
    inputs = cast_inputs(subject.inputs, dtype)
    if settings["channels_last"]:
        model = model.to(memory_format=torch.channels_last)
        inputs = private.map_tensors(_to_channels_last, inputs)
    return replace(subject, model=model, inputs=inputs, autocast=half if uses_amp else None)


def cast_model(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    # Unlike Module.to, these leave complex buffers alone.
    methods = {torch.float64: "double", torch.float32: "float", torch.float16: "half"}
    return getattr(model, methods.get(dtype, "bfloat16"))()


def cast_inputs(inputs: Inputs, dtype: torch.dtype) -> Inputs:
    cast: Inputs = private.map_tensors(
        lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor, inputs
    )
    return cast


def default_loss(output: Any) -> torch.Tensor:
    """A model's own loss, or else the mean of its logits or of its first output."""
    if isinstance(output, torch.Tensor):
        return output.sum() / output.numel()
    if isinstance(output, tuple):
        return default_loss(output[0])
    if isinstance(output, Mapping):
        for key in ("loss", "logits"):
            if key in output and output[key] is not None:
                return default_loss(output[key])
        output = [part for part in output.values() if isinstance(part, torch.Tensor | list | tuple)]
    if not isinstance(output, list) or not output:
        raise TypeError(
            "cannot take a loss from this output. Return (module, inputs, loss) from the factory"
        )
    return sum(default_loss(part) for part in output) / len(output)


def _from_factory(name: str) -> Subject:
    file, _, function = name.rpartition(":")
    made = getattr(environment.run_file(file), function)()
    if not (isinstance(made, tuple | list) and len(made) in (2, 3)) or not isinstance(
        made[0], nn.Module
    ):
        raise TypeError(f"{name} must return (module, example_inputs), and optionally a loss")
    model, given, *loss = made
    for module in model.modules():
        if isinstance(module, _DROPOUTS):
            module.p = 0.0
        elif isinstance(module, nn.MultiheadAttention):
            module.dropout = 0.0
    inputs: Inputs = ((given,), {})
    if isinstance(given, Mapping):
        inputs = ((), dict(given))
    elif isinstance(given, tuple | list):
        inputs = (tuple(given), {})
    return Subject(model, inputs, loss[0] if loss else default_loss)


def _to_channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor
