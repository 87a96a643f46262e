"""Checks one link on one call of one graph. Whatever goes wrong becomes part of the answer."""

from __future__ import annotations

import contextlib
import os
import traceback
from dataclasses import replace
from typing import Any

import torch

from ...wire.links import Link, LinkFigures, joined
from ...wire.switches import IN_WORKER
from ..event_log import opening_of
from ..hooks.dynamo_hooks import GraphRun
from ..hooks.inductor_hooks import Inductor
from . import collectives, declarations, kernels, rewrite
from .segment import Unknown
from .twins import CannotFollow


def check(
    link: Link,
    run: GraphRun,
    inductor: Inductor,
    device: torch.device,
    wrong: list[kernels.WrongKernel] | None = None,
) -> LinkFigures:
    if inductor.problem:
        return LinkFigures(link, total=1, error=inductor.problem)
    try:
        if link == "rewrite":
            found = rewrite.check(run, inductor, device)
        else:
            found = joined([LinkFigures(link), *kernels.check(run, inductor, device, wrong)])
    except (CannotFollow, Unknown) as error:
        return LinkFigures(link, total=1, gaps=(str(error)[:200],))
    except Exception as error:
        return did_not_run(link, error)
    if not found.departures:
        return found
    blame: dict[str, Any] = {"rank": collectives.rank()}
    with contextlib.suppress(Exception):
        if broken := declarations.first_broken(run, device):
            blame |= {"operator": broken[0], "part_of": None, "broken_declaration": broken[1]}
    blamed = (replace(each, place=replace(each.place, **blame)) for each in found.departures)
    return replace(found, departures=tuple(blamed))


def did_not_run(link: Link, error: Exception) -> LinkFigures:
    # A watched program's output is its own.
    if os.environ.get(IN_WORKER):
        traceback.print_exception(error)
    return LinkFigures(link, total=1, error=opening_of(error))
