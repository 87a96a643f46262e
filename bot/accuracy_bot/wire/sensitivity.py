"""When an error counts as raised. The worker and the judge go by the same numbers."""

from typing import NamedTuple

from .figures import Figures

# One ReLU or max-pool decision that flips can move a gradient by up to about 0.7% of its size.
MAX_FLIP_RELATIVE_ERROR = 0.02
# Near the smallest float32, an implementation may flush to zero or clamp.
LEAST_ERROR = 1e-36


class Sensitivity(NamedTuple):
    # No error counts as smaller than this share of the tensor's RMS: a lucky eager run is no bar.
    floor: float
    factor: float
    # From this many elements an RMSE is steady enough for a closer look.
    large: int
    large_factor: float

    def base(self, tensor: Figures) -> float:
        """The error that eager leads us to expect."""
        return max(tensor.eager_rmse or 0, self.floor * (tensor.reference_rms or 0), LEAST_ERROR)

    def factor_for(self, tensor: Figures) -> float:
        return self.large_factor if (tensor.elements or 0) >= self.large else self.factor

    def ratio(self, tensor: Figures) -> float:
        return (tensor.compiled_rmse or 0) / self.base(tensor)

    def steady_ratio(self, tensor: Figures) -> float:
        """The compiled error over the base, on the input where that was least."""
        return self.ratio(tensor) if tensor.least_ratio is None else tensor.least_ratio


def sensitivity(dtype: str | None) -> Sensitivity:
    if dtype in ("bfloat16", "amp_bf16"):
        return Sensitivity(2.0**-10, 4.0, 256, 1.5)
    if dtype in ("float16", "amp_fp16"):
        return Sensitivity(2.0**-13, 4.0, 256, 1.5)
    return Sensitivity(2.0**-24, 4.0, 256, 4.0)


def could_be_a_flip(gradient: Figures) -> bool:
    if gradient.misplaced or gradient.compiled_rmse is None:
        return False
    return gradient.compiled_rmse < MAX_FLIP_RELATIVE_ERROR * (gradient.reference_rms or 0)
