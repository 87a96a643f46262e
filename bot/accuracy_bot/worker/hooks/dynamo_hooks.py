"""Patches to Dynamo's private API that tell what it compiles, and what it does not."""

from __future__ import annotations

import contextlib
import copy
import importlib
import itertools
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter, setitem
from typing import Any
from unittest.mock import patch

import torch

from . import checkpoints
from .torch_internals import copies_of, is_in_compiled_autograd, leaves_in, map_leaves, tensors_in

_RECOMPILE_LIMIT = re.compile(r"(recompile|cache.?size).?limit", re.IGNORECASE)
# torch.cond and flex_attention are built on torch.compile.
_COMPILES_IN_EAGER = re.compile(r"/torch/(_higher_order_ops|nn/attention)/")
MAX_GRAPH_RUNS = 256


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
    # Its owner has asked for dynamic shapes.
    is_dynamic: bool = False
    # The functions that it gave up on.
    past_limit: list[str] = field(default_factory=list)
    suppressed: list[str] = field(default_factory=list)
    # Torch's own counts afterwards, since it was last reset.
    graphs: int = 0
    graph_breaks: int = 0
    folded_convs: int = 0
    cudagraph_skips: int = 0
    # The opening of its first reason for leaving something out.
    reason: str = ""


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
        given = tensors_in(args[0] if args else self.example_inputs())
        is_marked = any(getattr(each, "_dynamo_dynamic_indices", None) for each in given)
        coverage.is_dynamic |= is_marked or not torch._dynamo.config.assume_static_by_default
        compiled = compile_graph(self, graph, *args, **kwargs)
        coverage.operators += count
        return compiled

    frames._compile, graphs.call_user_compiler = watch_frame, watch_graph
    try:
        yield coverage
    finally:
        frames._compile, graphs.call_user_compiler = compile_frame, compile_graph
    counters = torch._dynamo.utils.counters
    coverage.graphs = counters["stats"]["unique_graphs"]
    coverage.graph_breaks = sum(counters["graph_break"].values())
    coverage.folded_convs = counters["inductor"]["binary_folding_conv"]
    coverage.cudagraph_skips = counters["inductor"]["cudagraph_skips"]
    lines = str(next(iter([*counters["graph_break"], *counters["unimplemented"]]), "")).splitlines()
    coverage.reason = " ".join(map(str.strip, lines[:2])).replace(" Explanation:", ":")[:300]


class Graph:
    """What Dynamo is about to give a backend, which may change it."""

    def __init__(self, output: Any, graph: torch.fx.GraphModule) -> None:
        self.module = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))
        self.backend = output.compiler_fn
        # Another backend may turn out to call Inductor, as DDP's does.
        self.is_inductors = getattr(self.backend, "_compiler_name", None) == "inductor"
        inner = getattr(self.backend, "_torchdynamo_orig_backend", self.backend)
        own = getattr(inner, "config", None)
        is_freezing, self.draws_as_eager = (
            bool(own[name] if isinstance(own, dict) and name in own else getattr(config, name))
            for config in [torch._inductor.config]
            for name in ("freezing", "fallback_random")
        )
        self.is_frozen = is_freezing and not torch.is_grad_enabled()


def held_by(graph: torch.fx.GraphModule) -> list[torch.Tensor]:
    """The tensors that it does not take as inputs, as an optimiser's graph its state."""
    held = (attrgetter(node.target)(graph) for node in graph.graph.find_nodes(op="get_attr"))
    return list({id(each): each for each in held if isinstance(each, torch.Tensor)}.values())


def function_of(output: Any) -> tuple[str, str]:
    """The file and name of what a graph is from. A graph break makes no other function of it."""
    code = output.root_tx.f_code
    resumed = importlib.import_module("torch._dynamo.resume_execution").ContinueExecutionCache
    while code in resumed.generated_code_metadata:
        code = resumed.generated_code_metadata[code].code
    # Dynamo wraps a module of torch's own in a function.
    if code.co_filename.endswith("external_utils.py") and "fn" in output.local_scope:
        wrapped = output.local_scope["fn"]
        return "", getattr(wrapped, "__qualname__", type(wrapped).__name__)
    return code.co_filename, getattr(code, "co_qualname", code.co_name)


def backward_passes(results: Any) -> set[Any]:
    """The compiled functions that these come from. Each compiles its backward pass when needed."""
    pending = [each.grad_fn for each in tensors_in(results)]
    seen: set[Any] = set()
    while pending:
        if (node := pending.pop(0)) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    kinds = (getattr(node, "_forward_cls", None) for node in seen)
    return {each for each in kinds if hasattr(each, "compiled_bw")}


@dataclass(frozen=True)
class GraphRun:
    """A graph as Dynamo gave it to a backend, and one call of it."""

    graph: torch.fx.GraphModule
    backend: Callable[..., Any]
    inputs: list[Any]
    with_gradients: bool
    autocast: torch.dtype | None
    # What the backend made of it, unless it refused.
    compiled: Any = None
    # Compiled autograd makes a graph of its own for the backward pass.
    with_backward: bool = True
    is_frozen: bool = False
    # If not, Inductor draws random numbers in its own way and order.
    draws_as_eager: bool = True
    is_inductors: bool = False

    @classmethod
    def now(cls, graph: Graph, inputs: Any, compiled: Any, device_type: str) -> GraphRun:
        """In the state that this thread is in."""
        is_cast = torch.is_autocast_enabled(device_type)
        return cls(
            graph.module,
            graph.backend,
            inputs,
            torch.is_grad_enabled(),
            torch.get_autocast_dtype(device_type) if is_cast else None,
            compiled,
            not is_in_compiled_autograd(),
            graph.is_frozen,
            graph.draws_as_eager,
            graph.is_inductors,
        )


class Graphs:
    """The first run of each graph at each shape, and each graph that the backend refuses."""

    def __init__(self, device_type: str, lowerings: Callable[[], int] = int) -> None:
        """`lowerings` tells how many graphs Inductor has lowered so far."""
        self._device_type, self._lowerings = device_type, lowerings
        # Any values of the weights will do, so they take no memory of their own. FSDP frees them.
        self.spared: tuple[type, ...] = (torch.nn.Parameter,)
        self.runs: list[GraphRun] = []
        # Of runs that were past the limit.
        self.left_out = 0
        self._numbers = itertools.count()
        self._seen: set[tuple[int, str]] = set()
        self._is_bypassed = False

    def start_over(self) -> None:
        self.runs, self._seen, self.left_out = [], set(), 0

    def bypassed(self) -> Any:
        """A context in which each graph is run by eager's kernels, in place of the backend's."""
        return patch.object(self, "_is_bypassed", True)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        graphs: Any = importlib.import_module("torch._dynamo.output_graph").OutputGraph
        original = graphs.call_user_compiler
        graphs.call_user_compiler = lambda *args: self._compile(original, *args)
        try:
            yield
        finally:
            graphs.call_user_compiler = original

    def _compile(self, original: Any, output: Any, graph: Any, *examples: Any) -> Any:
        untouched, number = Graph(output, graph), next(self._numbers)

        def run(*inputs: Any) -> Any:
            if self._is_bypassed:
                with checkpoints.as_in_eager():
                    return untouched.module(*inputs)
            key = number, repr([getattr(each, "shape", each) for each in leaves_in(inputs)])
            if key not in self._seen:
                self._seen.add(key)
                self._note(untouched, inputs, compiled)
            return compiled(*inputs)

        try:
            before = self._lowerings()
            compiled = original(output, graph, *examples)
            untouched.is_inductors |= self._lowerings() > before
        except Exception:
            self._note(untouched, examples[0] if examples else output.example_inputs(), None)
            raise
        return run

    def _note(self, graph: Graph, inputs: Any, compiled: Any) -> None:
        if len(self.runs) >= MAX_GRAPH_RUNS:
            self.left_out += 1
            return
        kept = map_leaves(torch.SymInt, lambda each: each.node.hint, list(inputs))
        kept = copies_of(kept, self.spared)
        self.runs.append(GraphRun.now(graph, kept, compiled, self._device_type))
