"""One rank's copy of the model: sharded, and giving whole tensors under their plain names."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.distributed import fsdp
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from ...wire.jobs import Recipe
from ..copies import snapshot
from ..copies.snapshot import Snapshot
from ..event_log import FactoryMistake
from ..example import Arguments, Example, Inputs
from ..hooks import torch_internals
from ..paths import Step, Uncompiled, compile_step
from ..runs import parts
from ..runs.trial import Role, Trial, make_optimizer

_WRAPPERS = re.compile(r"(_fsdp_wrapped_module|_checkpoint_wrapped_module|_orig_mod)\.")


class RankTrial(Trial):
    def __init__(self, subject: Example, recipe: Recipe, role: Role, mesh: Any) -> None:
        super().__init__(subject, recipe, role)
        self._mesh, called = mesh, self.model
        if subject.parallelize:
            planned = self._copy_hook(subject.parallelize)(called, mesh)
            called = called if planned is None else planned
        if role == "compiled" and subject.compile:
            called = self._copy_hook(subject.compile)(called)
        if not isinstance(called, nn.Module):
            raise FactoryMistake(f"{recipe.model} must return a module from each of its hooks.")
        self._called = self._wrapped(called)
        self._optimizer = make_optimizer(list(self._called.parameters()), recipe)
        # Tensor parallelism alone has every rank take the whole batch.
        sharers = (DistributedDataParallel, fsdp.FullyShardedDataParallel, fsdp.FSDPModule)
        self.splits_batch = any(isinstance(each, sharers) for each in self._called.modules())
        self.splits_batch |= not any(isinstance(each, DTensor) for each in self.model.parameters())
        # As the plan left them, which may not be as they were.
        self._initial = snapshot.take(self._state(with_parameters=True), self._device)

    def restore(self, twin: nn.Module | None = None) -> None:
        super().restore()
        self._load(self._initial)

    def _wrapped(self, model: nn.Module) -> nn.Module:
        if self._recipe.parallel in ("ddp", "fsdp") and type(model).__module__.startswith(
            "torch.nn"
        ):
            model = _Outermost(model)
        if self._recipe.parallel == "ddp":
            # The search would take what such a checkpoint hides for unused.
            searches = not self._subject.has_reentrant_checkpoint
            return DistributedDataParallel(model, find_unused_parameters=searches)
        if self._recipe.parallel == "fsdp":
            blocks = _blocks(model)
            return fsdp.FullyShardedDataParallel(
                model,
                use_orig_params=True,
                device_id=self._device,
                auto_wrap_policy=lambda module, recurse, **_: recurse or module in blocks,
            )
        for each in [*_blocks(self.model), self.model] if self._recipe.parallel else ():
            fsdp.fully_shard(each, mesh=self._mesh)
        return model

    def _make_step(self, example: Inputs) -> Step:
        step = self._step_around(self._called)
        if self._role == "compiled":
            subject = replace(self._subject, compile=self._subject.compile and (lambda done: done))
            recipe = replace(self._recipe, model_only=True)
            unused: Any = None
            step = compile_step(
                Uncompiled(recipe, subject, self._called, self._step_around, unused, unused, [])
            )
        if not self.splits_batch:
            return step
        return parts.on_part(step, self._mesh.get_rank(), self._mesh.size(), self._recipe)

    def _calls_by_hand(self) -> bool:
        return True

    def _call(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = partial(self._owners_step, model) if self._owners_step else model
        output = call(*args, **kwargs)
        is_sharded = any(map(torch_internals.is_subclass, torch_internals.tensors_in(output)))
        return torch_internals.map_tensors(_whole, output) if is_sharded else output

    def _gradients(self, arguments: Arguments) -> list[tuple[str, torch.Tensor]]:
        with self._unsharded(with_grads=True):
            return _copies(super()._gradients(arguments))

    def _state(self, with_parameters: bool) -> list[tuple[str, torch.Tensor]]:
        with self._unsharded():
            return _copies(super()._state(with_parameters))

    def _load(self, state: Snapshot) -> None:
        with self._unsharded(writeback=True), torch.no_grad():
            for name, tensor in super()._state(with_parameters=self._recipe.training):
                wanted = state.get(_WRAPPERS.sub("", name))
                if wanted is not None and wanted.shape == tensor.shape:
                    wanted = wanted.to(self._device)
                    if isinstance(tensor, DTensor):
                        wanted = distribute_tensor(wanted, tensor.device_mesh, tensor.placements)
                    tensor.copy_(wanted)

    def _unsharded(self, with_grads: bool = False, writeback: bool = False) -> Any:
        for each in self._called.modules():
            if isinstance(each, fsdp.FSDPModule):
                each.reshard()
        first = fsdp.FullyShardedDataParallel
        if not first.fsdp_modules(self._called):
            return contextlib.nullcontext()
        return first.summon_full_params(self._called, writeback=writeback, with_grads=with_grads)


class _Outermost(nn.Module):  # type: ignore[misc]
    """Inside a wrapper, Dynamo starts no graph at a module of torch's own."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.model(*args, **kwargs)


def _blocks(model: nn.Module) -> list[nn.Module]:
    """The members of its lists of layers that share no weight, the innermost first."""
    uses = Counter(id(each) for _, each in model.named_parameters(remove_duplicate=False))
    lists = (each for each in model.modules() if isinstance(each, nn.ModuleList))
    return [
        block
        for layers in reversed(list(lists))
        for block in layers
        if type(block).forward is not nn.Module.forward
        and {uses[id(each)] for each in block.parameters()} == {1}
    ]


def _whole(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
    # A collective may not have finished, and any operator waits for it.
    return tensor.clone()


def _copies(named: list[tuple[str, torch.Tensor]]) -> list[tuple[str, torch.Tensor]]:
    return [(_WRAPPERS.sub("", name), _whole(each.detach())) for name, each in named]
