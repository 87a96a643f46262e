"""What a rank does when it is asked."""

from __future__ import annotations

import contextlib
import gc
import os
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as distributed

from ...wire.jobs import Recipe
from ...wire.links import LinkFigures
from ...wire.switches import CUDA_GRAPHS
from .. import device as devices
from .. import environment
from ..copies.snapshot import Snapshot
from ..hooks import torch_internals
from ..hooks.dynamo_hooks import Coverage
from ..inside.compile import Compile
from ..runs import subject
from ..runs.trial import Call, Role, iterations_for
from ..sources import turn_dropout_off

if TYPE_CHECKING:
    from .trial import RankTrial


class Servant:
    def __init__(self, recipe: Recipe, rank: int) -> None:
        self._recipe, self._rank = recipe, rank
        self._trials: dict[Role, RankTrial] = {}
        self._hooks = contextlib.ExitStack()

    def join(self, store: str) -> bool:
        """Build the model, and say whether the ranks share the batch out."""
        recipe, kind = self._recipe, torch.device(self._recipe.device).type
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
        self._device = torch.device(kind, None if kind == "cpu" else self._rank)
        self._recipe = recipe = replace(recipe, device=str(self._device))
        environment.configure(recipe)
        if CUDA_GRAPHS not in recipe.inductor_options:
            torch_internals.set_inductor_options({CUDA_GRAPHS: False})
        distributed.init_process_group(
            devices.COLLECTIVES[kind],
            store=distributed.FileStore(store, recipe.ranks),
            rank=self._rank,
            world_size=recipe.ranks,
            timeout=timedelta(seconds=recipe.patience),
        )
        self._mesh = distributed.device_mesh.init_device_mesh(kind, (recipe.ranks,))
        self._subject = subject.build(recipe)
        if self._subject.is_scripted:
            self._recipe = replace(recipe, optimizer=None)
        if not (splits_batch := self._new_trial("eager").splits_batch):
            turn_dropout_off(self._subject.model)
        return splits_batch

    def begin(self, role: Role, has_own_compile: bool, learnt: dict[str, Any]) -> None:
        own = self._subject.compile or (lambda compiled: compiled) if has_own_compile else None
        self._subject = replace(self._subject, compile=own, **learnt)
        if role == "compiled":
            self._hooks.close()
            torch_internals.reset()
            self._inside = Compile(self._device)
            self._inside.graphs.spared = ()
            self._hooks.enter_context(self._inside.watching())
        self._trials.pop(role, None)
        gc.collect()
        self._trials[role] = self._new_trial(role)

    def run(self, role: Role, call: Call, is_bypassed: bool) -> tuple[list[Snapshot], Coverage]:
        """A call with no inputs has the model's own."""
        trial, inputs = self._trials[role], call.inputs or self._subject.inputs
        iterations = call.iterations or iterations_for(self._subject)
        with self._inside.graphs.bypassed() if is_bypassed else contextlib.nullcontext():
            return trial.run(replace(call, inputs=inputs, iterations=iterations)), trial.coverage

    def restore(self, role: Role) -> None:
        self._trials[role].restore()

    def start_over(self) -> None:
        self._inside.start_over()

    def check_graphs(self, links: Any) -> list[LinkFigures]:
        return self._inside.check_graphs(links)

    def _new_trial(self, role: Role) -> RankTrial:
        # Slow, and not in every build of torch.
        from .trial import RankTrial

        return RankTrial(self._subject, self._recipe, role, self._mesh)
