"""Keeps a replay on its own rank, by taking every other rank to hold what this one does.

A collective's result is taken as given, so any value will do that both sides of a link agree on.
A real one would wait for ranks that may not be checking.
"""

from __future__ import annotations

import contextlib
from typing import Any

import torch
import torch.distributed as distributed

from ..hooks import torch_internals
from .twins import CannotFollow

_NAMESPACES = ("c10d", "symm_mem", "_dtensor")


def rank() -> int | None:
    is_shared = distributed.is_available() and distributed.is_initialized()
    return int(distributed.get_rank()) if is_shared and distributed.get_world_size() > 1 else None


def kept_local() -> Any:
    if rank() is None:
        return contextlib.nullcontext()
    return torch_internals.around_operators(_alone, enters_subclasses=True)


def _alone(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if not any(part in getattr(operator, "namespace", "") for part in _NAMESPACES):
        return operator(*args, **kwargs)
    name, tensor = torch_internals.operator_name(operator), args[0]
    if name in ("wait_tensor", "all_reduce_", "broadcast_", "_wrap_tensor_autograd"):
        return tensor
    if name in ("all_reduce", "broadcast"):
        return tensor.clone(memory_format=torch.contiguous_format)
    if name == "all_gather_into_tensor":
        return torch.cat([tensor.contiguous()] * args[1])
    if name == "reduce_scatter_tensor":
        return tensor.contiguous().unflatten(0, (args[2], -1)).sum(0)
    raise CannotFollow(f"the collective {name}")
