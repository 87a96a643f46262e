"""Named copies, in host memory, of whatever a model returned or changed.

Comparing on the host needs one synchronisation per snapshot, keeps results out of device memory,
and does not trust the device under test with its own marks.
"""

from __future__ import annotations

import ctypes
import hashlib
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import torch

from . import device as devices

# Values are tensors, or plain values that are compared for equality.
Snapshot = dict[str, Any]
MAX_DEPTH = 32


def take(named: Iterable[tuple[str, Any]], device: torch.device, widen: bool = False) -> Snapshot:
    """`widen` is for the reference, whose tensors count even if the model casts them down."""
    snapshot: Snapshot = {}
    for prefix, value in named:
        for name, leaf in leaves(value, prefix):
            while name in snapshot:
                name += "'"
            if isinstance(leaf, torch.Tensor):
                leaf = _to_host(leaf.double() if widen and leaf.is_floating_point() else leaf)
            elif not isinstance(leaf, int | str):
                leaf = torch.tensor(leaf)
            snapshot[name] = leaf
    devices.synchronize(device)
    return snapshot


def leaves(value: Any, name: str, parents: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Walk lists, tuples, dicts and output classes."""
    numpy = sys.modules.get("numpy")
    numpy_types = (numpy.ndarray, numpy.generic) if numpy else ()
    children: Iterable[tuple[str, Any]] = ()
    if value is None or id(value) in parents:
        return
    if len(parents) > MAX_DEPTH:
        raise ValueError(f"{name[:200]} is nested more than {MAX_DEPTH} deep")
    if isinstance(value, (torch.Tensor, int, str, float, complex, *numpy_types)):
        yield name, value
    elif isinstance(value, Mapping):
        children = ((f"{name}.{key}", item) for key, item in value.items())
    elif isinstance(value, list | tuple | deque):
        children = ((f"{name}[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, set | frozenset):
        yield name, repr(sorted(map(repr, value)))
    elif isinstance(value, torch.dtype | torch.device | bytes):
        yield name, repr(value)
    elif not isinstance(value, type | FunctionType | ModuleType):
        keys = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        children = ((f"{name}.{key}", getattr(value, key, None)) for key in keys)
    for child_name, child in children:
        yield from leaves(child, child_name, (*parents, id(value)))


def raw_bytes(tensor: torch.Tensor) -> bytes:
    dense = tensor.contiguous()
    size = dense.numel() * dense.element_size()
    return bytes((ctypes.c_char * size).from_address(dense.data_ptr())) if size else b""


def digest(snapshot: Snapshot) -> str:
    hasher = hashlib.sha256()
    for name, leaf in snapshot.items():
        is_tensor = isinstance(leaf, torch.Tensor)
        hasher.update(repr((name, (leaf.dtype, tuple(leaf.shape)) if is_tensor else leaf)).encode())
        hasher.update(raw_bytes(leaf) if is_tensor else b"")
    return hasher.hexdigest()[:32]


def identical(one: Any, other: Any) -> bool:
    """Whether two leaves are equal bit for bit."""
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)):
        return type(one) is type(other) and bool(one == other)
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    return raw_bytes(one) == raw_bytes(other)


def differing(one: Snapshot, other: Snapshot) -> list[str]:
    return [name for name in one | other if not identical(one.get(name), other.get(name))]


def _to_host(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return tensor.to("cpu", non_blocking=True, copy=True)
