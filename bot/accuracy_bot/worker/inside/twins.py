"""Runs code in its own dtypes, and keeps beside each storage what float64 would have computed.

The code takes the paths, defaults and random numbers that it always does, which a plain cast of
its inputs would change.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from .. import device as devices
from ..hooks import torch_internals
from ..runs import draws
from . import wide

_SHAPE_ONLY = ("_like", "new_")
# These read most of a model's weights and change none, so those need no lasting twins.
_PRODUCTS = {f"aten.{n}.default" for n in ("mm", "addmm", "convolution", "convolution_backward")}


class CannotFollow(Exception):
    """The code does something that has no twin."""


@dataclass
class _Twin:
    flat: torch.Tensor
    dtype: torch.dtype
    # No float input has gone into it, so a compiler may work it out ahead, in its own dtype.
    is_constant: bool = False


class Twins:
    def __init__(self, device: torch.device, rounds: Collection[str] | None = None) -> None:
        """With `rounds`, constants are rounded, and the operators in it are a rounding off."""
        self._device, self._rounds = device, rounds
        self._twins: WeakKeyDictionary[Any, _Twin] = WeakKeyDictionary()
        # The twins' own storages. In float64, a cast may return the very tensor that it was given.
        self._taken: WeakSet[Any] = WeakSet()
        # The operators that ran in their own dtypes, on rounded twins.
        self.narrow: set[str] = set()
        self.has_constants = False
        # The coarsest rounding of any value, and the coarsest that a twin is spared.
        self.unit, self.spared_unit = 0.0, 1.0
        # Each comparison and index is its twin's, so that no flip adds to the real error.
        self.decides_exactly = False
        # The random operators whose draws do not depend on the dtype.
        self.draw_alike: Collection[str] = ()
        # Is given each operator, with the twins of its arguments and results.
        self.watch: Callable[[Any, list[torch.Tensor]], None] | None = None

    def following(self) -> Any:
        return torch_internals.around_operators(self._run, enters_subclasses=True)

    def of(self, tensor: torch.Tensor, only_to_read: bool = False) -> torch.Tensor:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise CannotFollow("a tensor that is not dense")
        if only_to_read and tensor.untyped_storage() not in self._twins:
            return tensor.detach().to(wide.widest(tensor.dtype))
        twin = self._entry(tensor)
        flat, dtype = twin.flat, tensor.dtype
        if dtype != twin.dtype:
            is_same_parts = wide.unit(dtype) and dtype.is_complex != twin.dtype.is_complex
            flat = (
                flat.view(wide.widest(dtype)) if is_same_parts else flat.to(twin.dtype).view(dtype)
            )
        laid_out = flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        laid_out = laid_out.to(wide.widest(dtype))
        return laid_out.conj() if tensor.is_conj() else laid_out

    def _entry(self, tensor: torch.Tensor) -> _Twin:
        storage = tensor.untyped_storage()
        twin = self._twins.get(storage)
        if twin is None or len(twin.flat) != storage.nbytes() // twin.dtype.itemsize:
            flat = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(storage)
            twin = self._adopt(tensor, flat.to(wide.widest(tensor.dtype), copy=True))
        return twin

    def _is_constant(self, tensor: torch.Tensor) -> bool:
        twin = self._twins.get(tensor.untyped_storage())
        return twin.is_constant if twin else not wide.is_inexact(tensor)

    def _adopt(self, real: torch.Tensor, flat: torch.Tensor) -> _Twin:
        twin = _Twin(flat, real.dtype, not wide.is_inexact(real))
        self._twins[real.untyped_storage()] = twin
        self._taken.add(flat.untyped_storage())
        return twin

    def _run(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        is_view = torch_internals.only_views(operator)
        result = operator(*args, **kwargs) if is_view else self._compute(operator, args, kwargs)
        if torch_internals.operator_name(operator).startswith("lift_fresh"):
            # This is how `torch.tensor` hands over the numbers that it was given.
            self._entry(result).is_constant = True
        if self.watch:
            self.watch(
                operator, [*map(self.of, torch_internals.tensors_in((args, kwargs, result)))]
            )
        return result

    def _compute(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        given = torch_internals.tensors_in((args, kwargs))
        name = torch_internals.operator_name(operator)
        only_reads = str(operator) in _PRODUCTS
        twins = torch_internals.map_tensors(lambda each: self.of(each, only_reads), (args, kwargs))
        is_constant = all(map(self._is_constant, given)) or any(p in name for p in _SHAPE_ONLY)
        is_random = wide.is_random(operator, args, kwargs)
        exact = None
        needs_own = is_random and name not in self.draw_alike
        if not (needs_own or (is_constant and self._rounds is not None)):
            exact = self._in_float64(operator, twins, given)
        if exact is None and operator is not torch.ops.aten.native_dropout.default:
            with devices.keeping_random_state(self._device, is_random):
                exact = self._in_own_dtypes(operator, args, kwargs, is_constant)
        result = operator(*args, **kwargs)
        if exact is None:
            exact = draws.dropped(twins[0], result[1]) if args[2] is not False else ()
        storages = {id(each.untyped_storage()) for each in given}
        made = (torch_internals.leaves_in(each) for each in (result, exact))
        for real, twin in zip(*made, strict=False):
            if isinstance(real, torch.Tensor) and id(real.untyped_storage()) not in storages:
                self._keep(real, twin)
        for real in torch_internals.tensors_in(result):
            self.unit = max(self.unit, wide.unit(real.dtype))
            self._entry(real).is_constant = is_constant and not is_random
            self.has_constants |= is_constant and wide.is_inexact(real)
        for real in torch_internals.written_by(operator, args, kwargs):
            twin = self._entry(real)
            twin.is_constant &= is_constant
            if twin.dtype.to_real() != real.dtype.to_real():
                raise CannotFollow("a write through a view of another dtype")
        return result

    def _in_float64(self, operator: Any, twins: Any, given: list[torch.Tensor]) -> Any:
        dtypes = [
            each for each in torch_internals.leaves_in(twins) if isinstance(each, torch.dtype)
        ]
        if any(wide.unit(each) > self.spared_unit for each in dtypes):
            return operator(*twins[0], **twins[1])
        try:
            return _or_empty(
                wide.run(operator, twins[0], twins[1], given[0].dtype if given else None)
            )
        except wide.NoFloat64:
            return None

    def _in_own_dtypes(self, operator: Any, args: Any, kwargs: Any, is_constant: bool) -> Any:
        rounded: dict[int, torch.Tensor] = {}

        def round_twin(real: torch.Tensor) -> torch.Tensor:
            twin = self.of(real)
            flat = torch.as_strided(
                twin, (twin.untyped_storage().nbytes() // twin.itemsize,), (1,), 0
            )
            copied = flat.to(real.dtype, copy=True)
            laid_out = copied.as_strided(twin.shape, twin.stride(), twin.storage_offset())
            return rounded.setdefault(id(real), laid_out)

        own_args, own_kwargs = torch_internals.map_tensors(round_twin, (args, kwargs))
        with torch_internals.deterministic():
            result = operator(*own_args, **own_kwargs)
        if not is_constant:
            self.narrow.add(str(operator))
        off = self._a_rounding_off if str(operator) in (self._rounds or ()) else wide.widened
        for real in torch_internals.written_by(operator, args, kwargs):
            self.of(real).copy_(off(rounded[id(real)]))
        return _or_empty(torch_internals.map_tensors(off, result))

    def _a_rounding_off(self, tensor: torch.Tensor) -> torch.Tensor:
        with devices.keeping_random_state(self._device):
            signs = torch.randint(2, tensor.shape, device=tensor.device).double() * 2 - 1
        return wide.widened(tensor) * (1 + signs * self.unit) if wide.is_inexact(tensor) else tensor

    def _keep(self, real: torch.Tensor, twin: Any) -> None:
        self._twins.pop(real.untyped_storage(), None)
        if not (isinstance(twin, torch.Tensor) and twin.numel() and real.numel()):
            return
        if _fills_storage_as(twin, real) and twin.untyped_storage() not in self._taken:
            self._adopt(real, twin.as_strided((twin.numel(),), (1,)))
        elif twin.shape == real.shape:
            self.of(real).copy_(twin)
            if self.decides_exactly and not wide.is_inexact(real):
                real.copy_(twin)
        elif real.dtype != torch.uint8:
            raise CannotFollow("a size that depends on rounding")


def _fills_storage_as(twin: torch.Tensor, real: torch.Tensor) -> bool:
    """If so, it needs no copy."""
    is_alike = (twin.dtype, twin.shape) == (wide.widest(real.dtype), real.shape)
    return (
        is_alike
        and wide.is_inexact(real)
        and all(
            each.layout == torch.strided
            and not (each.is_conj() or each.is_neg())
            and each.stride() == real.stride()
            and each.untyped_storage().nbytes() == each.numel() * each.itemsize
            for each in (real, twin)
        )
    )


def _or_empty(result: Any) -> Any:
    return () if result is None else result
