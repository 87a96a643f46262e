"""Says where in the user's model a node of a final graph comes from."""

from __future__ import annotations

import os
import re
from collections import deque
from operator import getitem
from pathlib import Path

import torch
from torch import fx

from ...wire.links import Place
from ...wire.watching import ROOT

_FRAME = re.compile(r'File "(.+?)", line (\d+)')
_SUBMODULE = re.compile(r"\.(?:_modules|__dict__\['_modules'\])\['([^']*)'\]")
_NOT_THE_MODEL = (Path(torch.__file__).parent, Path(__file__).parent.parent)


def place_of(node: fx.Node, in_backward: bool) -> Place:
    node = node.args[0] if node.target is getitem else node
    operator, whole = name_of(node.target), node.meta.get("original_aten")
    described = _nearest_described(node)
    return Place(
        operator,
        name_of(whole) if whole and name_of(whole) != operator else None,
        _module(described),
        _source(described),
        in_backward,
    )


def name_of(target: object) -> str:
    name = getattr(target, "overloadpacket", None) or getattr(target, "__name__", target)
    return str(name)[:500]


def _nearest_described(node: fx.Node) -> fx.Node:
    """A pass may leave a node of its own with no word of its origin."""
    waiting, seen = deque([node]), {node}
    while waiting:
        if (each := waiting.popleft()).meta.get("stack_trace") and each.op != "placeholder":
            return each
        waiting += [one for one in each.all_input_nodes if one not in seen]
        seen.update(waiting)
    return node


def _module(node: fx.Node) -> str | None:
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return None
    path = _SUBMODULE.sub(r".\1", str(list(stack.values())[-1][0]))
    return re.sub(r"^\w\['\w+'\]\.?|_orig_mod\.?", "", path)[:500] or None


def _source(node: fx.Node) -> str | None:
    for file, line in reversed(_FRAME.findall(node.meta.get("stack_trace") or "")):
        path = Path(file)
        if not any(map(path.is_relative_to, _NOT_THE_MODEL)):
            return f"{short_path(file)[-480:]}:{line}"
    return None


def short_path(file: str) -> str:
    """The same on another machine, if the file is the project's or a package's."""
    path, root = Path(file), Path(os.environ.get(ROOT) or Path.cwd())
    shown = path.relative_to(root) if path.is_relative_to(root) else path
    return re.sub(r"(.*/)?(site|dist)-packages/", "", str(shown))
