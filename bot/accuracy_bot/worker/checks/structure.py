"""Varies the inputs that most values would make invalid: masks, positions, offsets and flags."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...wire import policy
from ..copies import copying, snapshot
from ..example import Inputs
from ..hooks import torch_internals
from ..runs.trial import named_inputs, numbered, of_call

# Each is an eager run.
MAX_TRIES = 24
_INDEXES = re.compile("index|embedding|gather|scatter|take|nll_loss|one_hot")


def needs_care(inputs: Inputs, changed: Inputs) -> list[int]:
    """The places of the tensors whose pattern is still the same in `changed`."""
    pairs = enumerate(zip(copying.tensors_of(inputs), copying.tensors_of(changed), strict=True))
    return [
        place
        for place, (old, new) in pairs
        if old.layout == torch.strided and old.numel() and not old.is_nested
        if old.equal(new) or _is_additive_mask(old)
    ]


def varied(inputs: Inputs, places: list[int], is_accepted: Callable[[Inputs], bool]) -> Inputs:
    """With as many of those tensors changed as the model takes."""
    tensors = copying.tensors_of(inputs)
    choices = {place: list(_variants(tensors[place].detach())) for place in places}
    at_once = _with(inputs, {place: each[0] for place, each in choices.items() if each})
    if len(choices) > 1 and is_accepted(at_once):
        return at_once
    tries = [(place, each) for place in choices for each in choices[place]][:MAX_TRIES]
    chosen: dict[int, torch.Tensor] = {}
    for place, variant in tries:
        if place not in chosen and is_accepted(_with(inputs, chosen | {place: variant})):
            chosen[place] = variant
    return _with(inputs, chosen)


def unvaried(inputs: Inputs, changed: Inputs) -> list[str]:
    """The names of the tensors and numbers that are the same in both."""
    old, new = (
        {
            name: leaf
            for number, arguments in numbered(each)
            for name, leaf in of_call(
                snapshot.take(named_inputs(arguments), torch.device("cpu")), number
            ).items()
        }
        for each in (inputs, changed)
    )
    return [
        name
        for name, leaf in old.items()
        if (leaf.numel() if isinstance(leaf, torch.Tensor) else type(leaf) is int)
        and snapshot.identical(leaf, new.get(name))
    ]


def checking_indices(device: torch.device) -> Any:
    """A context in which an index out of range raises. On a GPU it would end the process."""

    def check(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if _INDEXES.search(torch_internals.operator_name(operator)):
            with contextlib.suppress(NotImplementedError):
                on_host = torch_internals.map_tensors(lambda t: t.to("cpu", copy=True), args)
                operator(*on_host, **kwargs)
        return operator(*args, **kwargs)

    if device.type == "cpu":
        return contextlib.nullcontext()
    return torch_internals.around_operators(check)


def _with(inputs: Inputs, replacements: dict[int, torch.Tensor]) -> Inputs:
    tensors = copying.tensors_of(inputs)
    by_id = {
        id(tensors[place]): each.requires_grad_(tensors[place].requires_grad)
        for place, each in replacements.items()
    }
    return copying.map_inputs(lambda each: by_id.get(id(each), each), inputs)


def _variants(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """The likeliest to be valid first."""
    is_flags = bool(((tensor == 0) | (tensor == 1)).all())
    if tensor.dim() > 1 and not (rolled := tensor.roll(1, 0)).equal(tensor):
        yield rolled
    if tensor.dim() and (is_flags or _is_additive_mask(tensor)):
        yield _with_boundary_moved(tensor)
    elif tensor.dtype == torch.bool:
        yield ~tensor
    elif tensor.is_floating_point() or tensor.is_complex():
        yield tensor * 0.7 if tensor.any() else tensor + 0.7
    else:
        yield from _other_integers(tensor)


def _with_boundary_moved(mask: torch.Tensor) -> torch.Tensor:
    """In the last row, as if one more position were padding, or one fewer."""
    made = mask.clone(memory_format=torch.contiguous_format)
    row = made.view(-1, made.shape[-1])[-1]
    run = int((row == row[0]).cumprod(0).sum())
    if run == 1 and len(row) > 1:
        row[1] = row[0]
    else:
        row[run - 1] = mask.min() if _is_additive_mask(mask) and not row[0] else row[0] == 0
    return made


def _other_integers(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Sorted ones stay sorted, distinct ones distinct, and offsets keep their two ends."""
    if tensor.min() > (tensor.numel() > 1):
        yield tensor - 1
    if tensor.dim() == 1 and len(tensor) > 2:
        steps = tensor.diff()
        wide, repeated = steps[:-1] > 1, (steps[:-1] == 0) & (steps[1:] > 0)
        for place in (wide | repeated).nonzero()[:1, 0]:
            made = tensor.clone()
            made[place + 1] += -1 if wide[place] else steps[place + 1]
            yield made
    yield tensor + 1


def _is_additive_mask(tensor: torch.Tensor) -> bool:
    if not tensor.is_floating_point() or tensor.element_size() == 1:
        return False
    return bool(tensor.any() and ((tensor == 0) | (tensor < -policy.LARGE_VALUE)).all())
