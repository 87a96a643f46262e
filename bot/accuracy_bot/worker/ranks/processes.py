"""The ranks' processes, and whose fault it is when they stop answering."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import re
import signal
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from ..event_log import CallFailed, FactoryMistake, describe

# After one rank has failed, the others have this many seconds to show that they were first.
GRACE = 2.0
_NEIGHBOURS_FAULT = re.compile(r"Connection (closed|reset)|Broken pipe|[Tt]imed? ?out")


class Processes:
    """Forked before a device or a thread pool has started, and idle until they are asked."""

    def __init__(self, count: int, patience: float, servant: Callable[[int], Any]) -> None:
        self._patience, self._failure = patience, ""
        self._pipes: list[Connection] = []
        self._children: list[Any] = []
        context = multiprocessing.get_context("fork")
        for rank in range(count):
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            self._children.append(context.Process(target=self._serve, args=(theirs, servant(rank))))
            self._children[-1].start()
            theirs.close()

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of each rank's servant. After a failure, no rank is left."""
        if self._failure:
            raise CallFailed(self._failure)
        question, started = pickle.dumps((method, arguments)), time.monotonic()
        answers: dict[int, Any] = {}
        errors: dict[int, str] = {}
        silent = {pipe: rank for rank, pipe in enumerate(self._pipes)}
        for pipe, rank in list(silent.items()):
            try:
                pipe.send_bytes(question)
            except OSError:
                errors[silent.pop(pipe)] = self._death_of(rank)
        deadline = time.monotonic() + GRACE if errors else None
        while silent and (deadline is None or time.monotonic() < deadline):
            ready = wait(list(silent), 0.5)
            for pipe, rank in list(silent.items()):
                # Its compilers may hold its end of the pipe open.
                if pipe in ready or not (self._children[rank].is_alive() or pipe.poll()):
                    is_answer, value = self._receive(silent.pop(pipe), pipe in ready)
                    (answers if is_answer else errors)[rank] = value
                    latest = time.monotonic() + (self._patience if is_answer else GRACE)
                    deadline = min(deadline or latest, latest)
        if not (errors or silent):
            return [answers[rank] for rank in sorted(answers)]
        self._failure = self._cause(errors, list(silent.values()), time.monotonic() - started)
        self.close()
        raise CallFailed(self._failure)

    def close(self) -> None:
        for pipe, child in zip(self._pipes, self._children, strict=True):
            child.kill()
            child.join()
            pipe.close()

    def _cause(self, errors: dict[int, str], silent: list[int], seconds: float) -> str:
        # NCCL aborts a rank that has waited too long.
        has_waited = bool(silent) and seconds >= self._patience
        for rank, error in errors.items():
            if not (_NEIGHBOURS_FAULT.search(error) or (has_waited and "SIGABRT" in error)):
                return f"On rank {rank}: {error}"
        if silent:
            return f"Rank {silent[0]} stalled, and the others waited {self._patience:.0f} s for it."
        return "On rank {}: {}".format(*next(iter(errors.items())))

    def _receive(self, rank: int, is_ready: bool) -> tuple[bool, Any]:
        try:
            answer = pickle.loads(self._pipes[rank].recv_bytes()) if is_ready else None
        except (EOFError, OSError):
            answer = None
        return answer or (False, self._death_of(rank))

    def _death_of(self, rank: int) -> str:
        self._children[rank].join(GRACE)
        code = self._children[rank].exitcode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        return f"the process {how}."

    def _serve(self, pipe: Connection, servant: Any) -> None:
        for each in self._pipes:
            each.close()
        while True:
            try:
                question = pipe.recv_bytes()
            except EOFError:
                os._exit(0)
            try:
                method, arguments = pickle.loads(question)
                answer = pickle.dumps((True, getattr(servant, method)(*arguments)))
            except Exception as error:
                if not isinstance(error, FactoryMistake):
                    traceback.print_exc()
                answer = pickle.dumps((False, describe(error)))
            pipe.send_bytes(answer)
