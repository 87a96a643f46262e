"""PyTorch's pass rule for one tensor, worked out from recorded numbers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from accuracy_bot.records.results import Attempt
from accuracy_bot.records.settings import Limits
from accuracy_bot.wire import policy
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.sensitivity import Sensitivity
from accuracy_bot.wire.sources import source_of

HALF_PRECISION = ("float16", "bfloat16")


class Check(NamedTuple):
    passed: bool
    # The error as a share of what is allowed. Infinite where no limit could allow it.
    load: float


HOPELESS = Check(False, math.inf)


@dataclass(frozen=True, slots=True)
class Rule:
    tolerance: float
    small_tensor_multiplier: bool = False
    conv_folding: bool = False
    equal_nan: bool = False
    cosine: bool = False
    iou: bool = False
    # A factory may give NaN by design, as for a row that is all masked, in float32 too.
    allows_eagers_nan: bool = False

    @classmethod
    def for_attempt(cls, attempt: Attempt, limits: Limits) -> "Rule":
        dtype = attempt.dtype
        return cls(
            tolerance=limits.tolerance,
            small_tensor_multiplier=limits.small_tensor_multiplier,
            conv_folding=dtype == "bfloat16" and attempt.folded_convs > 0,
            equal_nan=Sensitivity(dtype).nan_is_equal,
            cosine=limits.cosine or attempt.no_reference,
            iou=limits.iou,
            allows_eagers_nan=source_of(attempt.case.model).is_users,
        )

    def check(self, tensor: Figures) -> Check:
        if tensor.mismatch is not None:
            return HOPELESS
        if tensor.dtype == "bool":
            if self.iou and tensor.iou is not None:
                return _similar(tensor.iou)
            return self._allclose(tensor.close_at)
        if self.cosine:
            return self._by_cosine(tensor)
        has_nan = tensor.eager_nans or tensor.compiled_nans
        equal_nan = self.equal_nan or (self.allows_eagers_nan and tensor.eager_nans)
        close = HOPELESS if has_nan and not equal_nan else self._allclose(tensor.close_at)
        compiled, eager = tensor.compiled_rmse, tensor.eager_rmse
        if compiled is None or eager is None:
            return close
        allowed = self.multiplier(tensor) * eager + self.tolerance / policy.TOLERANCE_DIVISOR
        load = _share(compiled, allowed)
        if close.passed:
            return Check(True, min(close.load, load))
        if compiled <= allowed:
            return Check(True, min(load, 1.0))
        both_nan = math.isnan(compiled) and math.isnan(eager)
        if tensor.better_than_eager or (both_nan and equal_nan):
            return Check(True, 1.0)
        return Check(False, load)

    def is_surely_under(self, tensor: Figures, load: float) -> bool:
        """A quick proof that a tensor passes with less than `load`, which is at most 1."""
        compiled, eager = tensor.compiled_rmse, tensor.eager_rmse
        if compiled is None or eager is None or tensor.mismatch is not None or self.cosine:
            return False
        least_allowed = policy.MULTIPLIER * eager + self.tolerance / policy.TOLERANCE_DIVISOR
        return eager >= 0 and tensor.dtype != "bool" and 0 <= compiled < load * least_allowed

    def multiplier(self, tensor: Figures) -> float:
        if self.conv_folding:
            return policy.LARGEST_MULTIPLIER
        shape = tensor.shape
        elements = math.inf if shape is None else math.prod(shape)
        small = policy.SMALL_TENSOR_MULTIPLIERS
        if self.small_tensor_multiplier and elements <= max(small):
            multiplier = small[min(most for most in small if elements <= most)]
        elif (
            elements < policy.FEW_ELEMENTS
            or self.tolerance >= policy.HIGH_TOLERANCE
            or tensor.dtype in HALF_PRECISION
            or (shape is not None and shape[2:] == (1, 1))
        ):
            multiplier = policy.NOISY_MULTIPLIER
        else:
            multiplier = policy.MULTIPLIER
        return max(multiplier, tensor.multiplier) if tensor.multiplier else multiplier

    def passes_zeros(self, tensor: Figures) -> bool:
        """Whether a tensor of zeros would pass in place of this one."""
        if tensor.zeros_close_at is not None and tensor.zeros_close_at <= self.tolerance:
            return True
        if self.cosine or tensor.reference_rms is None or tensor.eager_rmse is None:
            return False
        largest = policy.LARGEST_MULTIPLIER + (tensor.multiplier or 0)
        if tensor.reference_rms > largest * tensor.eager_rmse + self.tolerance:
            return False
        allowed = (
            self.multiplier(tensor) * tensor.eager_rmse + self.tolerance / policy.TOLERANCE_DIVISOR
        )
        return tensor.reference_rms <= allowed

    def _allclose(self, close_at: float | None) -> Check:
        if close_at is None:
            return HOPELESS
        return Check(close_at <= self.tolerance, _share(close_at, self.tolerance))

    def _by_cosine(self, tensor: Figures) -> Check:
        in_float32 = tensor.cosine_close_at
        close = self._allclose(tensor.close_at if in_float32 is None else in_float32)
        return close if close.passed or tensor.cosine is None else _similar(tensor.cosine)


def _similar(score: float) -> Check:
    return Check(
        score >= policy.MIN_SIMILARITY, _share(max(1 - score, 0.0), 1 - policy.MIN_SIMILARITY)
    )


def _share(error: float, allowed: float) -> float:
    if error == 0:
        return 0.0
    share = error / allowed if allowed > 0 else math.inf
    return math.inf if math.isnan(share) else share
