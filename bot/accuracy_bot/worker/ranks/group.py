"""All the ranks, standing in for one trial and for one compile."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from ...wire.figures import role_of
from ...wire.jobs import Recipe
from ...wire.links import OF_GRAPHS, LinkFigures, joined
from .. import device as devices
from ..copies import memory, snapshot
from ..copies.functions import Function
from ..copies.snapshot import Snapshot
from ..event_log import FactoryMistake
from ..example import Example, Inputs
from ..hooks.dynamo_hooks import Coverage
from ..runs import figures, parts
from ..runs.effects import Effects
from ..runs.prepared import PreparedCase
from ..runs.trial import Call, Role
from ..sources import turn_dropout_off
from .processes import Processes
from .servant import Servant

_LEARNT_IN_EAGER = ("stepped_modules", "has_reentrant_checkpoint")


class Group:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.processes = Processes(recipe.ranks, recipe.patience, partial(Servant, recipe))
        self.is_bypassed = False

    def join(self, example: Example, scratch: Path | None) -> Example:
        """The example, as an unsharded run must be in order to follow the ranks."""
        recipe, kind = self._recipe, torch.device(self._recipe.device).type
        if kind != "cpu" and devices.count(kind) < recipe.ranks:
            problem = f"needs a GPU for each of {recipe.ranks} ranks, and has {devices.count(kind)}"
        elif recipe.parallel and example.parallelize:
            problem = "has a `parallelize`, which takes the place of `parallel`. Remove one"
        elif isinstance(example.model, Function):
            problem = "must return a module to run on several ranks, and not a function"
        elif any(isinstance(each, nn.SyncBatchNorm) for each in example.model.modules()):
            problem = "has a SyncBatchNorm, which the reference cannot follow. Use `watch`"
        else:
            self._folder = tempfile.TemporaryDirectory(dir=scratch)
            if self.processes.ask("join", str(Path(self._folder.name, "store")))[0]:
                return replace(example, parts=recipe.ranks, has_ranks=True)
            # A shard's mask is not its part of the whole tensor's.
            turn_dropout_off(example.model)
            return replace(example, has_ranks=True)
        raise FactoryMistake(f"{recipe.model} {problem}.")

    def trial(self, case: PreparedCase, role: Role) -> ShardedTrial:
        subject = case.subject
        learnt = {name: getattr(subject, name) for name in _LEARNT_IN_EAGER}
        self.processes.ask("begin", role, bool(subject.compile), learnt)
        return ShardedTrial(self, case, role)

    def watching(self) -> Any:
        """Each rank watches its own compile."""
        return contextlib.nullcontext()

    def bypassed(self) -> Any:
        return patch.object(self, "is_bypassed", True)

    def start_over(self) -> None:
        self.processes.ask("start_over")

    def check_graphs(self, links: Collection[str] = OF_GRAPHS) -> list[LinkFigures]:
        found = [each for rank in self.processes.ask("check_graphs", links) for each in rank]
        groups = ([each for each in found if each.link == link] for link in OF_GRAPHS)
        return [joined(each) for each in groups if each]


class ShardedTrial:
    def __init__(self, group: Group, case: PreparedCase, role: Role) -> None:
        self._group, self._case, self._role = group, case, role
        self.layout, self.foreign_weights, self.coverage = memory.Layout(), 0, Coverage()
        self.effects = Effects(case.subject.model, case.recipe, case.subject)

    def run(self, call: Call | None = None) -> list[Snapshot]:
        sent = call or Call((), iterations=0)
        if sent.inputs is self._case.subject.inputs:
            sent = replace(sent, inputs=())
        answers = self._group.processes.ask("run", self._role, sent, self._group.is_bypassed)
        coverages = [each for _, each in answers]
        self.coverage = max(coverages, key=lambda each: len(each.past_limit + each.suppressed))
        unsharded: list[Snapshot] = []

        def expected(iteration: int) -> Snapshot:
            unsharded[:] = unsharded or self._case.trial("eager").run(call)
            return unsharded[iteration]

        inputs = call.inputs if call else self._case.subject.inputs
        return [
            dict(self._gathered(ranks, inputs, partial(expected, iteration)))
            for iteration, ranks in enumerate(zip(*(each for each, _ in answers), strict=True))
        ]

    def restore(self, twin: nn.Module | None = None) -> None:
        self._group.processes.ask("restore", self._role)

    def check_exported_for(self, inputs: Inputs) -> None:
        """Nothing that has ranks is exported."""

    def _gathered(self, ranks: Any, inputs: Inputs, expected: Any) -> Iterator[tuple[str, Any]]:
        """Replicas must agree, so of those that do not, the one furthest from eager counts."""
        count, batches = self._case.subject.parts, set(map(parts.batch_of, inputs))
        parameters = dict(self._case.subject.model.named_parameters())
        for name in {key: None for each in ranks for key in each}:
            values = [each[name] for each in ranks if name in each]
            first, is_replica = values[0], count == 1 or role_of(name, parameters) != "buffer"
            if count > 1 and name.startswith("input") and torch.is_tensor(first):
                if first.dim() and len(first) in batches:
                    first = torch.cat([e.tensor_split(count)[n] for n, e in enumerate(values)])
                elif role_of(name, ()) == "gradient":
                    first = sum(values)
            elif is_replica and not all(snapshot.identical(first, each) for each in values):
                first = max(values, key=partial(_distance, expected().get(name)))
            yield name, first


def _distance(expected: Any, value: Any) -> float:
    found = figures.describe("", None, expected, value)
    distance = found.close_at if found.mean_abs_diff is None else found.mean_abs_diff
    return distance if distance is not None and distance == distance else float("inf")
