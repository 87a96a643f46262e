"""A TorchScript trace of the first call, saved and loaded again."""

from __future__ import annotations

import io
from typing import Any

import torch
from torch import nn

from ..copies import copying
from ..example import Arguments
from ..hooks import torch_internals
from . import Step, Uncompiled


def compile_step(uncompiled: Uncompiled) -> Step:
    arguments, saved = uncompiled.first_arguments(), io.BytesIO()
    # Tracing runs the model, which would move its state on.
    tracee = _TakingTensors(copying.copy_model(uncompiled.model), arguments)
    with uncompiled.autocast():
        # A cached cast of a weight would be traced as a constant, which the tracer refuses.
        torch.set_autocast_cache_enabled(False)
        tensors = tuple(torch_internals.tensors_in(arguments))
        torch.jit.save(torch.jit.trace(tracee, tensors, strict=False, check_trace=False), saved)
    loaded = torch.jit.load(io.BytesIO(saved.getvalue()))
    # So that what the trace does to its buffers is compared.
    for name, buffer in uncompiled.model.named_buffers(remove_duplicate=False):
        owner, _, key = name.rpartition(".")
        if hasattr(module := dict(loaded.model.named_modules()).get(owner), key):
            setattr(module, key, buffer)
    device_type = torch.device(uncompiled.recipe.device).type

    def call(*args: Any, **kwargs: Any) -> Any:
        # Autocast's casts are in the trace.
        with torch.autocast(device_type, enabled=False):
            return loaded(*torch_internals.tensors_in((args, kwargs)))

    return uncompiled.step_around(call)


class _TakingTensors(nn.Module):  # type: ignore[misc]
    """The tracer takes only tensors, and cannot mix positional and keyword arguments."""

    def __init__(self, model: nn.Module, arguments: Arguments) -> None:
        super().__init__()
        self.model, self.arguments = model, arguments

    def forward(self, *tensors: torch.Tensor) -> Any:
        given = iter(tensors)
        args, kwargs = torch_internals.map_tensors(lambda _: next(given), self.arguments)
        return self.model(*args, **kwargs)
