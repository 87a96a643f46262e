"""What a job tells the runner. Each event is written at once, so it outlives a crash."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import textwrap
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..wire import codec
from ..wire.events import Event, Raised, Stage, Step
from ..wire.machine_faults import MachineFault, fault_in
from ..wire.masking import Secrets
from ..wire.watching import GraphNews

MAX_ERROR_CHARACTERS = 4000
_OUT_OF_MEMORY = re.compile(
    r"out.?of.?(device.|host.)?memory|can't allocate memory|alloc(ation)?_?failed|bad_alloc", re.I
)
_DOWNLOADERS = ("huggingface_hub", "httpx", "httpcore", "requests", "urllib", "safetensors")


class Stop(Exception):
    """The job cannot go on, and has sent the reason."""


class FactoryMistake(Exception):
    """The user's factory is wrong, which says nothing about the compiler."""


class WeightsUnavailable(Exception):
    """Pretrained weights could not be fetched, which says nothing about the compiler."""


class NothingCompiled(RuntimeError):
    """Dynamo captured no graph at all."""

    def __init__(self, reason: str, guess: str) -> None:
        self.reason = dynamos_words(reason)
        opening = "torch.compile captured no graph, so eager would be compared with itself"
        super().__init__(f"{opening}{self.reason}." if reason else f"{opening}. {guess}")


class CallFailed(Exception):
    """Says which of several calls raised."""


class EventLog:
    def __init__(self, path: str | None) -> None:
        """A standalone script has no runner to tell, and gives no path."""
        self._path = path
        # A folder that the runner removes, even if the job is killed.
        self.scratch = Path(path).parent if path else None
        self.seconds: dict[str, float] = {}

    def send(self, event: Event | GraphNews) -> None:
        if self._path:
            event = Secrets(os.environ).mask_message(event)
            with Path(self._path).open("a", encoding="utf-8") as file:
                file.write(codec.encode(event) + "\n")

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.send(Stage(name))
        if self._path:
            print(f"[accuracy-bot] {name}", flush=True)
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.monotonic() - started

    @contextlib.contextmanager
    def step(self, step: Step) -> Iterator[None]:
        """End the job, and say where, if the block raises."""
        try:
            yield
        except Stop:
            raise
        except Exception as error:
            # The runner masks the log, but cannot know a variable that a setup file has set.
            sys.stderr.write(Secrets(os.environ).mask(traceback.format_exc()))
            reason = error.reason if isinstance(error, NothingCompiled) else None
            kinds = isinstance(error, WeightsUnavailable), reason
            step = "build" if isinstance(error, FactoryMistake) else step
            raised = Raised(step, describe(error), is_out_of_memory(error), *kinds)
            self.send(replace(raised, machine_fault=machine_fault(error)))
            raise Stop from error


def describe(error: BaseException) -> str:
    is_ours = isinstance(error, FactoryMistake | CallFailed)
    text = str(error) if is_ours else f"{type(error).__name__}: {error}"
    text = Secrets(os.environ).mask(text).strip()[:MAX_ERROR_CHARACTERS]
    return text.encode(errors="replace").decode()


def opening_of(error: BaseException) -> str:
    return textwrap.shorten(describe(error).partition("\n")[0], 300, placeholder=" ...")


def dynamos_words(reason: str) -> str:
    return reason and f". Dynamo says: {reason.rstrip('.')}"


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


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


def machine_fault(error: BaseException) -> MachineFault | None:
    return fault_in("\n".join(map(str, causes(error))))


def is_failed_download(error: BaseException) -> bool:
    return any(
        isinstance(cause, OSError) or type(cause).__module__.startswith(_DOWNLOADERS)
        for cause in causes(error)
    )
