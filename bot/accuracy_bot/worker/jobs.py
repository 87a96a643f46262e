"""The kinds of job, and what the server does once so that no job has to."""

from __future__ import annotations

import contextlib
import importlib
import time
from collections.abc import Callable
from typing import Any

from ..wire import jobs
from ..wire.events import Done
from ..wire.sources import SOURCES
from . import command, device, preflight, protocol
from .event_log import EventLog, Stop
from .hooks import head_start
from .locate.kernel import cut_out_kernel
from .locate.module import bisect, find_module
from .locate.operator import find_operator

HANDLERS: dict[type, Callable[[Any, EventLog], None]] = {
    jobs.DescribeInstallation: preflight.describe_installation,
    jobs.CheckNames: preflight.check_names,
    jobs.Measure: protocol.measure,
    jobs.MeasureEnvelope: protocol.measure_envelope,
    jobs.Bisect: bisect,
    jobs.FindModule: find_module,
    jobs.FindOperator: find_operator,
    jobs.CutOutKernel: cut_out_kernel,
    jobs.RunCommand: command.run_command,
}


def run(job: jobs.Job, events_file: str) -> None:
    events = EventLog(events_file)
    with contextlib.suppress(Stop):
        HANDLERS[type(job)](job, events)
    events.send(Done(time.process_time()))


def preload() -> None:
    """Nothing here may start a device or a thread pool: neither survives a fork."""
    head_start.import_compiler()


def warm_up(what: str) -> None:
    # A failure is left for the jobs to meet, where it becomes a status.
    with contextlib.suppress(Exception):
        if what in ("cpu", *device.ACCELERATORS):
            head_start.prepare_inductor(is_for_cpu=what == "cpu")
        for source in SOURCES:
            if source.name == what and source.preload:
                importlib.import_module(source.preload)
