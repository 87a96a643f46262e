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


# CPython keeps frames in 16 KiB chunks, and maps and unmaps one whenever a call crosses the end of
# the last, which tracing does all the time. A frame just over 2 MiB gets a chunk of twice that,
# and every deeper frame fits in the rest.
run.__code__ = run.__code__.replace(co_stacksize=2**18)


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
