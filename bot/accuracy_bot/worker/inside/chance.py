"""Gives both sides of the rewrite the same random numbers, where Inductor has its own generator.

Its order of draws is its own too. So here a draw depends only on its kind and shape, and on whether
the backward pass makes it anew.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx

from .. import device as devices
from ..hooks import torch_internals
from ..runs import draws
from . import wide
from .place import name_of
from .twins import CannotFollow

_KINDS = {"rand": "rand", "rand_like": "rand", "randn": "randn", "randn_like": "randn"}


class Chance:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.drawn: set[tuple[str, tuple[int, ...]]] = set()
        # The backward pass is drawing again what the forward pass did.
        self.is_repeating = False

    @contextlib.contextmanager
    def deciding(self) -> Iterator[None]:
        # Dropout is then the one operator that the compiler sees, and not its pieces.
        with torch_internals.as_traced(), torch_internals.around_operators(self._run):
            yield

    def _run(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = torch_internals.operator_name(operator)
        is_anew = torch_internals.is_in_backward() and not self.is_repeating
        if name in ("inductor_seed", "inductor_seeds"):
            return torch.full(args[:-1], int(is_anew), device=args[-1])
        if name == "inductor_random":
            return self._draw(args[2], args[0], bool(args[1])).to(args[1].device)
        if not wide.is_random(operator, args, kwargs) and name != "inductor_randint":
            return operator(*args, **kwargs)
        if name == "native_dropout" and args[2] is not False:
            kept = self._draw("rand", args[0].shape, is_anew).to(args[0].device) > args[1]
            return draws.dropped(args, torch.empty_like(args[0], dtype=torch.bool).copy_(kept))
        tensors = torch_internals.tensors_in(args)
        devices.seed(self._device, zlib.crc32(repr([t.shape for t in tensors[:1]]).encode()))
        result = operator(*args, **kwargs)
        if name in _KINDS:
            return result.copy_(self._draw(_KINDS[name], result.shape, is_anew))
        if name.rstrip("_") == "bernoulli":
            named = torch_internals.by_name(operator, args, kwargs)
            rate = named.get("p", args[0] if name == "bernoulli" else 0.5)
            return result.copy_(self._draw("rand", result.shape, is_anew).to(result.device) < rate)
        self.drawn.add((name.rstrip("_"), tuple(torch_internals.tensors_in(result)[0].shape)))
        return result

    def _draw(self, kind: str, shape: Any, is_anew: bool) -> torch.Tensor:
        """Few enough digits to be exact in every dtype."""
        self.drawn.add((kind, tuple(shape)))
        generator = torch.Generator().manual_seed(int(is_anew))
        made = getattr(torch, kind)(tuple(shape), generator=generator, dtype=torch.float32)
        return ((made * 128).floor() + 0.5) / 128 if kind == "rand" else (made * 32).round() / 32


def check_origin(node: fx.Node) -> None:
    """Other operators may turn a draw into their result in a way of their own."""
    if name_of(node.target) == "prims.inductor_random":
        origin = name_of(node.meta.get("original_aten")).removeprefix("aten.").rstrip("_")
        if origin not in (*_KINDS, "native_dropout", "bernoulli"):
            raise CannotFollow(f"the random numbers of {origin}")
