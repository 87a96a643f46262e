"""Watches the compile that is under test, and then checks its graphs."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch

from ...wire.links import MAX_DEPARTURES, Departure, Link, LinkFigures
from .. import device as devices
from ..event_log import describe
from ..hooks.dynamo_hooks import GraphRun, Graphs
from ..hooks.inductor_hooks import Inductor
from . import declarations, kernels, rewrite
from .segment import Unknown
from .twins import CannotFollow

MAX_GAPS = 5


class Compile:
    def __init__(self, device: torch.device) -> None:
        self._device, self._inductor = device, Inductor()
        self.graphs = Graphs(device.type)
        self.wrong_kernels: list[kernels.WrongKernel] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self.graphs.recording(), contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._inductor.watching())
            except (AttributeError, ImportError) as error:
                self._inductor.problem = f"this torch lacks a hook ({describe(error)})"
            yield

    def check_graphs(self, links: Collection[str] = ("rewrite", "kernels")) -> list[LinkFigures]:
        """The rewrite and the kernels of each of Inductor's graphs, if it made any."""
        runs = [each for each in self.graphs.runs if each.compiled and each.is_inductors]
        checks: dict[Link, Callable[..., list[LinkFigures]]] = {
            "rewrite": rewrite.check,
            "kernels": partial(kernels.check, wrong=self.wrong_kernels),
        }
        left_out = ("graphs past the limit on their number",) * bool(self.graphs.left_out)
        return [
            _joined(
                [LinkFigures(link, gaps=left_out)]
                + [each for run in runs for each in self._of_one(link, check, run)]
            )
            for link, check in checks.items()
            if runs and link in links
        ]

    def _of_one(
        self, link: Link, check: Callable[..., list[LinkFigures]], run: GraphRun
    ) -> list[LinkFigures]:
        not_run = partial(LinkFigures, link, total=1)
        if problem := self._inductor.problem:
            return [not_run(error=problem)]
        try:
            found = check(run, self._inductor, self._device)
        except (CannotFollow, Unknown) as error:
            return [not_run(gaps=(str(error)[:200],))]
        except Exception as error:
            return [did_not_run(link, error)]
        finally:
            devices.release_memory(self._device)
        if any(each.departures for each in found) and (broken := self._broken_operator(run)):
            return [_blaming(each, *broken) for each in found]
        return found

    def _broken_operator(self, run: GraphRun) -> tuple[str, str] | None:
        with contextlib.suppress(Exception):
            return declarations.first_broken(run, self._device)
        return None


def did_not_run(link: Link, error: Exception) -> LinkFigures:
    traceback.print_exception(error)
    return LinkFigures(link, total=1, error=describe(error).partition("\n")[0][:300])


def _blaming(found: LinkFigures, operator: str, how: str) -> LinkFigures:
    blamed = (
        replace(d, place=replace(d.place, operator=operator, part_of=None, broken_declaration=how))
        for d in found.departures
    )
    return replace(found, departures=tuple(blamed))


def _joined(parts: Sequence[LinkFigures]) -> LinkFigures:
    by_operator: dict[object, Departure] = {}
    for found in (departure for each in parts for departure in each.departures):
        by_operator.setdefault((found.place.operator, found.place.part_of), found)
    return LinkFigures(
        parts[0].link,
        excess=max(each.excess for each in parts),
        departures=tuple(by_operator.values())[:MAX_DEPARTURES],
        error=next((each.error for each in parts if each.error), None),
        rounding_ratio=max(each.rounding_ratio for each in parts),
        compared=sum(each.compared for each in parts),
        total=sum(each.total for each in parts),
        gaps=tuple(dict.fromkeys(gap for each in parts for gap in each.gaps))[:MAX_GAPS],
    )
