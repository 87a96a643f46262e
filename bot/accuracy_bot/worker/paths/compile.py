"""torch.compile: around the whole iteration as in PyTorch's harness, or as an owner has it."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from ..copies.functions import Function, as_given
from ..hooks import torch_internals
from . import Step, Uncompiled


def compile_step(uncompiled: Uncompiled) -> Step:
    recipe, example, model = uncompiled.recipe, uncompiled.example, uncompiled.model
    compiler = partial(torch.compile, backend=recipe.backend, mode=recipe.compile_mode)
    compile_ = partial(
        compiler, dynamic=True if recipe.dynamic is True else None, fullgraph=recipe.fullgraph
    )
    if example.compile:
        model = example.compile(as_given(model))
    elif example.step and not isinstance(model, Function):
        # In place, so that the module's own methods, such as `generate`, reach the compiled code.
        for module in map(model.get_submodule, example.stepped_modules):
            module.forward = compile_(module.forward)
    elif example.is_scripted or recipe.model_only:
        model = compile_(as_given(model))
    else:
        whole: Step = compile_(uncompiled.step_around(model))
        return whole
    step = uncompiled.step_around(model)

    def with_compiled_autograd(*arguments: Any) -> Any:
        with torch_internals.compiled_autograd(compiler):
            return step(*arguments)

    return with_compiled_autograd if recipe.compiled_autograd else step
