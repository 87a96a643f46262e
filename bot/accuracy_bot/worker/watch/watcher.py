"""Stands between Dynamo and its backend, and checks each graph on some of its calls.

A check runs in a thread of its own while the program waits, which keeps it out of the program's
grad mode, autocast, dispatch modes and saved-tensor hooks. It never compiles anything: a backward
pass that we compiled first could be compiled otherwise than for the program.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import multiprocessing.util
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from ...wire import policy
from ...wire.links import OF_GRAPHS
from ...wire.watching import FOLDER, GraphNews
from .. import device as devices
from .. import environment
from ..event_log import EventLog, opening_of
from ..hooks import dynamo_hooks, torch_internals
from ..hooks.dynamo_hooks import Graph, GraphRun
from ..hooks.inductor_hooks import Inductor
from ..inside import graph as links
from ..inside import replay
from ..inside.place import short_path
from . import admission

Result = TypeVar("Result")


class Watcher:
    def __init__(self) -> None:
        self.inductor, self.lock = Inductor(), threading.RLock()
        self._hooks = self.inductor.watching()
        self._hooks.__enter__()
        torch_internals.hide_no_graph()
        self._graphs: weakref.WeakSet[_Watched] = weakref.WeakSet()
        # Those with calls that have not been told of, or with a call that waits to be checked.
        self.owing: set[_Watched] = set()
        self._process: tuple[int, EventLog] | None = None
        atexit.register(self.catch_up, is_exiting=True)

    def compile(self, original: Any, output: Any, module: Any, *examples: Any) -> Any:
        watched, before = None, self.inductor.compiles
        with self.harmless("a compiled function"):
            file, name = dynamo_hooks.function_of(output)
            function = f"{short_path(file)[-300:]}:{name[:190]}".lstrip(":")
            watched = _Watched(self, function, Graph(output, module))
        compiled = original(output, module, *examples)
        backend = getattr(output.compiler_fn, "_compiler_name", None)
        # Torch itself uses the eager backend, for torch.cond and to export.
        if watched is None or backend in ("eager", "dynamo_normalization_capturing_compiler"):
            return compiled
        if backend != "inductor" and self.inductor.compiles == before:
            watched.problem = f"its backend, {str(backend or 'a function')[:100]}, is not Inductor"
        self._graphs.add(watched)

        @functools.wraps(compiled, assigned=())
        def call(*inputs: Any) -> Any:
            return watched.call(compiled, inputs)

        return call

    def catch_up(self, is_exiting: bool = False) -> None:
        """Check what waits, and have each graph checked on its next call again."""
        for each in list(self.owing):
            each.settle(is_exiting)
        for each in self._graphs:
            each.start_again()

    def send(self, news: GraphNews) -> None:
        if self._process is None or self._process[0] != os.getpid():
            self._process = os.getpid(), EventLog(str(Path(os.environ[FOLDER], uuid.uuid4().hex)))
            # A child of multiprocessing leaves without a word to atexit.
            multiprocessing.util.Finalize(None, self.catch_up, (True,), exitpriority=0)
        self._process[1].send(news)

    @contextlib.contextmanager
    def harmless(self, function: str, graph: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            problem = f"the check raised {opening_of(error)}"
            with contextlib.suppress(Exception):
                self.send(GraphNews(function, graph or uuid.uuid4().hex, problem=problem))


class _Watched:
    def __init__(self, watcher: Watcher, function: str, graph: Graph) -> None:
        self._watcher, self._graph = watcher, graph
        self._news = GraphNews(function, uuid.uuid4().hex)
        self.problem: str | None = None
        self._untold = self._calls = 0
        self._next = 1
        self._backward: set[Any] | None = None
        # A copy of a call whose backward pass the program had not yet compiled.
        self._waiting: GraphRun | None = None
        self._device = torch.device("cpu")

    def start_again(self) -> None:
        self._calls, self._next = 0, 1

    def call(self, compiled: Any, inputs: tuple[Any, ...]) -> Any:
        self._calls += 1
        self._untold += 1
        self._watcher.owing.add(self)
        if self._calls < self._next and not (self._waiting and self._has_backward):
            return compiled(*inputs)
        news = None
        with self._watcher.lock, self._harmless():
            news = self._check_call(compiled, list(inputs))
        try:
            outputs = compiled(*inputs)
        except BaseException:
            # A check that raised too has done so for the program's own reason.
            if news and any(each.error for each in news.links):
                self._next, self._waiting = 0, None
            elif news:
                with self._harmless():
                    self._tell(news)
            raise
        with self._harmless():
            if news:
                self._tell(news)
        return outputs

    def settle(self, is_exiting: bool) -> None:
        run, self._waiting, news = self._waiting, None, self._news
        with self._watcher.lock, self._harmless():
            if run and self._has_backward:
                # Python starts no thread while it exits, and none is needed then.
                check = functools.partial(self._check, run)
                news = check() if is_exiting else _aside(check, self._device)
            elif run and any(each.compiled_bw for each in self._backward or ()):
                news = replace(news, problem="only a part of its backward pass ran")
            self._tell(news)
        self._watcher.owing.discard(self)

    @property
    def _has_backward(self) -> bool:
        return bool(self._backward) and all(each.compiled_bw for each in self._backward or ())

    def _check_call(self, compiled: Any, inputs: list[Any]) -> GraphNews:
        self._next, module = self._calls * policy.WATCH_INTERVAL_FACTOR, self._graph.module
        self._device = device = admission.device_of(module, inputs)
        facts = environment.describe(device)
        self._news = replace(self._news, device=device.type, environment=facts)
        if self._graph.is_frozen:
            self.problem = "freezing has folded its weights into it"
        problem = self.problem or admission.obstacle(module, inputs)
        if problem := problem or admission.lack_of_memory(module, inputs, device):
            self._waiting = None
            return replace(self._news, problem=problem)
        run = GraphRun.now(self._graph, inputs, compiled, device.type)
        given = torch_internals.tensors_in(inputs)
        trains = run.with_backward and any(each.requires_grad for each in given)
        self._waiting = None
        if trains and self._backward is None:
            inductor = self._watcher.inductor
            self._backward = _aside(lambda: replay.backward_passes(run, inductor, device), device)
        if trains and self._backward and not self._has_backward:
            copied = _aside(lambda: torch_internals.copies_of(inputs), device)
            self._waiting, run = replace(run, inputs=copied), replace(run, with_backward=False)
        return _aside(lambda: self._check(run), device)

    def _check(self, run: GraphRun) -> GraphNews:
        with torch_internals.no_warnings():
            inductor = self._watcher.inductor
            found = tuple(links.check(each, run, inductor, self._device) for each in OF_GRAPHS)
        return replace(self._news, links=found)

    def _tell(self, news: GraphNews) -> None:
        calls, self._untold = self._untold, 0
        self._watcher.send(replace(news, calls=calls, awaits_backward=self._waiting is not None))

    def _harmless(self) -> Any:
        return self._watcher.harmless(self._news.function, self._news.graph)


def _aside(work: Callable[[], Result], device: torch.device) -> Result:
    """A signal's exception waits for the work, which has patches to take back."""
    results: list[Result] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        try:
            devices.select(device)
            results.append(work())
            devices.synchronize(device)
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    devices.synchronize(device)
    threading.Thread(target=run, daemon=True).start()
    try:
        done.wait()
    finally:
        done.wait()
    if errors:
        raise errors[0]
    return results[0]


WATCHER = Watcher()
