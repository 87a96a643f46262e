"""The ways to work out one node: as eager would, exactly, or with each rounding made up."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from ...wire import policy
from .. import device as devices
from ..hooks import torch_internals
from . import wide
from .place import name_of

aten = torch.ops.aten
_SUMS = {
    *("sum", "mean", "cumsum", "prod", "mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot"),
    *("convolution", "convolution_backward", "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d"),
    *("index_put", "index_put_", "index_add", "scatter_add", "_unsafe_index_put"),
    *("_unsafe_masked_index_put_accumulate", "var", "var_mean", "prepare_softmax_online"),
}
_POOL_MARGIN = 2**14
# Takes a node with its arguments, and gives its value.
Arithmetic = Callable[[fx.Node, Any, dict[str, Any]], Any]


def in_any_layout(arithmetic: Arithmetic, node: fx.Node, args: Any, kwargs: Any) -> Any:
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
        with torch_internals.deterministic():
            result = torch_internals.run_on_copies(target, args, kwargs, lambda t: t.to(next(own)))
        return wide.widened(result)


def with_rounded_numbers(which: fx.Node, node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
    """A Python number that meets a 16-bit tensor may be rounded first. Here, only in one node."""
    if node is not which:
        return exactly(node, args, kwargs)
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
        if name == "erf":
            # Vector code takes it as 1 - erfc, so that a small one errs as much as a large one.
            off = self._share(torch.float32) * self._noise(result.new_empty(()))
            result = result + off * result.sign()
        if name not in _SUMS and _is_narrow_scalar(example := node.meta["val"]):
            # All that it goes into shares its error, so a made-up one would hide a wrong scale.
            near = self.moved(result, torch.float32)
            is_rounded = self._starts.choice((1, -1)) == self._sign
            return wide.widened(near.to(example.dtype)) if is_rounded else near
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


def _is_narrow_scalar(example: Any) -> bool:
    is_scalar = wide.is_inexact(example) and not example.dim()
    return is_scalar and wide.unit(example.dtype) > wide.unit(torch.float32)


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
