"""How an error compares with the rounding envelope."""

from accuracy_bot.records.settings import Dtype
from accuracy_bot.records.tensors import Figures
from accuracy_bot.wire.sensitivity import sensitivity

MAX_ROUNDING_EXCESS = 2.0
MIN_BUG_EXCESS = 10.0
# In float32, a long sum taken in another order can be tens of times less accurate than eager's.
MIN_FLOAT32_BUG_EXCESS = 50.0
# Where eager itself is this far off, the true value is zero and both errors are noise.
MAX_EAGER_RELATIVE_ERROR = 0.25
# Such noise comes from sums inside operators, whose order the envelope does not vary.
NOISE_ALLOWANCE = 20.0


def is_noise(tensor: Figures) -> bool:
    return (tensor.eager_rmse or 0) > MAX_EAGER_RELATIVE_ERROR * (tensor.reference_rms or 0)


def bug_excess(dtype: Dtype | None) -> float:
    return MIN_FLOAT32_BUG_EXCESS if dtype == "float32" else MIN_BUG_EXCESS


def steady_excess(tensor: Figures, dtype: Dtype | None) -> float:
    """How many times what rounding explains the error is, on the input where it was least."""
    if tensor.envelope is None or tensor.compiled_rmse is None:
        return 0.0
    limits = sensitivity(dtype)
    base = limits.base(tensor)
    return (
        min(limits.steady_ratio(tensor), limits.ratio(tensor))
        * base
        / max(base * (NOISE_ALLOWANCE if is_noise(tensor) else 1), tensor.envelope)
    )


def times(factor: float) -> str:
    return f"{factor:,.0f} times" if 10 <= factor < 1e9 else f"{factor:.2g} times"
