"""How many workers this machine can carry."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from accuracy_bot.wire.jobs import HOST_MEMORY_PER_WORKER

GIB = 2**30
DEVICE_MEMORY_PER_WORKER = 12 * GIB


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    memory: int | None

    @property
    def kind(self) -> str:
        return self.id.partition(":")[0]


def cpu_count() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _number("/sys/fs/cgroup/cpu.max", r"^(\d+)")
    period = _number("/sys/fs/cgroup/cpu.max", r" (\d+)")
    return max(1, min(cpus, quota // period)) if quota and period else cpus


def host_memory() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical, _number("/sys/fs/cgroup/memory.max", r"(\d+)") or physical)


def out_of_memory_kills() -> int:
    return _number("/proc/vmstat", r"oom_kill (\d+)") or 0


def slots(devices: Sequence[Device], jobs: int | None, cpus: int, memory: int) -> list[Device]:
    """The device of each worker. Compiling is CPU-bound, so several share a GPU."""
    # Another model of GPU would give other figures under the same target's name.
    alike = [device for device in devices if device.name == devices[0].name]
    if jobs is None:
        jobs = min(cpus, memory // HOST_MEMORY_PER_WORKER)
        if alike[0].memory:
            jobs = min(jobs, len(alike) * max(1, alike[0].memory // DEVICE_MEMORY_PER_WORKER))
    return [alike[index % len(alike)] for index in range(max(1, jobs))]


def _number(path: str, pattern: str) -> int | None:
    with contextlib.suppress(OSError):
        if found := re.search(pattern, Path(path).read_text()):
            return int(found[1])
    return None
