"""Orders cases by duration and splits them over machines.

Nothing here depends on the machine, so shards that get the same baseline agree on the plan.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from accuracy_bot.records.results import Results
from accuracy_bot.runner.plan import Task


def durations(tasks: Sequence[Task], baseline: Results | None) -> list[float]:
    """Seconds for each task: as on main, or else the median of its profile or of the suite."""
    recorded: dict[object, list[float]] = defaultdict(list)
    for attempt in baseline.attempts if baseline else ():
        if attempt.seconds and attempt.has_figures:
            case = attempt.case
            for key in ((case.model, case.profile), (case.profile,), ()):
                recorded[key].append(attempt.seconds)
    medians = {key: median(seconds) for key, seconds in recorded.items()}

    def expected(task: Task) -> float:
        keys = ((task.case.model, task.case.profile), (task.case.profile,), ())
        unknown = 3.0 if task.case.mode == "training" else 1.0
        return next((medians[key] for key in keys if key in medians), unknown) * task.settings.runs

    return [0.0 if task.limits.skip else expected(task) for task in tasks]


def longest_first(seconds: Sequence[float]) -> list[int]:
    return sorted(range(len(seconds)), key=lambda index: -seconds[index])


def assign(seconds: Sequence[float], shards: int) -> list[int]:
    """The shard, from 1, of each duration: the longest left goes to the least loaded."""
    loads = [(0.0, shard) for shard in range(1, shards + 1)]
    assigned = [0] * len(seconds)
    for index in longest_first(seconds):
        load, assigned[index] = loads[0]
        heapq.heapreplace(loads, (load + seconds[index], assigned[index]))
    return assigned
