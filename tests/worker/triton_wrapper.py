"""Prints the wrapper of Triton kernels, unwatched and watched. It needs no GPU."""

import contextlib
import json

import torch
from torch._inductor import graph

from accuracy_bot.worker.hooks.inductor_hooks import Inductor


def keep(lowering, code):
    wrappers.append(code.value.partition("\n")[2].splitlines())
    raise RuntimeError("Nothing here can run it.")


wrappers = []
# Triton's code for a CPU is written as a GPU's is. Only a driver could hash or run it.
torch._inductor.config.cpu_backend = "triton"
torch.utils._triton.triton_hash_with_backend = lambda: "none"
graph.GraphLowering._compile_to_module_lines = keep
for context in (contextlib.nullcontext(), Inductor().watching()):
    torch._dynamo.reset()
    with context, contextlib.suppress(RuntimeError):
        torch.compile(lambda x: (x.exp() @ x).softmax(-1))(torch.randn(32, 32))
print(json.dumps(wrappers))
