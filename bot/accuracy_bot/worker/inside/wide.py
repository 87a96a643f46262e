"""Runs one operator in float64, as the function that it was in its own dtypes."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..hooks import torch_internals

aten = torch.ops.aten
_FUSED_ATTENTION = re.compile(r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_backward)?")
# What these compute is defined by the dtype.
_OF_THEIR_DTYPE = ("nextafter", "frexp", "linalg_pinv", "linalg_matrix_rank")
_WRITE_BY_INDEX = ("index_put", "_index_put_impl", "index_copy", "scatter")


class NoFloat64(Exception):
    """The operator can only be run in its own dtypes."""


def is_inexact(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def widest(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def widened(tree: Any) -> Any:
    """A weight that oneDNN has packed is only for its kernels, which have no float64."""
    return torch_internals.map_tensors(lambda t: t if t.is_mkldnn else t.to(widest(t.dtype)), tree)


def unit(dtype: torch.dtype) -> float:
    """The largest share by which rounding to this dtype moves a value."""
    return float(torch.finfo(dtype).eps) / 2 if dtype.is_floating_point or dtype.is_complex else 0.0


def is_random(operator: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(operator, "tags", ()):
        return False
    is_attention = "attention" in str(operator)
    return not is_attention or bool(
        torch_internals.by_name(operator, args, kwargs).get("dropout_p")
    )


def writes_by_index(operator: Any) -> bool:
    """If two of its writes go to one element, threads race for it."""
    name = torch_internals.operator_name(operator)
    return name.removeprefix("_unsafe_").rstrip("_") in _WRITE_BY_INDEX


def only_allocates(operator: Any) -> bool:
    is_torchs = torch_internals.is_torchs_operator(operator)
    return is_torchs and "empty" in torch_internals.operator_name(operator)


def unwritten(dtype: torch.dtype) -> int:
    """What deterministic algorithms put in padding that nothing writes. For a float it is NaN."""
    return True if dtype == torch.bool else int(torch.iinfo(dtype).max)


def run(operator: Any, args: Any, kwargs: dict[str, Any], dtype: torch.dtype | None) -> Any:
    """`args` are in float64, and the first of them was in `dtype`."""
    if not torch_internals.is_torchs_operator(operator):
        raise NoFloat64
    name = torch_internals.operator_name(operator)
    if name in _OF_THEIR_DTYPE or (operator is aten.view.dtype):
        raise NoFloat64
    args, kwargs = torch_internals.map_leaves(torch.dtype, widest, (args, kwargs))
    if _FUSED_ATTENTION.fullmatch(name):
        return _attention(**torch_internals.by_name(operator, args, kwargs))
    if dtype and dtype.is_floating_point and name.rstrip("_") in _DEFAULTS:
        named = torch_internals.by_name(operator, args, kwargs)
        defaults = _DEFAULTS[name.rstrip("_")](dtype)
        args, kwargs = (), named | {k: v for k, v in defaults.items() if named.get(k) is None}
        args = (kwargs.pop(next(iter(named))),)
    if name in ("_softmax", "_log_softmax"):
        args = (*args[:2], False)
    is_convolution = name in ("convolution", "convolution_backward")
    if is_convolution and torch_internals.by_name(operator, args, kwargs)["groups"] > 1:
        # On a CPU, a float64 convolution in groups takes eight times as long with channels last.
        args = torch_internals.map_tensors(torch.Tensor.contiguous, args)
    try:
        # Another thread would see this default, so it is set only where no argument decides.
        given = torch_internals.leaves_in((args, kwargs))
        is_decided = any(is_inexact(each) or each is torch.float64 for each in given)
        may_vary = writes_by_index(operator) or only_allocates(operator)
        with (
            contextlib.nullcontext() if is_decided else _float64_by_default(),
            torch_internals.deterministic() if may_vary else contextlib.nullcontext(),
        ):
            return operator(*args, **kwargs)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError) as error:
        raise NoFloat64 from error


_DEFAULTS = {
    "nan_to_num": lambda d: {"posinf": torch.finfo(d).max, "neginf": torch.finfo(d).min},
    "_fused_rms_norm": lambda d: {"eps": torch.finfo(torch.promote_types(d, torch.float32)).eps},
}


@contextlib.contextmanager
def _float64_by_default() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _attention(query: Any, key: Any, value: Any, **named: Any) -> tuple[Any, ...]:
    """A GPU's fused kernels have no float64. Forward, only the first result has a meaning."""
    groups = query.shape[1] // key.shape[1]
    key, value = (each.repeat_interleave(groups, 1) for each in (key, value))
    scale = named.get("scale")
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    scores = query @ key.mT * scale
    if (bias := named.get("attn_bias")) is not None:
        scores = scores + bias
    if named.get("is_causal"):
        if query.shape[-2] != key.shape[-2]:
            raise NoFloat64
        scores = scores + torch.full_like(scores, -math.inf).triu(1)
    weights = scores.softmax(-1).nan_to_num(0)
    if (gradient := named.get("grad_out", named.get("grad_out_"))) is None:
        return (weights @ value,)
    of_weights = gradient @ value.mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))
    shared = (of_scores.mT @ query * scale, weights.mT @ gradient)
    summed = (each.unflatten(1, (-1, groups)).sum(2) for each in shared)
    return of_scores @ key * scale, *summed, of_scores
