"""A case that is ready to compile: its model, and what the compiled results are compared with."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import nn

from ...wire.events import Built, Quantization
from ...wire.figures import CallName, Figures, role_of
from ...wire.jobs import Recipe
from ...wire.switches import CUDA_GRAPHS
from .. import device as devices
from ..copies import snapshot, state
from ..copies.memory import Layout
from ..copies.snapshot import Snapshot
from ..event_log import EventLog
from ..example import Example
from ..hooks import torch_internals
from . import faithful, figures, precision
from .trial import ITERATIONS, Call, Role, Trial


@dataclass
class PreparedCase:
    recipe: Recipe
    events: EventLog
    subject: Example
    built: Built
    # Inputs and buffers before any run.
    initial: Snapshot
    eager: list[Snapshot]
    # Of eager's first iteration, which outlasts its snapshot.
    first_eager_hash: str = ""
    eager_layout: Layout = field(default_factory=Layout)
    # The Python variables that each of eager's iterations changed.
    eager_changed: list[set[str]] = field(default_factory=list)
    # Whether a checkpoint changed the model's tensors again in eager's backward pass.
    updates_twice: bool = False
    # Whether the compiled model is made to draw from NumPy, as eager does.
    follows_numpy: bool = False
    # An eager copy that has had the protocol's calls.
    called_model: nn.Module | None = None
    has_own_compile: bool = False
    # The settings or the model's owner ask for dynamic shapes.
    is_dynamic: bool = False
    # Parameters that eager trains, and that are not the model's.
    foreign_weights: int = 0
    # Whether rounding could make a gradient jump, once that has been asked.
    has_kinks: bool | None = None
    eager_differs: bool = False
    # Whether eager's second iteration gave what its first did.
    repeats: bool = False
    # Whether the second eager run and the float64 runs have been tried.
    is_complete: bool = False
    # The harness's float64 run, which PyTorch's rule needs.
    reference: list[Snapshot] | None = None
    # A faithful one. It is the same list unless the model needs more than a cast.
    exact: list[Snapshot] | None = None
    exact_runs: bool = False
    needs: faithful.Needs = field(default_factory=faithful.Needs)
    quantization: Quantization | None = None
    warnings: tuple[str, ...] = ()
    # What stands in for the compiled trial and its compile, if those are on several ranks.
    ranks: Any = None

    @property
    def device(self) -> torch.device:
        return torch.device(self.recipe.device)

    @property
    def main_call(self) -> Call:
        """The fewest iterations that show what the protocol's last one does."""
        is_one_enough = self.repeats or self.recipe.training
        return Call(self.subject.inputs, 1 if is_one_enough else ITERATIONS)

    @property
    def main_call_name(self) -> CallName:
        return "first" if self.stepped else "judged"

    @cached_property
    def units(self) -> dict[str, float]:
        trial = self.trial("eager", stepping=False)
        return precision.units_of(trial, Call(self.subject.inputs, self.main_call.iterations))

    def trial(self, role: Role, start: nn.Module | None = None, stepping: bool = True) -> Trial:
        """From the initial tensors, and the Python state of `start`."""
        devices.release_memory(self.device)
        if role == "compiled" and self.ranks:
            sharded: Trial = self.ranks.trial(self, role)
            return sharded
        recipe = self.recipe if stepping else replace(self.recipe, optimizer=None)
        if role == "compiled" and (self.subject.is_scripted or self.subject.compile):
            self._compile_as_its_owner_does()
        trial = Trial(self.subject, recipe, role, self.needs, start)
        if start is not None:
            trial.restore()
        return trial

    def _compile_as_its_owner_does(self) -> None:
        self._graph_caches = tempfile.TemporaryDirectory(dir=self.events.scratch)
        torch_internals.cache_graphs_in(self._graph_caches.name)
        # A replay overwrites the last call's outputs, which an owner's code has to expect.
        is_asked = CUDA_GRAPHS in self.recipe.inductor_options
        if CUDA_GRAPHS in self.recipe.switches and not is_asked:
            torch_internals.set_inductor_options({CUDA_GRAPHS: False})

    def is_judged(self, name: str) -> bool:
        """Whether PyTorch's rule sees this value: no attribute, and in training no output."""
        is_output = self.recipe.training and name.startswith("output[")
        return not (is_output or name.startswith(state.PREFIX))

    def judged(self, taken: Snapshot) -> Snapshot:
        return {name: value for name, value in taken.items() if self.is_judged(name)}

    def compare(self, compiled: list[Snapshot], call: int = -1) -> list[Figures]:
        reference = self.reference[call] if self.reference else None
        return list(map(self.with_role, figures.compare(reference, *self.sides(compiled, call))))

    def with_role(self, found: Figures) -> Figures:
        return found._replace(role=role_of(found.name, self._parameters))

    @property
    def stepped(self) -> set[str]:
        return self._parameters if self.recipe.optimizer else set()

    @cached_property
    def _parameters(self) -> set[str]:
        return {name for name, _ in self.subject.model.named_parameters()}

    def sides(self, compiled: list[Snapshot], call: int = -1) -> tuple[Snapshot, Snapshot]:
        """The values of eager and of the compiled model that PyTorch's rule compares."""
        eager, result = self.judged(self.eager[call]), self.judged(compiled[call])
        # Inference also checks inputs and buffers, but only those that something changed.
        untouched = {
            name
            for name, value in self.initial.items()
            if all(snapshot.identical(value, side.get(name)) for side in (eager, result))
        }
        eager, result = (
            {name: value for name, value in side.items() if name not in untouched}
            for side in (eager, result)
        )
        return eager, result
