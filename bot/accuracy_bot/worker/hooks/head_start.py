"""The slow first steps of a compile, which the server takes once for all its jobs."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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


def prepare_inductor(is_for_cpu: bool) -> None:
    """Inductor remembers the answer to each of these, and a fork inherits it."""
    codecache: Any = importlib.import_module("torch._inductor.codecache")
    with contextlib.suppress(Exception):
        _spare_repeated_work()
    torch_internals.keep_headers_in_cache()
    # This builds the precompiled header, or else finds it by hashing what it includes.
    get_header = partial(codecache.CppPythonBindingsCodeCache.load_async, "")
    has_header = Path(codecache._HEADER_DIR).exists()
    if is_for_cpu and not has_header:
        _start_building(get_header)
    with ThreadPoolExecutor() as pool:
        # On any device it hashes all of Triton. A torch without it fails only in the thread.
        pool.submit(lambda: codecache.triton_key())
        if is_for_cpu:
            _test_instruction_sets()
            if has_header:
                get_header()


def _spare_repeated_work() -> None:
    """The code generator does each of these again and again, with the same outcome."""
    sympy: Any = importlib.import_module("sympy")
    sympy.simplify = sympy.cacheit(sympy.simplify)
    # This singleton is filled from two tables for every operation that is generated.
    handler = importlib.import_module(
        "torch._inductor.dtype_propagation"
    ).DtypePropagationOpsHandler
    tables = [
        importlib.import_module("torch._inductor.utils").op_dtype_propagation_rules,
        importlib.import_module("torch._inductor.codegen.common").pointwise_overrides_data,
    ]
    fill = handler.__init__

    def fill_if_changed(self: Any) -> None:
        if vars(self).get("_filled_from") != tables:
            fill(self)
            self._filled_from = [dict(each) for each in tables]

    handler.__init__ = fill_if_changed


def _test_instruction_sets() -> None:
    """Inductor would compile and load a program for each. The widest includes the others."""
    sets = importlib.import_module("torch._inductor.cpu_vec_isa")
    offered = set(sets.x86_isa_checker())
    known = [each for each in sets.supported_vec_isa_list if offered >= set(str(each).split())]
    with torch._inductor.config.patch({"cpp.vec_isa_ok": True} if any(known[:1]) else {}):
        sets.valid_vec_isa_list()


def _start_building(get_header: Callable[[], Any]) -> None:
    """Every kernel waits for the header, so a child builds it while the models are traced.

    A job that needs it sooner waits on Inductor's lock. One with other flags builds its own.
    """
    if os.fork() == 0:
        try:
            torch._inductor.config.cpp.vec_isa_ok = True
            get_header()
        finally:
            os._exit(0)
