"""What an attempt observed, in the terms that the judge asks in.

A compared value is one row of `Figures`, with its role, its path and the call that it came from.
An attempt keeps only the rows that stand out, so this also knows what their absence means.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Literal

from accuracy_bot.judge.rule import Rule
from accuracy_bot.records.results import Attempt
from accuracy_bot.records.settings import Limits, default_limits
from accuracy_bot.wire import policy
from accuracy_bot.wire.figures import CallName, Figures
from accuracy_bot.wire.links import OF_GRAPHS, Link, LinkFigures, explain_flips
from accuracy_bot.wire.sensitivity import Sensitivity, could_be_a_flip


def recorded_limits(attempt: Attempt) -> Limits:
    return attempt.limits or default_limits(attempt.case.mode)


def _is_looser(limits: Limits, attempt: Attempt) -> bool:
    recorded = recorded_limits(attempt)
    names = ("tolerance", "small_tensor_multiplier", "cosine", "iou")
    return any(getattr(limits, name) > getattr(recorded, name) for name in names)


def is_judged_again(attempt: Attempt, limits: Limits) -> bool:
    """With only some tensors known, a failure stands unless looser limits cover them."""
    is_partial = attempt.status == "fail_accuracy" and not attempt.complete
    return bool(is_partial and attempt.tensors) and _is_looser(limits, attempt)


def is_noise(tensor: Figures) -> bool:
    return (tensor.eager_rmse or 0) > policy.MAX_EAGER_RELATIVE_ERROR * (tensor.reference_rms or 0)


class Evidence:
    """It unpacks the figures, so a large run keeps none for long."""

    def __init__(self, attempt: Attempt, limits: Limits | None = None) -> None:
        self.attempt, self.limits = attempt, limits or recorded_limits(attempt)
        self.sensitivity = Sensitivity(attempt.dtype)
        self.look = look = attempt.close_look
        self.main_call: CallName = look.main_call if look else "judged"
        # Whether the main call is the one that PyTorch's rule judges, against the same reference.
        self.is_pytorchs = look is None or look.extends_tensors
        self.is_finished = look is not None and not look.unfinished

    @cached_property
    def tensors(self) -> list[Figures]:
        """Those of the close look, unless the user has said that two runs differ."""
        return list(self.look.tensors) if self.look and not self.limits.is_noisy else []

    @cached_property
    def links(self) -> dict[Link, LinkFigures]:
        """That two runs differ excuses only the capture, which compares two."""
        found = self.look.links if self.look and not self.limits.eager_not_deterministic else None
        return {e.link: e for e in found or () if e.link in OF_GRAPHS or not self.limits.is_noisy}

    def most_excess(self, link: Link) -> float:
        """The capture's is a ratio to eager's error, as in a check from outside."""
        is_capture = link == "capture"
        return self.sensitivity.precision.bug_excess if is_capture else policy.MAX_LINK_EXCESS

    def state_of(self, link: Link) -> Literal["holds", "fails"] | None:
        if (found := self.links.get(link)) and found.excess > self.most_excess(link):
            return "fails"
        return "holds" if found and found.compared else None

    def holds_throughout(self, *links: Link) -> bool:
        return all(each in self.links and self.links[each].leaves_no_doubt for each in links)

    @property
    def links_explain_flips(self) -> bool:
        return explain_flips(self.links.values())

    @cached_property
    def _kept(self) -> dict[CallName | None, dict[str, Figures]]:
        kept: dict[CallName | None, dict[str, Figures]] = {}
        for tensor in self.look.tensors if self.look else ():
            kept.setdefault(tensor.call, {})[tensor.name] = tensor
        return kept

    @cached_property
    def _of_main_call(self) -> dict[str, Figures]:
        kept = self._kept.get(self.main_call, {})
        rest = self.attempt.tensors if self.is_pytorchs else ()
        return kept | {tensor.name: tensor for tensor in rest if tensor.name not in kept}

    def of_main_call(self) -> Iterator[Figures]:
        return iter(self._of_main_call.values())

    def find(self, call: CallName | None, name: str) -> Figures | None:
        is_main = call in (None, self.main_call)
        return (self._of_main_call if is_main else self._kept.get(call, {})).get(name)

    def usual_ratio(self, call: CallName | None, name: str) -> float:
        """A tensor's steady ratio, at least 1. For one that was not kept, the most it can be."""
        found, steady_ratio = self.find(call, name), self.sensitivity.steady_ratio
        if found and math.isfinite(ratio := steady_ratio(found)):
            return max(1.0, ratio)
        call = call or self.main_call
        kept = [each for each in self._kept.get(call, {}).values() if each.compiled_rmse]
        if not kept and call != self.main_call:
            return self.usual_ratio(self.main_call, name)
        highest = max(map(self.sensitivity.ratio, kept), default=math.inf)
        # A summary keeps little but the highest.
        left_out = 1.0 if self.attempt.complete else max(map(steady_ratio, kept), default=1)
        return max(1.0, min(policy.RAISED_RATIO, highest), left_out)

    def excess(self, tensor: Figures) -> float:
        """How many times what rounding explains the error is, on the input where it was least."""
        if tensor.envelope is None or tensor.compiled_rmse is None:
            return 0.0
        base = self.sensitivity.base(tensor)
        ratio = min(self.sensitivity.steady_ratio(tensor), self.sensitivity.ratio(tensor))
        explained = max(base * (policy.NOISE_ALLOWANCE if is_noise(tensor) else 1), tensor.envelope)
        return ratio * base / explained

    @cached_property
    def rule(self) -> Rule:
        return Rule.for_attempt(self.attempt, self.limits)

    def fails_rule(self, tensor: Figures) -> bool:
        """PyTorch's rule on a close look's figures, with no fall back to cosine similarity."""
        return not replace(self.rule, cosine=False).check(tensor).passed

    def could_be_luck(self, tensor: Figures) -> bool:
        """Whether a flipped decision could explain an error that no further input has tried."""
        if self.attempt.case.mode != "training" or tensor.least_ratio is not None:
            return False
        if tensor.role == "parameter" and tensor.call is None:
            # PyTorch's figures are from after the optimiser's steps, which pass a flip on.
            return could_be_a_flip(tensor)
        return self.sensitivity.could_be_luck(tensor, self.limits.tolerance)

    def has_data_of(self, other: "Evidence") -> bool | None:
        """Whether the weights and inputs are the same. None if a side does not say."""
        ours, theirs = ((e.attempt.weights_hash, e.attempt.inputs_hash) for e in (self, other))
        return ours == theirs if all(ours + theirs) else None

    def has_bits_of(self, other: "Evidence") -> bool:
        outputs = self.attempt.outputs_hash
        return bool(self.has_data_of(other) and outputs and outputs == other.attempt.outputs_hash)

    def is_comparable_with(self, main: "Evidence") -> bool:
        """Whether the two errors of a tensor say how it changed."""
        is_alike = (self.main_call, self.is_pytorchs) == (main.main_call, main.is_pytorchs)
        has_figures = self.attempt.tensors and main.attempt.tensors
        return bool(is_alike and has_figures and self.has_data_of(main))

    def growth_since(self, main: "Evidence", tensor: Figures) -> float:
        """How many times main's error this one is. It is 0 where main cannot say."""
        before, steady_ratio = main.find(tensor.call, tensor.name), self.sensitivity.steady_ratio
        if before and before.compiled_rmse is not None and math.isfinite(before.compiled_rmse):
            # The larger base, since a ratio also rises when eager improves.
            now, then = self.sensitivity.base(tensor), self.sensitivity.base(before)
            return steady_ratio(tensor) * now / (max(1.0, steady_ratio(before)) * max(now, then))
        if not main.is_finished:
            return 0.0
        # Main measured it too, and it did not stand out.
        return steady_ratio(tensor) / main.usual_ratio(tensor.call, tensor.name)

    def worse_factor(self, main: "Evidence") -> float:
        """How much a problem that main has too must grow to be worse."""
        is_other_data = self.has_data_of(main) is False
        return policy.OTHER_DATA_FACTOR if is_other_data else policy.WORSE_FACTOR
