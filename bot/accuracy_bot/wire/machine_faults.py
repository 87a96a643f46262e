"""Errors that are the machine's doing, and say nothing of the compiler or the model."""

import re
from typing import Literal

MachineFault = Literal["full_disk", "no_compiler", "killed", "system_error"]

# What Python, Inductor, Triton, GCC, Clang and ptxas say. A compiler that crashes, as with SIGSEGV,
# may have been given bad code, so only a signal that comes from outside counts.
_SIGNS: dict[MachineFault, str] = {
    "full_disk": r"No space left on device|Disk quota exceeded|No usable temporary directory",
    "no_compiler": (
        r"No working C\+\+ compiler found|Compiler: \S+ is not found"
        r"|Failed to find (a )?C(\+\+)? compiler|Cannot find a working triton installation"
        r"|Cannot find (ptxas|cuobjdump|nvdisasm)|libcuda\.so(\.1)? cannot (be )?found"
        r"|too old to be supported by the triton|Python\.h(: No such file|' file not found)"
        r"|cannot execute .(cc1|cc1plus|as).: "
        r"|No such file or directory: '([^']*[/-])?(gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(-\d+)?'"
    ),
    "killed": (
        r"(Killed|Terminated) signal terminated program|internal compiler error: Killed"
        r"|unable to execute command: (Killed|Terminated)|terminated with signal (9|15)\b"
        r"|died with <Signals\.SIG(KILL|TERM)"
        r"|(`ptxas` failed with error|sidecar \(pid \d+\) exited unexpectedly with) code -(9|15)\b"
    ),
    "system_error": (
        r"Read-only file system|Input/output error|Too many open files in system"
        r"|(v?fork|posix_spawn): Resource temporarily unavailable"
    ),
}


def fault_in(text: str) -> MachineFault | None:
    return next((fault for fault, signs in _SIGNS.items() if re.search(signs, text)), None)
