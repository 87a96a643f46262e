"""The folder of compiled kernels, calibrated weights and durations that a run may reuse.

A run locks one folder, named for its scope and toolchain, so runs never write to each other's.
On the way out it lists each file with a checksum. The next run deletes whatever does not match
that list, so a damaged or half-written file costs a compile and never changes a status.
"""

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, write_atomically
from accuracy_bot.runner.request import MAIN_SCOPE

MANIFEST = "manifest.json"
DURATIONS = "durations.json"
TRITON_GROUP = "__grp__"
# What was written this close to a worker's death may be incomplete.
SUSPECT_SECONDS = 2.0
Manifest = dict[str, list[int]]


class Cache:
    def __init__(self, root: Path, scope: str, toolchain: str, limit_bytes: int) -> None:
        self._root, self._limit = root.resolve() / "kernels", limit_bytes
        self._deaths: list[float] = []
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            self.folder, self._lock = self._first_free(f"{scope}-{toolchain}")
            main = self._root / f"{MAIN_SCOPE}-{toolchain}-0"
            if not self.folder.exists() and main.is_dir():
                # A copy needs no lock, since it is checked like any other folder.
                with contextlib.suppress(OSError):
                    shutil.copytree(main, self.folder, symlinks=True)
            self.folder.mkdir(exist_ok=True)
            self._verified = _drop_damaged(self.folder)
            _keep_groups_inside(self.folder, self._verified)
        except OSError as error:
            raise InputError(
                f"--cache-dir {root}: {error.strerror}. Choose a folder that can be written."
            ) from None
        self._opened = time.time()
        # The CPU seconds of each case when it was last measured in full.
        self.durations: dict[str, float] = _mapping_in(self.folder / DURATIONS)

    def note_death(self) -> None:
        self._deaths.append(time.time())

    def close(self) -> None:
        with self._lock, contextlib.suppress(OSError, InputError):
            write_atomically(self.folder / DURATIONS, json.dumps(self.durations))
            write_atomically(self.folder / MANIFEST, json.dumps(self._seal()))
            self._evict()

    def _first_free(self, prefix: str) -> tuple[Path, IO[bytes]]:
        folders = (self._root / f"{prefix}-{number}" for number in itertools.count())
        return next((folder, lock) for folder in folders if (lock := _try_lock(folder)))

    def _seal(self) -> Manifest:
        manifest = {}
        for name, path in _files(self.folder):
            written = path.stat().st_mtime
            if name in self._verified and written < self._opened:
                manifest[name] = self._verified[name]
            elif _is_unfinished_header(path):
                continue
            elif not any(abs(written - death) < SUSPECT_SECONDS for death in self._deaths):
                manifest[name] = _checksum(path)
        return manifest

    def _evict(self) -> None:
        """Delete whole folders, least recently used first, until the rest fit."""
        folders = sorted(filter(Path.is_dir, self._root.iterdir()), key=_last_used)
        sizes = {folder: _size(folder) for folder in folders}
        for folder in folders:
            if sum(sizes.values()) <= self._limit:
                return
            if lock := contextlib.nullcontext() if folder == self.folder else _try_lock(folder):
                with lock:
                    shutil.rmtree(folder, ignore_errors=True)
                del sizes[folder]


def _try_lock(folder: Path) -> IO[bytes] | None:
    lock = folder.with_name(f"{folder.name}.lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _is_unfinished_header(path: Path) -> bool:
    """g++ opens a precompiled header long before it fills it, and signs it last.

    Inductor would never build it again, and every kernel would parse the headers anew.
    """
    if path.suffix != ".gch":
        return False
    with path.open("rb") as file:
        return file.read(8) in (b"", b"gpcWrite")


def _drop_damaged(folder: Path) -> Manifest:
    listed = _mapping_in(folder / MANIFEST)
    verified = {}
    for name, path in _files(folder):
        if path.is_file() and not path.is_symlink() and listed.get(name) == _checksum(path):
            verified[name] = listed[name]
        else:
            path.unlink()
    return verified


def _keep_groups_inside(folder: Path, verified: Manifest) -> None:
    """Triton lists a kernel's files by absolute path, which in a copy leads to the original's."""
    for name in [each for each in verified if Path(each).name.startswith(TRITON_GROUP)]:
        group = folder / name
        if text := _group_of_neighbours(group):
            if text != group.read_text("utf-8"):
                group.write_text(text, "utf-8")
                verified[name] = _checksum(group)
        else:
            group.unlink()
            del verified[name]


def _group_of_neighbours(group: Path) -> str | None:
    """None unless every file that it lists lies beside it."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        listed = json.loads(group.read_bytes())
        paths = {
            key: group.with_name(Path(path).name)
            for key, path in dict(listed["child_paths"]).items()
        }
        if all(map(Path.is_file, paths.values())):
            return json.dumps(listed | {"child_paths": paths}, default=str)
    return None


def _mapping_in(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if (name := str(path.relative_to(folder))) != MANIFEST:
                yield name, path


def _checksum(path: Path) -> list[int]:
    size = checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return [size, checksum]


def _size(folder: Path) -> int:
    size = 0
    for _, path in _files(folder):
        with contextlib.suppress(OSError):
            size += path.lstat().st_size
    return size


def _last_used(folder: Path) -> float:
    with contextlib.suppress(OSError):
        return (folder / MANIFEST).stat().st_mtime
    return 0.0
