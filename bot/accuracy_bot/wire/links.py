"""What the checks from inside a compile measured. Each link is checked on its own inputs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from .figures import CallName
from .policy import HUGE_VALUE, RAISED_RATIO, SETTLED_EXCESS

Link = Literal["capture", "rewrite", "kernels"]
LINKS: tuple[Link, ...] = ("capture", "rewrite", "kernels")
# These need only a graph and the inputs that it got.
OF_GRAPHS: tuple[Link, ...] = ("rewrite", "kernels")
# The worker's stage while it checks them.
INSIDE = "links"
# Of one link. A fault in an operator shows wherever it is used, and is recorded once.
MAX_DEPARTURES = 8
MAX_GAPS = 5


@dataclass(frozen=True)
class Place:
    """A node of a graph, in the words of whoever wrote the model."""

    operator: str | None = None
    # The operator that the model called, where this one is a piece of it.
    part_of: str | None = None
    module: str | None = None
    # As FILE:LINE.
    source: str | None = None
    in_backward: bool = False
    # The final graph has other operators in its place.
    is_decomposed: bool = False
    # How a custom operator departs from what it declares, in which case the fault is its own.
    broken_declaration: str | None = None
    # Of the process, where there are several.
    rank: int | None = None


@dataclass(frozen=True)
class Departure:
    """A value that is not what the stage before gives."""

    # Its error, as a multiple of what rounding explains there, and as a share of the value.
    excess: float
    error: float
    place: Place = Place()
    # In words, for a value that is wrong outright and has no error to give.
    seen: str | None = None
    # The further call that shows it, if the protocol's do not.
    call: CallName | None = None

    def __post_init__(self) -> None:
        _keep_finite(self, "excess", "error")


@dataclass(frozen=True)
class LinkFigures:
    link: Link
    # Of calls for the capture, graphs for the rewrite, and stored buffers for the kernels.
    compared: int = 0
    total: int = 0
    # The largest excess of any value, and those that were large enough to be located.
    excess: float = 0.0
    departures: tuple[Departure, ...] = ()
    # What could not be followed, such as an operator with a graph of its own.
    gaps: tuple[str, ...] = ()
    # What the check itself raised.
    error: str | None = None
    # Of a rewrite: the final graph's rounding error over that of Dynamo's, with no flips.
    rounding_ratio: float = 0.0

    def __post_init__(self) -> None:
        _keep_finite(self, "excess", "rounding_ratio")

    @property
    def is_whole(self) -> bool:
        return bool(self.compared) and not (self.gaps or self.error)

    @property
    def leaves_no_doubt(self) -> bool:
        """Between the most that a sound compile reaches and a failure, nothing is proved."""
        return self.is_whole and not self.departures and self.excess <= SETTLED_EXCESS

    def on_call(self, call: CallName) -> "LinkFigures":
        return replace(self, departures=tuple(replace(e, call=call) for e in self.departures))


def joined(parts: Sequence[LinkFigures]) -> LinkFigures:
    """One link's figures over several graphs, calls or ranks."""
    by_operator: dict[object, Departure] = {}
    for found in (departure for each in parts for departure in each.departures):
        by_operator.setdefault((found.place.operator, found.place.part_of), found)
    return LinkFigures(
        parts[0].link,
        excess=max(each.excess for each in parts),
        departures=tuple(by_operator.values())[:MAX_DEPARTURES],
        error=next((each.error for each in parts if each.error), None),
        rounding_ratio=max(each.rounding_ratio for each in parts),
        compared=sum(each.compared for each in parts),
        total=sum(each.total for each in parts),
        gaps=tuple(dict.fromkeys(gap for each in parts for gap in each.gaps))[:MAX_GAPS],
    )


def all_hold(links: Collection[LinkFigures]) -> bool:
    return len(LINKS) == sum(each.leaves_no_doubt for each in links)


def explain_flips(links: Collection[LinkFigures]) -> bool:
    """Whether every stage is right, and rounds no worse than the one before."""
    return all_hold(links) and all(each.rounding_ratio <= RAISED_RATIO for each in links)


def _keep_finite(figures: object, *names: str) -> None:
    """JSON has no inf or NaN."""
    for name in names:
        if not getattr(figures, name) < HUGE_VALUE:
            object.__setattr__(figures, name, HUGE_VALUE)
