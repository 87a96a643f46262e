"""Settles whether a raised error is the compiler's doing, or the luck of one input.

A ReLU or max-pool decision that flips gives a correct compile a huge error ratio, but only on
some inputs. A fault gives one on all of them. Nothing is compiled again.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ...wire.figures import Figures
from ...wire.jobs import Recipe
from ...wire.sensitivity import could_be_a_flip

FURTHER_INPUTS = 6
# In a large network most inputs flip something, so an error that could be a flip, and that is high
# enough to fail a pull request, has to last through more.
FURTHER_INPUTS_FOR_A_FLIP = 12
HIGH_RATIO = 10


def severity(found: Figures, recipe: Recipe) -> float:
    """The steady ratio, where a value of the wrong kind counts as infinitely far off."""
    is_wrong = found.mismatch is not None or found.misplaced
    if found.least_ratio is None and is_wrong:
        return math.inf
    return recipe.sensitivity.steady_ratio(found)


def is_raised(found: Figures, recipe: Recipe) -> bool:
    return severity(found, recipe) > recipe.sensitivity.factor_for(found)


def settle(
    doubts: dict[str, Figures], measure: Callable[[int], dict[str, Figures]], recipe: Recipe
) -> None:
    """Lower each one's `least_ratio` in place. `measure` takes the number of a further input."""
    for number in range(1, FURTHER_INPUTS_FOR_A_FLIP + 1):
        raised = [each for each in doubts.values() if is_raised(each, recipe)]
        if number > FURTHER_INPUTS and not _could_all_be_flips(raised, recipe):
            return
        if not raised:
            return
        for name, again in measure(number).items():
            least = min(severity(doubts[name], recipe), severity(again, recipe))
            doubts[name] = doubts[name]._replace(least_ratio=least)


def _could_all_be_flips(raised: list[Figures], recipe: Recipe) -> bool:
    high = [each for each in raised if severity(each, recipe) >= HIGH_RATIO]
    return recipe.training and bool(high) and all(map(could_be_a_flip, high))
