"""Sets the process up for repeatable results, and describes it."""

from __future__ import annotations

import importlib.util
import os
import platform
import random
import sys
from pathlib import Path
from types import ModuleType

import torch

from ..wire.jobs import Recipe
from ..wire.sources import source_of
from ..wire.switches import TORCH_SWITCHES
from . import device as devices
from .hooks import torch_internals

_LIBRARIES = ("triton", "timm", "transformers", "torchao")


def configure(recipe: Recipe) -> None:
    """Apply the protocol's flags, then the setup file, then the Inductor options."""
    device = torch.device(recipe.device)
    torch.set_num_threads(recipe.threads)
    is_users = source_of(recipe.model).is_users
    if not recipe.nondeterministic_ops:
        torch.use_deterministic_algorithms(True, warn_only=not eager_is_exact(recipe))
    # Where Inductor's deterministic mode was asked for, its own choice is under test.
    if os.environ.get("TORCHINDUCTOR_DETERMINISTIC") != "1":
        torch_internals.autotune_to_templates()
    if not (is_users and recipe.nondeterministic_ops):
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False
        torch.backends.mkldnn.deterministic = True
    if not is_users:
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(False)
    devices.select(device)
    torch_internals.set_inductor_options(dict.fromkeys(recipe.switches, True))
    if recipe.compile_threads and "TORCHINDUCTOR_COMPILE_THREADS" not in os.environ:
        # Each worker would otherwise start a compile process for every core.
        torch_internals.set_inductor_options({"compile_threads": recipe.compile_threads})
    if recipe.setup:
        run_file(recipe.setup)
    torch_internals.set_inductor_options(recipe.inductor_options)
    torch_internals.make_compiles_trustworthy()


def eager_is_exact(recipe: Recipe) -> bool:
    return not recipe.nondeterministic_ops and devices.eager_is_exact(torch.device(recipe.device))


def seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def allow_imports_from(*folders: Path) -> None:
    """And from the current one, as `python -m` does."""
    sys.path += [entry for entry in map(str, (*folders, Path.cwd())) if entry not in sys.path]


def run_file(file: str) -> ModuleType:
    """Import a user's file, which can then import its neighbours and the current project."""
    path = Path(file).resolve()
    allow_imports_from(path.parent)
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") == str(path):
            return module
    is_free = path.stem.isidentifier() and path.stem not in sys.modules
    found = importlib.util.find_spec(path.stem) if is_free else None
    name = path.stem if found and found.origin == str(path) else f"user_file_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def describe(device: torch.device) -> dict[str, str]:
    facts = {
        "device": devices.name(device),
        "python": platform.python_version(),
        "torch": torch.__version__,
        "torch_commit": torch.version.git_version,
        "torch_file": torch.__file__,
        **devices.versions(device),
        **{name: getattr(sys.modules.get(name), "__version__", "") for name in _LIBRARIES},
        "threads": torch.get_num_threads(),
    }
    switches = (
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cudnn.benchmark,
        devices.uses_tf32("mm"),
        devices.uses_tf32("convolution"),
    )
    facts |= {k: "on" if v else "off" for k, v in zip(TORCH_SWITCHES, switches, strict=True)}
    return {name: str(value) for name, value in facts.items() if value}
