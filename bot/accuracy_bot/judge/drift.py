"""Finds losses of accuracy that the pass rule lets through, by comparing with main's figures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from accuracy_bot.judge.calls import Calls
from accuracy_bot.judge.differences import same_weights_and_inputs
from accuracy_bot.judge.rounding import MAX_EAGER_RELATIVE_ERROR as MAX_EAGER_RELATIVE_ERROR
from accuracy_bot.judge.rounding import is_noise
from accuracy_bot.judge.status import Assessment, Outcome
from accuracy_bot.records.results import Attempt
from accuracy_bot.records.tensors import Figures
from accuracy_bot.wire.sensitivity import MAX_FLIP_RELATIVE_ERROR as MAX_FLIP_RELATIVE_ERROR
from accuracy_bot.wire.sensitivity import Sensitivity as Sensitivity
from accuracy_bot.wire.sensitivity import could_be_a_flip
from accuracy_bot.wire.sensitivity import sensitivity as sensitivity

WORSE_FACTOR = 4.0
# With another seed a failure changes size by luck, but not this much.
OTHER_DATA_FACTOR = 100.0


@dataclass(frozen=True)
class Growth:
    """The tensor whose error grew the most since main."""

    tensor: Figures
    on_main: Figures | None
    factor: float
    tensors: int


def can_check_drift(here: Attempt, main: Attempt) -> bool:
    ways = {
        (look.main_call, look.extends_tensors) if look else ("judged", True)
        for look in (here.close_look, main.close_look)
    }
    has_figures = bool(main.tensors and here.tensors)
    return has_figures and len(ways) == 1 and same_weights_and_inputs(main, here)


def growth_of(tensor: Figures, before: Figures, limits: Sensitivity) -> float:
    # The larger base, since a ratio also rises when eager improves.
    base = max(limits.base(tensor), limits.base(before))
    usual = max(1.0, limits.steady_ratio(before)) * base
    return limits.steady_ratio(tensor) * limits.base(tensor) / usual


def find_drift(outcome: Outcome, main: Outcome) -> Growth | None:
    """Drift must show in every attempt that passed."""
    found = []
    for each in outcome.assessments:
        if each.status == "pass" or each.is_adams_noise:
            is_checkable = can_check_drift(each.attempt, main.shown.attempt)
            grown = list(_drifting(each.attempt, main.shown.attempt)) if is_checkable else []
            if not grown:
                return None
            found.append(_largest(grown))
    return min(found, key=lambda growth: growth.factor, default=None)


def find_worsening(outcome: Outcome, main: Outcome) -> Growth | None:
    """For a failure that main has too: whether it is now far further over the limit."""
    here, there = outcome.shown, main.shown
    hashes = [(side.attempt.weights_hash, side.attempt.inputs_hash) for side in (here, there)]
    is_other_data = all(hashes[0] + hashes[1]) and hashes[0] != hashes[1]
    if here.status != "fail_accuracy" or there.load is None:
        return None
    grown = list(_worsening(here, there, OTHER_DATA_FACTOR if is_other_data else WORSE_FACTOR))
    return _largest(grown) if grown else None


def _drifting(here: Attempt, main: Attempt) -> Iterator[Growth]:
    limits = sensitivity(here.case.dtype)
    on_main = Calls(main)
    for tensor in Calls(here).of_main_call():
        compiled, eager, size = tensor.compiled_rmse, tensor.eager_rmse, tensor.reference_rms
        if compiled is None or eager is None or not size:
            continue
        if not compiled > limits.large_factor * eager or is_noise(tensor):
            continue
        if tensor.least_ratio is None and here.case.mode == "training" and could_be_a_flip(tensor):
            continue
        before = on_main.find(None, tensor.name)
        if before is not None and math.isfinite(before.compiled_rmse or before.eager_rmse or 0):
            factor = growth_of(tensor, before, limits) if before.compiled_rmse is not None else 0
        elif main.close_look and not main.close_look.unfinished and (before or not main.complete):
            # Main measured it too, and it did not stand out.
            factor = limits.steady_ratio(tensor) / on_main.usual_ratio(None, tensor.name)
        else:
            continue
        if factor > limits.factor_for(tensor):
            yield Growth(tensor, before, factor, 1)


def _worsening(here: Assessment, main: Assessment, bar: float) -> Iterator[Growth]:
    assert main.worst is not None
    rule = here.rule
    on_main = {tensor.name: tensor for tensor in main.attempt.tensors}
    for tensor in here.failing:
        before = on_main.get(tensor.name)
        # A tensor that main did not keep was at most as bad as its worst.
        usual = max(1.0, rule.check(before or main.worst).load)
        if math.isfinite(usual) and (factor := rule.check(tensor).load / usual) > bar:
            yield Growth(tensor, before, factor, 1)


def _largest(grown: list[Growth]) -> Growth:
    top = max(grown, key=lambda growth: growth.factor)
    return Growth(top.tensor, top.on_main, top.factor, len(grown))
