"""torch.export, and then torch.compile on the exported program."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from ..hooks import torch_internals
from . import Step, Uncompiled
from .compile import compile_step as compile_module


def compile_step(uncompiled: Uncompiled) -> Step:
    with uncompiled.autocast():
        program = export(uncompiled)
    return compile_module(replace(uncompiled, model=program.module()))


def export(uncompiled: Uncompiled) -> Any:
    inputs, dynamic = uncompiled.first_arguments(), uncompiled.recipe.dynamic
    # One program has to serve every call.
    dynamic = dynamic or len(uncompiled.example.inputs) > 1
    shapes = torch.export.ShapesCollection() if dynamic else None

    def mark(tensor: torch.Tensor) -> None:
        count = tensor.dim() if dynamic is True else min(tensor.dim(), 1)
        if shapes is not None:
            shapes[tensor] = dict.fromkeys(range(count), torch.export.Dim.AUTO)

    torch_internals.map_tensors(mark, inputs)
    program = torch.export.export(uncompiled.model, *inputs, dynamic_shapes=shapes)
    if dynamic:
        uncompiled.size_checks.append(program.module())
    return program
