"""Whether the generated code computes Inductor's final graph.

Each stored buffer is compared with float64, from the buffers that its kernel really read. So the
only rounding in the way is that of one kernel.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import fx

from ...wire import policy
from ...wire.links import MAX_DEPARTURES, Departure, LinkFigures
from .. import device as devices
from ..event_log import opening_of
from ..hooks import torch_internals
from ..hooks.dynamo_hooks import GraphRun
from ..hooks.final_graph import FinalGraph
from ..hooks.inductor_hooks import Inductor
from . import arithmetic, wide, writes
from .allowance import Allowance, Rounding, is_well_rounded
from .arithmetic import Disturbed
from .place import name_of, place_of
from .replay import replay
from .segment import Segment, Unknown

# A fault in one of these would show in every model, so they are blamed last.
_EVERYDAY = ("mul", "add", "sub", "convert_element_type", "clone", "div")
# These can put a value in the wrong place, but cannot make it a little wrong.
_MOVERS = (
    *("copy", "copy_", "cat", "slice_scatter", "select_scatter", "index", "gather", "where"),
    *("index_put", "index_put_", "amax", "amin", "inductor_force_stride_order"),
)


class WrongKernel(NamedTuple):
    segment: Segment
    exact: torch.Tensor
    stored: torch.Tensor


def check(
    run: GraphRun, inductor: Inductor, device: torch.device, wrong: list[WrongKernel] | None = None
) -> list[LinkFigures]:
    """`wrong` gets the first kernel that is, if it has none yet."""
    found = []

    def watch(final: FinalGraph, inputs: list[Any]) -> Any:
        if not final.has_python_wrapper:
            raise Unknown("a wrapper that is not in Python")
        audit = _Audit(final, inputs, device)
        inputs[:] = map(devices.aligned, inputs)
        given = list(inputs)
        outputs = final.run(inputs, audit.take)
        found.append(audit.finish(given, outputs))
        if audit.first_wrong and wrong == []:
            wrong.append(audit.first_wrong)
        return outputs

    with inductor.running_with(watch):
        replay(run, run.compiled, device)
    return found


class _Audit:
    """Of one call of one graph. A value is kept only until all that read it have been compared."""

    def __init__(self, final: FinalGraph, inputs: list[Any], device: torch.device) -> None:
        self._final, self._device, graph = final, device, final.graph.graph
        self._order = {node: number for number, node in enumerate(graph.nodes)}
        self._by_name = {node.name: node for node in graph.nodes}
        self._placeholders = list(graph.find_nodes(op="placeholder"))
        # Kernels write over their inputs.
        self._known = dict(zip(self._placeholders, torch_internals.copies_of(inputs), strict=True))
        for node in graph.find_nodes(op="get_attr"):
            self._known[node] = attrgetter(node.target)(final.graph)
        # A kernel may read a value from before it was rounded to be stored.
        self._unrounded: dict[fx.Node, torch.Tensor] = {}
        self.first_wrong: WrongKernel | None = None
        self._done: set[fx.Node] = set()
        self._changed, self._changed_results = writes.behind_the_graph(graph)
        # These are compared at the end, so what they are made from is kept until then.
        self._last_values = writes.last_values(graph)
        self._found = LinkFigures("kernels", total=final.stored)
        # The operators of each kernel that was wrong. Others like it are not compared again.
        self._wrong: set[frozenset[Any]] = set()

    def take(self, buffers: list[tuple[str, Any]]) -> None:
        held = [(self._final.sums.get(name, (name, None)), each) for name, each in buffers]
        nodes = [(self._by_name[name], terms, each) for (name, terms), each in held]
        with self._aside():
            for node, terms, buffer in sorted(nodes, key=lambda each: self._order[each[0]]):
                if terms is not None:
                    # It is not taken as known, so that a wrong division is still the mean's.
                    if _fits(buffer.to(node.meta["val"].dtype), node):
                        self._compare(node, buffer, is_counted=True, terms=terms)
                elif node in self._done or node.op != "call_function":
                    self._compare_copy(node, buffer, is_counted=True)
                elif _fits(buffer, node):
                    self._compare(node, buffer, is_counted=True)
                    self._known[node] = torch_internals.copies_of(buffer)
                    self._release(node)

    def finish(self, inputs: list[Any], outputs: Any) -> LinkFigures:
        """What it returns, and what it writes to its inputs, may hold no one node's buffer."""
        graph = self._final.graph.graph
        given = dict(zip(self._placeholders, inputs, strict=True))
        results = list(zip(graph.output_node().args[0], outputs, strict=True))
        results += [(node, given[changed]) for node, changed in self._last_values.items()]
        with self._aside():
            for node, value in results:
                if not (isinstance(node, fx.Node) and _fits(value, node)):
                    continue
                if changer := self._changed_results.get(node):
                    self._leave_out(name_of(changer.target))
                elif node not in self._known:
                    # A buffer that overwrites an input is not among those that were stored.
                    is_counted = node in self._last_values
                    self._found = replace(self._found, total=self._found.total + is_counted)
                    self._compare(node, value, is_counted)
                elif node.op != "placeholder":
                    self._compare_copy(node, value)
        found = self._found
        return replace(found, compared=min(found.compared, found.total))

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        with (
            torch.no_grad(),
            torch.autocast(self._device.type, enabled=False),
            devices.keeping_random_state(self._device),
        ):
            yield

    def _compare(
        self, node: fx.Node, stored: torch.Tensor, is_counted: bool, terms: float | None = None
    ) -> None:
        try:
            part = Segment(node, self._known, self._order)
            if changer := next(filter(None, map(self._changed.get, part.nodes)), None):
                raise Unknown(name_of(changer.target))
            if _operators_in(part) not in self._wrong and len(self._wrong) < MAX_DEPARTURES:
                self._hold_against_exact(part, stored, terms)
        except Unknown as unknown:
            self._leave_out(*unknown.args)
        except Exception as error:
            # The other buffers do not depend on this comparison.
            self._found = replace(self._found, error=self._found.error or opening_of(error))
        else:
            self._found = replace(self._found, compared=self._found.compared + is_counted)

    def _hold_against_exact(self, part: Segment, stored: torch.Tensor, terms: float | None) -> None:
        node = part.end
        is_librarys = self._final.probed.get(node.name)
        reruns = (arithmetic.as_eager, arithmetic.as_contiguous) if is_librarys else ()
        if any(_is_same(part.value(each, part.inputs), stored) for each in reruns):
            return
        inputs = part.wide_inputs()
        exact = part.value(arithmetic.exactly, inputs)
        stored = part.where_written(stored, exact)
        if is_librarys and part.has_custom_operator and not wide.is_inexact(exact):
            stored = stored.where(exact != wide.unwritten(exact.dtype), exact)
        if terms:
            # A lowering may divide before it sums.
            means = stored / terms, stored
            stored = min(means, key=lambda each: float((each - exact).nan_to_num(0, 0, 0).norm()))
            stored = stored.to(node.meta["val"].dtype)
        if not is_librarys and wide.unit(stored.dtype) > wide.unit(torch.float32):
            self._unrounded[node] = exact.float()
        if is_well_rounded(stored, exact):
            return
        if _is_same(eagers := part.value(arithmetic.as_eager, part.inputs), stored):
            return
        allowance = Allowance(stored, exact)
        allowance.include(eagers)
        sound = self._sound_values(part, inputs)
        while (excess := allowance.excess()) > policy.SETTLED_EXCESS and (one := next(sound, None)):
            allowance.include(*one)
        self._note(node, excess, allowance, part)
        if self._found.departures and not self.first_wrong:
            self.first_wrong = WrongKernel(part, exact, stored.clone())

    def _leave_out(self, *operators: str) -> None:
        gaps = dict.fromkeys((*self._found.gaps, *operators))
        self._found = replace(self._found, gaps=tuple(gaps))

    def _compare_copy(self, node: fx.Node, copy: torch.Tensor, is_counted: bool = False) -> None:
        """Of a value that is known, in another layout or at a later time."""
        if (known := self._known.get(node)) is not None and _fits(copy, node):
            self._found = replace(self._found, compared=self._found.compared + is_counted)
            if not _is_same(known, copy):
                allowance = Allowance(copy, wide.widened(known))
                self._note(node, allowance.excess(), allowance, None)

    def _sound_values(
        self, part: Segment, inputs: dict[fx.Node, Any]
    ) -> Iterator[tuple[torch.Tensor, Rounding]]:
        """Most buffers need only one."""
        if unrounded := {k: self._unrounded[k].double() for k in inputs if k in self._unrounded}:
            yield part.value(arithmetic.exactly, inputs | unrounded), "example"
        generated = [each for each in inputs if self._final.probed.get(each.name) is False]
        for seed in range(policy.DISTURBED_PAIRS):
            for sign in (1, -1):
                disturbed = Disturbed(seed, sign)
                moved = {
                    each: disturbed.moved(inputs[each], part.inputs[each].dtype)
                    for each in generated
                    if wide.is_inexact(inputs[each])
                }
                yield part.value(disturbed, inputs | moved), "drawn"
            for node in () if seed else part.nodes:
                if any(isinstance(each, float) for each in node.args):
                    rounding = partial(arithmetic.with_rounded_numbers, node)
                    yield part.value(rounding, inputs), "known"

    def _note(
        self, node: fx.Node, excess: float, allowance: Allowance, part: Segment | None
    ) -> None:
        found = self._found
        self._found = replace(found, excess=max(excess, found.excess))
        if excess > policy.MAX_LINK_EXCESS:
            self._wrong.add(_operators_in(part) if part else frozenset())
            is_librarys = self._final.probed.get(node.name, False)
            culprit = _likeliest(part, allowance, is_librarys) if part else node
            place = place_of(culprit, self._final.is_backward)
            wrong = Departure(excess, allowance.relative_error(), place)
            self._found = replace(self._found, departures=(*found.departures, wrong))

    def _release(self, stored: fx.Node) -> None:
        self._done.add(stored)
        waiting = list(stored.all_input_nodes)
        while waiting:
            node = waiting.pop()
            if node not in self._last_values and all(user in self._done for user in node.users):
                self._known.pop(node, None)
                self._unrounded.pop(node, None)
                if node not in self._done and node.name not in self._final.probed:
                    self._done.add(node)
                    waiting += node.all_input_nodes


def _operators_in(part: Segment) -> frozenset[Any]:
    return frozenset(node.target for node in part.nodes)


def _likeliest(part: Segment, allowance: Allowance, ends_in_library: bool) -> fx.Node:
    """The node that, made a little too large, moves the buffer most nearly as it is off."""
    # A custom operator would round a smaller step away.
    step = 1.02 if part.has_custom_operator else 1.001

    def with_one_off(which: fx.Node, node: fx.Node, args: Any, kwargs: Any) -> Any:
        value = arithmetic.exactly(node, args, kwargs)
        scale = lambda each: each * step if wide.is_inexact(each) else each  # noqa: E731
        return torch_internals.map_tensors(scale, value) if node is which else value

    inputs = part.wide_inputs()
    likeness = {
        node: allowance.likeness(part.value(partial(with_one_off, node), inputs))
        for node in part.nodes[-200:]
        if torch_internals.is_operator(node.target) and not torch_internals.only_views(node.target)
    }
    best = max(likeness.values(), default=0)
    likely = [node for node, each in likeness.items() if each >= 0.98 * best or best < 0.1]
    last = _EVERYDAY + _MOVERS * allowance.is_slight()
    unusual = [n for n in likely if torch_internals.operator_name(n.target) not in last]
    generated = [each for each in unusual if not (ends_in_library and each is part.end)]
    return (generated or unusual or likely or [part.end])[-1]


def _fits(value: Any, node: fx.Node) -> bool:
    example = node.meta.get("val")
    if not (isinstance(value, torch.Tensor) and isinstance(example, torch.Tensor)):
        return False
    if value.layout != torch.strided or not value.numel():
        return False
    sizes = zip(value.shape, example.shape, strict=False)
    is_alike = (value.dtype, value.dim()) == (example.dtype, example.dim())
    return is_alike and all(one == other for one, other in sizes if isinstance(other, int))


def _is_same(one: torch.Tensor, other: torch.Tensor) -> bool:
    return bool(one.shape == other.shape and one.equal(other))
