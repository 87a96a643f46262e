"""A custom operator that does other than it declares makes any compiler go wrong."""

from __future__ import annotations

from typing import Any

import torch

from ..hooks import torch_internals
from ..hooks.dynamo_hooks import GraphRun
from .place import name_of
from .replay import replay

_TESTS = ("test_schema", "test_faketensor")


def first_broken(run: GraphRun, device: torch.device) -> tuple[str, str] | None:
    """The operator, and what `torch.library.opcheck` says of its first call."""
    calls: dict[Any, Any] = {}

    def note(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not (torch_internals.is_torchs_operator(operator) or operator in calls):
            with torch_internals.unobserved():
                detached = torch_internals.map_tensors(torch.Tensor.detach, (args, kwargs))
                calls[operator] = torch_internals.copies_of(detached)
        return operator(*args, **kwargs)

    replay(run, run.graph, device, torch_internals.around_operators(note))
    for operator, arguments in calls.items():
        results = torch.library.opcheck(
            operator, *arguments, test_utils=_TESTS, raise_exception=False
        )
        for error in results.values():
            if isinstance(error, Exception):
                return name_of(operator), str(error).strip().partition("\n")[0][:300]
    return None
