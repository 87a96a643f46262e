"""Writes results as cases finish, and lets an interrupted run go on with the same code."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Collection
from pathlib import Path

from accuracy_bot import __version__
from accuracy_bot.judge.unchecked import machine_fault
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import write_atomically
from accuracy_bot.records.results import Attempt, Diagnosis, Results
from accuracy_bot.records.results_file import load_results, serialise, serialise_attempt
from accuracy_bot.runner.session import Measured, Session
from accuracy_bot.wire.masking import Secrets
from accuracy_bot.wire.sources import function_of

# Variables that can change what is compiled or how it runs.
_RELEVANT_VARIABLES = (
    *("TORCH", "PYTORCH", "TRITON", "TIMM", "ATEN", "CUDA", "CUBLAS", "CUDNN", "NVIDIA", "HIP"),
    *("ROC", "MIOPEN", "ZE_", "SYCL", "ONEDNN", "DNNL", "MKL", "OMP", "LD_", "CC", "CXX"),
    "PYTHONPATH",
)
Stamp = list[int] | None


class Journal:
    def __init__(self, out: Path, session: Session, start: Results) -> None:
        self.results = start
        self._out, self._state = out, session.logs / "unfinished.json"
        self._key = _key(session, start)
        self._started = time.time_ns()
        self._ignored = (
            "/proc/",
            "/sys/",
            "/dev/",
            str(session.cache.folder),
            str(session.scratch),
        )
        self._files = {path: _stamp(path) for path in _named_files(session)}
        self._lines: list[str] = []

    @property
    def files(self) -> Collection[str]:
        """Those that the run has depended on so far."""
        return self._files.keys()

    def begin(self, resume: bool) -> None:
        """Write the plan, with what an interrupted run of the same code had finished."""
        self._extend(self._finished_earlier() if resume else [])

    def add(self, measured: Measured) -> None:
        for path in measured.files - self._files.keys():
            if not path.startswith(self._ignored) and "__pycache__" not in path:
                stamp = _stamp(path)
                # A file that was edited during the run matches nothing later.
                self._files[path] = [] if stamp and stamp[1] > self._started else stamp
        self._extend(measured.attempts)

    def add_diagnosis(self, diagnosis: Diagnosis) -> None:
        diagnoses = [*self.results.diagnoses, diagnosis]
        self.results = self.results.model_copy(update={"diagnoses": diagnoses})
        self._extend([])

    def finish(self) -> Results:
        self._state.unlink(missing_ok=True)
        return self.results

    def _extend(self, attempts: list[Attempt]) -> None:
        attempts_so_far = [*self.results.attempts, *attempts]
        self.results = self.results.model_copy(update={"attempts": attempts_so_far})
        self._lines += map(serialise_attempt, attempts)
        state = {"key": self._key, "files": self._files, "ids": [a.id for a in attempts_so_far]}
        # A path that holds a secret then names no file, so such a run starts again.
        write_atomically(self._state, Secrets(os.environ).mask(json.dumps(state)))
        write_atomically(self._out, serialise(self.results, self._lines))

    def _finished_earlier(self) -> list[Attempt]:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, InputError):
            state = json.loads(self._state.read_bytes())
            files, ids = dict(state["files"]), set(state["ids"])
            if state["key"] == self._key and all(_stamp(p) == stamp for p, stamp in files.items()):
                earlier = load_results(self._out).attempts
                self._files = files
                return [
                    each
                    for each in earlier
                    if each.id in ids and not (each.weights_unavailable or machine_fault(each))
                    # Nothing tells which files a command has read.
                    if not each.watched
                ]
        return []


def _key(session: Session, start: Results) -> str:
    request = session.request
    variables = sorted(v for v in os.environ.items() if v[0].startswith(_RELEVANT_VARIABLES))
    parts = (
        *(__version__, request.python, session.installation, variables, start, session.tasks),
        *(request.shard, request.timeout, request.save_outputs, request.compare_outputs),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _named_files(session: Session) -> set[str]:
    tasks = [task for task in session.tasks if not task.limits.skip]
    names = {task.settings.setup for task in tasks}
    names |= {named[0] for task in tasks if (named := function_of(task.case.model))}
    return {str(session.checkout.find(name)) for name in names if name}


def _stamp(path: str) -> Stamp:
    with contextlib.suppress(OSError):
        status = Path(path).stat()
        return [status.st_size, status.st_ctime_ns]
    return None
