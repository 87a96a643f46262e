"""One call of a close look, with its values measured."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import nn

from ...wire import policy
from ...wire.figures import Figures
from ...wire.sensitivity import Sensitivity
from ..copies import snapshot, state
from ..copies.snapshot import Snapshot
from ..runs.prepared import PreparedCase
from ..runs.trial import Call
from . import deviation
from .deviation import Deviation


class Repeat(NamedTuple):
    compiled: Snapshot
    # The Python state that it began with, and eager's result.
    followed: tuple[nn.Module | None, Snapshot]


@dataclass
class Examined:
    call: Call | None
    found: dict[str, Figures]
    measured: dict[str, Deviation]
    # The Python state that the call began with, if not the initial one.
    start: nn.Module | None = None
    # Of the raised values that no repeat has shown yet, and under "" of the forward pass.
    hashes: dict[str, str] = field(default_factory=dict)
    # Near-ties fell one way in eager, and another when compiled or in float64.
    has_near_ties: bool = False
    # The call's first repeat, if it has been made and gave other bits. A later one might not.
    repeat: Repeat | None = None

    def expected_error(self, other: Figures, limits: Sensitivity) -> float:
        """Eager's own, in a value of another call, to go by this call."""
        share, usual = policy.MAX_USUAL_FLOORS * limits.precision.floor, self.found.get(other.name)
        if usual and usual.reference_rms:
            share = min(limits.base(usual) / usual.reference_rms, share)
        return share * (other.reference_rms or 0)


def measure_values(
    case: PreparedCase, names: Collection[str], exact: Snapshot, eager: Snapshot, result: Snapshot
) -> dict[str, Deviation]:
    return {
        name: deviation.measure(name, exact.get(name), *values, case.recipe.tolerance)
        for name in eager | result
        # The optimiser has a check of its own.
        if name in names and name not in case.stepped
        # Dynamo keeps things of its own on a module.
        if name in eager or not name.startswith(state.PREFIX)
        for values in [(eager.get(name), result.get(name))]
        if not all(snapshot.identical(case.initial.get(name), each) for each in values)
    }


def exact_run(case: PreparedCase, call: Call, start: nn.Module | None) -> Snapshot:
    return case.trial("exact", start, stepping=False).run(call)[-1] if case.exact_runs else {}


def hashes_of(taken: Snapshot, names: Collection[str]) -> dict[str, str]:
    if not names:
        return {}
    forward = {key: each for key, each in taken.items() if key.startswith(("output", "loss"))}
    hashes = {name: snapshot.digest({"": taken.get(name)}) for name in names}
    return hashes | {"": snapshot.digest(forward)}
