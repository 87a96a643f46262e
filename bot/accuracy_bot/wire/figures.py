"""The numbers recorded for one compared value."""

import math
import re
from collections.abc import Container
from typing import Literal, NamedTuple

from .policy import MAX_UNMOVED_SHARE

# What a close look compares. `judged` is the second call, which PyTorch's rule judges. With an
# optimiser it gives way to `first`, to `second` from the compiled model's own weights, and to the
# optimiser's arithmetic alone. `other_values` also has a loss with random weights.
CallName = Literal[
    "judged",
    "first",
    "second",
    "optimizer",
    "other_values",
    "odd_size",
    "even_size",
    "small_size",
    "size_one",
]
OTHER_SIZES: tuple[CallName, ...] = ("odd_size", "even_size", "small_size", "size_one")
# The calls whose inputs are not the user's own.
MADE_UP: tuple[CallName, ...] = ("other_values", *OTHER_SIZES)
Role = Literal["output", "loss", "gradient", "parameter", "buffer", "input"]
_ROOTS: dict[str, Role] = {"output": "output", "loss": "loss", "input": "input"}


def on_call(name: str, number: int | None) -> str:
    """The name of a value in a case that makes several calls. They count from 1."""
    return name if number is None else f"{name} (call {number})"


def split_call(name: str) -> tuple[str, int | None]:
    found = re.search(r" \(call (\d{1,9})\)$", name)
    return (name[: found.start()], int(found[1])) if found else (name, None)


def role_of(name: str, parameters: Container[str]) -> Role:
    """Of a value that the worker has named. It is recorded, so that the judge reads no name."""
    path = split_call(name)[0] if name.endswith(")") else name
    if path in parameters:
        return "parameter"
    if path.endswith(".grad"):
        return "gradient"
    root = path.partition("[")[0].partition(".")[0]
    return _ROOTS.get(root, "buffer")


class Figures(NamedTuple):
    """One compared value. None means that a figure is unknown or does not apply."""

    # Its path, such as `output[0]` or `stem.weight.grad`.
    name: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    compiled_rmse: float | None = None
    eager_rmse: float | None = None
    reference_rms: float | None = None
    # The smallest tolerance at which allclose(eager, compiled) holds, NaN being equal to NaN.
    close_at: float | None = None
    # The same, had compiled returned zeros.
    zeros_close_at: float | None = None
    max_abs_diff: float | None = None
    mean_abs_diff: float | None = None
    reference_nans: int = 0
    eager_nans: int = 0
    compiled_nans: int = 0
    reference_infs: int = 0
    eager_infs: int = 0
    compiled_infs: int = 0
    # Only eager has NaN, and compiled is within 0.04 of the reference.
    better_than_eager: bool = False
    cosine: float | None = None
    # The cosine rule tries allclose in float32 first. Set where that differs from close_at.
    cosine_close_at: float | None = None
    iou: float | None = None
    # Why the values cannot match at any tolerance, such as another dtype or shape.
    mismatch: str | None = None
    # The multiplier that an imported log printed.
    multiplier: float | None = None
    # The smallest error ratio over further inputs, where any were taken.
    least_ratio: float | None = None
    # The rest belong to a close look, whose errors are taken over the finite elements.
    call: CallName | None = None
    # How far rounding alone moves this tensor, as an RMS.
    envelope: float | None = None
    # Elements that are NaN, inf or a mask's value on one side only.
    misplaced: int = 0
    # Integers that differ from eager's, and how many of them rounding does not move.
    differing: int = 0
    unmoved: int = 0
    # The place of the first that differs, counted through the flat tensor.
    first_differing: int | None = None
    # Of the first that differs in each row, the share whose compiled value rounding gives too.
    # Where every link holds, also of what is misplaced, and as 0 or 1 of a mismatch or a jump.
    reached: float | None = None
    # None for an import.
    role: Role | None = None

    @property
    def ratio(self) -> float | None:
        if self.compiled_rmse is None or self.eager_rmse is None:
            return None
        if self.eager_rmse == 0:
            return math.inf if self.compiled_rmse > 0 else math.nan
        return self.compiled_rmse / self.eager_rmse

    @property
    def is_decided_by_rounding(self) -> bool:
        return (self.reached or 0) > MAX_UNMOVED_SHARE

    @property
    def is_outright_wrong(self) -> bool:
        """It has another form than eager's, or NaN, inf or a mask in other places."""
        differs = self.mismatch is not None or self.misplaced > 0
        return differs and not self.is_decided_by_rounding

    @property
    def elements(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)
