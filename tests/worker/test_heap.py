"""Each case runs in a process of its own, since the choice cannot be taken back."""

import platform
import subprocess
import sys

import pytest

from accuracy_bot.runner.machine import GIB

PROGRAM = """\
import sys
from pathlib import Path
from accuracy_bot.worker import heap

def resident():
    return int(Path("/proc/self/statm").read_text().split()[1])

heap.keep_if_small(*map(int, sys.argv[1:]))
before = resident()
block = b"x" * 2**27
taken = resident() - before
del block
heap.trim()
print((resident() - before) / taken)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is tuned")
@pytest.mark.parametrize(
    ("needed", "free", "kept"), [(GIB, 20 * GIB, 1), (5 * GIB, 500 * GIB, 0), (GIB, 2 * GIB, 0)]
)
def test_only_a_small_case_with_room_to_spare_keeps_its_pages(needed, free, kept):
    command = [sys.executable, "-c", PROGRAM, str(needed), str(free)]
    assert float(subprocess.check_output(command)) == pytest.approx(kept, abs=0.1)
