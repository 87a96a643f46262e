"""Errors that have grown since main: drift where the case passes, and a failure that is worse."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from accuracy_bot.judge.evidence import Evidence, is_noise
from accuracy_bot.judge.status import Outcome
from accuracy_bot.wire.figures import Figures


@dataclass(frozen=True)
class Growth:
    """The tensor whose error grew the most since main."""

    tensor: Figures
    factor: float
    tensors: int = 1


def find_drift(outcome: Outcome, main: Outcome) -> Growth | None:
    """Drift must show in every attempt that passed."""
    found, there = [], main.shown.evidence
    for each in outcome.assessments:
        if each.status == "pass" or each.excuse:
            if not (growth := _largest(list(_drifting(each.evidence, there)))):
                return None
            found.append(growth)
    return min(found, key=lambda growth: growth.factor, default=None)


def find_worsening(outcome: Outcome, main: Outcome) -> Growth | None:
    """For a failure that main has too: whether it is now far further over the limit."""
    here, there = outcome.shown, main.shown
    if here.status != "fail_accuracy" or there.load is None or there.worst is None:
        return None
    rule, bar = here.rule, here.evidence.worse_factor(there.evidence)
    on_main = {tensor.name: tensor for tensor in there.attempt.tensors}
    grown = []
    for tensor in here.failing:
        # A tensor that main did not keep was at most as bad as its worst.
        usual = max(1.0, rule.check(on_main.get(tensor.name, there.worst)).load)
        if math.isfinite(usual) and (factor := rule.check(tensor).load / usual) > bar:
            grown.append(Growth(tensor, factor))
    return _largest(grown)


def _drifting(here: Evidence, main: Evidence) -> Iterator[Growth]:
    least = here.sensitivity.precision.raised_if_large
    for tensor in here.of_main_call() if here.is_comparable_with(main) else ():
        compiled, eager = tensor.compiled_rmse, tensor.eager_rmse
        if compiled is None or eager is None or not tensor.reference_rms:
            continue
        if not compiled > least * eager or is_noise(tensor) or here.could_be_luck(tensor):
            continue
        # Only a summary leaves out a tensor that main has.
        before = main.find(None, tensor.name)
        if before.compiled_rmse is None if before else main.attempt.complete:
            continue
        if (factor := here.growth_since(main, tensor)) > here.sensitivity.raised_ratio(tensor):
            yield Growth(tensor, factor)


def _largest(grown: list[Growth]) -> Growth | None:
    top = max(grown, key=lambda growth: growth.factor, default=None)
    return top and replace(top, tensors=len(grown))
