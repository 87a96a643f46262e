"""Makes up inputs of other sizes, since a dynamic compile that sees one shape proves little."""

from __future__ import annotations

from collections.abc import Callable

import torch

from ...wire.figures import CallName
from ..copies import copying, snapshot
from ..event_log import some
from ..example import Inputs
from ..hooks import torch_internals
from ..runs.trial import named_inputs
from . import other_inputs

# A tensor's id, and one of its dimensions.
Axis = tuple[int, int]
MAX_SIZES_CHANGED = 6
# Shorter than any vector, so that a kernel runs its tail alone.
_SMALL = {"small_size": (3, 2), "size_one": (1,)}


def resized(
    inputs: Inputs, call: CallName, only_batch: bool, is_accepted: Callable[[Inputs], bool]
) -> Inputs | None:
    """With as many dimensions changed as are accepted. Those of one size are first tried as one."""
    changes: dict[Axis, int] = {}

    def change(axes: list[Axis], size: int) -> bool:
        for new in _candidates(size, call):
            if is_accepted(_resize(inputs, changes | dict.fromkeys(axes, new))):
                changes.update(dict.fromkeys(axes, new))
                return True
        return False

    for size, axes in list(_axes_by_size(inputs, only_batch).items())[:MAX_SIZES_CHANGED]:
        dimensions = sorted({dimension for _, dimension in axes})
        if not change(axes, size) and len(dimensions) > 1:
            for dimension in dimensions:
                change([axis for axis in axes if axis[1] == dimension], size)
    return _resize(inputs, changes) if changes else None


def describe(inputs: Inputs) -> str:
    shapes = (
        str(list(leaf.shape))
        for arguments in inputs
        for name, value in named_inputs(arguments)
        for _, leaf in snapshot.leaves(value, name)
        if isinstance(leaf, torch.Tensor) and leaf.dim()
    )
    return some(list(dict.fromkeys(shapes)))


def _axes_by_size(inputs: Inputs, only_batch: bool) -> dict[int, list[Axis]]:
    axes: dict[int, list[Axis]] = {}
    tensors = copying.tensors_of(inputs)
    has_marks = any(map(torch_internals.marked_dynamic, tensors))
    for tensor in tensors:
        if tensor.layout == torch.strided and not tensor.is_nested and tensor.numel():
            for dimension, size in enumerate(tensor.shape[: 1 if only_batch else None]):
                # Past the batch, a size of one is there to be broadcast.
                if size > 1 or not dimension:
                    axes.setdefault(size, []).append((id(tensor), dimension))
    marked = {(id(each), d) for each in tensors for d in torch_internals.marked_dynamic(each)}
    return {size: each for size, each in axes.items() if not has_marks or marked.intersection(each)}


def _candidates(size: int, call: CallName) -> list[int]:
    """The odd one is rather smaller, and the even one larger. Torch compiles again for 1."""
    if call in _SMALL:
        return [each for each in _SMALL[call] if each < size]
    step, is_odd = max(2, size // 6), call == "odd_size"
    smaller, larger = size - step, size + step
    smaller, larger = smaller - (smaller % 2 != is_odd), larger + (larger % 2 != is_odd)
    return [each for each in ((smaller, larger) if is_odd else (larger, smaller)) if each > 1]


def _resize(inputs: Inputs, sizes: dict[Axis, int]) -> Inputs:
    def resize(tensor: torch.Tensor) -> torch.Tensor:
        made = tensor.detach()
        for dimension, size in enumerate(tensor.shape):
            if new := sizes.get((id(tensor), dimension)):
                made = made.index_select(dimension, torch.arange(new, device=made.device) % size)
        if made.shape == tensor.shape:
            return tensor
        # The dimensions keep their order in memory, as in channels-last.
        order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
        made = torch.empty_permuted(made.shape, order, dtype=made.dtype, device=made.device).copy_(
            made
        )
        return made.requires_grad_(tensor.requires_grad)

    # Otherwise the rows that were added would equal others.
    return other_inputs.unrepeated(copying.map_inputs(resize, inputs))
