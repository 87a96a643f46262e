"""How far one compiled value is from the exact one, where PyTorch's rule is blind too."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from ...wire import policy
from ...wire.figures import Figures
from ...wire.sensitivity import might_fail
from ..runs import figures
from ..runs.figures import as_reals, is_masked
from .decisions import Decision, Elements, Form, Mask

LARGEST_FLOAT16 = 65504.0


class Deviation(NamedTuple):
    figures: Figures
    # The floats that were measured, if not all.
    elements: torch.Tensor | None = None
    # What differs outright, unless no rounding could do that.
    decision: Decision | None = None


def measure(name: str, exact: Any, eager: Any, compiled: Any, tolerance: float) -> Deviation:
    """Without an `exact` value, eager stands in for it."""
    are_tensors = isinstance(eager, torch.Tensor) and isinstance(compiled, torch.Tensor)
    if not are_tensors or (eager.dtype, eager.shape) != (compiled.dtype, compiled.shape):
        found = figures.describe(name, None, eager, compiled)
        could_be_rounding = found.mismatch and not (are_tensors and eager.dtype != compiled.dtype)
        return Deviation(found, None, Form(exact, eager, compiled) if could_be_rounding else None)
    found = Figures(name, str(eager.dtype).removeprefix("torch."), tuple(eager.shape))
    if not (eager.is_floating_point() or eager.is_complex()):
        differs = (eager != compiled).flatten()
        if not differs.any():
            return Deviation(found._replace(close_at=0.0))
        found = figures.describe(name, None, eager, compiled)
        kind = Mask if eager.dtype == torch.bool else Elements
        picks = kind(torch.Tensor.detach, exact, eager, compiled)
        found = found._replace(differing=int(differs.sum()), first_differing=int(picks.places[0]))
        return Deviation(found, None, picks)
    sides, mask = (exact, eager, compiled), None
    has_exact = isinstance(exact, torch.Tensor) and exact.shape == eager.shape
    eager, compiled = as_reals(eager), as_reals(compiled)
    exact = as_reals(exact).double() if has_exact else eager.double()
    if not eager.numel():
        return Deviation(found._replace(close_at=0.0))
    found, kept = figures.with_errors(found, exact, eager, compiled), None
    is_finite = math.isfinite((found.compiled_rmse or 0) + (found.eager_rmse or 0))
    if not is_finite or float(eager.abs().max()) >= policy.LARGE_VALUE:
        misplaced, kept = _apart_from_special_values(exact, eager, compiled, has_exact)
        if misplaced and eager.isnan().equal(compiled.isnan()):
            mask = _mask_of(*sides)
        exact, eager, compiled = exact[kept], eager[kept], compiled[kept]
        found = figures.with_errors(found._replace(misplaced=misplaced), exact, eager, compiled)
        if not eager.numel():
            found = Figures(*found[:3], close_at=0.0, misplaced=misplaced)
    # Slow, and of no use unless the error alone could fail PyTorch's rule.
    if might_fail(found, tolerance):
        found = found._replace(close_at=figures.smallest_tolerance(eager, compiled))
    return Deviation(found, kept, mask)


def _mask_of(*sides: Any) -> Mask | None:
    """None if more differs than which elements are masked."""
    _, eager, compiled = sides
    is_all = torch.equal(as_reals(eager).isposinf(), as_reals(compiled).isposinf())
    if not is_all or eager.is_complex() or is_masked(eager).equal(is_masked(compiled)):
        return None
    return Mask(is_masked, *sides)


def _apart_from_special_values(
    exact: torch.Tensor, eager: torch.Tensor, compiled: torch.Tensor, has_exact: bool
) -> tuple[int, torch.Tensor]:
    """How many of NaN, inf and the mask value are out of place, and which elements are none."""
    eager, compiled = eager.double(), compiled.double()
    is_finite = eager.isfinite() & exact.isfinite()
    is_large = eager.isfinite() & (eager.abs() >= policy.LARGE_VALUE)
    size = float(eager[is_large].abs().median()) if is_large.any() else 0.0
    if not size > policy.SWAMPING_FACTOR * figures.rms(eager[is_finite & ~is_large]):
        is_large = torch.zeros_like(is_large)
    # Rounding decides whether a value near float16's largest overflows, and a dropped cast may
    # keep one finite that overflows in eager.
    share = policy.SPECIAL_VALUE_SHARE
    is_huge = (compiled.abs() > LARGEST_FLOAT16 * share) & (eager.abs() > LARGEST_FLOAT16 * share)
    is_alike = is_huge & (compiled.sign() == eager.sign())
    gained = is_finite & ~compiled.isfinite() & ~is_alike
    lost = eager.isinf() & (eager == exact) & ~is_alike & has_exact
    lost |= eager.isnan() & exact.isnan() & compiled.isfinite() & has_exact
    is_mask = is_large & (eager.abs() >= size * share)
    is_mask &= exact * eager.sign() >= size * policy.MASK_SHARE_IN_REFERENCE
    unmasked = is_mask & ~(compiled * eager.sign() >= policy.LARGE_VALUE * share)
    kept = is_finite & compiled.isfinite() & ~is_large
    if (is_mask & is_masked(eager)).any():
        gained |= kept & is_masked(compiled) & ~is_masked(eager) & ~is_masked(exact)
        kept &= ~(is_masked(compiled) | is_masked(exact))
    return int((gained | lost | unmasked).sum()), kept
