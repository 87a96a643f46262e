"""Starts a child process that no interrupt leaves behind."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Iterator

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def child(
    start: Callable[[], subprocess.Popen[bytes]], stop: Callable[[subprocess.Popen[bytes]], None]
) -> Iterator[subprocess.Popen[bytes]]:
    """On an interrupt `stop` ends the child, even one that `start` had not yet returned."""
    process = None
    try:
        with _interrupts_held():
            process = start()
        yield process
    except KeyboardInterrupt:
        if process:
            stop(process)
        raise


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """For a child with a session of its own: ends it and all that it started."""
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def terminate(process: subprocess.Popen[bytes]) -> None:
    """Signals only once, since a second signal would cut short its cleaning up."""
    process.terminate()
    while process.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):
            process.wait()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Not by a mask, which the child would inherit. It does inherit what is ignored."""
    held: list[int] = []
    before = {
        number: signal.signal(number, lambda arrived, _: held.append(arrived))
        for number in _INTERRUPTS
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for arrived in held:
            signal.raise_signal(arrived)
