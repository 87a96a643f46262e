"""Calls a graph again on copies of the inputs that it once had, forward and backward."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import device as devices
from ..hooks import dynamo_hooks, torch_internals
from ..hooks.dynamo_hooks import GraphRun
from ..hooks.inductor_hooks import Inductor
from . import collectives

_SEED = 1


def replay(
    run: GraphRun, function: Callable[..., Any], device: torch.device, around: Any = None
) -> dict[str, torch.Tensor]:
    """Its outputs, its inputs afterwards, and their gradients for random weights on the outputs."""
    with _forward(run, function, device, around) as (values, ends, wanted):
        if ends and wanted and run.with_backward:
            weights = [_weights_for(each, number) for number, each in ends.items()]
            gradients = torch.autograd.grad(
                [*ends.values()], [*wanted.values()], weights, allow_unused=True
            )
            values |= {k: v for k, v in zip(wanted, gradients, strict=True) if v is not None}
        with torch_internals.unobserved():
            return {name: each.detach() for name, each in values.items()}


def named_inputs(inputs: Any) -> dict[str, torch.Tensor]:
    return {f"input {n}": each for n, each in enumerate(torch_internals.tensors_in(inputs))}


def backward_passes(run: GraphRun, inductor: Inductor, device: torch.device) -> set[Any]:
    """The graph's own, which the program's history would mix with others'."""
    with (
        inductor.running_with(lambda final, inputs: final.run(inputs)),
        _forward(run, run.compiled, device, None) as (_, ends, _),
    ):
        return dynamo_hooks.backward_passes(ends)


@contextlib.contextmanager
def _forward(run: GraphRun, function: Any, device: torch.device, around: Any) -> Iterator[Any]:
    """Gives its values, those of them that a gradient can enter by, and the leaves."""
    held = [] if run.is_frozen else dynamo_hooks.held_by(run.graph)
    inputs, stand_ins = torch_internals.copies_of((run.inputs, held))
    given = torch_internals.tensors_in(inputs)
    wanted = {f"gradient {n}": each for n, each in enumerate(given) if each.requires_grad}
    # A graph may change an input in place, which autograd allows only for what is not a leaf.
    passed = torch_internals.map_tensors(_with_history, inputs)
    given = torch_internals.tensors_in(passed)
    histories = [each.grad_fn for each in given]
    with (
        devices.keeping_random_state(device),
        torch_internals.holding(held, stand_ins),
        # The backward pass then runs in this thread, which is the one that is watched.
        torch.autograd.set_multithreading_enabled(False),
        around or contextlib.nullcontext(),
        collectives.kept_local(),
    ):
        devices.seed(device, _SEED)
        with _as_it_ran(run, device):
            outputs = torch_internals.tensors_in(function(*passed))
        values = {f"output {n}": each for n, each in enumerate(outputs)}
        values |= named_inputs((given, stand_ins))
        changed = [e for e, old in zip(given, histories, strict=True) if e.grad_fn is not old]
        # Without gradients, a view of a weight still says that it requires one.
        ends = {n: each for n, each in enumerate([*outputs, *changed]) if each.grad_fn}
        yield values, ends, wanted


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
