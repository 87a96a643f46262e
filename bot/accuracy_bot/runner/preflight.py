"""Asks the user's Python what it has, and refuses a run that names what it has not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from accuracy_bot.records.config import MAX_CONFIG_BYTES
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.files import decode, read_bytes
from accuracy_bot.records.validation import locate
from accuracy_bot.records.yaml_text import parse_yaml
from accuracy_bot.runner.checkout import Checkout
from accuracy_bot.runner.logs import tail
from accuracy_bot.runner.machine import Device
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.request import Request
from accuracy_bot.runner.server import STARTUP_SECONDS, Finished, Server
from accuracy_bot.wire.events import Installed, NamesChecked, Problem
from accuracy_bot.wire.jobs import CheckNames, DescribeInstallation, Job
from accuracy_bot.wire.sources import source_of

MAX_PROBLEMS_SHOWN = 10
OLDEST_TORCH = (2, 6)


class Unusable(InputError):
    """Nothing can be measured with this torch, or on this device."""

    def __init__(self, part: Literal["torch", "device"], problem: str, fix: str) -> None:
        super().__init__(f"{problem.rstrip('.')}. {fix}")
        self.part, self.problem, self.fix = part, f"{problem.rstrip('.')}.", fix


@dataclass(frozen=True)
class Installation:
    devices: list[Device]
    toolchain: str
    # Importing torch or timm started the device, so a forked process cannot use it.
    needs_fresh: bool


def inspect(server: Server, request: Request) -> Installation:
    job = DescribeInstallation(request.device or request.config.device)
    needs_fresh = False
    found = _probe(server, job, fresh=False).first(Installed)
    if found is None:
        needs_fresh, found = True, _probe(server, job, fresh=True).first(Installed)
    if found is None:
        reason = _last_line(server)
        # A broken driver can list a device, and fail only when it is used.
        if job.device != "cpu" and _works_on_cpu(server):
            raise _unusable_device(request, f"cannot use it: {reason}")
        fix = "Install torch and timm there" if "No module named" in reason else "Fix that error"
        raise Unusable(
            "torch",
            f"{request.python} could not load torch: {reason}",
            f"{fix}, or point --python at an environment where torch works.",
        )
    _check_version(request.python, found.torch_version)
    if not found.devices:
        raise _unusable_device(request, f"sees no such device: {found.absence}")
    devices = [Device(each.id, each.name, each.memory) for each in found.devices]
    return Installation(devices, found.toolchain, needs_fresh)


def check_names(
    server: Server, request: Request, checkout: Checkout, tasks: Sequence[Task]
) -> None:
    tasks = [task for task in tasks if not (task.limits.skip or task.command)]
    for model in {task.case.model for task in tasks}:
        checkout.locate(model)
    problems = []
    for setup in dict.fromkeys(task.settings.setup for task in tasks):
        job = _names([task for task in tasks if task.settings.setup == setup], request)
        job = replace(job, models=tuple(checkout.aliases.get(each, each) for each in job.models))
        path = str(checkout.find(setup)) if setup else None
        found = _probe(server, job).first(NamesChecked)
        # The setup file is run only if it has to explain a name: a crash in it is a case's status.
        if path and found and found.problems:
            found = _probe(server, replace(job, setup=path)).first(NamesChecked)
        if found is None:
            raise InputError(f"{setup or request.python}: crashed: {_last_line(server)}")
        problems += [_explain(problem, request) for problem in found.problems]
    if problems:
        raise InputError("\n".join(list(dict.fromkeys(problems))[:MAX_PROBLEMS_SHOWN]))


def check_ranks(installation: Installation, tasks: Sequence[Task]) -> None:
    """NCCL needs a GPU for each rank."""
    devices = installation.devices
    for task in tasks if devices[0].kind != "cpu" else ():
        if task.has_ranks and not task.limits.skip and task.settings.ranks > len(devices):
            raise InputError(
                f"{task.case.label}: its {task.settings.ranks} ranks need a GPU each, and this run "
                f"has {len(devices)}. Lower `ranks`, skip it on this target, or use --device cpu."
            )


def _works_on_cpu(server: Server) -> bool:
    return _probe(server, DescribeInstallation("cpu"), fresh=True).first(Installed) is not None


def _check_version(python: str, version: str) -> None:
    release = re.match(r"(\d+)\.(\d+)", version)
    if release and (int(release[1]), int(release[2])) < OLDEST_TORCH:
        raise Unusable(
            "torch",
            f"{python} has torch {version}",
            "Install torch {}.{} or newer, or point --python at one.".format(*OLDEST_TORCH),
        )


def _unusable_device(request: Request, problem: str) -> Unusable:
    named = f"--device {request.device}" if request.device else "This machine's GPU"
    fix = "or use --device cpu"
    if request.device is None and request.config.device:
        named = f"device: {request.config.device}"
        fix = "change `device` in the config, or use --device cpu for this run"
        if path := request.config_path:
            line = parse_yaml(_config_text(path), str(path)).line_of(["device"])
            named = f"{locate(str(path), [], line)}, {named}"
    return Unusable(
        "device",
        f"{named}: the torch in {request.python} {problem}",
        f"Check the driver and the torch build, {fix}.",
    )


def _config_text(path: Path) -> str:
    return decode(read_bytes(path, MAX_CONFIG_BYTES), str(path))


def _names(tasks: Sequence[Task], request: Request) -> CheckNames:
    models = [task.case.model for task in tasks]
    # A misspelt override would otherwise do nothing, in silence.
    overridden = {override.model for override in request.config.overrides}
    in_use = set(map(source_of, models))
    models += sorted(m for m in overridden - {*request.config.names} if source_of(m) in in_use)
    return CheckNames(
        models=tuple(dict.fromkeys(models)),
        pretrained=tuple(t.case.model for t in tasks if t.settings.weights == "pretrained"),
        backends=tuple(sorted({task.settings.backend for task in tasks})),
        options=tuple(sorted({name for task in tasks for name in task.settings.inductor_options})),
        quantizes=any(task.settings.quantize for task in tasks),
        precompiles=any(task.settings.via == "aot_precompile" for task in tasks),
    )


def _probe(server: Server, job: Job, fresh: bool = False) -> Finished:
    return server.run(job, server.log, STARTUP_SECONDS, {}, fresh)


def _last_line(server: Server) -> str:
    return tail(server.log).rpartition("\n")[2] or "it exited without a message"


def _explain(problem: Problem, request: Request) -> str:
    if problem.name is None:
        return problem.message
    hint = "" if problem.choices is None else did_you_mean(problem.name, problem.choices)
    return f"{_place(problem.name, request)}{problem.message} {hint}".rstrip()


def _place(name: str, request: Request) -> str:
    """The config line that has this name, unless it came from the command line."""
    forced = request.forced
    if request.config_path is None or name in (*request.models, *forced.inductor_options):
        return ""
    text = _config_text(request.config_path)
    pattern = rf"^[^#]*(?<![\w.]){re.escape(name)}(?![\w.])"
    lines = [number for number, line in enumerate(text.splitlines(), 1) if re.match(pattern, line)]
    return f"{request.config_path}, line {lines[0]}: " if lines else ""
