"""Finds the devices, and checks every name in a run before any time is spent on it."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import torch

from ..wire.events import FoundDevice, Installed, NamesChecked, Problem
from ..wire.jobs import CheckNames, DescribeInstallation
from ..wire.sources import source_of
from . import device as devices
from . import environment, fingerprint
from .event_log import EventLog, describe
from .hooks import torch_internals
from .runs import quantized
from .sources import source_for


def describe_installation(job: DescribeInstallation, events: EventLog) -> None:
    kind, _, index = (job.device or devices.best()).partition(":")
    indices = [i for i in range(devices.count(kind)) if index in ("", str(i))]
    found = [torch.device(kind) if kind == "cpu" else torch.device(kind, i) for i in indices]
    for device in found[:1]:
        # Raises if the device cannot be used after a fork.
        devices.select(device)
        torch.zeros(1, device=device)
    described = (FoundDevice(str(each), devices.name(each), devices.memory(each)) for each in found)
    absence = "" if found else devices.why_none(kind)
    version = str(torch.__version__)
    events.send(Installed(tuple(described), fingerprint.of_toolchain(), version, absence))


def check_names(job: CheckNames, events: EventLog) -> None:
    try:
        if job.setup:
            environment.run_file(job.setup)
    except Exception as error:
        problems = [Problem(f"{job.setup}: {describe(error)}. Fix the setup file.")]
    else:
        problems = [*_unknown_names(job), *_model_problems(job), *_missing_packages(job)]
    events.send(NamesChecked(tuple(problems)))


def _unknown_names(job: CheckNames) -> Iterator[Problem]:
    for noun, names, known in (
        ("backend", job.backends, torch_internals.backend_names),
        ("Inductor option", job.options, torch_internals.inductor_option_names),
    ):
        for name in names:
            if name not in (choices := known()):
                yield Problem(f"unknown {noun} {name!r}.", name, tuple(choices))


def _model_problems(job: CheckNames) -> Iterator[Problem]:
    for name in job.models:
        try:
            source = source_for(name)
        except Exception as error:
            listed = source_of(name)
            reason = f"{sys.executable} could not load {listed.name}: {describe(error)}."
            yield Problem(f"{reason} Install {listed.needs}.")
        else:
            yield from source.problems(name, name in job.pretrained)


def _missing_packages(job: CheckNames) -> Iterator[Problem]:
    if job.precompiles and not torch_internals.can_precompile():
        reason = f"torch {torch.__version__} is too old for `via: aot_precompile`."
        yield Problem(f"{reason} Install torch 2.11 or newer.")
    try:
        if job.quantizes:
            quantized.configs()
    except Exception as error:
        reason = f"{sys.executable} could not load torchao for `quantize`: {describe(error)}."
        yield Problem(f"{reason} Install it with `pip install --upgrade torchao`.")
