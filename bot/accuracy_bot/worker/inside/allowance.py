"""How far a buffer is from its exact value, as a multiple of how far rounding takes it."""

from __future__ import annotations

import math
from typing import Literal

import torch

from ...wire import policy
from . import wide

_FLOAT32 = wide.unit(torch.float32)
_ARITHMETIC = policy.LEAST_ROUNDINGS * _FLOAT32
# An example's slope gives the scale of a sound one, and those drawn at random its standard error.
# A known rounding is either made or not, so its slope is taken off, and gets no margin.
Rounding = Literal["example", "drawn", "known"]


def is_well_rounded(stored: torch.Tensor, exact: torch.Tensor) -> bool:
    """A quick test that most buffers pass: as good as float32 arithmetic, rounded once."""
    if not stored.is_floating_point():
        return bool(stored.equal(exact.to(stored.dtype)))
    size, unit = exact.to(stored.dtype).float(), wide.unit(stored.dtype)
    off = (stored.float() - size).abs_()
    # What was only copied, as most of a cache is, has no rounding to allow for.
    rounded = size.where(size != exact, 0).abs_().sum() if unit > _FLOAT32 else 0.0
    total = (size := size.abs()).sum()
    most = policy.WELL_ROUNDED
    allowed = most.on_average * _FLOAT32 * total + most.share_moved * unit * rounded
    if not off.sum() <= allowed < policy.HUGE_VALUE:
        return False
    return bool(
        off.sub_(size, alpha=2 * unit).max() <= most.at_worst * _FLOAT32 * total / size.numel()
    )


class Allowance:
    """It grows with each sound way of computing the buffer that it is shown."""

    def __init__(self, stored: torch.Tensor, exact: torch.Tensor) -> None:
        self._dtype, self._is_whole = stored.dtype, not wide.is_inexact(stored)
        stored, exact = _flat(stored), _flat(exact)
        limit = math.inf if self._is_whole else min(policy.HUGE_VALUE, torch.finfo(self._dtype).max)
        self._left_out = ~(exact.abs() < limit)
        self._exact = exact.masked_fill(self._left_out, 0)
        self._error = self._off(stored)
        self._radius = torch.zeros_like(self._exact)
        # A fault that scales values shows in a slope far below one rounding. Each sign has its own.
        # Elements that were only copied would water it down.
        computed = self._exact if self._is_whole else self._exact.where(self._error != 0, 0)
        self._size = float(computed.norm()) or float(self._exact.norm()) or 1.0
        self._halves = torch.stack([computed.clamp(min=0), computed.clamp(max=0)])
        self._halves /= self._halves.square().sum(1, keepdim=True).clamp(min=1e-300)
        self._slopes, self._offsets = self._halves.new_zeros(2, 2)
        self._drawn_slopes: list[torch.Tensor] = []
        if not self._is_whole:
            size, limits = self._exact.abs(), torch.finfo(self._dtype)
            least = max(limits.tiny * limits.eps, torch.finfo(torch.float32).tiny)
            least += _ARITHMETIC * float(size.mean())
            self._least = size.mul_(wide.unit(self._dtype) + _ARITHMETIC).add_(least)
            self.include(exact.to(self._dtype.to_real()))

    def include(self, sound: torch.Tensor, kind: Rounding = "example") -> None:
        off = self._off(_flat(sound))
        self._radius.clamp_(min=off.abs())
        if self._is_whole:
            return
        slopes = (self._halves @ off.nan_to_num_(0, 0, 0)).abs()
        if kind == "drawn":
            self._drawn_slopes.append(slopes)
        elif kind == "known":
            self._offsets += slopes
        else:
            self._slopes = self._slopes.maximum(slopes)

    def excess(self) -> float:
        if self._is_whole:
            moved = self._radius > 0
            unmoved = int(((self._error != 0) & ~moved).sum())
            return math.inf if unmoved > policy.MAX_UNMOVED_SHARE * int(moved.sum()) else 0.0
        error, radius = self._error, self._radius
        if not radius.sum().isfinite():
            error, radius = (each.where(radius.isfinite(), 0) for each in (error, radius))
        if not error.sum().isfinite():
            return math.inf
        usual = self._least + radius.mean()
        # Where rounding flips many decisions, a few flips escape any number of made-up roundings.
        escaped = int((radius > policy.FLIP_FACTOR * usual).count_nonzero()) // policy.FLIP_FACTOR
        ratios = torch.div(error, usual.add_(radius), out=usual).abs_()
        worst = ratios.topk(escaped + 1).values[-1] if escaped else ratios.max()
        slopes = self._halves @ error
        if wide.unit(self._dtype) > _FLOAT32:
            # Where no single element shows a slope, it must not pass for scatter among a few.
            fitted = slopes / self._halves.square().sum(1).clamp(min=1e-300)
            error = error.addmv(self._halves.T, fitted, alpha=-1)
        chance = torch.stack([torch.mul(each, error, out=usual).norm() for each in self._halves])
        if self._drawn_slopes:
            # Elements that share a rounded value err together, which `chance` does not know.
            chance = chance.maximum(torch.stack(self._drawn_slopes).square().mean(0).sqrt())
        scale = (self._slopes - self._offsets).maximum(chance).clamp(min=_ARITHMETIC / 2)
        slopes = (slopes.abs() - self._offsets) / scale
        return float(worst.maximum(slopes.max()))

    def relative_error(self) -> float:
        """The slope, unless single elements stand out."""
        size, error = self._size, self._error.nan_to_num(math.inf, math.inf)
        slope = float((self._halves @ error.nan_to_num(0, 0, 0)).abs().max())
        spread = float(error.norm()) / size
        return spread if spread > 4 * float(self._radius.nan_to_num(0, 0).norm()) / size else slope

    def is_slight(self) -> bool:
        """Whether no element is as far off as one in another's place would be."""
        return bool(self._error.abs().max() < policy.MOSTLY_ERROR * self._exact.abs().mean())

    def likeness(self, other: torch.Tensor) -> float:
        """How much of the error lies the way that `other` is off."""
        off, error = (each.nan_to_num(0, 0, 0) for each in (self._off(_flat(other)), self._error))
        return float((off @ error).abs() / (off.norm() * error.norm()).clamp(min=1e-300))

    def _off(self, value: torch.Tensor) -> torch.Tensor:
        off = (value - self._exact).masked_fill_(self._left_out, 0)
        return off.nan_to_num_(math.inf, math.inf, -math.inf)


def _flat(value: torch.Tensor) -> torch.Tensor:
    real = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
    return real.to(torch.float64, memory_format=torch.contiguous_format).flatten()
