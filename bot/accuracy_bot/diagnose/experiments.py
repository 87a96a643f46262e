"""Runs variations of one failing case, within a time budget."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from accuracy_bot.judge.status import Assessment, assess
from accuracy_bot.judge.unchecked import Unchecked, machine_fault
from accuracy_bot.runner.machine import Device
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.pool import in_slots
from accuracy_bot.runner.session import Session
from accuracy_bot.wire.events import Answer
from accuracy_bot.wire.jobs import Job, Recipe
from accuracy_bot.wire.statuses import SUPERSEDED

Result = TypeVar("Result")
# A job, given the recipe, and the change of settings to run it under.
Question = tuple[Callable[[Recipe], Job], dict[str, Any]]


class Experimenter:
    """An experiment gives None if it runs out of time or memory, or the machine fails it."""

    def __init__(self, session: Session, task: Task, budget: float) -> None:
        self._session = session
        self.task = variant(task, runs=1, determinism=False)
        self._deadline = time.monotonic() + budget
        self.machine_faults: set[Unchecked] = set()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def measure(self, changes: Mapping[str, dict[str, Any]]) -> dict[str, Assessment | None]:
        """Measure the case under each named change of settings."""

        def measure_one(change: dict[str, Any], device: Device) -> Assessment | None:
            task = variant(self.task, **change)
            measured = self._session.measure(task, device, self.seconds_left, is_experiment=True)
            judged = assess(measured.attempts[0])
            if fault := machine_fault(judged.attempt):
                self.machine_faults.add(fault)
                return None
            return None if judged.status in SUPERSEDED else judged

        return self._in_parallel(changes, measure_one)

    def answers(self, questions: Mapping[str, Question]) -> dict[str, Answer | None]:
        def answer(question: Question, device: Device) -> Answer | None:
            job_for, change = question
            task = variant(self.task, **change)
            job = job_for(self._session.recipe(task, device))
            finished, _ = self._session.run_job(task, job, self.seconds_left)
            return next((event for event in finished.events if isinstance(event, Answer)), None)

        return self._in_parallel(questions, answer)

    def _in_parallel(
        self, work: Mapping[str, Any], do: Callable[[Any, Device], Result | None]
    ) -> dict[str, Result | None]:
        def in_time(name: str, device: Device) -> Result | None:
            return do(work[name], device) if self.seconds_left > 1 else None

        finished = dict(in_slots(self._session.slots, list(work), in_time))
        return {name: finished[name] for name in work}


def variant(task: Task, **change: Any) -> Task:
    case = task.case.model_copy(update={"dtype": change.get("dtype", task.case.dtype)})
    settings = task.settings.model_copy(update=change)
    keeps_dtypes = task.keeps_dtypes and "dtype" not in change
    task = replace(task, case=case, settings=settings, keeps_dtypes=keeps_dtypes)
    return replace(task, forces_backend="backend" in change)
