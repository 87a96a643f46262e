"""Runs many jobs at once."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from accuracy_bot.runner.machine import Device
from accuracy_bot.runner.plan import Task
from accuracy_bot.runner.session import Measured, Session

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_slots(
    slots: Sequence[Device], items: Sequence[Item], do: Callable[[Item, Device], Result]
) -> Iterator[tuple[Item, Result]]:
    """Start items in their order, each on a free slot, and yield each as it ends."""
    free: queue.SimpleQueue[Device] = queue.SimpleQueue()
    for device in slots:
        free.put(device)

    def in_slot(item: Item) -> Result:
        device = free.get()
        try:
            return do(item, device)
        finally:
            free.put(device)

    executor = ThreadPoolExecutor(len(slots))
    try:
        futures = {executor.submit(in_slot, item): item for item in items}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def measure_all(
    session: Session,
    tasks: Sequence[Task],
    on_start: Callable[[Task], None] = lambda _: None,
    timeout: float | None = None,
) -> Iterator[tuple[Task, Measured]]:
    """A case with ranks is measured alone. So, again, is one that ran out of memory in company."""

    def measure(task: Task, device: Device) -> Measured:
        on_start(task)
        return session.measure(task, device, timeout)

    for task in (each for each in tasks if each.has_ranks):
        yield from in_slots(session.slots[:1], [task], measure)
    tasks = [each for each in tasks if not each.has_ranks]
    is_shared = min(len(session.slots), len(tasks)) > 1
    retry_alone = []
    for task, measured in in_slots(session.slots, tasks, measure):
        if measured.out_of_memory and is_shared:
            retry_alone.append((task, measured))
        else:
            yield task, measured
    for task, crowded in retry_alone:
        alone = measure(task, session.slots[0])
        # An attempt that lost its reference to a neighbour says nothing, so it gets no vote.
        shown = [attempt for attempt in crowded.attempts if not attempt.complete]
        yield task, Measured([*shown, *alone.attempts], alone.out_of_memory, alone.files)
