"""Saves outputs as safetensors, and compares a later run with them bit for bit.

The format is a JSON header followed by raw bytes. It is written here because the user's Python
may lack the library; nothing is ever unpickled.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import torch

from ..copies.snapshot import Snapshot, raw_bytes

MAX_HEADER_BYTES = 100 * 2**20
_METADATA = "__metadata__"


def save(snapshot: Snapshot, file: str) -> None:
    path = Path(file)
    header = json.dumps(_header(snapshot)).encode()
    header += b" " * (-len(header) % 8)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    with partial.open("wb") as output:
        output.write(len(header).to_bytes(8, "little") + header)
        for tensor in _tensors(snapshot).values():
            output.write(raw_bytes(tensor))
    partial.replace(path)


def differing(snapshot: Snapshot, file: str) -> list[str]:
    """The names whose saved value is not the one in `snapshot`."""
    header, tensors = _header(snapshot), _tensors(snapshot)
    with Path(file).open("rb") as saved:
        length = int.from_bytes(saved.read(8), "little")
        try:
            saved_header = json.loads(saved.read(min(length, MAX_HEADER_BYTES)))
            names = [name for name in {**header, **saved_header} if name != _METADATA]
            found = [] if header[_METADATA] == saved_header[_METADATA] else ["a plain value"]
            for name in names:
                ours, theirs = header.get(name), saved_header.get(name)
                if ours and theirs and all(ours[key] == theirs[key] for key in ("dtype", "shape")):
                    data = raw_bytes(tensors[name])
                    saved.seek(8 + length + theirs["data_offsets"][0])
                    saved_data = saved.read(len(data))
                    if len(saved_data) < len(data):
                        raise ValueError("truncated")
                    if saved_data == data:
                        continue
                found.append(name)
        except (ValueError, KeyError, TypeError, IndexError):
            raise ValueError(f"{file} is damaged. Write it again with --save-outputs") from None
    return found


def _tensors(snapshot: Snapshot) -> dict[str, torch.Tensor]:
    return {
        name: torch.view_as_real(leaf) if leaf.is_complex() else leaf
        for name, leaf in snapshot.items()
        if isinstance(leaf, torch.Tensor)
    }


def _header(snapshot: Snapshot) -> dict[str, Any]:
    tensors = _tensors(snapshot)
    plain = {name: repr(leaf) for name, leaf in snapshot.items() if name not in tensors}
    header: dict[str, Any] = {_METADATA: plain}
    offset = 0
    for name, tensor in tensors.items():
        end = offset + tensor.numel() * tensor.element_size()
        header[name] = {
            "dtype": _dtype_name(tensor.dtype),
            "shape": list(tensor.shape),
            "data_offsets": [offset, end],
        }
        offset = end
    return header


def _dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.").removesuffix("fn")
    for long, short in (("bfloat", "BF"), ("float", "F"), ("uint", "U"), ("int", "I")):
        name = name.replace(long, short)
    return name.upper()
