"""The slow first steps of a compile, which the server takes once for all its jobs."""

from __future__ import annotations

import contextlib
import importlib
import os
from pathlib import Path
from typing import Any

import torch._inductor.config

from . import torch_internals

_SLOW_IMPORTS = (
    "sympy.physics.units",
    "sympy.tensor.tensor",
    "torch._dynamo.backends.inductor",
    "torch._dynamo.repro.after_dynamo",
    "torch._inductor.compile_fx",
    "torch._inductor.choices",
    "torch._inductor.codegen.cpp",
    "torch._inductor.codegen.cpp_wrapper_cpu",
    "torch._inductor.codegen.cuda_combined_scheduling",
    "torch._inductor.codegen.triton",
    "torch._inductor.codegen.wrapper_fxir",
    "torch._inductor.scheduler",
    "torch.distributed.tensor.experimental",
    "torch.export._trace",
)


def import_compiler() -> None:
    for name in _SLOW_IMPORTS:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def for_any_device() -> None:
    """Inductor hashes all of Triton, which takes seconds, and remembers the answer."""
    with contextlib.suppress(Exception):
        importlib.import_module("torch._inductor.codecache").triton_key()
    # The code generator simplifies the same index again and again, for up to 0.2 s each time.
    sympy: Any = importlib.import_module("sympy")
    sympy.simplify = sympy.cacheit(sympy.simplify)


def for_the_cpu() -> None:
    """Inductor tests each vector instruction set by compiling and loading a program."""
    torch_internals.keep_headers_in_cache()
    _start_building_header()
    sets = importlib.import_module("torch._inductor.cpu_vec_isa")
    offered = set(sets.x86_isa_checker())
    known = [each for each in sets.supported_vec_isa_list if offered >= set(str(each).split())]
    # The first is the widest, and includes the others. Each remembers its answer.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": True} if any(known[:1]) else {}):
        sets.valid_vec_isa_list()


def _start_building_header() -> None:
    """Every kernel waits for the precompiled header, so it is built while the models are traced.

    A job that needs it sooner waits on Inductor's lock. One with other flags builds its own.
    """
    codecache: Any = importlib.import_module("torch._inductor.codecache")
    if Path(codecache._HEADER_DIR).exists() or os.fork():
        return
    try:
        torch._inductor.config.cpp.vec_isa_ok = True
        codecache.CppPythonBindingsCodeCache.load_async("")
    finally:
        os._exit(0)
