"""The nodes between a stored buffer and the buffers that it was computed from.

They can be worked out exactly, as eager would, or with each rounding made up.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from operator import getitem
from typing import Any

import torch
from torch import fx

from ...wire import policy
from .. import device as devices
from ..hooks import inductor_hooks, torch_internals
from ..hooks.final_graph import writer_of
from . import wide
from .place import name_of

aten = torch.ops.aten
_SUMS = {
    *("sum", "mean", "cumsum", "prod", "mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot"),
    *("convolution", "convolution_backward", "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d"),
    *("index_put", "index_put_", "index_add", "scatter_add", "_unsafe_index_put"),
    *("_unsafe_masked_index_put_accumulate", "var", "var_mean", "prepare_softmax_online"),
}
# Their results depend on how memory is laid out, or on Inductor's own random numbers.
_UNREPEATABLE = ("as_strided", "resize", "inductor_rand", "inductor_seed", "inductor_lookup_seed")
_SAVE_WORKSPACES = ("attention", "rnn", "ctc", "_bag", "cudnn")
_POOL_MARGIN = 2**14
_LEFTOVERS = (math.nan, math.inf, -math.inf, 0.7, -77.0)
# Takes a node with its arguments, and gives its value.
Arithmetic = Callable[[fx.Node, Any, dict[str, Any]], Any]


class Unknown(Exception):
    """No value can be expected of a buffer. Names the operator, if anything goes unchecked."""


class Segment:
    def __init__(self, end: fx.Node, known: Mapping[fx.Node, Any], order: Mapping[fx.Node, int]):
        self.end, self.inputs, found, waiting = end, {}, {end}, [end]
        # The custom operators that are run for what they write in place.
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
            if (_is_given(node) and not _is_empty(node)) or _is_unknown(node):
                raise Unknown(name_of(node.target))

    def value(self, arithmetic: Arithmetic, inputs: Mapping[fx.Node, Any], fill: float = 0) -> Any:
        """`fill` is what new memory holds."""
        values = torch_internals.copies_of(dict(inputs)) if self.writers else dict(inputs)
        last_use = {used: node for node in self.nodes for used in node.all_input_nodes}
        for node in self.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            written = {id(each) for each in torch_internals.written_by(node.target, args, kwargs)}
            is_written_through = node in self.writers
            if not is_written_through and (
                written or not torch_internals.is_torchs_operator(node.target)
            ):
                args, kwargs = _with_copies(node, args, kwargs, written)
            if _is_restrided(node):
                args = (_laid_out_as(node.args[0].meta["val"], args[0]), *args[1:])
            is_plain = not torch_internals.is_operator(node.target)
            values[node] = _in_any_layout(as_eager if is_plain else arithmetic, node, args, kwargs)
            if self.writers and _has_lost_its_base(node, values):
                raise Unknown(name_of(next(iter(self.writers)).target))
            if _is_empty(node):
                is_inexact = wide.is_inexact(values[node])
                values[node].fill_(fill if is_inexact else fill != 0)
            for used in node.all_input_nodes:
                if last_use[used] is node:
                    del values[used]
        return values[self.end]

    def where_written(self, stored: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
        """The buffer, made right wherever it depends on what `empty` happened to hold."""
        for fill in _LEFTOVERS if any(map(_is_empty, self.nodes)) else ():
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


def _in_any_layout(arithmetic: Arithmetic, node: fx.Node, args: Any, kwargs: Any) -> Any:
    """Inductor lays the arguments out anew for a kernel that takes only contiguous ones."""
    if "attention" in name_of(node.target):
        # These assume it of the last dimension, and do not check.
        args = torch_internals.map_tensors(
            lambda each: each if each.stride()[-1:] in ((), (1,)) else each.contiguous(), args
        )
    try:
        return arithmetic(node, args, kwargs)
    except (RuntimeError, AssertionError):
        given = torch_internals.tensors_in((args, kwargs))
        written = torch_internals.written_by(node.target, args, kwargs)
        if all(e.is_contiguous() for e in given) or not all(e.is_contiguous() for e in written):
            raise
    return arithmetic(node, *_contiguous((args, kwargs)))


def as_eager(node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
    target = aten.reshape.default if node.target is aten.view.default else node.target
    return target(*args, **kwargs)


def as_contiguous(node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
    """A custom kernel may assume it, and be given a copy of a buffer that is not."""
    return as_eager(node, *_contiguous((args, kwargs)))


def _contiguous(tree: Any) -> Any:
    return torch_internals.map_tensors(torch.Tensor.contiguous, tree)


def exactly(node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
    target = aten.reshape.default if node.target is aten.view.default else node.target
    dtypes = [each.dtype for each in torch_internals.tensors_in(_examples(node))]
    try:
        return wide.run(target, args, kwargs, dtypes[0] if dtypes else None)
    except wide.NoFloat64:
        own = iter(dtypes)
        narrow = torch_internals.map_tensors(lambda t: t.to(next(own)), (args, kwargs))
        result = wide.run_narrow(target, *narrow)
        written = (torch_internals.written_by(target, *each) for each in ((args, kwargs), narrow))
        for given, changed in zip(*written, strict=True):
            given.copy_(changed)
        return wide.widened(result)


def with_rounded_numbers(node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
    """A Python number that meets a 16-bit tensor may be rounded first."""
    dtypes = [
        each.dtype for each in torch_internals.tensors_in([_examples(node), node.meta["val"]])
    ]
    if dtype := next((each for each in dtypes if each.is_floating_point), None):
        args = [torch.tensor(a).to(dtype).item() if isinstance(a, float) else a for a in args]
    return exactly(node, args, kwargs)


class Disturbed:
    """Float64, with each result moved by what its own dtype could. A sign of -1 mirrors a seed."""

    def __init__(self, seed: int, sign: int) -> None:
        self._sign, self._seed = sign, seed
        self._starts = random.Random(seed)
        self._pools: dict[torch.device, Any] = {}

    def __call__(self, node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
        name = torch_internals.operator_name(node.target)
        if name in ("eq", "ne") and self._seed % 2 and wide.is_inexact(args[0]):
            # Two values that were rounded alike are equal in a kernel, and not here.
            close = 4 * self._share(_examples(node)[0][0].dtype) * args[0].abs()
            return ((args[0] - args[1]).abs() <= close) ^ (name == "ne")
        if name in _SUMS:
            args = self._as_multiplied(name, node, args)
        if name in ("var", "var_mean"):
            # Each term is taken from a mean that was rounded to float32.
            args = (args[0] * (1 + wide.unit(torch.float32) * self._noise(args[0])), *args[1:])
        result = exactly(node, args, kwargs)
        if (free := _undefined(node, args, kwargs, result)) is not None:
            return result.where(~free, math.nan if wide.is_inexact(result) else result == 0)
        if torch_internals.only_views(node.target):
            return result
        terms, sizes = _terms_summed(node, args, kwargs, result) if name in _SUMS else (0, None)
        parts = [torch_internals.leaves_in(each) for each in (result, node.meta["val"], sizes)]
        moved = [
            self.moved(value, example.dtype, terms, size) if wide.is_inexact(value) else value
            for value, example, size in zip(*parts[:2], [*parts[2], *[None] * 9], strict=False)
        ]
        return moved[0] if isinstance(result, torch.Tensor) else moved if moved[1:] else result

    def moved(self, value: Any, dtype: torch.dtype, terms: int = 0, size: Any = None) -> Any:
        order = (
            min(terms, policy.SUM_ORDER_FACTOR * math.sqrt(terms)) * wide.unit(torch.float32) / 4
        )
        bias = (wide.unit(torch.float32) + order) * self._noise(value.new_empty(()))
        noise = self._noise(value)
        moved = value * torch.add(1 + bias, noise, alpha=self._share(dtype))
        return moved if size is None else moved + (order * noise * size).nan_to_num(0, 0, 0)

    def _as_multiplied(self, name: str, node: fx.Node, args: Any) -> Any:
        """TF32 may cut each factor short, which errs always towards zero."""
        example = torch_internals.tensors_in(node.meta["val"])[0]
        if (unit := devices.unit_of(name, example)) == wide.unit(example.dtype):
            return args
        return torch_internals.map_tensors(
            lambda each: each * (1 + unit / 2 * (self._noise(each) + self._sign)), args
        )

    def _share(self, dtype: torch.dtype) -> float:
        return max(wide.unit(dtype), policy.FLOAT32_ROUNDINGS * wide.unit(torch.float32))

    def _noise(self, like: torch.Tensor) -> torch.Tensor:
        """Between a half and one and a half, of either sign."""
        # Drawing is slow, so each tensor reads a stretch of one pool, laid out as it is itself.
        count = like.numel() + _POOL_MARGIN
        if len(pool := self._pools.get(like.device, ())) < count:
            generator = torch.Generator(like.device).manual_seed(self._starts.getrandbits(32))
            drawn = torch.rand(count, generator=generator, device=like.device).mul_(2).sub_(1)
            pool = drawn.add_(drawn.sign(), alpha=0.5).mul_(self._sign).double()
            self._pools[like.device] = pool
        strides = torch.empty_like(like, device="meta").stride()
        return pool.as_strided(like.shape, strides, self._starts.randint(0, _POOL_MARGIN))


def _undefined(node: fx.Node, args: Any, kwargs: Any, result: Any) -> torch.Tensor | None:
    """The elements that may hold any value. One cast to an integer that cannot hold it does."""
    is_cast = name_of(node.target) == "prims.convert_element_type" and wide.is_inexact(args[0])
    if is_cast and not (wide.is_inexact(result) or result.dtype == torch.bool):
        return args[0].trunc() != result
    return _written_twice(node, args, kwargs)


def _written_twice(node: fx.Node, args: Any, kwargs: Any) -> torch.Tensor | None:
    """The elements for which threads race, so that any of several values is right."""
    if not wide.writes_by_index(node.target) or torch.are_deterministic_algorithms_enabled():
        return None
    named = torch_internals.by_name(node.target, args, kwargs)
    values = named.get("src", named.get("values"))
    if named.get("accumulate") or named.get("reduce") or values is None or values.numel() == 1:
        return None
    writes = torch.zeros_like(args[0], dtype=torch.int32)
    if "src" in named:
        writes.scatter_add_(args[1], args[2], torch.ones_like(args[2], dtype=torch.int32))
    else:
        aten.index_put_(writes, args[1], writes.new_ones(()), True)
    return raced if (raced := writes > 1).any() else None


def _terms_summed(node: fx.Node, args: Any, kwargs: Any, result: Any) -> tuple[int, Any]:
    """About how many go into each result, and the sum of their sizes."""
    given = [each.numel() for each in torch_internals.tensors_in(args) if wide.is_inexact(each)]
    made = min(each.numel() for each in torch_internals.tensors_in(result))
    name = torch_internals.operator_name(node.target)
    terms = max(given, default=1) // max(made, 1)
    if name.endswith(("mm", "mv")):
        terms = args[-2].shape[-1]
    elif name == "convolution":
        terms = args[1][0].numel()
    if name.startswith(("var", "pr")):
        return terms, None
    sizes = torch_internals.map_tensors(lambda t: t.abs() if wide.is_inexact(t) else t, args)
    return max(terms, 16), exactly(node, sizes, kwargs)


def _examples(node: fx.Node) -> Any:
    return fx.node.map_arg((node.args, node.kwargs), lambda each: each.meta.get("val"))


def _with_copies(node: fx.Node, args: Any, kwargs: Any, written: set[int]) -> Any:
    """Of what it may change. A custom operator may change more than it declares."""
    is_custom = torch_internals.is_operator(node.target) and not written
    return torch_internals.map_tensors(
        lambda each: each.clone() if is_custom or id(each) in written else each, (args, kwargs)
    )


def _is_given(node: fx.Node) -> bool:
    """Whether a library's kernel makes it up."""
    if node.target is getitem and isinstance(node.args[0], fx.Node) and node.args[1]:
        # What is saved for the backward pass may be padded with anything.
        whole = name_of(node.args[0].target)
        return "backward" not in whole and any(part in whole for part in _SAVE_WORKSPACES)
    if not torch_internals.is_operator(node.target):
        return torch_internals.draws_for_a_checkpoint(node.target)
    return _is_empty(node) or wide.is_random(node.target, node.args, node.kwargs)


def _is_empty(node: fx.Node) -> bool:
    return wide.only_allocates(node.target)


def _passes_on(node: fx.Node) -> bool:
    """Whether its values are those of its first argument."""
    is_view = torch_internals.is_operator(node.target) and torch_internals.only_views(node.target)
    return is_view or node.target in (getitem, aten.clone.default)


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
    is_call = node.op == "call_function"
    return (
        not is_call or torch_internals.is_higher_order(target) or inductor_hooks.is_lowering(target)
    )
