"""Writes a script with only the operators of a wrong kernel, and saves the inputs that it read."""

from __future__ import annotations

import ctypes
import subprocess
import sys
import zipfile
from pathlib import Path
from pprint import pformat
from typing import Any

import torch
from torch import fx

from ...wire.events import KernelScript
from ...wire.jobs import CutOutKernel, Recipe
from ...wire.switches import CUDA_GRAPHS
from .. import protocol
from ..event_log import EventLog
from ..inside.compile import Compile
from ..inside.kernels import WrongKernel

_STILL_WRONG = "The kernel is wrong."
_SCRIPT = '''\
"""One kernel that Inductor gets wrong, on the inputs that it had. Exits with 1 while it is wrong.

Run it from the repository's root, with {name} beside it.
"""

import operator
import runpy
import sys
import zipfile
from math import inf, nan
from pathlib import Path

import torch
import torch._inductor.config
import torch._inductor.inductor_prims
from torch import device


{kernel}


def load(name, dtype, device, *layout):
    with zipfile.ZipFile(Path(__file__).with_name({name!r})) as saved:
        flat = torch.frombuffer(bytearray(saved.read(name)), dtype=dtype)
    return flat.to(device).as_strided(*layout)


{setup}options = {options}
inputs = [
    {inputs},
]
exact, wrong = {exact}, {wrong}
result = torch.compile(kernel, options=options)(*inputs)
now, before = ((each.double() - exact).nan_to_num(1e9).norm() for each in (result, wrong))
print(f"Its error against float64 is {{now:.4g}}, and in the model it was {{before:.4g}}.")
sound = exact.to(result.dtype)
to_wrong, to_sound = ((result.double() - e).nan_to_num(1e9).norm() for e in (wrong, sound))
is_wrong = bool(to_wrong < to_sound)
print({still_wrong!r} if is_wrong else "The kernel is right.")
sys.exit(is_wrong)
'''


def cut_out_kernel(job: CutOutKernel, events: EventLog) -> None:
    case = protocol.prepare(job.recipe, events)
    inside = Compile(case.device)
    with inside.watching():
        case.trial("compiled").run()
        inside.check_graphs(("kernels",))
    if not inside.wrong_kernels:
        return
    saved = Path(job.inputs)
    script = saved.with_suffix(".py")
    try:
        with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
            source = _script(inside.wrong_kernels[0], job.recipe, archive, saved.name)
        script.write_text(source, encoding="utf-8")
        tried = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, text=True)
    finally:
        script.unlink(missing_ok=True)
    if _STILL_WRONG in tried.stdout:
        events.send(KernelScript(source))
    else:
        saved.unlink()


def _script(wrong: WrongKernel, recipe: Recipe, archive: zipfile.ZipFile, name: str) -> str:
    def saved(key: str, value: Any) -> str:
        if not isinstance(value, torch.Tensor):
            return repr(value)
        storage = value.untyped_storage().cpu()
        archive.writestr(key, ctypes.string_at(storage.data_ptr(), storage.nbytes()))
        layout = f"{tuple(value.shape)}, {value.stride()}, {value.storage_offset()}"
        return f"load({key!r}, {value.dtype}, {str(value.device)!r}, {layout})"

    part, graph = wrong.segment, fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in part.inputs}
    for node in part.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[part.end])
    code = graph.python_code("self").src.strip().replace("forward(self, ", "kernel(")
    switches = dict.fromkeys((each for each in recipe.switches if each != CUDA_GRAPHS), True)
    return _SCRIPT.format(
        name=name,
        kernel="\n".join(line.partition(";  ")[0] for line in code.splitlines()),
        setup=f"runpy.run_path({recipe.setup!r})\n" if recipe.setup else "",
        options=pformat(switches | recipe.inductor_options | {"fx_graph_cache": False}),
        inputs=",\n    ".join(saved(node.name, value) for node, value in part.inputs.items()),
        exact=saved("exact", wrong.exact),
        wrong=saved("wrong", wrong.stored),
        still_wrong=_STILL_WRONG,
    )
