"""torch.export, and then an AOTInductor package that is built and loaded again."""

from __future__ import annotations

import tempfile

from ..hooks import torch_internals
from . import Step, Uncompiled
from .export import export


def compile_step(uncompiled: Uncompiled) -> Step:
    with uncompiled.autocast(), tempfile.TemporaryDirectory() as folder:
        package = torch_internals.compile_ahead_of_time(export(uncompiled), folder)
    return uncompiled.step_around(package)
