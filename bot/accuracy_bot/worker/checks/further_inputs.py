"""Settles whether a raised error is the compiler's doing, or the luck of one input.

A ReLU or max-pool decision that flips gives a correct compile a huge error ratio, but only on
some inputs. A fault gives one on all of them. Nothing is compiled again.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ...wire.figures import Figures, split_call
from ...wire.jobs import Recipe
from ...wire.sensitivity import could_be_a_flip
from . import deviation

FURTHER_INPUTS = 6
# In a large network most inputs flip something, so an error that could be a flip, and that is high
# enough to fail a pull request, has to last through more.
FURTHER_INPUTS_FOR_A_FLIP = 12
HIGH_RATIO = 10
# A ratio that rounding and a flipped sign in Adam do not reach together.
FAR_RATIO = 50


def severity(found: Figures, recipe: Recipe) -> float:
    """The steady ratio, where a value of the wrong kind counts as infinitely far off."""
    is_wrong = found.mismatch is not None or found.misplaced
    if found.least_ratio is None and is_wrong:
        return math.inf
    return recipe.sensitivity.steady_ratio(found)


def is_raised(found: Figures, recipe: Recipe) -> bool:
    return severity(found, recipe) > recipe.sensitivity.factor_for(found)


def could_be_luck(found: Figures, recipe: Recipe) -> bool:
    """Whether this error, seen on one input, says nothing. A flip excuses only a gradient."""
    is_excused = _is_gradient(found) or _is_slight(found, recipe)
    return recipe.training and is_excused and could_be_a_flip(found)


def belongs_to_the_call(found: Figures, repeat: Figures, recipe: Recipe) -> bool:
    """What a repeat of the very same call gets right was wrong for being that call."""
    if is_raised(repeat, recipe) or could_be_luck(found, recipe):
        return False
    # Where the model's Python state has moved on, the repeat has other values and other flips.
    is_same = math.isclose(found.reference_rms or 0, repeat.reference_rms or 0)
    return is_same or not could_be_a_flip(found)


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
    # A value that is far off may hold a gradient under another name.
    is_in_doubt = any(_is_gradient(each) or severity(each, recipe) > FAR_RATIO for each in high)
    return recipe.training and is_in_doubt and all(map(could_be_a_flip, high))


def _is_gradient(found: Figures) -> bool:
    return split_call(found.name)[0].endswith(".grad")


def _is_slight(found: Figures, recipe: Recipe) -> bool:
    is_far = severity(found, recipe) > FAR_RATIO
    return not (is_far or deviation.might_fail(found, recipe.tolerance))
