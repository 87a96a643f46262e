"""Patches to Dynamo's private API that tell what it compiles, and what it does not."""

from __future__ import annotations

import contextlib
import copy
import importlib
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import setitem
from typing import Any

import torch

from .torch_internals import tensors_in

_RECOMPILE_LIMIT = re.compile(r"(recompile|cache.?size).?limit", re.IGNORECASE)
# torch.cond and flex_attention are built on torch.compile.
_COMPILES_IN_EAGER = re.compile(r"/torch/(_higher_order_ops|nn/attention)/")
MAX_GRAPH_RUNS = 64


@contextlib.contextmanager
def running_nothing_compiled(not_the_model: str) -> Iterator[list[str]]:
    """Whatever stance the user sets. Gives the files that tried, unless through `not_the_model`."""
    frames: Any = importlib.import_module("torch._dynamo.eval_frame")
    callers, choose = [], frames._callback_from_stance

    def watch(callback: Any) -> None:
        if callback:
            files = [
                frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(2))
            ]
            if not (_COMPILES_IN_EAGER.search(files[0]) or not_the_model in files):
                callers.append(files[0])

    frames._callback_from_stance = watch
    try:
        with torch.compiler.set_stance("force_eager"):
            yield callers
    finally:
        frames._callback_from_stance = choose


@dataclass
class Coverage:
    """How much of the model Dynamo compiled."""

    operators: int = 0
    # That of the first graph.
    backend: str | None = None
    # The functions that it gave up on.
    past_limit: list[str] = field(default_factory=list)
    suppressed: list[str] = field(default_factory=list)


@contextlib.contextmanager
def watching_coverage(not_the_model: tuple[str, ...] = ()) -> Iterator[Coverage]:
    """Operators that are reached through a file whose path has one of these do not count."""
    frames: Any = importlib.import_module("torch._dynamo.convert_frame")
    graphs: Any = importlib.import_module("torch._dynamo.output_graph").OutputGraph
    errors: Any = importlib.import_module("torch._dynamo.exc")
    coverage, compile_frame, compile_graph = Coverage(), frames._compile, graphs.call_user_compiler

    def watch_frame(code: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return compile_frame(code, *args, **kwargs)
        except Exception as error:
            name = code.co_name.removeprefix("torch_dynamo_resume_in_")
            if _RECOMPILE_LIMIT.search(f"{type(error).__name__} {str(error)[:100]}"):
                coverage.past_limit.append(name)
            elif not isinstance(error, errors.Unsupported | errors.UserError):
                # Unless it is suppressed, it ends the run and nobody reads this.
                coverage.suppressed.append(name)
            raise

    def watch_graph(self: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        callers = " ".join(frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        count = sum(
            node.op.startswith("call_")
            and bool(tensors_in(node.meta.get("example_value")) or node.target is setitem)
            and not any(part in f"{callers} {node.stack_trace}" for part in not_the_model)
            for node in graph.graph.nodes
        )
        name = getattr(self.compiler_fn, "_compiler_name", None)
        coverage.backend = coverage.backend or str(name or "a backend with no name")[:200]
        compiled = compile_graph(self, graph, *args, **kwargs)
        coverage.operators += count
        return compiled

    frames._compile, graphs.call_user_compiler = watch_frame, watch_graph
    try:
        yield coverage
    finally:
        frames._compile, graphs.call_user_compiler = compile_frame, compile_graph


@dataclass(frozen=True)
class GraphRun:
    """A graph as Dynamo gave it to a backend, and one call of it."""

    graph: torch.fx.GraphModule
    backend: Callable[..., Any]
    inputs: list[Any]
    with_gradients: bool
    autocast: torch.dtype | None


@contextlib.contextmanager
def recording_graphs(device_type: str) -> Iterator[list[GraphRun]]:
    """The first run of each graph at each shape, and each graph that the backend refuses."""
    graphs: Any = importlib.import_module("torch._dynamo.output_graph").OutputGraph
    runs: list[GraphRun] = []
    compile_graph = graphs.call_user_compiler

    def record(self: Any, graph: Any, examples: list[Any]) -> Any:
        untouched, backend = (
            torch.fx.GraphModule(graph, copy.deepcopy(graph.graph)),
            self.compiler_fn,
        )
        shapes = set()

        def note(inputs: Any) -> None:
            shape = repr([getattr(each, "shape", each) for each in inputs])
            if shape not in shapes and len(runs) < MAX_GRAPH_RUNS:
                shapes.add(shape)
                is_cast = torch.is_autocast_enabled(device_type)
                dtype = torch.get_autocast_dtype(device_type) if is_cast else None
                kept = list(map(_as_it_is_now, inputs))
                runs.append(GraphRun(untouched, backend, kept, torch.is_grad_enabled(), dtype))

        def run(*inputs: Any) -> Any:
            note(inputs)
            return compiled(*inputs)

        try:
            compiled = compile_graph(self, graph, examples)
        except Exception:
            note(examples)
            raise
        return run

    graphs.call_user_compiler = record
    try:
        yield runs
    finally:
        graphs.call_user_compiler = compile_graph


def _as_it_is_now(value: Any) -> Any:
    if isinstance(value, torch.SymInt):
        return value.node.hint
    if not isinstance(value, torch.Tensor) or isinstance(value, torch.nn.Parameter):
        return value
    return value.detach().clone().requires_grad_(value.requires_grad)
