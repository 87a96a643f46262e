"""Patches to Inductor's private API that show its final graphs, and what their kernels store.

A line is added to the Python wrapper after each kernel, and does nothing unless a check is
running. No kernel's source changes.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import getitem
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

from torch import fx

from . import torch_internals
from .final_graph import PROBE, Change, FinalGraph

_NUMBERS = itertools.count()


# Takes a final graph and its inputs, and stands in for its generated code.
Runner = Callable[[FinalGraph, list[Any]], Any]


@dataclass
class _Notes:
    """What is learnt while one graph is lowered. Buffers go by their names."""

    final: FinalGraph
    # The lowering lets go of a node's value once its views are made.
    values: dict[fx.Node, Any] = field(default_factory=dict)
    # The node that each copy or reshaped result holds, and the view that reshapes it.
    unlabelled: dict[str, fx.Node] = field(default_factory=dict)
    views: dict[tuple[str, str], Any] = field(default_factory=dict)
    # By the mark of a change: the mask or fused kernel whose result it is, and what holds that.
    in_place: dict[str, tuple[str, Any]] = field(default_factory=dict)
    # Since the last probe.
    written: dict[str, Any] = field(default_factory=dict)
    is_compiling: bool = False


class Inductor:
    def __init__(self) -> None:
        self._compiled: dict[str, FinalGraph] = {}
        self.compiles = 0
        # Why the hooks did not work. The compile goes on without them.
        self.problem: str | None = None
        self._notes: WeakKeyDictionary[Any, _Notes] = WeakKeyDictionary()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with self._harmless():
                scheduling: Any = importlib.import_module("torch._inductor.scheduler")
                lowering: Any = importlib.import_module("torch._inductor.graph").GraphLowering
                ir: Any = importlib.import_module("torch._inductor.ir")
                hooks: list[tuple[Any, str, Callable[..., Any]]] = [
                    (ir.ExternKernel, "copy_input", self._copy),
                    (ir.ConcatKernel, "realize_into", self._copy),
                    (lowering, "run_node", self._lower),
                    (lowering, "compile_to_module", self._compile),
                    (scheduling.BaseSchedulerNode, "mark_run", self._mark_run),
                    (scheduling.Scheduler, "free_buffers", self._free_buffers),
                ]
                for hook in hooks:
                    stack.enter_context(_around(*hook))
            yield

    def running_with(self, runner: Runner) -> Any:
        """A context in which this thread calls `runner` in place of any generated code."""
        thread = threading.get_ident()

        def call(original: Any, compiled: Any, inputs: list[Any]) -> Any:
            if threading.get_ident() != thread:
                return original(compiled, inputs)
            if (final := self._compiled.get(compiled.cache_key)) is None:
                raise LookupError("a graph was compiled where its kernels could not be watched")
            return runner(final, inputs)

        output = importlib.import_module("torch._inductor.output_code")
        return _around(output.CompiledFxGraph, "__call__", call)

    def _notes_on(self, lowering: Any) -> _Notes:
        if lowering not in self._notes:
            is_python = not (lowering.cpp_wrapper or getattr(lowering, "fx_wrapper", False))
            final = FinalGraph(lowering.module, lowering.is_backward, is_python)
            self._notes[lowering] = _Notes(final)
        return self._notes[lowering]

    def _compile(self, original: Any, lowering: Any) -> Any:
        self.compiles += 1
        with self._harmless():
            notes = self._notes_on(lowering)
            final, notes.values, notes.is_compiling = notes.final, {}, True
        try:
            module = original(lowering)
        finally:
            self._notes.pop(lowering, None)
        with self._harmless():
            # CUDA graphs will replace the parts that a runner holds.
            runner = getattr(module, "runner", None)
            final.call = copy.copy(runner).call if runner else module.call
            final.namespace = vars(module)
            self._compiled[lowering.cache_key] = final
        return module

    def _lower(self, original: Any, lowering: Any, node: fx.Node) -> Any:
        """Finds the buffers that hold a node and do not say so."""
        with self._harmless():
            earlier = len(lowering.buffers)
        value = original(lowering, node)
        with self._harmless():
            notes, made = self._notes_on(lowering), lowering.buffers[earlier:]
            notes.values[node] = value
            for each in filter(_draws_in_place, made):
                notes.in_place[each.get_name()] = node.name, each.inputs[0]
            if not torch_internals.is_torchs_operator(node.target):
                notes.final.changes.update(_changes(lowering, node, made, notes.values))
                if reshaped := _reshaped_result(value, made):
                    notes.unlabelled[reshaped] = node
                    notes.views[node.name, reshaped] = value.data
            if is_lowering(node.target) and (buffer := _buffer_in(value)):
                marks = (each for each in made if buffer in each.get_mutation_names())
                notes.in_place |= {each.get_name(): (node.name, value.data.data) for each in marks}
            # A mean or a variance is stored as a sum, which each kernel that reads it divides.
            whole = node.args[0] if node.target is getitem else node
            count = _count_divided_by(whole, node)
            read = [*value.get_read_names()] if count else []
            if count and len(read) == 1:
                buffer = lowering.name_to_buffer.get(read[0])
                is_sum = getattr(getattr(buffer, "data", None), "reduction_type", None)
                if is_sum and whole in buffer.origins:
                    notes.final.sums[read[0]] = node.name, count
        return value

    def _copy(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """An argument is laid out for a library's kernel, or put in its place in a `cat`."""
        copied = original(*args, **kwargs)
        with self._harmless():
            lowering = _current_lowering()
            for node in getattr(lowering.current_node, "all_input_nodes", ()):
                # Another user may work the value out for itself, with other roundings.
                if lowering.env.get(node) is args[0] and len(node.users) == 1:
                    self._notes_on(lowering).unlabelled[copied.get_name()] = node
        return copied

    def _mark_run(self, original: Any, node: Any) -> None:
        original(node)
        with self._harmless():
            if (notes := self._notes.get(_current_lowering())) and notes.is_compiling:
                notes.written |= {each.get_name(): each for each in node.get_outputs()}

    def _free_buffers(self, original: Any, scheduler: Any) -> None:
        with self._harmless():
            lowering = _current_lowering()
            if (notes := self._notes.get(lowering)) and notes.final.has_python_wrapper:
                _add_probe(notes, lowering)
        original(scheduler)

    @contextlib.contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.problem = f"a hook does not fit this torch ({type(error).__name__}: {error})"[:300]


def _add_probe(notes: _Notes, lowering: Any) -> None:
    final, unlabelled = notes.final, notes.unlabelled
    written, notes.written = notes.written.values(), {}
    stored = [each for each in written if _outlives_its_kernel(each, lowering)]
    final.stored += len(stored)
    sums, nodes = [], []
    unchanged = {each.buffer: each.node for each in final.changes.values() if each.is_first}
    for each in stored:
        buffer = each.get_name()
        if name := unchanged.get(buffer) or _node_in(each, lowering, unlabelled):
            view = notes.views.get((name, buffer))
            nodes.append((name, buffer if view is None else view.codegen_reference()))
            # A later buffer of the same node is a copy.
            final.probed.setdefault(name, bool(each.defining_op.is_extern()))
        elif buffer in final.sums:
            sums.append((buffer, buffer))
    for each in written:
        if result := notes.in_place.get(each.get_name()):
            nodes.append((result[0], result[1].codegen_reference()))
            final.probed[result[0]] = True
        if change := final.changes.get(each.get_name()):
            nodes.append((change.name, change.buffer))
            final.probed[change.name] = True
    # A sum comes before its quotient, after which what it was made from is let go.
    if pairs := ", ".join(f"({name!r}, {buffer})" for name, buffer in sums + nodes):
        # The number keeps apart two graphs that differ only in their constants.
        line = f"if probe := globals().get({PROBE!r}): probe([{pairs}])  # {next(_NUMBERS)}"
        lowering.wrapper_code.writeline(line)


def _changes(
    lowering: Any, writer: fx.Node, made: list[Any], values: dict[fx.Node, Any]
) -> Iterator[tuple[str, Change]]:
    """One that is made to a copy in another layout, and copied back, is not among them."""
    marks = [each for each in made if type(each).__name__ == "MutationOutput"]
    given = map(torch_internals.base_of, writer.all_input_nodes) if marks else ()
    for node in dict.fromkeys(given):
        buffer = _buffer_in(values.get(node))
        changes = [each for each in lowering.buffers if buffer in each.get_mutation_names()]
        if changes and any(changes[-1] is each for each in marks):
            yield changes[-1].get_name(), Change(writer.name, node.name, buffer, not changes[1:])


def _buffer_in(value: Any) -> str:
    """A buffer is in two boxes, and a view of one is in more."""
    return getattr(getattr(getattr(value, "data", None), "data", None), "name", None) or ""


def _reshaped_result(value: Any, made: list[Any]) -> str | None:
    """oneDNN's products flatten the batch, so that their node is only a view of their buffer."""
    is_view = type(getattr(value, "data", None)).__name__ == "ReinterpretView"
    unnamed = [each for each in made if is_view and each.get_origin_node() is None]
    return next((each.get_name() for each in unnamed if each.get_name() == value.get_name()), None)


def _draws_in_place(kernel: Any) -> bool:
    """Its mask goes into a buffer that was stored before it."""
    return type(kernel).__name__ == "InplaceBernoulliFallback"


def _count_divided_by(whole: Any, node: fx.Node) -> float | None:
    """Of a mean or a variance whose sizes are fixed. `node` is `whole`, or one of its results."""
    name = getattr(getattr(whole, "target", None), "_opname", None)
    if name not in (("mean", "var") if whole is node else ("var_mean",)):
        return None
    given, made = (each.meta["val"].numel() for each in (whole.args[0], node))
    if not (isinstance(given, int) and isinstance(made, int) and made):
        return None
    is_mean = name == "mean" or (name == "var_mean" and node.args[1] == 1)
    correction = 0 if is_mean else whole.kwargs.get("correction")
    return float(given / made - (1 if correction is None else correction))


def _around(owner: Any, name: str, hook: Callable[..., Any]) -> Any:
    original = getattr(owner, name)
    around = lambda *args, **kwargs: hook(original, *args, **kwargs)  # noqa: E731
    is_method = inspect.isfunction(inspect.getattr_static(owner, name))
    return patch.object(owner, name, around if is_method else staticmethod(around))


def _current_lowering() -> Any:
    return importlib.import_module("torch._inductor.virtualized").V.graph


def _outlives_its_kernel(buffer: Any, lowering: Any) -> bool:
    gone = lowering.removed_buffers, lowering.inplaced_to_remove, lowering.wrapper_code.freed
    is_gone = any(buffer.get_name() in each for each in gone)
    return bool(buffer.node.has_tensor_output()) and not (is_gone or buffer.get_mutations())


def _node_in(buffer: Any, lowering: Any, unlabelled: dict[str, fx.Node]) -> str | None:
    """A buffer that is changed later is labelled with the node that changes it."""
    names = (buffer.get_name(), *buffer.get_aliases())
    if any(
        each in lowering.mutated_buffers or each in lowering.wrapper_code.freed for each in names
    ):
        return None
    node = buffer.node.get_origin_node() or unlabelled.get(buffer.get_name())
    return str(node.name) if node and node.graph is lowering.module.graph else None


def is_lowering(target: Any) -> bool:
    """Whether a pass has put code for Inductor's own use in place of an operator."""
    return hasattr(target, "_inductor_lowering_function")
