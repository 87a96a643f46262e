"""What a job tells the runner. Each event is written at once, so it outlives a crash."""

from __future__ import annotations

import contextlib
import json
import re
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAX_ERROR_CHARACTERS = 4000
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|_ALLOC_FAILED|bad_alloc", re.I)


class Stop(Exception):
    """The job cannot go on, and has sent the reason."""


class Events:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self.seconds: dict[str, float] = {}

    def send(self, kind: str, data: dict[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, data]) + "\n")

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.send("stage", {"name": name})
        print(f"[accuracy-bot] {name}", flush=True)
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.monotonic() - started

    @contextlib.contextmanager
    def failing_as(self, status: str, when_out_of_memory: str | None = None) -> Iterator[None]:
        """End the job with `status` if the block raises."""
        try:
            yield
        except Stop:
            raise
        except Exception as error:
            traceback.print_exc()
            if when_out_of_memory and is_out_of_memory(error):
                status = when_out_of_memory
            self.send("attempt", {"status": status, "error": describe(error)})
            raise Stop from error


def describe(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}".strip()[:MAX_ERROR_CHARACTERS]
    return text.encode(errors="replace").decode()


def causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        type(cause).__name__.endswith("MemoryError") or _OUT_OF_MEMORY.search(str(cause)[:500])
        for cause in causes(error)
    )
