"""Whether a call can be made again on copies, unnoticed by the program and within its memory."""

from __future__ import annotations

import math
import os
import sys
from types import FunctionType
from typing import Any

import torch
from torch import fx

from .. import device as devices
from ..hooks import dynamo_hooks, torch_internals
from ..inside.place import name_of

# The share of the free memory that the checks on one machine may take together.
BUDGET = 0.5
# For each element: its copies, its float64 twins on both sides, and the same of its gradient.
BYTES_PER_INPUT, BYTES_PER_VALUE = 96, 32
# Without gradients, this many of the largest values are taken to be alive at once.
LIVE_VALUES = 12
_PURE = ("torch", "einops", *sys.stdlib_module_names)


def obstacle(graph: fx.GraphModule, inputs: list[Any]) -> str | None:
    """Something that a second run would change for good, since it cannot be copied."""
    for each in inputs:
        if not isinstance(each, torch.Tensor | int | float | None):
            return f"it is given a {type(each).__name__}, which cannot be copied"
    if len({each.device for each in _tensors(graph, inputs) if not each.is_cpu}) > 1:
        return "it runs on several devices"
    for module in (each for each in graph.modules() if isinstance(each, fx.GraphModule)):
        for node in module.graph.nodes:
            if node.op == "call_module" or (node.op == "get_attr" and _cannot_be_swapped(node)):
                return f"it holds {node.target} itself, which cannot be copied"
            if node.op == "call_function" and _has_effects(node.target):
                return f"{name_of(node.target)} may have effects that a second call would repeat"
    return None


def device_of(graph: fx.GraphModule, inputs: list[Any]) -> torch.device:
    found = (each.device for each in _tensors(graph, inputs) if not each.is_cpu)
    return next(found, torch.device("cpu"))


def lack_of_memory(graph: fx.GraphModule, inputs: list[Any], device: torch.device) -> str | None:
    given = [*torch_internals.tensors_in(inputs), *dynamo_hooks.held_by(graph)]
    held = {torch_internals.memory_of(each) for each in given}
    # A graph with dynamic shapes may have grown since it was traced, attention as the square.
    pairs = zip(graph.graph.find_nodes(op="placeholder"), inputs, strict=False)
    growth = max(
        (new.numel() / max(_elements(old), 1) for node, new in pairs for old in _values(node)),
        default=1,
    )
    sizes = sorted(
        _elements(each) * max(growth, 1) ** 2
        for module in graph.modules()
        if isinstance(module, fx.GraphModule)
        for node in module.graph.nodes
        for each in _values(node)
        if node.op != "placeholder"
    )
    trains = torch.is_grad_enabled() and any(each.requires_grad for each in given)
    needed = BYTES_PER_INPUT * sum(elements for _, elements in held)
    needed += BYTES_PER_VALUE * int(sum(sizes * trains) + sum(sizes[-LIVE_VALUES:]))
    sharing = (os.environ.get(e, "") for e in ("LOCAL_WORLD_SIZE", "PYTEST_XDIST_WORKER_COUNT"))
    processes = math.prod(int(each) for each in sharing if each.isdigit() and device.type == "cpu")
    budget = BUDGET * devices.free_memory(device) / max(processes, 1)
    if needed <= budget:
        return None
    return f"its check needs about {needed / 2**30:.1f} GiB, and may take {budget / 2**30:.1f}"


def _cannot_be_swapped(node: fx.Node) -> bool:
    """A gradient for it would run the program's hooks."""
    return any(each.requires_grad for each in _values(node)) and _has_history(node)


def _has_history(node: fx.Node) -> bool:
    return any(each.grad_fn for other in node.graph.nodes for each in _values(other))


def _has_effects(target: Any) -> bool:
    if torch_internals.is_higher_order(target):
        return any(part in target.__name__ for part in ("print", "leaf", "effect", "hook"))
    if isinstance(target, FunctionType):
        return str(target.__module__).partition(".")[0] not in _PURE
    return torch_internals.is_called_for_effect(target)


def _tensors(graph: fx.GraphModule, inputs: list[Any]) -> list[torch.Tensor]:
    made = [each for node in graph.graph.nodes for each in _values(node)]
    return [*torch_internals.tensors_in(inputs), *made]


def _values(node: fx.Node) -> list[torch.Tensor]:
    return torch_internals.tensors_in(node.meta.get("example_value"))


def _elements(example: torch.Tensor) -> int:
    """A size that depends on data has no hint, and counts as 1."""
    hints = (each.node.hint if isinstance(each, torch.SymInt) else each for each in example.shape)
    return math.prod(each if isinstance(each, int) else 1 for each in hints)
