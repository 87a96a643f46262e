"""Whether rounding decides an outcome that has no small errors: a pick, a count, a length, a mask.

It does if eager, disturbed by a few roundings, comes out as the compiled model did.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import torch
from torch import nn

from ...wire import policy
from ...wire.figures import Figures
from ..copies.snapshot import Snapshot
from ..runs.prepared import PreparedCase
from ..runs.trial import Call
from . import envelope

View = Callable[[torch.Tensor], torch.Tensor]


class Elements:
    """Of the tensor that `view` makes of a value."""

    def __init__(self, view: View, exact: Any, eager: Any, compiled: Any) -> None:
        self._view, self._eager = view, view(eager).flatten()
        self._unmoved = self._eager != view(compiled).flatten()
        # Only the first that differs in each row. Those after it may follow, as tokens do.
        rows = self._unmoved.view(-1, eager.shape[-1] if eager.dim() > 1 else 1)
        self.places = (rows & (rows.cumsum(1) == 1)).flatten().nonzero().flatten()
        self._picks = view(compiled).flatten()[self.places]
        self._reached = self._has_picks(exact)

    @property
    def is_reached(self) -> bool:
        return bool(self._reached.all())

    @property
    def is_settled(self) -> bool:
        return self.is_reached and not self._unmoved.any()

    def see(self, disturbed: Any, roundings: int) -> None:
        is_alike = torch.is_tensor(disturbed) and disturbed.numel() == len(self._eager)
        self._unmoved &= self._eager == self._view(disturbed).flatten() if is_alike else False
        self._reached |= self._has_picks(disturbed)

    def noted_in(self, found: Figures) -> Figures:
        unmoved = int(self._unmoved.sum()) if found.differing else 0
        return found._replace(unmoved=unmoved, reached=float(self._reached.float().mean()))

    def _has_picks(self, value: Any) -> torch.Tensor:
        if not torch.is_tensor(value) or value.numel() <= self.places[-1]:
            return torch.zeros_like(self.places, dtype=torch.bool)
        return self._view(value).flatten()[self.places] == self._picks


class Form:
    """A Python integer or string, a tensor's shape, or whether there is a value at all."""

    def __init__(self, exact: Any, eager: Any, compiled: Any) -> None:
        self._eager, self._compiled = _form_of(eager), _form_of(compiled)
        self.is_reached = self.is_settled = False
        if exact is not None:
            self.see(exact, 1)

    def see(self, disturbed: Any, roundings: int) -> None:
        form = _form_of(disturbed)
        if form == self._compiled or (roundings == 1 and self._moves_as_far(form)):
            self.is_reached = self.is_settled = True

    def noted_in(self, found: Figures) -> Figures:
        return found._replace(reached=float(self.is_reached))

    def _moves_as_far(self, form: tuple[Any, ...]) -> bool:
        """A count of many near-ties seldom comes out the same twice."""
        forms = (self._eager, self._compiled, form)
        is_alike = len({(each[0], len(each)) for each in forms}) == 1
        return (is_alike and form[0] in (int, torch.Tensor)) and all(
            abs(compiled - eager) <= policy.MAX_ROUNDING_EXCESS * abs(moved - eager)
            for eager, compiled, moved in list(zip(*forms, strict=True))[1:]
        )


class Mask(Elements):
    """`<=` in place of `<` moves only near-ties too, but all of them one way. The count tells."""

    def __init__(self, view: View, exact: Any, eager: Any, compiled: Any) -> None:
        super().__init__(view, exact, eager, compiled)
        self._count = Form(*map(self._counted, (exact, eager, compiled)))

    @property
    def is_reached(self) -> bool:
        return super().is_reached and self._count.is_reached

    def see(self, disturbed: Any, roundings: int) -> None:
        super().see(disturbed, roundings)
        self._count.see(self._counted(disturbed), 1)

    def noted_in(self, found: Figures) -> Figures:
        noted = super().noted_in(found)
        return noted if self._count.is_reached else noted._replace(reached=0.0)

    def _counted(self, value: Any) -> int | None:
        return int(self._view(value).sum()) if torch.is_tensor(value) else None


class Jump:
    """Floats behind a pick that the model keeps to itself, such as a router's choice of experts."""

    def __init__(self, eager: torch.Tensor, compiled: torch.Tensor) -> None:
        self._compiled = compiled.double()
        self._gap = (self._compiled - eager).nan_to_num(0, 0, 0)
        self.is_reached = self.is_settled = False

    def see(self, disturbed: Any, roundings: int) -> None:
        if torch.is_tensor(disturbed) and disturbed.shape == self._gap.shape:
            # Weighted by the gap, since the noise moves other picks too.
            left = ((self._compiled - disturbed) * self._gap)[self._gap != 0].square().sum()
            if left < policy.MOSTLY_ERROR * self._gap.pow(4).sum():
                self.is_reached = self.is_settled = True


Decision = Elements | Form


def trace(
    case: PreparedCase,
    call: Call,
    decisions: Mapping[str, Decision | Jump],
    start: nn.Module | None,
) -> None:
    """Show each one the disturbed runs of eager that it needs."""
    for unit, group in envelope.by_unit(case, decisions):
        unit, chosen = max(unit, policy.LEAST_INTEGER_UNIT), [decisions[name] for name in group]
        # The larger noise moves more, and the smaller leaves more of a sequence's start as it was.
        sizes = (policy.INTEGER_ROUNDINGS, 1)
        for sample, roundings in product(range(policy.INTEGER_SAMPLES), sizes):
            if all(each.is_reached if roundings == 1 else each.is_settled for each in chosen):
                continue
            # Each noise is followed by its opposite, so that one of the two pushes the right way.
            noise = envelope.Noise(case.device, unit * roundings * (-1) ** sample, sample // 2)
            disturbed = envelope.disturbed_run(case, "eager", call, start, noise)
            for name in group:
                decisions[name].see(disturbed.get(name), roundings)


def differ_in_shape(one: Snapshot, other: Snapshot) -> bool:
    pairs = ((one[name], other[name]) for name in one.keys() & other.keys())
    return any(torch.is_tensor(a) and torch.is_tensor(b) and a.shape != b.shape for a, b in pairs)


def _form_of(value: Any) -> tuple[Any, ...]:
    return (torch.Tensor, *value.shape) if torch.is_tensor(value) else (type(value), value)
