"""The nodes between a stored buffer and the buffers that it was computed from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from operator import getitem
from typing import Any

import torch
from torch import fx

from ..hooks import inductor_hooks, torch_internals
from ..hooks.final_graph import writer_of
from . import wide
from .arithmetic import Arithmetic, as_eager, exactly, in_any_layout
from .place import name_of

aten = torch.ops.aten
# Their results depend on how memory is laid out, or on Inductor's own random numbers.
_UNREPEATABLE = ("as_strided", "resize", "inductor_rand", "inductor_seed", "inductor_lookup_seed")
_SAVE_WORKSPACES = ("attention", "rnn", "ctc", "_bag", "cudnn")
_LEFTOVERS = (math.nan, math.inf, -math.inf, 0.7, -77.0)


class Unknown(Exception):
    """No value can be expected of a buffer. Names the operator, if anything goes unchecked."""


class Segment:
    def __init__(self, end: fx.Node, known: Mapping[fx.Node, Any], order: Mapping[fx.Node, int]):
        self.end, self.inputs, found, waiting = end, {}, {end}, [end]
        # The operators that are run for what they write in place.
        self.writers: set[fx.Node] = set()
        while waiting:
            user = waiting.pop()
            if (writer := writer_of(user)) and writer not in self.writers:
                self.writers.add(writer)
                found.add(writer)
                waiting.append(writer)
            for node in user.all_input_nodes:
                if node in known:
                    self.inputs[node] = known[node]
                elif node not in found:
                    found.add(node)
                    waiting.append(node)
        self.nodes = sorted(found, key=order.__getitem__)
        source = end
        while not _is_given(source) and _passes_on(source) and source.args[0] in found:
            source = source.args[0]
        if _is_given(source):
            raise Unknown
        for node in self.nodes:
            if inductor_hooks.is_lowering(node.target):
                raise Unknown("a library's kernel that Inductor has fused with its neighbours")
            if (_is_given(node) and not wide.only_allocates(node.target)) or _is_unknown(node):
                raise Unknown(name_of(node.target))

    @property
    def has_custom_operator(self) -> bool:
        operators = filter(torch_internals.is_operator, (node.target for node in self.nodes))
        return not all(map(torch_internals.is_torchs_operator, operators))

    def value(self, arithmetic: Arithmetic, inputs: Mapping[fx.Node, Any], fill: float = 0) -> Any:
        """`fill` is what new memory holds."""
        values = torch_internals.copies_of(dict(inputs)) if self.writers else dict(inputs)
        last_use = {used: node for node in self.nodes for used in node.all_input_nodes}
        for node in self.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            written = {id(each) for each in torch_internals.written_by(node.target, args, kwargs)}
            may_write = written or not torch_internals.is_torchs_operator(node.target)
            if may_write and node not in self.writers:
                args, kwargs = _with_copies(node, args, kwargs, written)
            if _is_restrided(node):
                args = (_laid_out_as(node.args[0].meta["val"], args[0]), *args[1:])
            is_plain = not torch_internals.is_operator(node.target)
            values[node] = in_any_layout(as_eager if is_plain else arithmetic, node, args, kwargs)
            if self.writers and _has_lost_its_base(node, values):
                raise Unknown(name_of(next(iter(self.writers)).target))
            if wide.only_allocates(node.target):
                is_inexact = wide.is_inexact(values[node])
                values[node].fill_(fill if is_inexact else fill != 0)
            for used in node.all_input_nodes:
                if last_use[used] is node:
                    del values[used]
        return values[self.end]

    def where_written(self, stored: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
        """The buffer, made right wherever it depends on what `empty` happened to hold."""
        for fill in _LEFTOVERS if any(wide.only_allocates(e.target) for e in self.nodes) else ():
            is_written = self.value(exactly, self.wide_inputs(), fill) == exact
            stored = stored.where(is_written, exact.to(stored.dtype))
        return stored

    def wide_inputs(self) -> dict[fx.Node, Any]:
        return {node: wide.widened(each) for node, each in self.inputs.items()}


def _laid_out_as(example: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    if not _is_static(example):
        if value.storage_offset() or not value.is_contiguous():
            raise Unknown("aten.as_strided")
    elif value.storage_offset() or value.stride() != example.stride():
        return value.new_empty_strided(value.shape, example.stride()).copy_(value)
    return value


def _has_lost_its_base(node: fx.Node, values: dict[fx.Node, Any]) -> bool:
    """In another layout than the graph's, a view may take a copy, and what is written is lost."""
    if not (node.args and torch_internals.is_view_of(node, node.args[0])):
        return False
    views = torch_internals.tensors_in(values[node])
    return any(e.untyped_storage() is not values[node.args[0]].untyped_storage() for e in views)


def _with_copies(node: fx.Node, args: Any, kwargs: Any, written: set[int]) -> Any:
    """Of what it may change. A custom operator may change more than it declares."""
    is_custom = torch_internals.is_operator(node.target) and not written
    return torch_internals.map_tensors(
        lambda t: t.clone() if (is_custom and not t.is_mkldnn) or id(t) in written else t,
        (args, kwargs),
    )


def _is_given(node: fx.Node) -> bool:
    """Whether a library's kernel makes it up."""
    if node.target is getitem and isinstance(node.args[0], fx.Node) and node.args[1]:
        # What is saved for the backward pass may be padded with anything.
        whole = name_of(node.args[0].target)
        return "backward" not in whole and any(part in whole for part in _SAVE_WORKSPACES)
    if not torch_internals.is_operator(node.target):
        return torch_internals.draws_for_a_checkpoint(node.target)
    return wide.only_allocates(node.target) or wide.is_random(node.target, node.args, node.kwargs)


def _passes_on(node: fx.Node) -> bool:
    """Whether its values are those of its first argument."""
    is_view = torch_internals.is_operator(node.target) and torch_internals.only_views(node.target)
    return (is_view and not writer_of(node)) or node.target in (getitem, aten.clone.default)


def _is_restrided(node: fx.Node) -> bool:
    """Whether it reads memory by strides, which can be laid out as the graph expects."""
    if node.target is not aten.as_strided.default:
        return False
    example = node.args[0].meta["val"]
    if not _is_static(example):
        return torch_internals.is_surely_contiguous(example)
    return bool(example.untyped_storage().nbytes() == example.numel() * example.itemsize)


def _is_static(example: torch.Tensor) -> bool:
    return all(isinstance(each, int) for each in (*example.shape, *example.stride()))


def _is_unknown(node: fx.Node) -> bool:
    target = node.target
    if torch_internals.is_operator(target) and not _is_restrided(node):
        return any(part in torch_internals.operator_name(target) for part in _UNREPEATABLE)
    return node.op != "call_function" or torch_internals.is_higher_order(target)
