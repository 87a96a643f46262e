"""What a final graph's writes in place mean for the nodes that share their memory."""

from __future__ import annotations

from torch import fx

from ..hooks import torch_internals
from ..hooks.final_graph import views_before, writer_of

Changers = dict[fx.Node, fx.Node]


def behind_the_graph(graph: fx.Graph) -> tuple[Changers, Changers]:
    """The nodes that read memory, or are returned, after a change that no edge shows."""
    readers: Changers = {}
    results: Changers = {}
    for node in graph.nodes:
        for base in _bases_written_by(node):
            for alias in views_before(node, base):
                for user in alias.users:
                    if user.op == "output":
                        results |= {alias: node} if alias.op != "placeholder" else {}
                    elif user > node:
                        readers |= {} if writer_of(user) is node else {user: node}
    return readers, results


def last_values(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """The nodes that have the value that a changed input ends with, each with that input."""
    whole_of = {each: each for each in graph.find_nodes(op="placeholder")}
    last: dict[fx.Node, fx.Node] = {}
    for node in graph.nodes:
        for base in filter(whole_of.__contains__, _bases_written_by(node)):
            last.pop(whole_of[base], None)
        written = torch_internals.written_by(node.target, node.args, node.kwargs)
        is_in_place = written and written == list(node.args[:1])
        if (is_in_place or writer_of(node)) and node.args[0] in whole_of:
            whole_of[node] = whole_of[node.args[0]]
            last[whole_of[node]] = node
    return {node: changed for changed, node in last.items()}


def _bases_written_by(node: fx.Node) -> list[fx.Node]:
    written = torch_internals.written_by(node.target, node.args, node.kwargs)
    is_draw = torch_internals.draws_for_a_checkpoint(node.target)
    if torch_internals.is_higher_order(node.target) and not is_draw:
        written = node.all_input_nodes
    return list(map(torch_internals.base_of, written))
