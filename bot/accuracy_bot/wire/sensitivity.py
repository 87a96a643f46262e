"""When an error counts as raised, and when it could be luck. The worker and the judge agree."""

import math
from typing import NamedTuple

from . import policy
from .figures import Figures


class Sensitivity(NamedTuple):
    """The policy, as it applies to one dtype."""

    dtype: str | None

    @property
    def precision(self) -> policy.Precision:
        return policy.BY_DTYPE[self.dtype]

    @property
    def nan_is_equal(self) -> bool:
        """In float32, PyTorch's rule has NaN equal nothing, not even itself in a second run."""
        return self.dtype not in ("float64", "float32", None)

    def base(self, tensor: Figures) -> float:
        """The error that eager leads us to expect."""
        floor = self.precision.floor * (tensor.reference_rms or 0)
        return max(tensor.eager_rmse or 0, floor, policy.LEAST_ERROR)

    def ratio(self, tensor: Figures) -> float:
        return (tensor.compiled_rmse or 0) / self.base(tensor)

    def steady_ratio(self, tensor: Figures) -> float:
        """The compiled error over the base, on the input where that was least."""
        return self.ratio(tensor) if tensor.least_ratio is None else tensor.least_ratio

    def raised_ratio(self, tensor: Figures) -> float:
        is_large = (tensor.elements or 0) >= policy.LARGE_TENSOR
        return self.precision.raised_if_large if is_large else policy.RAISED_RATIO

    def severity(self, tensor: Figures) -> float:
        """The steady ratio, where a value of the wrong kind counts as infinitely far off."""
        is_wrong = tensor.is_outright_wrong and tensor.least_ratio is None
        return math.inf if is_wrong else self.steady_ratio(tensor)

    def is_raised(self, tensor: Figures) -> bool:
        return self.severity(tensor) > self.raised_ratio(tensor)

    def is_mostly_error(self, tensor: Figures) -> bool:
        is_most = (tensor.compiled_rmse or 0) > (tensor.reference_rms or 0) * policy.MOSTLY_ERROR
        return is_most and self.ratio(tensor) > policy.FAR_RATIO

    def could_be_luck(self, tensor: Figures, tolerance: float) -> bool:
        """Whether this error, seen on one input in training, says nothing.

        A flip excuses a gradient, and elsewhere a slight error.
        """
        is_slight = not (self.severity(tensor) > policy.FAR_RATIO or might_fail(tensor, tolerance))
        return (tensor.role == "gradient" or is_slight) and could_be_a_flip(tensor)


def could_be_a_flip(tensor: Figures) -> bool:
    if tensor.misplaced or tensor.compiled_rmse is None:
        return False
    return tensor.compiled_rmse < policy.MAX_FLIP_RELATIVE_ERROR * (tensor.reference_rms or 0)


def might_fail(tensor: Figures, tolerance: float) -> bool:
    """Whether PyTorch's rule could fail this under its least multiplier."""
    if tensor.close_at is not None and tensor.close_at <= tolerance:
        return False
    if tensor.compiled_rmse is None or tensor.eager_rmse is None:
        return True
    allowed = policy.MULTIPLIER * tensor.eager_rmse + tolerance / policy.TOLERANCE_DIVISOR
    return not tensor.compiled_rmse <= allowed
