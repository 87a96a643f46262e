"""Settles whether a raised error is the compiler's doing, or the luck of one input.

A ReLU or max-pool decision that flips gives a correct compile a huge error ratio, but only on
some inputs. A fault gives one on all of them. Nothing is compiled again.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ...wire import policy
from ...wire.figures import Figures
from ...wire.jobs import Recipe
from ...wire.sensitivity import could_be_a_flip


def could_be_luck(found: Figures, recipe: Recipe) -> bool:
    return recipe.training and recipe.sensitivity.could_be_luck(found, recipe.tolerance)


def belongs_to_the_call(found: Figures, repeat: Figures, recipe: Recipe) -> bool:
    """What a repeat of the very same call gets right was wrong for being that call."""
    if recipe.sensitivity.is_raised(repeat) or could_be_luck(found, recipe):
        return False
    # Where the model's Python state has moved on, the repeat has other values and other flips.
    is_same = math.isclose(found.reference_rms or 0, repeat.reference_rms or 0)
    return is_same or not could_be_a_flip(found)


def settle(
    doubts: dict[str, Figures], measure: Callable[[int], dict[str, Figures]], recipe: Recipe
) -> None:
    """Lower each one's `least_ratio` in place. `measure` takes the number of a further input."""
    severity = recipe.sensitivity.severity
    for number in range(1, policy.FURTHER_INPUTS_FOR_A_FLIP + 1):
        raised = [each for each in doubts.values() if recipe.sensitivity.is_raised(each)]
        if number > policy.FURTHER_INPUTS and not _could_all_be_flips(raised, recipe):
            return
        if not raised:
            return
        for name, again in measure(number).items():
            least = min(severity(doubts[name]), severity(again))
            doubts[name] = doubts[name]._replace(least_ratio=least)


def _could_all_be_flips(raised: list[Figures], recipe: Recipe) -> bool:
    severity = recipe.sensitivity.severity
    high = [each for each in raised if severity(each) >= policy.HIGH_RATIO]
    # A value that is far off may hold a gradient under another name.
    is_in_doubt = any(each.role == "gradient" or severity(each) > policy.FAR_RATIO for each in high)
    return recipe.training and is_in_doubt and all(map(could_be_a_flip, high))
