"""What a float64 run needs in order to compute the function that eager does.

The harness's reference only casts the parameters, buffers and inputs. It then draws other random
numbers than eager, which hides any fault under the noise, and it raises on a plain tensor
attribute, which leaves only cosine similarity.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from . import torch_internals

# The dtype in which eager ran each random operator, by its name and the shapes that it was given.
Draws = dict[str, torch.dtype]
# These are marked as random for their dropout, and are mostly arithmetic that must stay in float64.
_MOSTLY_ARITHMETIC = re.compile("attention|rnn|lstm|rrelu")
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


def plain_tensors(model: nn.Module) -> list[torch.Tensor]:
    """Tensors that modules hold, alone or in containers, and have not registered."""
    return torch_internals.tensors_in([value for _, _, value in _attributes(model)])


def widen_attributes(model: nn.Module) -> None:
    for module, key, value in list(_attributes(model)):
        if any(map(_is_narrow, torch_internals.tensors_in(value))):
            vars(module)[key] = torch_internals.map_tensors(_widened, value)


def recording(draws: Draws) -> Any:
    def record(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if _is_random(operator):
            floats = [each for each in torch_internals.tensors_in(args) if each.is_floating_point()]
            if dtype := kwargs.get("dtype") or (floats[0].dtype if floats else None):
                draws[_key(operator, args)] = dtype
        return operator(*args, **kwargs)

    return torch_internals.around_operators(record)


@contextlib.contextmanager
def running(draws: Draws) -> Iterator[None]:
    def draw_as_eager(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        dtype = draws.get(_key(operator, args)) if _is_random(operator) else None
        if dtype is None or not dtype.is_floating_point:
            return operator(*args, **kwargs)
        narrowed = torch_internals.map_tensors(
            lambda each: each.to(dtype) if each.is_floating_point() else each, args
        )
        drawn = operator(*narrowed, **kwargs | ({"dtype": dtype} if kwargs.get("dtype") else {}))
        if torch_internals.operator_name(operator).endswith("_"):
            return args[0].copy_(drawn)
        return torch_internals.map_tensors(_widened, drawn)

    same_draws = torch_internals.around_operators(draw_as_eager)
    with _WideningOnDemand(), same_draws if draws else contextlib.nullcontext():
        yield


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


def _attributes(model: nn.Module) -> Iterator[tuple[nn.Module, str, Any]]:
    for module in model.modules():
        for key, value in vars(module).items():
            if key not in _MODULE_INTERNALS and isinstance(
                value, torch.Tensor | list | tuple | dict
            ):
                yield module, key, value


def _is_narrow(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.dtype != torch.float64)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if _is_narrow(tensor) else tensor


def _is_random(operator: Any) -> bool:
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
    return is_seeded and not _MOSTLY_ARITHMETIC.search(str(operator))


def _key(operator: Any, args: Any) -> str:
    shapes = [
        getattr(each, "shape", each) for each in args if isinstance(each, torch.Tensor | list)
    ]
    return f"{operator} {shapes}"
