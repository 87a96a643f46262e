"""One fresh copy of the model, run as the reference, in eager, or compiled."""

from __future__ import annotations

import contextlib
import copy
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
from torch import nn

from . import environment, private, snapshot
from .snapshot import Snapshot
from .subject import Inputs, Subject, cast_inputs, cast_model

Role = Literal["reference", "eager", "compiled"]
ITERATIONS = 2
LEARNING_RATE = 0.01


class Trial:
    def __init__(
        self, subject: Subject, settings: dict[str, Any], device: torch.device, role: Role
    ) -> None:
        self._subject, self._settings, self._device, self._role = subject, settings, device, role
        self._is_training = settings["mode"] == "training"
        self.model = copy.deepcopy(subject.model).to(device)
        if role == "reference":
            cast_model(self.model, torch.float64)
        self._optimizer = _optimizer(self.model, settings, device) if self._is_training else None
        self._step: Callable[[Inputs], Any] | None = None

    def run(self, inputs: Inputs | None = None, iterations: int = ITERATIONS) -> list[Snapshot]:
        """A snapshot of each call in inference, and of the last in training."""
        inputs = inputs or self._subject.inputs
        if self._role == "reference":
            inputs = cast_inputs(inputs, torch.float64)
        # A model may call torch.compile itself, which must not reach eager's results.
        stance = "default" if self._role == "compiled" else "force_eager"
        with torch.compiler.set_stance(stance), torch.set_grad_enabled(self._is_training):
            self._step = self._step or self._make_step(inputs)
            environment.seed_everything(self._settings["seed"])
            if self._is_training:
                return [self._train(self._step, inputs, iterations)]
            return list(self._infer(self._step, self._copy(inputs), iterations))

    def restore(self) -> None:
        """Go back to the initial state in place, so that nothing is compiled again."""
        initial = self._subject.model
        originals = dict([*initial.named_parameters(), *initial.named_buffers()])
        with torch.no_grad():
            for name, tensor in self._state(with_parameters=self._optimizer is not None):
                tensor.copy_(originals[name])
            for state in self._optimizer.state.values() if self._optimizer else ():
                private.map_tensors(torch.Tensor.zero_, state)

    def _infer(
        self, step: Callable[[Inputs], Any], inputs: Inputs, iterations: int
    ) -> Iterator[Snapshot]:
        for _ in range(iterations):
            # The copy is taken now because a CUDA graph's replay overwrites the last outputs.
            named = [("output", step(inputs)), *named_inputs(inputs), *self._state(False)]
            yield self._snapshot(named)

    def _train(self, step: Callable[[Inputs], Any], inputs: Inputs, iterations: int) -> Snapshot:
        for _ in range(iterations):
            self.model.zero_grad(set_to_none=True)
            copied = self._copy(inputs)
            loss = step(copied)
        differentiable = [
            *self.model.named_parameters(),
            *(
                (name, leaf)
                for prefix, value in named_inputs(copied)
                for name, leaf in snapshot.leaves(value, prefix)
                if getattr(leaf, "requires_grad", False)
            ),
        ]
        gradients = [
            (f"{name}.grad", torch.zeros_like(tensor) if tensor.grad is None else tensor.grad)
            for name, tensor in differentiable
        ]
        return self._snapshot([("loss", loss), *gradients, *self._state(True)])

    def _snapshot(self, named: list[tuple[str, Any]]) -> Snapshot:
        return snapshot.take(named, self._device, widen=self._role == "reference")

    def _state(self, with_parameters: bool) -> list[tuple[str, torch.Tensor]]:
        parameters = self.model.named_parameters() if with_parameters else ()
        return [*parameters, *self.model.named_buffers()]

    def _copy(self, inputs: Inputs) -> Inputs:
        copies: dict[int, torch.Tensor] = {}

        def fresh(tensor: torch.Tensor) -> torch.Tensor:
            # A tensor that is passed twice stays one tensor.
            if id(tensor) not in copies:
                made = tensor.detach().to(self._device, copy=True)
                copies[id(tensor)] = made.requires_grad_(tensor.requires_grad)
                if self._role == "compiled" and self._settings["dynamic"] == "batch":
                    private.mark_batch_dynamic(made)
            return copies[id(tensor)]

        copied: Inputs = private.map_tensors(fresh, inputs)
        return copied

    def _make_step(self, example: Inputs) -> Callable[[Inputs], Any]:
        model, optimizer, loss_of = self.model, self._optimizer, self._subject.loss
        settings, device_type = self._settings, self._device.type
        dtype = None if self._role == "reference" else self._subject.autocast
        is_scaled = settings["scaled_loss"]

        def autocast() -> Any:
            return contextlib.nullcontext() if dtype is None else torch.autocast(device_type, dtype)

        def infer(inputs: Inputs) -> Any:
            with autocast():
                return model(*inputs[0], **inputs[1])

        # One function for the whole step, so that CUDA graphs see it as one iteration.
        def train(inputs: Inputs) -> torch.Tensor:
            with autocast():
                loss = loss_of(model(*inputs[0], **inputs[1]))
                if is_scaled:
                    loss = loss / 1000
            loss.backward()
            if optimizer is not None:
                optimizer.step()
            return loss

        step = train if self._is_training else infer
        if self._role != "compiled":
            return step
        if settings["via"] != "compile":
            with autocast():
                program = _export(model, self._copy(example), settings["dynamic"])
                if settings["via"] == "aot_inductor":
                    with tempfile.TemporaryDirectory() as folder:
                        model = private.compile_ahead_of_time(program, folder)
                    return infer
            model = program.module()
        dynamic = True if settings["dynamic"] is True else None
        compiled: Callable[[Inputs], Any] = torch.compile(
            step, backend=settings["backend"], dynamic=dynamic
        )
        return compiled


def named_inputs(inputs: Inputs) -> list[tuple[str, Any]]:
    return [("input", inputs[0]), ("input", inputs[1])]


def _export(model: nn.Module, inputs: Inputs, dynamic: bool | str) -> Any:
    shapes = torch.export.ShapesCollection() if dynamic else None

    def mark(tensor: torch.Tensor) -> None:
        count = tensor.dim() if dynamic is True else min(tensor.dim(), 1)
        if shapes is not None:
            shapes[tensor] = dict.fromkeys(range(count), torch.export.Dim.AUTO)

    private.map_tensors(mark, inputs)
    return torch.export.export(model, *inputs, dynamic_shapes=shapes)


def _optimizer(model: nn.Module, settings: dict[str, Any], device: torch.device) -> Any:
    choice, on_cuda = settings["optimizer"], device.type == "cuda"
    parameters = list(model.parameters())
    if not parameters or choice == "none" or (choice == "auto" and not on_cuda):
        return None
    if choice != "sgd":
        return torch.optim.Adam(parameters, LEARNING_RATE, capturable=on_cuda, foreach=True)
    optimizer = torch.optim.SGD(parameters, LEARNING_RATE, foreach=True)
    optimizer.step = torch.compiler.disable(optimizer.step)
    return optimizer
