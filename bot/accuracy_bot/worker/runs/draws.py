"""Makes a float64 run draw the random numbers that eager did.

What an operator draws depends on its dtype. And a GPU's fused attention draws its own dropout
mask, while float64 has only plain attention. With other draws, eager's error would be dropout's
noise, which hides any fault.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import torch

from .. import device as devices
from ..hooks import torch_internals

# Takes an operator and its float64 arguments, and draws as eager did.
Draw = Callable[[Any, Any, dict[str, Any]], Any]
# By the name of a random operator and the shapes that it was given: each of its calls, in order.
Draws = dict[str, list[Draw]]
# These are marked as random for their dropout, and are mostly arithmetic that must stay in float64.
_MOSTLY_ARITHMETIC = re.compile("attention|rnn|lstm|rrelu")


def recording(draws: Draws) -> Any:
    def record(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if _is_random(operator):
            floats = [each for each in torch_internals.tensors_in(args) if each.is_floating_point()]
            dtype = kwargs.get("dtype") or (floats[0].dtype if floats else None)
            if dtype and dtype.is_floating_point:
                draws.setdefault(_key(operator, args), []).append(partial(_in_dtype, dtype))
        elif "scaled_dot_product" in str(operator):
            named = torch_internals.by_name(operator, args, kwargs)
            if named.get("dropout_p"):
                shape = (*named["query"].shape[:-1], named["key"].shape[-2])
                plain = _key(
                    torch.ops.aten.native_dropout.default, [torch.empty(shape, device="meta")]
                )
                blank = torch_internals.map_tensors(_zeros_laid_out_as, named)
                draws.setdefault(plain, []).append(partial(_as_attention_does, operator, blank))
        return operator(*args, **kwargs)

    return torch_internals.around_operators(record)


def repeating(draws: Draws) -> Any:
    turns = {key: cycle(each) for key, each in draws.items()}

    def draw_as_eager(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        turn = turns.get(_key(operator, args)) if _is_random(operator) else None
        return next(turn)(operator, args, kwargs) if turn else operator(*args, **kwargs)

    return torch_internals.around_operators(draw_as_eager)


def _in_dtype(dtype: torch.dtype, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    drawn = operator(
        *_cast(args, dtype), **kwargs | ({"dtype": dtype} if kwargs.get("dtype") else {})
    )
    if torch_internals.operator_name(operator).endswith("_"):
        return args[0].copy_(drawn)
    if operator is torch.ops.aten.native_dropout.default:
        return dropped(args, drawn[1])
    return _cast(drawn, torch.float64)


def _as_attention_does(attention: Any, blank: dict[str, Any], _: Any, args: Any, __: Any) -> Any:
    """The kernel hides its mask. With equal scores and one-hot values, its output is the mask."""
    weights, value = args[0], blank["value"]
    length, width = value.shape[-2:]
    one_hot, parts = torch.eye(length, length + width).to(value), []
    for start in range(0, length, width):
        probe = torch.zeros_like(value).copy_(one_hot[:, start : start + width])
        with devices.keeping_random_state(value.device, enabled=start + width < length):
            parts.append(attention(**blank | {"value": probe})[0] != 0)
    return dropped(args, torch.cat(parts, -1)[..., :length].reshape(weights.shape))


def dropped(args: Any, kept: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """What `native_dropout` returns for this mask, with no rounding."""
    values, rate = args[:2]
    return values * kept * (1 / (1 - rate) if rate < 1 else 0), kept


def _zeros_laid_out_as(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).zero_()


def _cast(tree: Any, dtype: torch.dtype) -> Any:
    return torch_internals.map_tensors(lambda t: t.to(dtype) if t.is_floating_point() else t, tree)


def _is_random(operator: Any) -> bool:
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
    return is_seeded and not _MOSTLY_ARITHMETIC.search(str(operator))


def _key(operator: Any, args: Any) -> str:
    shapes = [
        getattr(each, "shape", each) for each in args if isinstance(each, torch.Tensor | list)
    ]
    return f"{operator} {shapes}"
