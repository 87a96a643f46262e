"""Starts the worker's fork server in the user's Python, and runs jobs in it."""

import contextlib
import itertools
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from accuracy_bot.records.errors import InputError
from accuracy_bot.runner import machine
from accuracy_bot.runner.children import kill_group
from accuracy_bot.runner.logs import masked_into
from accuracy_bot.wire import codec
from accuracy_bot.wire.control import Kill, Reply, Request, Start, Started, WarmUp
from accuracy_bot.wire.events import Event
from accuracy_bot.wire.jobs import Job
from accuracy_bot.wire.masking import Secrets

WORKER = Path(__file__).resolve().parent.parent / "worker" / "main.py"
STARTUP_SECONDS = 600
GRACE_SECONDS = 30
SomeEvent = TypeVar("SomeEvent")


class Closed(Exception):
    """The run is ending, so this job has no result."""


@dataclass(frozen=True)
class Finished:
    events: list[Event]
    # Negative for a signal, and None if the server itself died.
    code: int | None
    seconds: float
    timed_out: bool = False
    killed_for_memory: bool = False

    def of(self, kind: type[SomeEvent]) -> list[SomeEvent]:
        return [event for event in self.events if isinstance(event, kind)]

    def first(self, kind: type[SomeEvent]) -> SomeEvent | None:
        return next(iter(self.of(kind)), None)


class Server:
    """Safe to use from several threads. A server that dies is started again."""

    def __init__(self, python: str, scratch: Path, env: Mapping[str, str]) -> None:
        self._python, self._scratch, self._env = python, scratch, dict(env)
        self.log = scratch / "server.log"
        self._lock = threading.Lock()
        self._secrets = Secrets(env)
        self._ids = itertools.count()
        self._process: _Process | None = None
        self._warm_ups: list[WarmUp] = []
        self._closed = False

    def warm_up(self, what: str, env: Mapping[str, str]) -> None:
        """Have the server set `env`, then do something once for all later jobs."""
        request = WarmUp(what, dict(env))
        self._running().send(request)
        self._warm_ups.append(request)

    def run(
        self,
        job: Job,
        log: Path,
        timeout: float,
        env: Mapping[str, str],
        fresh: bool,
    ) -> Finished:
        """`fresh` starts a new interpreter, for variables that torch reads when imported."""
        process, job_id = self._running(), next(self._ids)
        job_file, events = self._scratch / f"{job_id}.json", self._scratch / f"{job_id}.events"
        pipe = self._scratch / f"{job_id}.output"
        kills = machine.out_of_memory_kills()
        with contextlib.ExitStack() as cleanup:
            try:
                job_file.write_text(codec.encode(job), encoding="utf-8")
                cleanup.enter_context(masked_into(log, pipe, self._secrets))
            except OSError as error:
                raise InputError(
                    f"{self._scratch}: {error.strerror}. Make room there, or set TMPDIR."
                ) from None
            replies = process.expect(job_id)
            process.send(Start(job_id, str(job_file), str(events), str(pipe), dict(env), fresh))
            pid = _receive(replies, STARTUP_SECONDS)
            started = time.monotonic()
            code = None if pid is None else _receive(replies, timeout)
            timed_out = code is None and not process.is_gone
            if timed_out:
                process.send(Kill(job_id))
                code = _receive(replies, GRACE_SECONDS)
            if code is None and pid is not None:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
        if self._closed:
            raise Closed
        for_memory = code == -signal.SIGKILL and machine.out_of_memory_kills() > kills
        return Finished(
            _read_events(events), code, time.monotonic() - started, timed_out, for_memory
        )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._process.stop()

    def _running(self) -> "_Process":
        with self._lock:
            if self._closed:
                raise Closed
            if self._process is None or self._process.is_gone:
                if self._process:
                    self._process.stop()
                self._process = _Process(self._python, self.log, self._env)
                for request in self._warm_ups:
                    self._process.send(request)
            return self._process


class _Process:
    def __init__(self, python: str, log: Path, env: Mapping[str, str]) -> None:
        self.is_gone = False
        self._has_forked = False
        self._replies: dict[int, queue.SimpleQueue[int | None]] = {}
        self._lock = threading.Lock()
        try:
            with log.open("ab") as errors:
                # Its own session keeps Ctrl-C from reaching it before it can clean up.
                self._popen = subprocess.Popen(
                    [python, str(WORKER), "serve"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=env,
                    start_new_session=True,
                )
        except OSError as error:
            raise InputError(
                f"--python {python}: {error.strerror}. Give the path of a Python that has torch."
            ) from None
        threading.Thread(target=self._listen, daemon=True).start()

    def expect(self, job_id: int) -> "queue.SimpleQueue[int | None]":
        """A queue that gets the job's process id and then its exit code, or None."""
        with self._lock:
            replies = self._replies[job_id] = queue.SimpleQueue()
            if self.is_gone:
                replies.put(None)
        return replies

    def send(self, request: Request) -> None:
        assert self._popen.stdin
        with self._lock, contextlib.suppress(OSError, ValueError):
            self._popen.stdin.write(codec.encode(request).encode() + b"\n")
            self._popen.stdin.flush()

    def stop(self) -> None:
        assert self._popen.stdin
        with self._lock, contextlib.suppress(OSError):
            self._popen.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(GRACE_SECONDS if self._has_forked else 0)
        kill_group(self._popen)

    def _listen(self) -> None:
        assert self._popen.stdout
        with self._popen.stdout as lines:
            for line in lines:
                # A wrapper script or sitecustomize may print before the server takes over.
                with contextlib.suppress(ValueError, KeyError):
                    reply = codec.decode(Reply, line)
                    self._has_forked = True
                    is_start = isinstance(reply, Started)
                    self._replies[reply.id].put(reply.pid if is_start else reply.code)
        with self._lock:
            self.is_gone = True
            for replies in self._replies.values():
                replies.put(None)


def _receive(replies: "queue.SimpleQueue[int | None]", seconds: float) -> int | None:
    with contextlib.suppress(queue.Empty):
        return replies.get(timeout=seconds)
    return None


def _read_events(path: Path) -> list[Event]:
    events = []
    with contextlib.suppress(OSError, ValueError):
        # A kill may have cut the last line short.
        for line in path.read_text(encoding="utf-8").splitlines():
            events.append(codec.decode(Event, line))
    path.unlink(missing_ok=True)
    return events
