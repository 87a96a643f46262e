"""Looks for inputs on which the model reads other values from its tensors than a trace kept.

The tracer's own warning is no guide, since it also comes for every test of a shape.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import torch

from ..copies.snapshot import has_nan
from ..example import Inputs
from ..hooks import torch_internals
from ..runs.prepared import PreparedCase
from ..runs.trial import Call
from . import other_inputs

_READS = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy"}
_READS |= {"equal", "allclose", "is_nonzero"}
# The length of what these return depends on values, and Python reads it with no call of the above.
_SELECTS = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}
NOT_CHANGED = (
    "The model reads a tensor's value in Python, which a trace keeps as a constant. No input that "
    "was tried changes that value. If one of yours can, add it to the factory's `calls`."
)


def choose_other_inputs(case: PreparedCase) -> None:
    usual = _watch(case, case.subject.inputs)
    if not usual.reads:
        return
    best, most = None, (False, 0)
    for inputs in other_inputs.unlike(case.subject.inputs):
        with contextlib.suppress(Exception):
            seen = _watch(case, inputs)
            changed = sum(old != new for old, new in zip_longest(usual.reads, seen.reads))
            # A value may only be logged, whereas other calls mean that it is used.
            score = seen.calls != usual.calls, changed
            best, most = (inputs, score) if score > most else (best, most)
    if best is None:
        case.warnings += (NOT_CHANGED,)
    else:
        case.subject = replace(case.subject, other_inputs=best)


def _watch(case: PreparedCase, inputs: Inputs) -> _Watcher:
    """Raises if eager does not take these inputs."""
    trial, watcher = case.trial("eager"), _Watcher()
    forward = trial.model.forward

    def watched(*args: Any, **kwargs: Any) -> Any:
        with watcher:
            return forward(*args, **kwargs)

    trial.model.forward = watched
    taken = trial.run(Call(inputs))[-1]
    if inputs is not case.subject.inputs and any(map(has_nan, taken.values())):
        raise ValueError("eager gives NaN on made-up inputs")
    return watcher


class _Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.reads: list[str] = []
        self.calls: list[tuple[str, list[Any]]] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        self.calls.append((name, [each for each in args if isinstance(each, int | float)]))
        if name in _READS:
            self.reads.append(repr(result))
        elif _selects(name, args, kwargs):
            self.reads.append(
                repr([each.numel() > 0 for each in torch_internals.tensors_in(result)])
            )
        return result


def _selects(name: str, args: Any, kwargs: Any) -> bool:
    if name == "__getitem__":
        return any(each.dtype == torch.bool for each in torch_internals.tensors_in(args[1]))
    return name in _SELECTS or (name == "where" and len(args) == 1 and not kwargs)
