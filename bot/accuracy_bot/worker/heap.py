"""Whether the host memory of freed tensors goes back to the system, or waits for the next ones.

A new page must be cleared, and in a virtual machine fetched from its host, which can be a fifth of
a case's time. Kept pages leave gaps that the next sizes seldom fit, so only a small case keeps any.
"""

from __future__ import annotations

import ctypes

from ..wire.jobs import HOST_MEMORY_PER_WORKER

# With its pages kept, a case peaks at two to three times what one eager run took.
_GROWTH = 4
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_LIBC = ctypes.CDLL(None)
_is_glibc = hasattr(_LIBC, "malloc_trim")
_keeps_pages = False


def keep_if_small(needed: int, free: int) -> None:
    """`needed` is the process's peak after one eager run. It holds until the process ends."""
    global _keeps_pages
    if _is_glibc and _GROWTH * needed < min(free, HOST_MEMORY_PER_WORKER):
        _LIBC.mallopt(_M_MMAP_MAX, 0)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, -1)
        _keeps_pages = True


def trim() -> None:
    if _is_glibc and not _keeps_pages:
        _LIBC.malloc_trim(0)
