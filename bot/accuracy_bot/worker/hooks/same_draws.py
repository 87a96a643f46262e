"""Has a compiled model draw the random numbers that eager does, where other ones are as valid."""

from __future__ import annotations

import importlib
import sys
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch

from . import torch_internals

_DRAW_IN_PLACE = (
    *("bernoulli_", "uniform_", "normal_", "random_"),
    *("exponential_", "geometric_", "cauchy_", "log_normal_"),
)


@cache
def in_any_layout() -> Any:
    """Eager fills a tensor in the order of its memory, and a compiler may lay that out otherwise.

    Either draw is valid, so from now on each is made as for a contiguous tensor. The result holds
    the registrations. They come after tracing in the dispatcher, and so change no graph.
    """
    here = torch._C.DispatchKey.BackendSelect

    def draw(operator: Any, keys: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        drawn = tensor.contiguous() if tensor.layout == torch.strided else tensor
        operator.redispatch(keys.remove(here), drawn, *args, **kwargs)
        return tensor if drawn is tensor else tensor.copy_(drawn)

    library = torch.library.Library("aten", "IMPL")
    for packet in (getattr(torch.ops.aten, name) for name in _DRAW_IN_PLACE):
        for operator in (getattr(packet, name) for name in packet.overloads()):
            kernel = partial(torch.compiler.disable(draw), operator)
            library.impl(operator, kernel, here.name, with_keyset=True)
    return library


def follow_numpy(seed: int) -> bool:
    """If the last run drew from NumPy, where Dynamo would draw from torch. It breaks the graph."""
    if not (numpy := sys.modules.get("numpy")):
        return False
    if has_drawn := numpy.random.rand() != numpy.random.RandomState(seed).rand():
        torch._dynamo.config.use_numpy_random_stream = True
    return bool(has_drawn)


@cache
def in_order() -> None:
    """Inductor drops a draw whose result is unused, or moves it, which shifts all later ones."""
    graph = importlib.import_module("torch._inductor.graph").GraphLowering
    original = graph.run_node
    last: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

    def lower(lowering: Any, node: Any) -> Any:
        if not (torch_internals.draws_as_eager() and hasattr(lowering, "additional_buffer_deps")):
            return original(lowering, node)
        earlier = len(lowering.operations)
        value = original(lowering, node)
        for each in lowering.operations[earlier:]:
            tags = getattr(getattr(each, "op_overload", None), "tags", ())
            if torch.Tag.nondeterministic_seeded in tags and last.get(lowering) != each.get_name():
                if lowering in last:
                    lowering.additional_buffer_deps[each.get_operation_name()].add(last[lowering])
                last[lowering] = each.get_name()
                each.has_side_effects = lambda: True
        return value

    graph.run_node = lower
