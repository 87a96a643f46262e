"""Runs one of the config's commands, which the server's time limit and log then cover."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from ..wire import watching
from ..wire.events import CommandEnded
from ..wire.jobs import RunCommand
from ..wire.switches import IN_WORKER
from .event_log import EventLog


def run_command(job: RunCommand, events: EventLog) -> None:
    variables = {name: value for name, value in os.environ.items() if name != IN_WORKER}
    variables |= watching.variables(Path(job.folder), Path(job.root), variables)
    # Its `python` is the one whose torch is under test.
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    events.send(CommandEnded(subprocess.call(job.command, shell=True, cwd=job.root, env=variables)))
