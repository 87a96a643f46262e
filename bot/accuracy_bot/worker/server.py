"""Imports torch once, then forks a process for each job and cleans up after it.

Requests arrive on standard input and replies leave on standard output, one JSON object a line.
When standard input closes, which also happens if the runner is killed, every job is killed.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import os
import select
import signal
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from ..wire import codec
from ..wire.control import Exited, Kill, Reply, Request, Start, Started, WarmUp
from ..wire.jobs import Job

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def serve() -> NoReturn:
    server = _Server()
    try:
        gc.disable()
        from . import jobs

        jobs.preload()
        server.loop()
    except BaseException:
        traceback.print_exc()
    finally:
        server.kill_everything()
        sys.stderr.flush()
        os._exit(0)


def work(job_file: str, events_file: str) -> NoReturn:
    code = 1
    try:
        faulthandler.enable()
        # Tracing makes millions of objects, which the collector would scan again and again.
        # Each trial collects once when it is done.
        gc.disable()
        # Only the server needs this. With it, tracing loads NVML again for each tensor.
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
        from . import jobs

        jobs.run(codec.decode(Job, Path(job_file).read_bytes()), events_file)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


class _Server:
    def __init__(self) -> None:
        self._requests, self._replies = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._jobs: dict[int, int] = {}
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        # A process that a job detaches from itself becomes our child, so we can still find it.
        _prctl(PR_SET_CHILD_SUBREAPER, 1)

    def loop(self) -> None:
        signal.set_wakeup_fd(self._wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        unread = b""
        while True:
            readable, _, _ = select.select([self._requests, self._woken], [], [])
            if self._woken in readable:
                os.read(self._woken, 4096)
                self._reap()
            if self._requests in readable:
                received = os.read(self._requests, 65536)
                if not received:
                    return
                *lines, unread = (unread + received).split(b"\n")
                for line in lines:
                    self._handle(codec.decode(Request, line))

    def kill_everything(self) -> None:
        for pid in self._jobs:
            _kill_group(pid)
        with contextlib.suppress(ChildProcessError):
            while True:
                for pid in _children():
                    with contextlib.suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
                os.wait()

    def _handle(self, request: Request) -> None:
        if isinstance(request, Kill):
            for pid, job in self._jobs.items():
                if job == request.id:
                    _kill_group(pid)
        elif isinstance(request, WarmUp):
            from . import jobs

            os.environ.update(request.env)
            jobs.warm_up(request.what)
        else:
            sys.stdout.flush()
            gc.freeze()
            pid = os.fork()
            if pid == 0:
                self._become_job(request)
            self._jobs[pid] = request.id
            self._reply(Started(request.id, pid))

    def _become_job(self, request: Start) -> NoReturn:
        try:
            os.setsid()
            _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for descriptor in (self._requests, self._replies, self._woken, self._wake):
                os.close(descriptor)
            log = os.open(request.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.environ.update(request.env)
            files = (request.job_file, request.events_file)
            if request.fresh:
                os.execv(sys.executable, [sys.executable, sys.argv[0], "work", *files])
            work(*files)
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if pid in self._jobs:
                    _kill_group(pid)
                    self._reply(Exited(self._jobs.pop(pid), os.waitstatus_to_exitcode(status)))

    def _reply(self, reply: Reply) -> None:
        os.write(self._replies, codec.encode(reply).encode() + b"\n")


def _kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)
