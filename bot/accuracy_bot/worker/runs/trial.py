"""One fresh copy of the model, run in float64, in eager, or compiled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import GeneratorType
from typing import Any, Literal

import torch
from torch import nn

from ...wire.figures import on_call
from ...wire.jobs import Recipe
from .. import environment
from ..copies import copying, memory, snapshot
from ..copies.functions import as_given
from ..copies.snapshot import Snapshot
from ..event_log import CallFailed, describe
from ..example import Arguments, Example, Inputs
from ..hooks import dynamo_hooks, torch_internals
from ..paths import Step, Uncompiled, compile_step
from . import faithful, parts, quantized, wiring
from .effects import Effects
from .loss import FILE as LOSS_FILE
from .loss import gradient_weights, returned_tensors, take_loss
from .subject import cast_inputs, cast_model, home_of, move_model

# `reference` is the float64 run of PyTorch's harness, and `exact` is a faithful one.
Role = Literal["reference", "exact", "eager", "compiled"]
ITERATIONS = 2
LEARNING_RATE = 0.01
_NOT_THE_MODEL = (LOSS_FILE, "/torch/optim/")


@dataclass(frozen=True)
class Call:
    """A way to call the model, from its initial state."""

    inputs: Inputs
    iterations: int = 1
    random_loss: bool = False
    # The parameters and buffers that the second iteration starts from, if not the trial's own.
    second_state: Snapshot | None = None


class Trial:
    def __init__(
        self,
        subject: Example,
        recipe: Recipe,
        role: Role,
        needs: faithful.Needs | None = None,
        start: nn.Module | None = None,
    ) -> None:
        """`start` is a copy of the model that has been called, whose Python state carries on."""
        self._subject, self._recipe, self._role = subject, recipe, role
        self._needs = needs or faithful.Needs()
        self._device = torch.device(recipe.device)
        self._is_wide = role in ("reference", "exact")
        self.model = copying.copy_model(subject.model if start is None else start)
        move_model(self.model, home_of(subject.model), self._device)
        if self._is_wide:
            cast_model(self.model, torch.float64)
        if role == "exact":
            faithful.widen_attributes(self.model)
        self._optimizer = make_optimizer(list(self.model.parameters()), recipe)
        self._step: Step | None = None
        self._size_checks: list[Callable[..., Any]] = []
        self._owners_step: Any = None
        # Whether the model called something that its owner has compiled.
        self.has_own_compile = False
        self.foreign_weights = 0
        # Of the last run, if it was compiled.
        self.coverage = dynamo_hooks.Coverage()
        # Of the last iteration in inference.
        self.layout = memory.Layout()
        self.effects = Effects(self.model, recipe, subject)
        # Is given each value as the model holds it, before the snapshot copies it.
        self.watch: Callable[[str, Any], None] | None = None

    def run(self, call: Call | None = None) -> list[Snapshot]:
        """A snapshot of each iteration."""
        call = call or Call(self._subject.inputs, iterations_for(self._subject))
        inputs = self.cast(call.inputs)
        self._owners_step = self._copy_hook(self._subject.step)
        with (
            self._stance() as compiled_calls,
            torch.set_grad_enabled(self._recipe.training),
            self.effects.only_once() if self._recipe.training else contextlib.nullcontext(),
            faithful.running(self._needs) if self._role == "exact" else contextlib.nullcontext(),
        ):
            self._step = self._step or self._make_step(inputs)
            environment.seed_everything(self._recipe.seed)
            iterate = self._train if self._recipe.training else self._infer
            snapshots: list[Snapshot] = []
            self.effects.begin()
            for taken in iterate(self._step, inputs, call):
                snapshots.append(snapshot.sharing(taken, snapshots[-1]) if snapshots else taken)
                self.effects.end_iteration()
        self.has_own_compile = bool(compiled_calls)
        return snapshots

    def cast(self, inputs: Inputs) -> Inputs:
        return cast_inputs(inputs, torch.float64) if self._is_wide else inputs

    def check_exported_for(self, inputs: Inputs) -> None:
        """Raise if export has fixed a size that these inputs do not have."""
        for check in self._size_checks:
            for args, kwargs in self._copy(inputs):
                with torch.no_grad(), _autocast(self._device.type, self._autocast_dtype()):
                    check(*args, **kwargs)

    def restore(self, twin: nn.Module | None = None) -> None:
        """Go back to the initial tensors in place, so that nothing is compiled again.

        Plain tensors take the values that they have in `twin`, whose roundings were other ones.
        """
        self.effects.take_attributes_of(twin)
        initial = self._subject.model
        self._load(dict([*initial.named_parameters(), *initial.named_buffers()]))
        for moments in self._optimizer.state.values() if self._optimizer else ():
            torch_internals.map_tensors(torch.Tensor.zero_, moments)

    def _stance(self) -> Any:
        if self._role != "compiled":
            # A model may call torch.compile itself, which must not reach eager's results.
            return dynamo_hooks.running_nothing_compiled(LOSS_FILE)
        is_forced = self._subject.compile and self._recipe.forces_backend
        backend = self._recipe.backend if is_forced else None
        return self._compiling(backend)

    @contextlib.contextmanager
    def _compiling(self, backend: str | None) -> Iterator[None]:
        with (
            torch.compiler.set_stance("default", force_backend=backend),
            dynamo_hooks.watching_coverage(_NOT_THE_MODEL) as self.coverage,
            torch_internals.with_more_recompiles() if self._step else contextlib.nullcontext(),
        ):
            yield

    def _copy_hook(self, hook: Any) -> Any:
        name = "float64" if self._is_wide else self._recipe.dtype
        dtype = getattr(torch, name) if name else None

        def convert(held: Any) -> Any:
            if isinstance(held, nn.Module):
                cast = cast_model(held, dtype) if dtype else held
                return move_model(cast, home_of(held), self._device)
            return held.to(device=self._device, dtype=dtype if held.is_floating_point() else None)

        return copying.copy_hook(hook, self._subject.model, self.model, convert)

    def _load(self, state: Snapshot) -> None:
        with torch.no_grad():
            for name, tensor in self._state(with_parameters=self._recipe.training):
                if quantized.is_quantized(tensor):
                    continue
                wanted = state.get(name)
                if wanted is None or wanted.shape != tensor.shape:
                    # A buffer that the model replaces, such as a cache that grows.
                    owner, _, key = name.rpartition(".")
                    replacement = None if wanted is None else wanted.to(tensor, copy=True)
                    setattr(self.model.get_submodule(owner), key, replacement)
                elif tensor.layout == torch.strided and not tensor.equal(wanted.to(tensor)):
                    tensor.copy_(wanted)

    def _infer(self, step: Step, inputs: Inputs, call: Call) -> Iterator[Snapshot]:
        for iteration in range(call.iterations):
            # The harness passes the same tensors again. A cache that has grown would not fit.
            if not iteration or copying.objects_in(inputs):
                copied = self._copy(inputs)
            taken: Snapshot = {}
            self.layout = memory.Layout()
            for number, arguments in numbered(copied):
                output, given = _make_call(number, step, arguments), named_inputs(arguments)
                with torch_internals.unobserved():
                    layout = memory.layout_of(output, [*given, *self._state(True)])
                self.layout = self.layout.joined(layout, number)
                # The copy is taken now because a CUDA graph's replay overwrites the last outputs.
                taken |= self._snapshot([("output", output), *given, *self._state(False)], number)
                del output
            yield taken

    def _train(self, step: Step, inputs: Inputs, call: Call) -> Iterator[Snapshot]:
        weights = gradient_weights(call.random_loss).to(self._device)
        for iteration in range(call.iterations):
            if iteration and call.second_state:
                self._load(call.second_state)
            taken: Snapshot = {}
            for number, arguments in numbered(self._copy(inputs)):
                self.model.zero_grad(set_to_none=True)
                loss, returned = _make_call(number, step, arguments, weights)
                held = self._state(with_parameters=number is None)
                named = [("loss", loss), *self._gradients(arguments), *held, ("output", returned)]
                taken |= self._snapshot(named, number)
            yield taken
        self.model.zero_grad(set_to_none=True)

    def _gradients(self, arguments: Arguments) -> list[tuple[str, torch.Tensor]]:
        differentiable = [
            *self.model.named_parameters(),
            *(
                (name, leaf)
                for prefix, value in named_inputs(arguments)
                for name, leaf in snapshot.leaves(value, prefix)
                if getattr(leaf, "requires_grad", False)
            ),
        ]
        return [
            (f"{name}.grad", torch.zeros_like(tensor) if tensor.grad is None else tensor.grad)
            for name, tensor in differentiable
            if not quantized.is_quantized(tensor)
        ]

    def _snapshot(self, named: list[tuple[str, Any]], number: int | None) -> Snapshot:
        with torch_internals.unobserved():
            named += self.effects.attributes()
            taken = snapshot.take(named, self._device, widen=self._is_wide)
            self.effects.note_call([each for each in named if each[0] in ("output", "loss")], taken)
            for prefix, value in named if self.watch else ():
                for name, leaf in snapshot.unwrapped(snapshot.leaves(value, prefix)):
                    assert self.watch
                    self.watch(on_call(name, number), leaf)
            return of_call(taken, number)

    def _state(self, with_parameters: bool) -> list[tuple[str, torch.Tensor]]:
        parameters = self.model.named_parameters() if with_parameters else ()
        return [*parameters, *self.model.named_buffers()]

    def _copy(self, inputs: Inputs) -> Inputs:
        def fresh(tensor: torch.Tensor) -> torch.Tensor:
            made = tensor.detach().to(self._device, copy=True).requires_grad_(tensor.requires_grad)
            if self._role == "compiled" and self._recipe.dynamic == "batch":
                torch_internals.mark_batch_dynamic(made)
            return made

        return copying.map_inputs(fresh, inputs)

    def _make_step(self, example: Inputs) -> Step:
        if self._subject.parts > 1:
            optimizer, self._optimizer = self._optimizer, None
            step, self._optimizer = self._step_around(self.model), optimizer
            return parts.in_turn(step, self.model, optimizer, self._subject.parts, self._recipe)
        if self._role != "compiled":
            return self._step_around(self.model)
        return compile_step(
            Uncompiled(
                self._recipe,
                replace(self._subject, compile=self._copy_hook(self._subject.compile)),
                self.model,
                self._step_around,
                lambda: self._copy(example)[0],
                lambda: _autocast(self._device.type, self._autocast_dtype()),
                self._size_checks,
            )
        )

    def _autocast_dtype(self) -> torch.dtype | None:
        name = None if self._is_wide else self._recipe.autocast
        return getattr(torch, name) if name else None

    def _calls_by_hand(self) -> bool:
        return bool(self._role == "eager" or self._subject.compile or self._subject.step)

    def _call(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Never compiled."""
        call = partial(self._owners_step, model) if self._owners_step else model
        output = call(*args, **kwargs)
        if self._owners_step and isinstance(output, GeneratorType):
            output = list(output)
        if self._recipe.training:
            self.foreign_weights = wiring.foreign_weights(output, list(self.model.parameters()))
        return output

    def _step_around(self, model: Any) -> Step:
        optimizer, own_loss = self._optimizer, self._subject.loss
        device_type, dtype = self._device.type, self._autocast_dtype()
        is_scaled, model = self._recipe.scaled_loss, as_given(model)
        is_as_made = self._subject.is_as_made
        if self._calls_by_hand():
            model = partial(self._call, model)

        def infer(inputs: Arguments) -> Any:
            with _autocast(device_type, dtype):
                return model(*inputs[0], **inputs[1])

        # One function for the whole step, so that CUDA graphs see it as one iteration.
        def train(inputs: Arguments, weights: torch.Tensor) -> tuple[torch.Tensor, Any]:
            with _autocast(device_type, dtype):
                output = model(*inputs[0], **inputs[1])
                returned = returned_tensors(output)
                loss = take_loss(output, own_loss, weights, is_as_made)
                loss = loss / 1000 if is_scaled else loss
            # Kept past the graph break below, it would need a gradient of its own.
            del output
            loss.backward()
            if optimizer is not None:
                optimizer.step()
            return loss, returned

        return train if self._recipe.training else infer


def iterations_for(example: Example) -> int:
    return 1 if example.is_scripted else ITERATIONS


def numbered(inputs: Inputs) -> list[tuple[int | None, Arguments]]:
    """An only call has no number."""
    return list(enumerate(inputs, 1)) if inputs[1:] else [(None, inputs[0])]


def of_call(taken: Snapshot, number: int | None) -> Snapshot:
    return {on_call(name, number): value for name, value in taken.items()}


def named_inputs(arguments: Arguments) -> list[tuple[str, Any]]:
    return [("input", arguments[0]), ("input", arguments[1])]


def make_optimizer(parameters: list[torch.Tensor], recipe: Recipe) -> Any:
    if not parameters or recipe.optimizer is None:
        return None
    # One list cannot hold both sharded and plain tensors.
    kinds = dict.fromkeys(map(type, parameters))
    groups = [{"params": [each for each in parameters if type(each) is kind]} for kind in kinds]
    if recipe.optimizer == "adam":
        capturable = torch_internals.adam_is_capturable(torch.device(recipe.device).type)
        return torch.optim.Adam(groups, LEARNING_RATE, capturable=capturable, foreach=True)
    optimizer = torch.optim.SGD(groups, LEARNING_RATE, foreach=True)
    optimizer.step = torch.compiler.disable(optimizer.step)
    return optimizer


def _autocast(device_type: str, dtype: torch.dtype | None) -> Any:
    return contextlib.nullcontext() if dtype is None else torch.autocast(device_type, dtype)


def _make_call(number: int | None, step: Step, *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except Exception as error:
        if number is None:
            raise
        raise CallFailed(f"On call {number}: {describe(error)}") from error
