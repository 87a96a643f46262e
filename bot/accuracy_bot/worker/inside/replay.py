"""Calls a graph again on copies of the inputs that it once had, forward and backward."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import device as devices
from ..hooks import torch_internals
from ..hooks.dynamo_hooks import GraphRun
from . import collectives

_SEED = 1


def replay(
    run: GraphRun, function: Callable[..., Any], device: torch.device, around: Any = None
) -> dict[str, torch.Tensor]:
    """Its outputs, its inputs afterwards, and their gradients for random weights on the outputs."""
    inputs = torch_internals.copies_of(run.inputs)
    given = torch_internals.tensors_in(inputs)
    wanted = {f"gradient {n}": each for n, each in enumerate(given) if each.requires_grad}
    # A graph may change an input in place, which autograd allows only for what is not a leaf.
    passed = torch_internals.map_tensors(_with_history, inputs)
    with (
        devices.keeping_random_state(device),
        # The backward pass then runs in this thread, which is the one that is watched.
        torch.autograd.set_multithreading_enabled(False),
        around or contextlib.nullcontext(),
        collectives.kept_local(),
    ):
        devices.seed(device, _SEED)
        given = torch_internals.tensors_in(passed)
        with _as_it_ran(run, device):
            outputs = torch_internals.tensors_in(function(*passed))
        values = {f"output {n}": each for n, each in enumerate(outputs)}
        values |= {f"input {n}": each for n, each in enumerate(given)}
        ends = [each for each in outputs if each.requires_grad]
        if ends and wanted and run.with_backward:
            weights = [_weights_for(each, number) for number, each in enumerate(ends)]
            gradients = torch.autograd.grad(ends, [*wanted.values()], weights, allow_unused=True)
            values |= {k: v for k, v in zip(wanted, gradients, strict=True) if v is not None}
    return {name: each.detach() for name, each in values.items()}


@contextlib.contextmanager
def _as_it_ran(run: GraphRun, device: torch.device) -> Iterator[None]:
    is_cast = run.autocast is not None
    with (
        torch.set_grad_enabled(run.with_gradients),
        torch.autocast(device.type, run.autocast, is_cast),
    ):
        yield


class _Identity(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.data

    @staticmethod
    def backward(_: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


def _with_history(tensor: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        return _Identity.apply(tensor) if tensor.requires_grad else tensor


def _weights_for(output: torch.Tensor, seed: int) -> torch.Tensor:
    with torch_internals.unobserved():
        generator = torch.Generator().manual_seed(seed)
        return torch.randn(output.shape, generator=generator).to(output)
