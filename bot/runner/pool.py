"""Measures many cases at once."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from bot.runner.machine import Device
from bot.runner.plan import Task
from bot.runner.session import Measured, Session


def measure_all(
    session: Session,
    tasks: Sequence[Task],
    on_start: Callable[[Task], None] = lambda _: None,
    timeout: float | None = None,
) -> Iterator[tuple[Task, Measured]]:
    """Start tasks in their order, and yield each as it ends."""
    free: queue.SimpleQueue[Device] = queue.SimpleQueue()
    for device in session.slots:
        free.put(device)

    def measure(task: Task) -> Measured:
        device = free.get()
        try:
            on_start(task)
            return session.measure(task, device, timeout)
        finally:
            free.put(device)

    is_shared = min(len(session.slots), len(tasks)) > 1
    retry_alone = []
    executor = ThreadPoolExecutor(len(session.slots))
    try:
        futures = {executor.submit(measure, task): task for task in tasks}
        for future in as_completed(futures):
            task, measured = futures[future], future.result()
            if measured.out_of_memory and is_shared:
                retry_alone.append((task, measured))
            else:
                yield task, measured
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    for task, crowded in retry_alone:
        alone = measure(task)
        # An attempt that lost its reference to a neighbour says nothing, so it gets no vote.
        shown = [attempt for attempt in crowded.attempts if not attempt.complete]
        yield task, Measured([*shown, *alone.attempts], alone.out_of_memory, alone.files)
