"""Where a model's outputs lie in memory: what they overlap, and their strides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import torch

from ...wire.events import Alias
from ...wire.figures import on_call
from ...wire.jobs import Recipe
from ...wire.paths import PATHS
from . import snapshot


@dataclass(frozen=True)
class Layout:
    # Each output, and something that it shares memory with.
    shared: frozenset[tuple[str, str]] = frozenset()
    strides: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The types of the objects in the output that hold a tensor where it has no name.
    hiding: tuple[str, ...] = ()

    def joined(self, later: Layout, number: int | None) -> Layout:
        """With that of the call of this number."""
        return Layout(
            self.shared | {(on_call(output, number), other) for output, other in later.shared},
            self.strides | {on_call(name, number): each for name, each in later.strides.items()},
            tuple(sorted({*self.hiding, *later.hiding})),
        )


def layout_of(output: Any, others: list[tuple[str, Any]]) -> Layout:
    outputs, known = dict(_dense([("output", output)])), dict(_dense(others))
    by_storage = defaultdict(list)
    for name, tensor in (outputs | known).items():
        by_storage[tensor.device, tensor.untyped_storage().data_ptr()].append((name, tensor))
    shared = frozenset(
        (one, other)
        for group in by_storage.values()
        for (one, first), (other, second) in combinations(group, 2)
        if one in outputs and _overlap(first, second)
    )
    strides = {
        # The stride of a dimension of one element means nothing.
        name: tuple(step * (size > 1) for size, step in zip(each.shape, each.stride(), strict=True))
        for name, each in outputs.items()
    }
    return Layout(shared, strides, snapshot.hiding_tensors(output, known.values()))


def changed_aliases(eager: Layout, compiled: Layout, recipe: Recipe) -> tuple[Alias, ...]:
    gained, lost = compiled.shared - eager.shared, eager.shared - compiled.shared
    if not PATHS[recipe.via].keeps_aliases:
        lost = frozenset()
    elif "freezing" in recipe.switches or recipe.inductor_options.get("freezing"):
        # Freezing is meant to work on copies of the weights.
        lost = frozenset(pair for pair in lost if pair[1].startswith(("input", "output")))
    return tuple(Alias(*pair, in_eager=pair in lost) for pair in sorted(gained | lost))


def changed_strides(eager: Layout, compiled: Layout) -> list[str]:
    return [
        name for name, steps in eager.strides.items() if compiled.strides.get(name, steps) != steps
    ]


def _dense(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, torch.Tensor]]:
    for prefix, value in named:
        for name, leaf in snapshot.leaves(value, prefix):
            is_plain = type(leaf) in (torch.Tensor, torch.nn.Parameter)
            if is_plain and leaf.layout == torch.strided and not leaf.is_nested and leaf.numel():
                yield name, leaf


def _overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether any byte is in both. Columns of one buffer interleave, and share nothing."""
    (start, end), (other_start, other_end) = span(first), span(second)
    if start >= other_end or other_start >= end:
        return False
    if start == other_start or first.element_size() != second.element_size():
        return True
    size = max(end, other_end) // first.element_size()
    touched = torch.zeros(size, dtype=torch.bool, device="cpu")
    mine, theirs = (
        touched.as_strided(t.shape, t.stride(), t.storage_offset()) for t in (first, second)
    )
    mine.fill_(True)
    return bool(theirs.any())


def span(tensor: torch.Tensor) -> tuple[int, int]:
    """The bytes of its storage from its first element to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start, width = tensor.storage_offset(), tensor.element_size()
    return start * width, (start + last + 1) * width
