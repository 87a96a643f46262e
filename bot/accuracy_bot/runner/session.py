"""A checked plan, with the server, cache and devices to carry it out."""

import contextlib
import os
import shlex
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB
from accuracy_bot.records.results import Attempt, Scope
from accuracy_bot.runner import machine, preflight, watched
from accuracy_bot.runner.attempts import new_attempt, ran_out_of_memory, read_attempts
from accuracy_bot.runner.cache import Cache
from accuracy_bot.runner.checkout import Checkout
from accuracy_bot.runner.logs import tail
from accuracy_bot.runner.machine import Device
from accuracy_bot.runner.plan import Task, select
from accuracy_bot.runner.recipe import recipe_for
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.reuse import reusable, suffered_from_the_order
from accuracy_bot.runner.server import Finished, Server
from accuracy_bot.wire.events import CommandEnded, Done, FilesRead
from accuracy_bot.wire.jobs import Job, Measure, Recipe, RunCommand
from accuracy_bot.wire.sources import source_of
from accuracy_bot.wire.switches import PROCESS_ENVIRONMENT

_DEFAULT_ENV = {
    # Workers share cores, so a thread with nothing to do must sleep and not spin.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Huge pages cut the time that large tensors spend in page faults. Those of 4 MiB or more stay
    # out of the heap, where their gaps would be a tenth of the peak in training. So would the
    # crumbs that aligning a tensor leaves, if they were cached and kept gaps from joining.
    "GLIBC_TUNABLES": (
        f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={4 * MIB}"
        f":glibc.malloc.trim_threshold={64 * MIB}:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
    ),
}
_SERVER_ENV = {
    **PROCESS_ENVIRONMENT,
    # Lets an import ask whether there is a GPU without starting CUDA, which would not fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "PYTHONUNBUFFERED": "1",
}
_DETERMINISM_ENV = {"TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1", "TORCHINDUCTOR_DETERMINISTIC": "1"}
# Makes autotuning choose differently, so that a result that depends on its choice shows.
_SECOND_PROCESS_ENV = {"TORCHINDUCTOR_DISTORT_BENCHMARKING_RESULT": "inverse"}


@dataclass(frozen=True)
class Measured:
    attempts: list[Attempt]
    out_of_memory: bool = False
    # The files that the worker loaded, which tell whether a later run has the same code.
    files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Session:
    request: Request
    checkout: Checkout
    scope: Scope
    tasks: list[Task]
    installation: preflight.Installation
    slots: list[Device]
    server: Server
    cache: Cache
    scratch: Path
    logs: Path

    @property
    def commit(self) -> str | None:
        return self.request.commit or self.checkout.commit

    def measure(
        self, task: Task, device: Device, timeout: float | None = None, is_experiment: bool = False
    ) -> Measured:
        """An experiment has other settings than the case, so it leaves saved outputs alone."""
        if task.limits.skip:
            return Measured([new_attempt(task, self.commit, status="pass_due_to_skip")])
        if task.command:
            return self._watch(task, task.command, timeout)
        save, compare = (
            [str(outputs_file(folder, task))] if folder and not is_experiment else []
            for folder in (self.request.save_outputs, self.request.compare_outputs)
        )
        compared = dict.fromkeys(compare, "the saved outputs")
        job = Measure(self.recipe(task, device), task.settings.runs, tuple(save), compared)
        if main := None if is_experiment else reusable(task, self.request.baseline):
            hopeful = replace(job, known=main.call_hashes)
            measured = self._measure(task, device, hopeful, timeout, {}, main)
            if not any(map(suffered_from_the_order, measured.attempts)):
                return measured
        if not task.settings.determinism:
            return self._measure(task, device, job, timeout, {})
        shared = self.scratch / f"{uuid.uuid4().hex}.safetensors"
        first_job = replace(job, save_outputs=(str(shared),))
        first = self._measure(task, device, first_job, timeout, _DETERMINISM_ENV)
        if not all(a.complete and a.status != "not_bitwise_equivalent" for a in first.attempts):
            return first
        job = replace(job, compare_outputs={str(shared): "the first process's outputs"})
        second = self._measure(task, device, job, timeout, _DETERMINISM_ENV | _SECOND_PROCESS_ENV)
        shared.unlink(missing_ok=True)
        # Both processes count towards the case's duration.
        spent = first.attempts[0].seconds or 0
        attempts = [
            a.model_copy(update={"seconds": (a.seconds or 0) + spent}) for a in second.attempts
        ]
        return replace(second, attempts=attempts)

    def recipe(self, task: Task, device: Device) -> Recipe:
        """With this machine's paths, cache and share of the cores."""
        setup, workers = task.settings.setup, min(len(self.slots), len(self.tasks))
        return replace(
            recipe_for(task, device.id),
            model=self.checkout.locate(task.case.model),
            setup=str(self.checkout.find(setup)) if setup else None,
            cache=str(self.cache.folder),
            patience=min(Recipe.patience, self.request.timeout / 4),
            compile_threads=min(32, max(2, machine.cpu_count() // workers)),
        )

    def run_job(
        self,
        task: Task,
        job: Job,
        timeout: float | None,
        env: dict[str, str] | None = None,
    ) -> tuple[Finished, Path]:
        """Run any kind of job on a case, and return its log too. `env` needs a fresh process."""
        log = self._new_log(task)
        fresh = bool(env) or self.installation.needs_fresh
        timeout = min(timeout or self.request.timeout, self.request.timeout)
        finished = self.server.run(job, log, timeout, env or {}, fresh)
        if not finished.of(Done):
            self.cache.note_death()
        return finished, log

    def _measure(
        self,
        task: Task,
        device: Device,
        job: Measure,
        timeout: float | None,
        env: dict[str, str],
        main: Attempt | None = None,
    ) -> Measured:
        finished, log = self.run_job(task, job, timeout, env)
        if (done := finished.first(Done)) and not main:
            self.cache.durations[task.slug] = done.cpu_seconds
        name = f"{self.logs.name}/{log.name}"
        attempts = read_attempts(task, finished, self.commit, name, tail(log, MIB // 16), main)
        files = frozenset(path for event in finished.of(FilesRead) for path in event.paths)
        return Measured(attempts, ran_out_of_memory(finished), files)

    def _watch(self, task: Task, command: str, timeout: float | None) -> Measured:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        job = RunCommand(command, str(self.checkout.root), str(folder))
        finished, log = self.run_job(task, job, timeout)
        ended = finished.first(CommandEnded)
        failure = watched.how_it_failed(ended.code if ended else None)
        failure = "ran past --timeout" if finished.timed_out else failure
        in_shell = shlex.join(["sh", "-c", command])
        fields = watched.fields_for(watched.Inbox(folder).fresh(), in_shell, failure)
        fields |= {"log": f"{self.logs.name}/{log.name}", "seconds": finished.seconds}
        fields |= {"error": tail(log) or None} if failure else {}
        return Measured([new_attempt(task, self.commit, **fields)])

    def _new_log(self, task: Task) -> Path:
        log = self.logs / f"{task.slug}-{uuid.uuid4().hex[:6]}.log"
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            log.touch()
        except OSError as error:
            raise InputError(f"{self.logs}: {error.strerror}. Choose another --out.") from None
        return log


def outputs_file(folder: Path, task: Task) -> Path:
    return folder.resolve() / f"{task.slug}.safetensors"


@contextlib.contextmanager
def open_session(request: Request, logs: Path) -> Iterator[Session]:
    """Check all that can be checked, and on the way out leave no process behind."""
    checkout = replace(Checkout.here(request.config_path), aliases=request.aliases)
    selection = select(request, checkout)
    with contextlib.ExitStack() as cleanup:
        folder = tempfile.TemporaryDirectory(prefix="accuracy-bot-", ignore_cleanup_errors=True)
        scratch = Path(cleanup.enter_context(folder))
        env = {**_DEFAULT_ENV, **os.environ, **_SERVER_ENV}
        if request.import_paths:
            env["PYTHONPATH"] = os.pathsep.join(request.import_paths)
        server = Server(request.python, scratch, env)
        cleanup.callback(server.close)
        models = [each for each in selection.models if each not in request.config.commands]
        for source in dict.fromkeys(map(source_of, models)):
            server.warm_up(source.name, {})
        installation = preflight.inspect(server, request)
        device = installation.devices[0]
        target = request.target or request.config.target or device.name
        tasks = selection.tasks(request.config, device.kind, target)
        preflight.check_names(server, request, checkout, tasks)
        preflight.check_ranks(installation, tasks)
        _check_output_folders(request, tasks)
        cpus = machine.cpu_count()
        slots = machine.slots(installation.devices, request.jobs, cpus, machine.host_memory())
        limit = int(request.cache_gib * machine.GIB)
        cache = Cache(request.cache_dir, request.cache_scope, installation.toolchain, limit)
        cleanup.callback(cache.close)
        # Again, so that the workers are gone before the cache lists its files.
        cleanup.callback(server.close)
        server.warm_up(
            device.kind if any(task.settings.backend == "inductor" for task in tasks) else "",
            {
                "TORCHINDUCTOR_CACHE_DIR": str(cache.folder),
                "TRITON_CACHE_DIR": str(cache.folder / "triton"),
            },
        )
        yield Session(
            request,
            checkout,
            selection.scope,
            tasks,
            installation,
            slots,
            server,
            cache,
            scratch,
            logs.resolve(),
        )


def _check_output_folders(request: Request, tasks: list[Task]) -> None:
    if folder := request.compare_outputs:
        for task in tasks:
            if not (task.limits.skip or task.command) and not outputs_file(folder, task).is_file():
                raise InputError(
                    f"--compare-outputs {folder}: has nothing for {task.case.label}. "
                    "Run that case with --save-outputs first."
                )
    if folder := request.save_outputs:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--save-outputs {folder}: {error.strerror}. Give a folder.") from None
