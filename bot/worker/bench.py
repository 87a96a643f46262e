"""A built model, and what its compiled results are compared with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from . import device as devices
from . import figures, snapshot
from .events import Events
from .snapshot import Snapshot
from .subject import Subject
from .trial import Role, Trial


@dataclass
class Bench:
    job: dict[str, Any]
    events: Events
    device: torch.device
    subject: Subject
    # Inputs and buffers before any run.
    initial: Snapshot
    eager: list[Snapshot]
    reference: list[Snapshot] | None = None

    def trial(self, role: Role, **changed: Any) -> Trial:
        devices.release_memory(self.device)
        return Trial(self.subject, self.job["settings"] | changed, self.device, role)

    def rows(self, compiled: list[Snapshot], call: int = -1) -> list[figures.Row]:
        eager, result = self.eager[call], compiled[call]
        # Inference also checks inputs and buffers, but only those that something changed.
        untouched = {
            name
            for name, value in self.initial.items()
            if all(snapshot.identical(value, side.get(name)) for side in (eager, result))
        }
        eager, result = (
            {name: value for name, value in side.items() if name not in untouched}
            for side in (eager, result)
        )
        return figures.compare(self.reference[call] if self.reference else None, eager, result)
