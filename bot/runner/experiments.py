"""Runs variations of one failing case, within a time budget."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from bot.judge.status import SUPERSEDED, Assessment, assess
from bot.runner.machine import Device
from bot.runner.plan import Task
from bot.runner.pool import in_slots
from bot.runner.session import Session

Result = TypeVar("Result")


class Lab:
    """An experiment that runs out of time or memory gives None."""

    def __init__(self, session: Session, task: Task, budget: float) -> None:
        self._session = session
        self.task = variant(task, runs=1, determinism=False)
        self._deadline = time.monotonic() + budget

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def measure(self, changes: Mapping[str, dict[str, Any]]) -> dict[str, Assessment | None]:
        """Measure the case under each named change of settings."""

        def measure_one(change: dict[str, Any], device: Device) -> Assessment | None:
            task = variant(self.task, **change)
            judged = assess(self._session.measure(task, device, self.seconds_left).attempts[0])
            return None if judged.status in SUPERSEDED else judged

        return self._in_parallel(changes, measure_one)

    def ask(self, jobs: Mapping[str, tuple[dict[str, Any], dict[str, Any]]]) -> dict[str, Any]:
        """Run each named job under its change of settings, and return its answer."""

        def ask_one(request: tuple[dict[str, Any], dict[str, Any]], device: Device) -> Any:
            job, change = request
            job = job | {"scratch": str(self._session.scratch)}
            task = variant(self.task, **change)
            finished, _ = self._session.run_job(task, device, job, self.seconds_left)
            return next(iter(finished.all("answer")), None)

        return self._in_parallel(jobs, ask_one)

    def _in_parallel(
        self, work: Mapping[str, Any], do: Callable[[Any, Device], Result | None]
    ) -> dict[str, Result | None]:
        def in_time(name: str, device: Device) -> Result | None:
            return do(work[name], device) if self.seconds_left > 1 else None

        finished = dict(in_slots(self._session.slots, list(work), in_time))
        return {name: finished[name] for name in work}


def variant(task: Task, **change: Any) -> Task:
    case = task.case.model_copy(update={"dtype": change.get("dtype", task.case.dtype)})
    return replace(task, case=case, settings=task.settings.model_copy(update=change))
