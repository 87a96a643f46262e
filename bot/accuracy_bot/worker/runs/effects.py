"""What one trial's calls do besides returning: to Python state, and to earlier results."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ...wire.jobs import Recipe
from ...wire.paths import PATHS
from ..copies import snapshot, state
from ..copies.attributes import plain_tensors
from ..copies.snapshot import Snapshot
from ..example import Example
from ..hooks import checkpoints, torch_internals


class Effects:
    def __init__(self, model: nn.Module, recipe: Recipe, subject: Example) -> None:
        self._model, self._device = model, torch.device(recipe.device)
        # An exported program does not promise to change the module that it came from.
        is_plain = PATHS[recipe.via].keeps_modules and not subject.has_ranks
        self._reads_state = subject.is_as_made and is_plain
        self._unwatched = subject.unwatched
        self._start = self._latest = state.State()
        # The variables that each iteration of the last run changed.
        self.changed: list[set[str]] = []
        # What the last call returned, with the values that it had then.
        self._earlier: list[tuple[str, Any]] = []
        self._as_returned: Snapshot = {}
        self.overwritten: set[str] = set()
        self.has_undone_a_repeat = self.has_reentrant_checkpoint = False

    def only_once(self) -> Any:
        """A checkpoint updates a BatchNorm again in eager, and not in a graph. Either is valid."""
        return checkpoints.around_recomputing(self._keep_tensors)

    def _keep_tensors(self, is_reentrant: bool) -> Callable[[], None]:
        self.has_reentrant_checkpoint |= is_reentrant
        held = [*self._model.buffers(), *plain_tensors(self._model)]
        with torch_internals.unobserved():
            kept = [(each.data, each.data.clone()) for each in held if _is_state(each)]

        def put_back() -> None:
            with torch_internals.unobserved():
                for tensor, before in kept:
                    if not tensor.equal(before):
                        tensor.copy_(before)
                        self.has_undone_a_repeat = True

        return put_back

    def begin(self) -> None:
        self._start = self._latest = self._read(self._model)
        self.changed = []
        # Putting the model's tensors back, between two runs, is no call's doing.
        with torch_internals.unobserved():
            self._as_returned = snapshot.take(self._earlier, self._device)

    def end_iteration(self) -> None:
        before, self._latest = self._latest, self._read(self._model)
        self.changed.append(self._latest.changed_since(before))

    def attributes(self) -> list[tuple[str, torch.Tensor]]:
        held = self._read(self._model).tensors(self._start)
        return [
            (name, tensor)
            for name, tensor in held
            if state.root_of(name) not in self._unwatched and _can_be_read(tensor)
        ]

    def note_call(self, returned: list[tuple[str, Any]], taken: Snapshot) -> None:
        if torch_internals.has_cuda_graphs(self._device):
            self._earlier = []
            return
        now = snapshot.take(self._earlier, self._device)
        self.overwritten |= {
            name for name in now if not snapshot.identical(now[name], self._as_returned[name])
        }
        leaves = (each for prefix, value in returned for each in snapshot.leaves(value, prefix))
        self._earlier = [
            (name, leaf.detach())
            for name, leaf in leaves
            if type(leaf) is torch.Tensor and getattr(taken.get(name), "dtype", 0) == leaf.dtype
        ]
        self._as_returned = {name: taken[name] for name, _ in self._earlier}

    @property
    def holds_tensors(self) -> bool:
        return bool(self._read(self._model).own)

    def take_attributes_of(self, twin: nn.Module | None) -> None:
        theirs = {} if twin is None else self._read(twin).own
        for name, tensor in self._read(self._model).own.items() if theirs else ():
            # One that is expanded cannot be written, and keeps its own roundings.
            with contextlib.suppress(RuntimeError, KeyError):
                if tensor.shape == theirs[name].shape and not tensor.equal(theirs[name].to(tensor)):
                    tensor.data.copy_(theirs[name])

    def _read(self, model: nn.Module) -> state.State:
        return state.read(model) if self._reads_state else state.State()


def _is_state(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
    return is_plain and not tensor.requires_grad and _can_be_read(tensor)


def _can_be_read(tensor: torch.Tensor) -> bool:
    """Not if it has no values, or if a CUDA graph's replay has taken its memory back."""
    with contextlib.suppress(RuntimeError, ValueError):
        return not tensor.is_meta and tensor.untyped_storage().data_ptr() != 0
    return False
