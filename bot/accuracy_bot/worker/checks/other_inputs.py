"""Makes up inputs like a model's own. They keep shapes, signs, zeros, masks and index ranges."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import torch

from ...wire import policy
from ..copies import copying
from ..example import Inputs


def nearby(inputs: Inputs, number: int) -> Iterator[Inputs]:
    """Candidates, the boldest first. Scaling keeps symmetry and order, and rolling keeps sums."""
    yield _vary(inputs, number, policy.NEAR_INPUT)
    yield _scale(inputs, 1 - number / 211)
    yield _roll(inputs, number)


def distant(inputs: Inputs) -> Iterator[Inputs]:
    varied = _vary(inputs, 101, policy.FAR_INPUT)
    yield _mirror(varied)
    yield varied
    yield _scale(inputs, 0.7)
    yield _roll(inputs, 1)


def unlike(inputs: Inputs) -> Iterator[Inputs]:
    """With other signs and sizes too, for taking the other side of a branch."""
    yield from distant(inputs)
    for factor in (-1.0, 4.0, -4.0, 100.0, 0.01):
        yield _scale(inputs, factor)
    for shift in (1.0, -1.0, 30.0, -30.0):
        yield _change(inputs, partial(_shift, by=shift))
    yield copying.map_inputs(_with_last_flag_flipped, inputs)


def _shift(tensor: torch.Tensor, by: float) -> None:
    if tensor.is_floating_point():
        tensor.add_(by * max(1.0, float(tensor.abs().max())))


def _with_last_flag_flipped(tensor: torch.Tensor) -> torch.Tensor:
    is_dense = tensor.layout == torch.strided and tensor.numel()
    if not is_dense or not bool(((tensor == 0) | (tensor == 1)).all()):
        return tensor
    made = tensor.detach().clone(memory_format=torch.contiguous_format)
    made.view(-1)[-1] = made.view(-1)[-1] == 0
    return made


def unrepeated(inputs: Inputs) -> Inputs:
    """Each float is moved a little, and all else is kept."""
    return _vary(inputs, None, (policy.NEAR_INPUT[0], 1.0))


def _scale(inputs: Inputs, factor: float) -> Inputs:
    return _vary(inputs, None, (factor, factor))


def _roll(inputs: Inputs, steps: int) -> Inputs:
    def roll(tensor: torch.Tensor) -> None:
        if tensor.is_floating_point() and tensor.dim():
            tensor.copy_(tensor.roll(steps, -1))

    return _change(inputs, roll)


def _vary(inputs: Inputs, seed: int | None, factors: tuple[float, float]) -> Inputs:
    generator = torch.Generator().manual_seed(seed or 0)

    def vary(tensor: torch.Tensor) -> None:
        if tensor.is_floating_point() or tensor.is_complex():
            factor = torch.empty(tensor.shape).uniform_(*factors, generator=generator).to(tensor)
            tensor.copy_(tensor * factor if tensor.any() else factor)
        elif tensor.dim() and seed is not None:
            tensor.copy_(_shuffled(tensor, generator))

    return _change(inputs, vary)


def _mirror(inputs: Inputs) -> Inputs:
    """Other token ids in one sequence, since a model that pools them cannot tell a shuffle."""

    def mirror(tensor: torch.Tensor) -> None:
        is_one_row = tensor.dim() > 0 and tensor.numel() == tensor.shape[-1]
        if tensor.dtype in (torch.int32, torch.int64) and is_one_row and tensor.min() >= 0:
            tensor.copy_(tensor.max() - tensor + tensor.min())

    return _change(inputs, mirror)


def _change(inputs: Inputs, in_place: Callable[[torch.Tensor], None]) -> Inputs:
    dense = [t for t in copying.tensors_of(inputs) if t.layout == torch.strided and t.numel()]
    chosen = {id(each) for each in dense if not _is_structure(each)} or set(map(id, dense))

    def changed(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in chosen:
            return tensor
        made = tensor.detach().clone()
        in_place(made)
        return made.requires_grad_(tensor.requires_grad)

    return copying.map_inputs(changed, inputs)


def _is_structure(tensor: torch.Tensor) -> bool:
    """A mask, or offsets, which other values would make invalid."""
    if bool(((tensor == 0) | (tensor == 1)).all()):
        return True
    is_integer = not (tensor.is_floating_point() or tensor.is_complex())
    return is_integer and tensor.dim() == 1 and bool((tensor[1:] >= tensor[:-1]).all())


def _shuffled(tensor: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    # Values stay in their column where they can, since each column may index another table.
    if tensor.dim() > 1:
        rows = torch.rand(tensor.shape[:2], generator=generator).argsort(0)
        mixed = tensor[rows, torch.arange(tensor.shape[1])]
        if not mixed.equal(tensor):
            return mixed
    return tensor[..., torch.randperm(tensor.shape[-1], generator=generator)]
