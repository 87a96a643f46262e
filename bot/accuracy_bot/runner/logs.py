"""What a worker prints, on its way to a log. It passes through a pipe, to be masked first."""

import codecs
import contextlib
import os
import select
import threading
from collections.abc import Iterator
from pathlib import Path

from accuracy_bot.records.files import MIB
from accuracy_bot.wire.masking import HELD_BACK, Secrets


@contextlib.contextmanager
def masked_into(log: Path, pipe: Path, secrets: Secrets) -> Iterator[None]:
    """Make `pipe`, and add to `log` all that is written to it until the block ends."""
    os.mkfifo(pipe, 0o600)
    # Open for writing too, so that it does not read as ended before the worker has opened it.
    source = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    ended, end = os.pipe()

    def chunks() -> Iterator[bytes]:
        is_last = False
        while not is_last:
            is_last = ended in select.select([source, ended], [], [])[0]
            with contextlib.suppress(BlockingIOError):
                yield os.read(source, MIB)

    def copy() -> None:
        for text in secrets.mask_stream(codecs.iterdecode(chunks(), "utf-8", "surrogateescape")):
            # On a full disk the pipe must still be emptied, or the worker would hang.
            with contextlib.suppress(OSError), log.open("ab") as file:
                file.write(text.encode(errors="surrogateescape"))

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    try:
        yield
    finally:
        os.close(end)
        thread.join()
        os.close(ended)
        os.close(source)
        pipe.unlink(missing_ok=True)


def tail(log: Path, size: int = 2000) -> str:
    """Masked before it is cut, since a build and the fork server write their scratch logs."""
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - size - HELD_BACK))
        return Secrets(os.environ).mask(file.read().decode(errors="replace"))[-size:].strip()
    return ""
