"""What a standalone script runs: the protocol itself, and then a look for one symptom."""

from __future__ import annotations

from ..wire import codec
from ..wire.jobs import Reproduce
from . import protocol
from .checks import symptom
from .event_log import EventLog, Stop


def main(job_text: str) -> int:
    """1 while the failure is there, 0 once it has gone, and 2 if eager does not run."""
    job: Reproduce = codec.decode(Reproduce, job_text)
    try:
        case = protocol.prepare(job.recipe, EventLog(None))
    except Stop:
        print(
            "The model does not build, or does not run repeatably in eager. Nothing was compared."
        )
        return 2
    is_shown, seen = symptom.look_for(job.symptom, case)
    print(seen)
    return int(is_shown)
