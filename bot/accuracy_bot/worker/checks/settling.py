"""Settles what a close look found raised: by near-ties, further inputs and the envelope."""

from __future__ import annotations

from dataclasses import replace

from ...wire import policy
from ...wire.figures import OTHER_SIZES, CallName, Figures
from ...wire.links import LinkFigures, all_hold, explain_flips
from ...wire.sensitivity import might_fail
from ..hooks import torch_internals
from ..runs.prepared import PreparedCase
from ..runs.trial import Call, iterations_for
from . import decisions, envelope, further_inputs, kinks, other_inputs
from .examined import Examined, exact_run, hashes_of, measure_values
from .further_calls import FurtherCalls


class Settling:
    """Each step notes what it learns in the call's figures."""

    def __init__(
        self,
        case: PreparedCase,
        calls: FurtherCalls,
        links: list[LinkFigures],
        examined: dict[CallName, Examined],
    ) -> None:
        self._case, self._recipe, self._calls = case, case.recipe, calls
        self._links, self._examined, self._main_call = links, examined, case.main_call_name

    def trace_decisions(self, name: CallName, examined: Examined, call: Call) -> None:
        """Another form or mask leaves too little to compare from outside, so it needs the links."""
        found, is_shown = examined.found, all_hold(self._links)
        traced = {
            key: each.decision
            for key, each in examined.measured.items()
            if each.decision and (is_shown or found[key].differing)
        }
        if traced:
            decisions.trace(self._case, self._as_it_was(name, call), traced, examined.start)
        for key, each in traced.items():
            found[key] = each.noted_in(found[key])

    def try_further_inputs(self, name: CallName, examined: Examined, call: Call) -> None:
        recipe, found = self._recipe, examined.found
        doubts = {key: each for key, each in found.items() if self._is_worth_trying(name, each)}
        if name == self._main_call and any(map(self._is_mostly_error, doubts.values())):
            return
        for key in self._no_flips(name, examined, call):
            doubts.pop(key, None)
            found[key] = found[key]._replace(least_ratio=recipe.sensitivity.severity(found[key]))

        def measure(number: int) -> dict[str, Figures]:
            start = self._calls.twin
            inputs = other_inputs.nearby(call.inputs, number) if number else [call.inputs]
            made, eager, result = self._calls.make(call, inputs)
            eager, result = ({k: side[k] for k in doubts if k in side} for side in (eager, result))
            again = measure_values(
                self._case, doubts, exact_run(self._case, made, start), eager, result
            )
            return {key: again[key].figures if key in again else Figures(key) for key in doubts}

        try:
            if name != "judged" and not all(map(self._could_be_luck, doubts.values())):
                for key, again in measure(0).items():
                    if further_inputs.belongs_to_the_call(doubts[key], again, recipe):
                        steady = recipe.sensitivity.severity(doubts[key])
                        found[key] = doubts.pop(key)._replace(least_ratio=steady)
            further_inputs.settle(doubts, measure, recipe)
        finally:
            found.update(doubts)

    def hold_against_rounding(self, name: CallName, examined: Examined, call: Call) -> None:
        case, found, limits = self._case, examined.found, self._recipe.sensitivity
        floats = {
            key: examined.measured[key].elements
            for key, each in found.items()
            if limits.steady_ratio(each) > policy.RAISED_RATIO
            and each.compiled_rmse
            and (each.least_ratio is not None or not self._could_be_luck(each))
        }
        if floats:
            may_shift = examined.has_near_ties and all_hold(self._links)
            moves = envelope.of_floats(case, call, floats, examined.start, may_shift)
            for key, moved in moves.items():
                found[key] = found[key]._replace(envelope=moved)

    def trace_jumps(self, name: CallName, examined: Examined, call: Call) -> None:
        """A failure is a near-tie's doing if it repeats, and disturbed eager jumps the same way."""
        if name != self._main_call or not explain_flips(self._links):
            return
        found, limits = examined.found, self._recipe.sensitivity
        floats = {k: e for k, e in found.items() if e.compiled_rmse and not e.misplaced}
        failing = [key for key, each in floats.items() if might_fail(each, self._recipe.tolerance)]
        # Noise could match a small tensor by chance. A flipped ReLU moves no output.
        witnesses = [
            key
            for key, each in floats.items()
            if each.role == "output"
            and "float" in (each.dtype or "")
            and (each.elements or 0) >= policy.LARGE_TENSOR
            # Only an error that lasts through further inputs has an envelope, and no tie does.
            if limits.ratio(each) > limits.raised_ratio(each) and each.envelope is None
        ]
        if not (failing and witnesses):
            return
        call = self._as_it_was(name, call)
        result = self._calls.repeat(call)
        start, eager = self._calls.follow()
        jumps = {key: decisions.Jump(eager[key], result[key]) for key in witnesses}
        decisions.trace(self._case, call, jumps, start)
        if any(each.is_reached for each in jumps.values()):
            for key, (again, *_) in measure_values(self._case, failing, {}, eager, result).items():
                if (again.compiled_rmse or 0) > policy.MOSTLY_ERROR * (
                    found[key].compiled_rmse or 0
                ):
                    found[key] = found[key]._replace(reached=1.0)

    def _no_flips(self, name: CallName, examined: Examined, call: Call) -> list[str]:
        """The raised gradients that nothing could flip, or else that a repeat gets right."""
        limits, found = self._recipe.sensitivity, examined.found
        high = [
            key
            for key, each in found.items()
            if each.role == "gradient" and self._could_be_luck(each)
            if limits.severity(each) >= limits.precision.bug_excess
        ]
        if high and not kinks.could_flip(self._case):
            return high
        lucky = [
            key
            for key, each in found.items()
            if key in examined.hashes and self._could_be_luck(each)
            if each.role == "gradient" or limits.severity(each) >= limits.precision.bug_excess
        ]
        if not lucky:
            return []
        call, repeat = self._as_it_was(name, call), examined.repeat
        result = repeat.compiled if repeat else self._calls.repeat(call)
        hashes = hashes_of(result, lucky)
        changed = [key for key in lucky if hashes[key] != examined.hashes[key]]
        if not changed or hashes[""] != examined.hashes[""]:
            return []
        start, eager = repeat.followed if repeat else self._calls.follow()
        again = measure_values(
            self._case, changed, exact_run(self._case, call, start), eager, result
        )
        return [key for key, each in again.items() if not limits.is_raised(each.figures)]

    def _as_it_was(self, name: CallName, call: Call) -> Call:
        """One iteration has errors of the judged one's size, but other draws and other flips."""
        if name == "judged" and not self._case.repeats:
            return replace(call, iterations=iterations_for(self._case.subject))
        return call

    def _could_be_luck(self, found: Figures) -> bool:
        return further_inputs.could_be_luck(found, self._recipe)

    @property
    def links_explain_flips(self) -> bool:
        """They run the generated code itself, which leaves a CUDA graph's replay unchecked."""
        return explain_flips(self._links) and not torch_internals.has_cuda_graphs(self._case.device)

    def _is_worth_trying(self, name: CallName, found: Figures) -> bool:
        if not self._recipe.sensitivity.is_raised(found):
            return False
        if self.links_explain_flips and self._could_be_luck(found):
            return False
        if name == self._main_call:
            return True
        if self._recipe.sensitivity.severity(found) <= policy.RAISED_RATIO:
            return False
        if name in OTHER_SIZES:
            return True
        # A small error is left to the main call, unless the mean made this gradient mere noise.
        usual = self._examined[self._main_call].found.get(found.name, found)
        was_noise = _noisiness(usual) > policy.NOISIER_FACTOR * _noisiness(found)
        return was_noise or not self._could_be_luck(found)

    def _is_mostly_error(self, found: Figures) -> bool:
        """Such a tensor leaves no doubt to settle."""
        is_most = self._recipe.sensitivity.is_mostly_error(found)
        return is_most and might_fail(found, self._recipe.tolerance)


def _noisiness(found: Figures) -> float:
    """Eager's own error, as a share of the value."""
    return (found.eager_rmse or 0) / found.reference_rms if found.reference_rms else float("inf")
