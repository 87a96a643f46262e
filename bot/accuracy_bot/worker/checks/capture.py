"""Whether Dynamo recorded the program: its graphs, run by eager's kernels, give eager's bits."""

from __future__ import annotations

import math

from torch import nn

from ...wire.figures import Figures
from ...wire.links import Departure, LinkFigures
from ..copies import snapshot
from ..inside.compile import Compile
from ..runs.prepared import PreparedCase
from ..runs.trial import Call
from . import decisions, further_inputs
from .deviation import Deviation
from .examined import Examined, measure_values
from .further_calls import FurtherCalls

_OTHER_PATH = "a path that only eager takes, or on sums whose order varies"


def check(
    case: PreparedCase, calls: FurtherCalls, inside: Compile, main: Examined, further: Call | None
) -> LinkFigures:
    """On the main call, or on a further one if the main call has given eager's bits."""
    call, start = further or Call(case.subject.inputs), None
    with inside.bypassed():
        eager = result = calls.repeat(call)
    if case.ranks:
        eager = case.ranks.trial(case, "eager").run(call)[-1]
    elif further or any(case.eager_changed) or snapshot.digest(result) != case.first_eager_hash:
        start, eager = calls.follow()
    differing = measure_values(case, snapshot.differing(eager, result), {}, eager, result)
    if not differing:
        return LinkFigures("capture", 1, 1)
    outright = {
        name: each
        for name, each in differing.items()
        if each.decision or each.figures.is_outright_wrong
        if further or (name in main.measured and main.measured[name].decision)
    }
    if wrong := _beyond_near_ties(case, call, start, outright):
        return _departing(Departure(math.inf, 1.0, seen=_in_words(wrong)))
    limits, held = case.recipe.sensitivity, []
    for name, (found, *_) in differing.items():
        usual = main.found.get(name, Figures(name))
        own = main.expected_error(found, limits) if further or usual.mismatch else usual.eager_rmse
        if own and found.compiled_rmse:
            held.append(case.with_role(found)._replace(eager_rmse=own))
    # A library may have a fast path that it does not show to Dynamo, which rounds in its own way.
    unlucky = [each for each in held if not further_inputs.could_be_luck(each, case.recipe)]
    worst = max(unlucky, key=limits.ratio, default=None)
    excess = limits.ratio(worst) if worst else 0.0
    if worst is None or excess <= limits.precision.bug_excess:
        return LinkFigures("capture", 0, 1, excess, gaps=(_OTHER_PATH,))
    return _departing(Departure(excess, (worst.compiled_rmse or 0) / (worst.reference_rms or 1)))


def _beyond_near_ties(
    case: PreparedCase, call: Call, start: nn.Module | None, outright: dict[str, Deviation]
) -> Figures | None:
    """With eager's kernels, a wrong pick has none of the compiler's near-ties to hide among."""
    traced = {name: each.decision for name, each in outright.items() if each.decision}
    if traced:
        decisions.trace(case, call, traced, start)
    noted = (e.decision.noted_in(e.figures) if e.decision else e.figures for e in outright.values())
    return next((each for each in noted if not each.reached), None)


def _departing(departure: Departure) -> LinkFigures:
    return LinkFigures("capture", 1, 1, departure.excess, (departure,))


def _in_words(found: Figures) -> str:
    if found.mismatch:
        return f"{found.name[:200]} is {found.mismatch}"
    return f"{found.name[:200]} differs in {found.differing or found.misplaced:,} of its elements"
