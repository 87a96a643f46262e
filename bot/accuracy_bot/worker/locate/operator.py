"""Finds the operator that a backend gets wrong, knowing nothing of how the backend works.

Each graph that the backend was given is cut short after a node, compiled again, and compared with
eager and float64 on the inputs that it had. The first cut that goes wrong names the operator.
"""

from __future__ import annotations

import contextlib
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import getitem
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from ...wire.events import OperatorSearch
from ...wire.jobs import FindOperator
from .. import environment, protocol
from ..checks import symptom
from ..event_log import EventLog, machine_fault
from ..hooks import dynamo_hooks, torch_internals
from ..hooks.dynamo_hooks import GraphRun
from ..runs import faithful
from ..runs.prepared import PreparedCase
from .module import departs


def find_operator(job: FindOperator, events: EventLog) -> None:
    case = protocol.prepare(replace(job.recipe, model_only=True), events)
    graphs = dynamo_hooks.Graphs(case.device.type)
    with graphs.recording(), contextlib.suppress(Exception):
        symptom.look_for(job.symptom, case)
    searches = (
        _Search(job, case, run).find(in_backward, in_aten)
        for in_backward in (False, True)[: 1 + job.recipe.training]
        for run in graphs.runs
        # ATen's names are the more exact, but a backend may go by Dynamo's.
        for in_aten in (True, False)
    )
    events.send(next(filter(None, searches), OperatorSearch(None)))


class _Search:
    def __init__(self, job: FindOperator, case: PreparedCase, run: GraphRun) -> None:
        self._job, self._case, self._run = job, case, run

    def find(self, in_backward: bool, in_aten: bool) -> OperatorSearch | None:
        inputs = self._run.inputs
        is_wrong = partial(self._is_wrong, in_backward=in_backward)
        # Not every graph can be traced again or cut, and the next may serve.
        with contextlib.suppress(Exception), self._as_it_ran():
            graph = make_fx(self._run.graph)(*_fresh(inputs)) if in_aten else self._run.graph
            if in_aten:
                graph.graph.eliminate_dead_code()
            cuts = _nodes_with_tensors(graph, _fresh(inputs))
            if not is_wrong(_up_to(graph, cuts, len(cuts) - 1), inputs):
                return None
            first = bisect_left(
                range(len(cuts) - 1), True, key=lambda i: is_wrong(_up_to(graph, cuts, i), inputs)
            )
            value = _up_to(graph, cuts, first)(*_fresh(inputs))[-1]
            if is_wrong(make_fx(lambda x: (x.clone(),))(value.detach()), [value]):
                return OperatorSearch(None, in_backward, is_any_graph=True)
            name = _name(cuts[first])
            return OperatorSearch(_backward_of(name, value) if in_backward else name, in_backward)
        return None

    def _as_it_ran(self) -> contextlib.ExitStack:
        stack, dtype = contextlib.ExitStack(), self._run.autocast
        stack.enter_context(torch.set_grad_enabled(self._run.with_gradients))
        stack.enter_context(torch.autocast(self._case.device.type, dtype, dtype is not None))
        return stack

    def _is_wrong(self, graph: fx.GraphModule, inputs: list[Any], in_backward: bool) -> bool:
        values = partial(self._values, in_backward=in_backward)
        exact = eager = values(graph, _fresh(inputs))
        with contextlib.suppress(Exception), faithful.running(self._case.needs):
            exact = values(graph, _fresh(inputs, widen=True))
        is_crash = self._job.symptom.tensor is None
        try:
            # Last, since a backend may rewrite the graph in place.
            compiled = values(self._run.backend(graph, _fresh(inputs)), _fresh(inputs))
        except Exception as error:
            if machine_fault(error):
                raise
            return is_crash
        sides = zip(exact, eager, compiled, strict=True)
        return not is_crash and any(departs(self._job, *each) for each in sides)

    def _values(self, call: Callable[..., Any], inputs: list[Any], in_backward: bool) -> list[Any]:
        """The outputs, or the inputs' gradients under a loss with random weights."""
        environment.seed_everything(self._job.recipe.seed)
        sources = [each for each in inputs if getattr(each, "requires_grad", False)]
        outputs = call(*inputs)
        if in_backward:
            ends = [each for each in outputs if each.requires_grad]
            generator = torch.Generator().manual_seed(0)
            weights = [torch.randint(1, 9, e.shape, generator=generator).to(e) / 4 for e in ends]
            outputs = ends and torch.autograd.grad(ends, sources, weights, materialize_grads=True)
        return [each.detach().cpu() for each in outputs]


def _fresh(inputs: list[Any], widen: bool = False) -> list[Any]:
    def fresh(tensor: torch.Tensor) -> torch.Tensor:
        dtype = torch.float64 if widen and tensor.is_floating_point() else tensor.dtype
        # Not a leaf, since the graph may change it in place.
        return tensor.detach().to(dtype).requires_grad_(tensor.requires_grad).clone()

    return [fresh(each) if isinstance(each, torch.Tensor) else each for each in inputs]


def _nodes_with_tensors(graph: fx.GraphModule, inputs: list[Any]) -> list[fx.Node]:
    interpreter = fx.Interpreter(graph, garbage_collect_values=False)
    interpreter.run(*inputs)
    return [
        node
        for node, value in interpreter.env.items()
        if node.op.startswith("call_") and isinstance(value, torch.Tensor)
    ]


def _up_to(graph: fx.GraphModule, cuts: list[fx.Node], index: int) -> fx.GraphModule:
    """It returns the values that the rest would have used, and last that of `cuts[index]`."""
    short, nodes = fx.Graph(), list(graph.graph.nodes)
    copies: dict[fx.Node, fx.Node] = {}
    start = nodes[: nodes.index(cuts[index]) + 1]
    for node in dict.fromkeys([each for each in nodes if each.op == "placeholder"] + start):
        copies[node] = short.node_copy(node, lambda each: copies[each])
    needed = [node for node in cuts[:index] if any(user not in copies for user in node.users)]
    short.output(tuple(copies[node] for node in (*needed, cuts[index])))
    return fx.GraphModule(graph, short)


def _name(node: fx.Node) -> str:
    while node.target is getitem and isinstance(node.args[0].meta.get("val"), tuple | list):
        node = node.args[0]
    target = getattr(node.target, "overloadpacket", None) or node.target
    return str(target if target is not node.target else getattr(target, "__name__", target))


def _backward_of(name: str, value: torch.Tensor) -> str:
    """The operators that eager runs for the gradient of the one that made `value`."""
    used: dict[str, None] = {}

    def note(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if torch_internals.writes_values(operator):
            used[str(operator.overloadpacket)] = None
        return operator(*args, **kwargs)

    gradient = torch.ones_like(value)
    with contextlib.suppress(Exception), torch.no_grad(), torch_internals.around_operators(note):
        value.grad_fn(gradient)
    if len(used) == 1 and "backward" in next(iter(used)):
        return next(iter(used))
    return f"the backward of {name}" + (f" ({', '.join(used)})" if used else "")
