"""Tells whether code is the same as it was, for caches and for resuming."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch


def of_files(paths: Iterable[Path], extra: str = "") -> str:
    digest = hashlib.sha256(extra.encode())
    for path in sorted(map(str, paths)):
        with contextlib.suppress(OSError):
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()[:24]


def of_toolchain() -> str:
    """All that a compiled kernel depends on besides its own source and flags."""
    include = Path(torch.__file__).parent / "include"
    # The thousands of headers in `ops` only declare functions.
    headers = [
        Path(folder, name)
        for folder, _, names in os.walk(include, followlinks=True)
        if not folder.endswith("/ops")
        for name in names
    ]
    compilers = (shutil.which(os.environ.get(*each)) for each in (("CXX", "g++"), ("CC", "gcc")))
    built = f"{torch.__version__} {torch.version.git_version} {sys.version}"
    return of_files([*headers, *(Path(path) for path in compilers if path)], built)


def loaded_files() -> list[str]:
    """Every Python file and shared library that this process has loaded."""
    modules = [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]
    files = {vars(module).get("__file__") for module in modules}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            if ".so" in line:
                files.add(line.split(maxsplit=5)[-1])
    return sorted(file for file in files if isinstance(file, str) and file.startswith("/"))


@contextlib.contextmanager
def watching_reads(files: set[str]) -> Iterator[None]:
    """Add to `files` each path that the block opens for reading, such as a checkpoint."""
    watching = True

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if watching and event == "open":
            path, _, flags = arguments
            if isinstance(path, str | os.PathLike) and not flags & (os.O_WRONLY | os.O_RDWR):
                files.add(os.path.abspath(path))  # noqa: PTH100

    sys.addaudithook(hook)
    try:
        yield
    finally:
        watching = False
