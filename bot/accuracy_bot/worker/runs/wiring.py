"""What a factory's code really calls and trains, which may be more or less than its model."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ..copies import snapshot


def foreign_weights(output: Any, own: list[torch.Tensor]) -> int:
    """How many parameters besides `own` would get a gradient, which nothing compares."""
    pending = [getattr(leaf, "grad_fn", None) for _, leaf in snapshot.leaves(output, "")]
    nodes = set()
    while pending:
        if (node := pending.pop()) is not None and node not in nodes:
            nodes.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    leaves = (getattr(node, "variable", None) for node in nodes)
    return len({id(each) for each in leaves if isinstance(each, nn.Parameter)} - set(map(id, own)))


def outermost_modules(model: nn.Module, run: Callable[[], object]) -> tuple[str, ...]:
    """Those that `run` calls from outside any module, such as an encoder. It spoils `model`."""
    found: dict[str, None] = {}
    inside: list[str] = []

    def watch(name: str, module: nn.Module) -> None:
        forward = module.forward

        @functools.wraps(forward)
        def watched(*args: Any, **kwargs: Any) -> Any:
            inside.append(name)
            found[inside[0]] = None
            try:
                return forward(*args, **kwargs)
            finally:
                inside.pop()

        module.forward = watched

    for name, module in model.named_modules():
        watch(name, module)
    run()
    return tuple(found)
