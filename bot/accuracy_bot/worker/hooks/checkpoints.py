"""Patches to activation checkpointing, which runs a part of the forward pass again."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import torch

from .torch_internals import tensors_in

_MODULE: Any = importlib.import_module("torch.utils.checkpoint")
_CHECKPOINT = _MODULE.checkpoint


def as_in_eager() -> Any:
    """Dynamo's are only for a backend to trace: run as they are, they draw other dropout masks."""

    def checkpoint(function: Any, *args: Any, **_: Any) -> Any:
        def run(*_: Any) -> Any:
            # One inside another is reached again in the backward pass.
            with as_in_eager():
                return function(*args)

        # Buffers are among the arguments, and torch refuses one that the function has changed.
        # It still has to see the devices, whose random state it keeps.
        on_each_device = [each.new_empty(0) for each in tensors_in(args)]
        return _CHECKPOINT(run, *on_each_device, use_reentrant=False)

    return patch.object(_MODULE, "checkpoint", checkpoint)


@contextlib.contextmanager
def around_recomputing(prepare: Callable[[bool], Callable[[], None]]) -> Iterator[None]:
    """Before each recomputation, tell `prepare` if it is reentrant. Afterwards call its result."""
    # A torch that renames it must not stop models that have no checkpoint.
    hook: Any = getattr(_MODULE, "_recomputation_hook", None)
    reentrant = _MODULE.CheckpointFunction
    backward, prepare = reentrant.backward, torch.compiler.disable(prepare)

    @contextlib.contextmanager
    def recomputing(*hook_args: Any) -> Iterator[None]:
        finish = torch.compiler.disable(prepare(not hook_args))
        try:
            with hook(*hook_args) if hook_args else contextlib.nullcontext():
                yield
        finally:
            finish()

    def reentrant_backward(context: Any, *gradients: Any) -> Any:
        with patch.object(context, "run_function", recomputing()(context.run_function)):
            return backward(context, *gradients)

    untraced = torch.compiler.disable(reentrant_backward, recursive=False)
    with (
        patch.object(_MODULE, "_recomputation_hook", recomputing, create=True),
        patch.object(reentrant, "backward", staticmethod(untraced)),
    ):
        yield
