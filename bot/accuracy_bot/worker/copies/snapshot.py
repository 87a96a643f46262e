"""Named copies, in host memory, of whatever a model returned or changed.

Comparing on the host keeps results out of device memory, and does not trust the device under test
with its own marks.
"""

from __future__ import annotations

import ctypes
import gc
import hashlib
import sys
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import torch

from .. import device as devices
from ..hooks import torch_internals

# Values are tensors, or plain values that are compared for equality.
Snapshot = dict[str, Any]
MAX_DEPTH = 32
MAX_OBJECTS_SEARCHED = 100_000
_LIBC = ctypes.CDLL(None)


class ByRank(dict[int, Any]):
    """What each rank gave for its part of the batch."""


def take(named: Iterable[tuple[str, Any]], device: torch.device, widen: bool = False) -> Snapshot:
    """`widen` is for the reference, whose tensors count even if the model casts them down."""
    snapshot: Snapshot = {}
    # A copy waits for its own stream only, and a model may use others.
    devices.synchronize(device)
    for prefix, value in named:
        for name, leaf in unwrapped(leaves(value, prefix)):
            while name in snapshot:
                name += "'"
            if isinstance(leaf, torch.Tensor):
                leaf = _to_host(leaf.double() if widen and leaf.is_floating_point() else leaf)
            elif not isinstance(leaf, int | str):
                leaf = torch.tensor(leaf)
            snapshot[name] = leaf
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
    elif isinstance(value, ByRank):
        children = ((f"{name}[rank {rank}]", item) for rank, item in value.items())
    elif isinstance(value, Mapping):
        children = ((f"{name}.{key}", item) for key, item in value.items())
    elif isinstance(value, torch.dtype | torch.device | bytes | bytearray | range):
        yield name, repr(value)
    elif isinstance(value, Sequence | ValuesView | ItemsView | KeysView):
        children = ((f"{name}[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, set | frozenset):
        # A tensor has no place in a set that would be the same in the next run.
        yield name, repr(sorted(repr(each) for each in value if not torch.is_tensor(each)))
    elif not isinstance(value, type | FunctionType | ModuleType):
        slots = (
            key
            for kind in type(value).__mro__
            if "__slots__" in vars(kind)
            for key, member in vars(kind).items()
            if isinstance(member, MemberDescriptorType)
        )
        keys = dict.fromkeys([*getattr(value, "__dict__", ()), *slots])
        children = ((f"{name}.{key}", getattr(value, key, None)) for key in keys)
    for child_name, child in children:
        yield from leaves(child, child_name, (*parents, id(value)))


def unwrapped(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """A tensor subclass may have no memory of its own, and gives way to the tensors in it."""
    for name, leaf in named:
        if not torch_internals.is_subclass(leaf):
            yield name, leaf
        elif inner := torch_internals.inner_tensors(leaf):
            yield from unwrapped((f"{name}.{key}", each) for key, each in inner.items())
        else:
            yield name, torch_internals.as_plain_tensor(leaf)


def hiding_tensors(output: Any, known: Iterable[torch.Tensor]) -> tuple[str, ...]:
    """The types of what holds a tensor that `leaves` does not find, such as a generator."""
    seen = {id(each) for each in known} | {id(leaf) for _, leaf in leaves(output, "")}
    pending, hiding = [(output, type(output).__name__)], set()
    while pending and len(seen) < MAX_OBJECTS_SEARCHED:
        value, holder = pending.pop()
        is_namespace = isinstance(value, dict) and "__builtins__" in value
        if id(value) in seen or is_namespace or isinstance(value, type | ModuleType):
            continue
        seen.add(id(value))
        if isinstance(value, torch.Tensor):
            hiding.add(holder)
        elif isinstance(value, FunctionType):
            pending += [(each, "function") for each in (value.__closure__, value.__defaults__)]
        else:
            is_plain = type(value).__name__ in ("list", "tuple", "dict", "cell", "frame")
            holder = holder if is_plain else type(value).__name__
            pending += [(each, holder) for each in gc.get_referents(value)]
    return tuple(sorted(hiding))


def sharing(taken: Snapshot, earlier: Snapshot) -> Snapshot:
    """The same values, without a second copy of those that have not changed."""
    return {n: earlier[n] if identical(leaf, earlier.get(n)) else leaf for n, leaf in taken.items()}


def raw_bytes(tensor: torch.Tensor) -> bytes:
    return bytes(_memory_of(tensor))


def _memory_of(tensor: torch.Tensor) -> Any:
    """Its bytes, without a copy if it is contiguous."""
    dense = tensor.contiguous()
    memory = (ctypes.c_char * (dense.numel() * dense.element_size())).from_address(dense.data_ptr())
    vars(memory)["kept_alive"] = dense
    return memory


def digest(snapshot: Snapshot) -> str:
    hasher = hashlib.sha256()
    for name, leaf in snapshot.items():
        is_tensor = isinstance(leaf, torch.Tensor)
        hasher.update(repr((name, (leaf.dtype, tuple(leaf.shape)) if is_tensor else leaf)).encode())
        hasher.update(_memory_of(leaf) if is_tensor else b"")
    return hasher.hexdigest()[:32]


def has_nan(leaf: object) -> bool:
    return isinstance(leaf, torch.Tensor) and bool(leaf.isnan().any())


def identical(one: Any, other: Any) -> bool:
    """Whether two leaves are equal bit for bit."""
    if one is other:
        return True
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)):
        return type(one) is type(other) and bool(one == other)
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    first, second = _memory_of(one), _memory_of(other)
    return not _LIBC.memcmp(first, second, ctypes.c_size_t(len(first)))


def differing(one: Snapshot, other: Snapshot) -> list[str]:
    return [name for name in one | other if not identical(one.get(name), other.get(name))]


def _to_host(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    # A non-blocking copy would pin memory, rounded up to a power of two, and never give it back.
    return tensor.to("cpu", copy=True)
