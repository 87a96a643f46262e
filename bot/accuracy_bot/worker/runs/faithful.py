"""What a float64 run needs in order to compute the function that eager does.

The harness's reference only casts the parameters, buffers and inputs. It then draws other random
numbers than eager, which hides any fault under the noise, and it raises on a plain tensor
attribute, which leaves only cosine similarity.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from ..hooks import torch_internals
from . import draws

_MODULE_INTERNALS = frozenset(vars(nn.Module()))


def plain_tensors(model: nn.Module) -> list[torch.Tensor]:
    """Tensors that modules hold, alone or in containers, and have not registered."""
    return torch_internals.tensors_in([value for _, _, value in _attributes(model)])


def widen_attributes(model: nn.Module) -> None:
    change_attributes(model, _widened)


def change_attributes(model: nn.Module, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Of each plain tensor. One that two modules hold stays one."""
    held = plain_tensors(model)
    changed = {id(each): change(each) for each in held}
    for module, key, value in list(_attributes(model)):
        if any(changed[id(each)] is not each for each in torch_internals.tensors_in(value)):
            vars(module)[key] = torch_internals.map_tensors(lambda each: changed[id(each)], value)


@contextlib.contextmanager
def running(recorded: draws.Draws) -> Iterator[None]:
    with _WideningOnDemand(), draws.repeating(recorded) if recorded else contextlib.nullcontext():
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
