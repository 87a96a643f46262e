"""Finds where a final graph departs from Dynamo's, which has other nodes.

Values are matched by their sums, whatever their layout. A piece of a decomposition has no match,
but the operator's result has. The culprit is the first operator after which nothing matches.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from ...wire import policy
from ...wire.links import Place
from ..hooks import torch_internals
from .place import name_of, place_of

_AGREEMENT = 1e-9
# Of the sizes, the values and their squares.
Sums = tuple[float, float, float]


class Search:
    def __init__(self, wrong: torch.Tensor | None) -> None:
        """`wrong` is a result of the final graph that Dynamo's does not give."""
        self._wrong = None if wrong is None else _sums(wrong)
        self._right: list[Sums] = []
        # The operators that each call in Dynamo's graph comes to.
        self._calls: dict[str, set[str]] = {}
        self._running: set[str] = set()
        self._nodes: dict[fx.Node, list[Sums]] = {}
        self._in_backward: set[fx.Graph] = set()

    def note_right(self, operator: Any, values: list[torch.Tensor]) -> None:
        self._right += map(_sums, values)
        self._running.add(name_of(operator).rstrip("_"))

    def note_call(self, node: fx.Node, _: Any) -> None:
        for name, _ in _call_of(node):
            self._calls.setdefault(name, set()).update(self._running)
        self._running.clear()

    def note_node(self, node: fx.Node, value: Any, in_backward: bool) -> None:
        self._nodes[node] = list(map(_sums, torch_internals.tensors_in(value)[:1]))
        self._in_backward |= {node.graph} if in_backward else set()

    def matches(self) -> int:
        self._right.sort()
        return sum(any(map(self._is_right, sums)) for sums in self._nodes.values())

    def place(self) -> Place:
        self._right.sort()
        ends = [n for n, sums in self._nodes.items() if any(_agree(s, self._wrong) for s in sums)]
        if not ends:
            return Place()
        # A result that is wrongly zero agrees with every tensor of zeros.
        ends.sort(key=lambda node: all(user.op != "output" for user in node.users))
        leading = {ends[0]}
        last: dict[object, fx.Node] = {}
        for node in reversed(self._nodes):
            if node in leading or leading.intersection(node.users):
                leading.add(node)
                if node.op == "call_function" and self._nodes[node]:
                    last.setdefault(_operator_of(node), node)
        # A match on another path proves nothing, since a norm there may hide a wrong scale.
        cleared = self._before_a_match(lambda _, user: user in leading)
        cleared |= self._before_a_match(lambda node, user: _operator_of(node) == _operator_of(user))
        # The backward graph works some of the forward one's pieces out again.
        sound = {(each.name, _operator_of(each)) for each in cleared}
        suspects = (e for key, e in reversed(last.items()) if (e.name, key) not in sound)
        culprit = next(suspects, ends[0])
        place = place_of(culprit, culprit.graph in self._in_backward)
        # Any piece of a decomposition may be the wrong one.
        if whole := place.part_of:
            place = replace(place, operator=whole, part_of=None, is_decomposed=True)
        # Or any of the operators that an early pass has put in the place of a call.
        for name, function in () if place.in_backward else _call_of(culprit):
            if name in self._calls and place.operator not in self._calls[name]:
                return replace(place, operator=name_of(function))
        return place

    def _before_a_match(self, counts: Callable[[fx.Node, fx.Node], bool]) -> set[fx.Node]:
        """The nodes that match, and those that lead to one by edges that count."""
        found: set[fx.Node] = set()
        for node in reversed(self._nodes):
            # A slice may hold none of the wrong elements.
            users = (each for each in found.intersection(node.users) if not _takes_a_part(each))
            if any(map(self._is_right, self._nodes[node])) or any(counts(node, e) for e in users):
                found.add(node)
        return found

    def _is_right(self, sums: Sums) -> bool:
        start, end = (bisect_left(self._right, (sums[0] * (1 + s * _AGREEMENT),)) for s in (-1, 1))
        return any(_agree(sums, each) for each in self._right[start:end])


def _call_of(node: fx.Node) -> list[tuple[str, Any]]:
    return list(node.meta.get("source_fn_stack", ())[-1:])


def _takes_a_part(node: fx.Node) -> bool:
    name = name_of(node.target)
    return "scatter" not in name and any(e in name for e in ("split", "slice", "select", "unbind"))


def _operator_of(node: fx.Node) -> object:
    """The same for all the pieces of one operator of the model."""
    if not (whole := node.meta.get("original_aten")):
        return node
    # Only a graph with gradients numbers its operators, and only a forward one names its calls.
    # The operator goes by name, since each node of a backward graph may hold its own copy.
    calls = [name for name, _ in _call_of(node)]
    return node.meta.get("seq_nr"), node.meta.get("stack_trace"), *calls, name_of(whole)


def _sums(value: torch.Tensor) -> Sums:
    real = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value.double()
    real = real.where(real.abs() < policy.HUGE_VALUE, 0)
    return float(real.abs().sum()), float(real.sum()), float(real.square().sum())


def _agree(one: Sums, other: Sums | None) -> bool:
    scales = one[0], one[0], one[2]
    return other is not None and all(
        abs(a - b) <= _AGREEMENT * scale for a, b, scale in zip(one, other, scales, strict=True)
    )
