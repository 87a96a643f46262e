"""The numbers that let a tensor be judged later, under any limits, without torch."""

from __future__ import annotations

import math
from typing import Any

import torch

from ...wire import policy
from ...wire.figures import Figures
from ..copies.snapshot import Snapshot, identical


def compare(reference: Snapshot | None, eager: Snapshot, compiled: Snapshot) -> list[Figures]:
    return [
        describe(name, (reference or {}).get(name), eager.get(name), compiled.get(name))
        for name in eager | compiled
    ]


def describe(name: str, reference: Any, eager: Any, compiled: Any) -> Figures:
    if not (isinstance(eager, torch.Tensor) and isinstance(compiled, torch.Tensor)):
        if identical(eager, compiled):
            return Figures(name, type(eager).__name__, close_at=0.0)
        return Figures(name, mismatch=_mismatch(eager, compiled))
    found = Figures(name, str(compiled.dtype).removeprefix("torch."), tuple(compiled.shape))
    if (eager.dtype, eager.shape) != (compiled.dtype, compiled.shape):
        return found._replace(mismatch=_mismatch(eager, compiled))
    if not eager.numel():
        return found._replace(close_at=0.0)
    eager, compiled = eager.flatten(), compiled.flatten()
    if eager.dtype == torch.bool:
        union = (eager | compiled).sum().float()
        iou = ((eager & compiled).sum().float() / union).item() if union else 1.0
        found = found._replace(iou=iou)
        eager, compiled = eager.to(torch.uint8), compiled.to(torch.uint8)
    elif eager.is_floating_point() and eager.element_size() == 1:
        eager, compiled = eager.float(), compiled.float()
    found = found._replace(close_at=smallest_tolerance(eager, compiled))
    found = _against_eager(found, eager, compiled)
    if has_reference(reference, found.shape) and eager.is_floating_point():
        found = _against_reference(found, reference.flatten(), eager, compiled)
    return found


def has_reference(reference: Any, shape: Any) -> bool:
    is_tensor = isinstance(reference, torch.Tensor)
    return is_tensor and reference.dtype == torch.float64 and tuple(reference.shape) == tuple(shape)


def with_errors(
    found: Figures, reference: torch.Tensor, eager: torch.Tensor, compiled: torch.Tensor
) -> Figures:
    return found._replace(
        compiled_rmse=rms(reference - compiled),
        eager_rmse=rms(reference - eager),
        reference_rms=rms(reference),
    )


def as_reals(tensor: torch.Tensor) -> torch.Tensor:
    reals = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).flatten()
    return reals.float() if reals.element_size() == 1 else reals


def is_masked(tensor: torch.Tensor) -> torch.Tensor:
    """Where it has -inf or the like, as after a top-k."""
    return as_reals(tensor) <= -policy.LARGE_VALUE * policy.SPECIAL_VALUE_SHARE


def rms(values: torch.Tensor) -> float:
    return float(values.square().mean().sqrt())


def smallest_tolerance(eager: torch.Tensor, compiled: torch.Tensor) -> float:
    """The least `tol` at which allclose(eager, compiled, tol, tol, equal_nan=True) holds.

    Torch evaluates allclose in the tensors' own dtype, so a formula is off at the boundary.
    The formula only picks the elements that could decide it, and allclose itself is bisected.
    """
    if torch.equal(eager, compiled):
        return 0.0
    is_integer = not (eager.is_floating_point() or eager.is_complex())
    first, second = (eager.float(), compiled.float()) if is_integer else (eager, compiled)
    needed = (first - second).abs().double() / (1 + second.abs().double())
    if not math.isfinite(needed.max()):
        needed[(eager == compiled) | (eager.isnan() & compiled.isnan())] = 0
    estimate = float(needed.max())
    if not math.isfinite(estimate):
        return math.inf
    limits = torch.finfo(first.dtype)
    slack = float(4 * limits.eps * (estimate + limits.smallest_normal))
    deciding = (needed >= estimate - 2 * slack).nonzero().flatten()
    eager, compiled = eager[deciding], compiled[deciding]

    def holds(tolerance: float) -> bool:
        return bool(torch.allclose(eager, compiled, tolerance, tolerance, equal_nan=True))

    low, high = max(estimate - slack, 0.0), estimate + slack
    if holds(low):
        low, high = 0.0, low
    if holds(0.0) or not holds(high):
        return 0.0 if holds(0.0) else math.inf
    for _ in range(64):
        middle = (low + high) / 2
        if not low < middle < high:
            break
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _against_eager(found: Figures, eager: torch.Tensor, compiled: torch.Tensor) -> Figures:
    if eager.is_complex():
        eager, compiled = (torch.view_as_real(each).flatten() for each in (eager, compiled))
    wide = eager.double()
    difference = (wide - compiled).abs_()
    largest, furthest = float(wide.abs().max()), float(difference.max())
    in_float32 = eager.float(), compiled.float()
    found = found._replace(
        max_abs_diff=furthest,
        mean_abs_diff=float(difference.mean()),
        zeros_close_at=math.inf if math.isnan(largest) else largest,
        cosine=float(torch.nn.functional.cosine_similarity(*in_float32, dim=0, eps=1e-6)),
    )
    if eager.dtype != torch.float32:
        found = found._replace(cosine_close_at=smallest_tolerance(*in_float32))
    if math.isfinite(furthest):
        return found
    return found._replace(
        eager_nans=int(eager.isnan().sum()),
        eager_infs=int(eager.isinf().sum()),
        compiled_nans=int(compiled.isnan().sum()),
        compiled_infs=int(compiled.isinf().sum()),
    )


def _against_reference(
    found: Figures, reference: torch.Tensor, eager: torch.Tensor, compiled: torch.Tensor
) -> Figures:
    found = with_errors(found, reference, eager, compiled)
    if not math.isfinite(found.reference_rms or 0):
        nans, infs = int(reference.isnan().sum()), int(reference.isinf().sum())
        found = found._replace(reference_nans=nans, reference_infs=infs)
    if math.isnan(found.eager_rmse or 0) and eager.isnan().any():
        tolerance = policy.BETTER_THAN_EAGER_TOLERANCE
        is_close = torch.allclose(reference.to(compiled.dtype), compiled, tolerance, tolerance)
        found = found._replace(better_than_eager=bool(is_close))
    return found


def _mismatch(eager: Any, compiled: Any) -> str:
    return f"{_sketch(eager)} in eager, {_sketch(compiled)} compiled"


def _sketch(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return "nothing" if value is None else repr(value)[:100]
