"""The kinds of job, and what the server does once so that no job has to."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

from . import envelope, locate, private, probe, protocol
from .events import Events, Stop

KINDS = {
    "describe": probe.describe_installation,
    "check_names": probe.check_names,
    "measure": protocol.measure,
    "envelope": envelope.measure,
    "bisect": locate.bisect,
    "find_module": locate.find_module,
}


def run(job: dict[str, Any]) -> None:
    events = Events(job["events"])
    with contextlib.suppress(Stop):
        KINDS[job["kind"]](job, events)
    events.send("done", {})


def preload() -> None:
    """Nothing here may start a device or a thread pool: neither survives a fork."""
    private.preload()


def warm_up(what: str) -> None:
    # A failure is left for the jobs to meet, where it becomes a status.
    with contextlib.suppress(Exception):
        if what == "timm":
            importlib.import_module("timm.data")
        elif what == "cpu":
            private.warm_up_cpu()
