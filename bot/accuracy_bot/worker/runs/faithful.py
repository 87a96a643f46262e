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

from ..copies.attributes import change_attributes
from ..hooks import torch_internals
from . import draws


def widen_attributes(model: nn.Module) -> None:
    change_attributes(model, _widened)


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


def _is_narrow(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.dtype != torch.float64)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if _is_narrow(tensor) else tensor
