"""The coarsest rounding that each of eager's results depends on."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import torch

from ...wire import policy
from .. import device as devices
from ..hooks import torch_internals
from .trial import Call, Trial

_SHAPE_ONLY = ("_like", "new_")


def units_of(trial: Trial, call: Call) -> dict[str, float]:
    """By the value's name. One that is left out depends on no rounding."""
    storages: WeakKeyDictionary[Any, float] = WeakKeyDictionary()
    found: dict[str, float] = {}
    # Of what has left the tensors for Python, and may have gone into anything since.
    escaped = 0.0

    def unit(tensor: torch.Tensor) -> float:
        # A float8 weight is exact as it is given.
        own = devices.unit_of("", tensor) if tensor.element_size() > 1 else 0.0
        return max(own, storages.get(_memory(tensor), 0.0), escaped)

    def note(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        nonlocal escaped
        result, name = operator(*args, **kwargs), torch_internals.operator_name(operator)
        given = torch_internals.tensors_in((args, kwargs))
        is_blind = any(part in name for part in _SHAPE_ONLY)
        inherited = 0.0 if is_blind else max(map(unit, given), default=0.0)
        if name == "_local_scalar_dense":
            escaped = inherited
        narrow = {each.dtype for each in given if each.element_size() == 1}
        written = torch_internals.written_by(operator, args, kwargs)
        for each in torch_internals.tensors_in((result, written)):
            own = 0.0 if each.dtype in narrow else devices.unit_of(name, each)
            storages[_memory(each)] = max(inherited, own, storages.get(_memory(each), 0.0))
        return result

    def keep(name: str, leaf: Any) -> None:
        # Python numbers could have come from any tensor.
        coarsest = unit(leaf) if torch.is_tensor(leaf) else max(storages.values(), default=0.0)
        found[name] = max(coarsest, policy.FLOAT64.floor)

    trial.watch = keep
    with torch_internals.around_operators(note, enters_subclasses=True):
        trial.run(call)
    return found


def _memory(tensor: torch.Tensor) -> Any:
    """What its views have in common. Tensors with no plain memory count as one."""
    is_plain = tensor.layout == torch.strided and not torch_internals.is_subclass(tensor)
    return tensor.untyped_storage() if is_plain else _memory
