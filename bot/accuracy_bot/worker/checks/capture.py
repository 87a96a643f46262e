"""Whether Dynamo recorded the program: its graphs, run by eager's kernels, give eager's bits."""

from __future__ import annotations

from collections.abc import Mapping

from ...wire.figures import Figures
from ...wire.jobs import Recipe
from ...wire.links import Departure, LinkFigures
from . import further_inputs

_OTHER_PATH = "a path that only eager takes, or on sums whose order varies"


def figures_for(
    differing: Mapping[str, Figures], usual: Mapping[str, Figures], recipe: Recipe
) -> LinkFigures:
    """`differing` has distances from eager, and `usual` has eager's own error in those values."""
    if not differing:
        return LinkFigures("capture", 1, 1)
    # A library may have a fast path that it does not show to Dynamo, which rounds in its own way.
    held = [
        found._replace(eager_rmse=usual[name].eager_rmse, role=usual[name].role)
        for name, found in differing.items()
        if name in usual and usual[name].eager_rmse and found.compiled_rmse
    ]
    unlucky = [each for each in held if not further_inputs.could_be_luck(each, recipe)]
    worst = max(unlucky, key=recipe.sensitivity.ratio, default=None)
    if worst is None:
        return LinkFigures("capture", 0, 1, gaps=(_OTHER_PATH,))
    excess = recipe.sensitivity.ratio(worst)
    if excess <= recipe.sensitivity.precision.bug_excess:
        return LinkFigures("capture", 0, 1, excess, gaps=(_OTHER_PATH,))
    error = (worst.compiled_rmse or 0) / (worst.reference_rms or 1)
    return LinkFigures("capture", 1, 1, excess, (Departure(excess, error),))
