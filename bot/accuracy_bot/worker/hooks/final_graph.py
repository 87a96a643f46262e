"""One of Inductor's graphs after all passes, in a form that can be run node by node."""

from __future__ import annotations

import copy
import re
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from operator import getitem
from typing import Any, NamedTuple

import torch
from torch import fx

from . import torch_internals

PROBE = "accuracy_bot_probe"
_WRITER = "accuracy_bot_writer"
_ALIAS = torch.ops.aten.alias.default
# Takes each buffer that a kernel has just stored, after the name of the node that it holds.
Probe = Callable[[list[tuple[str, Any]]], None]


class Change(NamedTuple):
    """A user's own kernel writes to a node's buffer, and no node stands for what it then holds."""

    writer: str
    node: str
    buffer: str
    # Until then the buffer holds the node's own value.
    is_first: bool

    @property
    def name(self) -> str:
        return _name_after(self.node, self.writer)


def writer_of(node: fx.Node) -> fx.Node | None:
    """The kernel whose change this node stands for, which no edge leads to."""
    writer: fx.Node | None = node.meta.get(_WRITER)
    return writer


@dataclass
class FinalGraph:
    """A forward or backward graph after all passes, with the code that was generated for it."""

    lowered: fx.GraphModule
    is_backward: bool
    has_python_wrapper: bool
    # The nodes whose buffers are handed over, and whether a library's kernel made each.
    probed: dict[str, bool] = field(default_factory=dict)
    # By buffer: the mean or variance that is read from it, and the count that is divided by.
    sums: dict[str, tuple[str, float]] = field(default_factory=dict)
    # Those that are probed, by Inductor's name for each.
    changes: dict[str, Change] = field(default_factory=dict)
    # Of buffers that kernels write, including those that hold no one node.
    stored: int = 0
    namespace: dict[str, Any] = field(default_factory=dict)
    call: Any = None

    @cached_property
    def graph(self) -> fx.GraphModule:
        """With plain operators in place of those that only Inductor can run."""
        graph = copy.deepcopy(self.lowered.graph)
        for node in list(graph.nodes):
            name = getattr(node.target, "__name__", "")
            if getattr(node.target, "overloads", list)() == ["default"]:
                node.target = node.target.default
            elif name == "control_deps":
                _unwrap(node, getattr(self.lowered, node.args[1].target).graph)
            elif found := re.fullmatch(r"(_foreach_\w+)_\.(\w+)", name):
                _write_back(node, getattr(getattr(torch.ops.aten, found[1]), found[2]))
        nodes, latest = {node.name: node for node in graph.nodes}, dict[fx.Node, fx.Node]()
        probed = defaultdict(list)
        for each in self.changes.values():
            probed[each.writer].append(nodes[each.node])
        for name, writer in nodes.items():
            written = torch_internals.written_by(writer.target, writer.args, writer.kwargs)
            changed = [*probed[name], *map(torch_internals.base_of, written)]
            if torch_internals.is_torchs_operator(writer.target):
                changed = [each for each in changed if _is_unshown(writer, each)]
            for base in dict.fromkeys(changed):
                latest[base] = _show(writer, latest.get(base, base), _name_after(base.name, name))
        return fx.GraphModule(self.lowered, graph)

    def run(self, inputs: list[Any], probe: Probe | None = None) -> Any:
        """The generated code, with no CUDA graph around it."""
        thread = threading.get_ident()
        self.namespace[PROBE] = lambda found: (
            probe and threading.get_ident() == thread and probe(found)
        )
        try:
            return self.call(inputs)
        finally:
            del self.namespace[PROBE]


def _name_after(node: str, writer: str) -> str:
    return f"{node}_after_{writer}"


def views_before(writer: fx.Node, base: fx.Node) -> list[fx.Node]:
    views = [base]
    for view in views:
        views += [e for e in view.users if e < writer and torch_internals.is_view_of(e, view)]
    return views


def _is_unshown(writer: fx.Node, base: fx.Node) -> bool:
    """Whether one of torch's own writes needs an alias, as an assignment to a slice does."""
    is_read = any(user > writer for view in views_before(writer, base) for user in view.users)
    return not writer.users and (is_read or base not in writer.all_input_nodes)


def _show(writer: fx.Node, before: fx.Node, name: str) -> fx.Node:
    """What reads the buffer afterwards reads it through an alias, which has the new value."""
    graph, views = writer.graph, views_before(writer, before)
    with graph.inserting_before(following := writer.next):
        after = {before: graph.create_node("call_function", _ALIAS, (before,), name=name)}
        after[before].meta = {"val": before.meta["val"], _WRITER: writer}
        for view in views[1:]:
            after[view] = graph.node_copy(view, lambda each: after.get(each, each))
    for view in reversed(views):
        view.replace_all_uses_with(after[view], lambda user: user >= following)
        if view is not before and not after[view].users:
            graph.erase_node(after[view])
    return after[before]


def _write_back(node: fx.Node, functional: Any) -> None:
    """An operator on lists that a pass made in place returns nothing, and is still read from."""
    node.target, graph = functional, node.graph
    with graph.inserting_before(graph.output_node()):
        for index, changed in enumerate(node.args[0]):
            result = graph.call_function(getitem, (node, index))
            copied = graph.call_function(torch.ops.aten.copy_.default, (changed, result))
            result.meta["val"] = copied.meta["val"] = changed.meta["val"]


def _unwrap(node: fx.Node, inner: fx.Graph) -> None:
    """The wrapper only keeps random operators in order."""
    calls = [each for each in inner.nodes if each.op == "call_function"]
    if len(calls) == 1:
        given = dict(zip(inner.find_nodes(op="placeholder"), node.args[2:], strict=True))
        node.target, node.meta = calls[0].target, calls[0].meta | node.meta
        node.args, node.kwargs = fx.node.map_arg((calls[0].args, calls[0].kwargs), given.get)
