"""What a float64 run needs in order to compute the function that eager does.

The harness's reference only casts the parameters, buffers and inputs. It then draws other random
numbers than eager, which hides any fault under the noise, and it raises on a plain tensor
attribute or an operator that has no float64, which leaves only cosine similarity.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn

from ..copies.attributes import change_attributes
from ..event_log import is_out_of_memory
from ..hooks import torch_internals
from . import draws


@dataclass
class Needs:
    draws: draws.Draws = field(default_factory=dict)
    # If the model has an operator that refuses float64: the floats that eager gave each one.
    dtypes: dict[Any, list[torch.dtype]] = field(default_factory=dict)


def recording_dtypes(needs: Needs) -> Any:
    def record(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        dtypes = [each.dtype for each in _floats_in((args, kwargs))]
        needs.dtypes[operator, len(dtypes)] = dtypes
        return operator(*args, **kwargs)

    return torch_internals.around_operators(record)


def widen_attributes(model: nn.Module) -> None:
    change_attributes(model, _widened)


@contextlib.contextmanager
def running(needs: Needs) -> Iterator[None]:
    # Only where needed, since `cond` and its like refuse to have their operators watched.
    narrowing = torch_internals.around_operators(partial(_as_wide_as_it_goes, needs))
    with (
        _WideningOnDemand(),
        narrowing if needs.dtypes else contextlib.nullcontext(),
        draws.repeating(needs.draws) if needs.draws else contextlib.nullcontext(),
    ):
        yield


def _as_wide_as_it_goes(needs: Needs, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A grouped product or a custom kernel may refuse float64. It alone then runs in fewer bits."""
    try:
        return operator(*args, **kwargs)
    except Exception as error:
        given = _floats_in((args, kwargs))
        if is_out_of_memory(error) or not given:
            raise
        alike = ([dtype] * len(given) for dtype in (torch.float64, torch.float32))
        for dtypes in (*alike, needs.dtypes.get((operator, len(given)))):
            with contextlib.suppress(Exception):
                return _run_in(iter(dtypes or ()), operator, args, kwargs)
        raise


def _run_in(dtypes: Iterator[torch.dtype], operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    result = torch_internals.run_on_copies(
        operator, args, kwargs, lambda t: t.to(next(dtypes)) if t.is_floating_point() else t
    )
    return torch_internals.map_tensors(_widened, result)


class _WideningOnDemand(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Lets a narrow tensor from a closure, a global or a cast meet a float64 one in a product."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return function(*args, **(kwargs or {}))
        except (RuntimeError, ValueError) as error:
            is_about_dtypes = re.search("dtype|type|Double", str(error))
            if not is_about_dtypes or getattr(function, "__name__", "").endswith("_"):
                raise
        args, kwargs = torch_internals.map_tensors(_widened, (args, kwargs or {}))
        return function(*args, **kwargs)


def _floats_in(tree: Any) -> list[torch.Tensor]:
    return [each for each in torch_internals.tensors_in(tree) if each.is_floating_point()]


def _is_narrow(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.dtype != torch.float64)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if _is_narrow(tensor) else tensor
