"""Watches the compile that is under test, and then checks its graphs."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import torch

from ...wire.links import OF_GRAPHS, Link, LinkFigures, joined
from .. import device as devices
from ..hooks import torch_internals
from ..hooks.dynamo_hooks import GraphRun, Graphs
from ..hooks.inductor_hooks import Inductor
from ..runs.loss import with_random_weights
from . import graph, kernels


class Compile:
    def __init__(self, device: torch.device) -> None:
        self._device, self._inductor = device, Inductor()
        self.graphs = Graphs(device.type, lambda: self._inductor.compiles)
        self.wrong_kernels: list[kernels.WrongKernel] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self.graphs.recording(), self._inductor.watching():
            yield

    def bypassed(self) -> Any:
        return self.graphs.bypassed()

    def start_over(self) -> None:
        """The graphs are next checked on the calls that follow."""
        self.graphs.start_over()

    def check_graphs(self, links: Collection[str] = OF_GRAPHS) -> list[LinkFigures]:
        """The rewrite and the kernels of each of Inductor's graphs, if it made any."""
        runs = [each for each in self.graphs.runs if each.compiled and each.is_inductors]
        left_out = ("graphs past the limit on their number",) * bool(self.graphs.left_out)
        return [
            joined([LinkFigures(link, gaps=left_out)] + [self._check(link, each) for each in runs])
            for link in OF_GRAPHS
            if runs and link in links
        ]

    def _check(self, link: Link, run: GraphRun) -> LinkFigures:
        run = replace(run, inputs=torch_internals.map_tensors(with_random_weights, run.inputs))
        found = graph.check(link, run, self._inductor, self._device, self.wrong_kernels)
        devices.release_memory(self._device)
        return found
