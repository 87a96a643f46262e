"""Standard output: Markdown for a pipe, readable text for a terminal, and failures to write."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO, cast

from accuracy_bot.records.errors import BotError
from accuracy_bot.records.files import STDOUT
from accuracy_bot.report.terminal import render_terminal


def print_markdown(markdown: str) -> None:
    if sys.stdout.isatty():
        is_styled = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        markdown = render_terminal(markdown, shutil.get_terminal_size().columns, styled=is_styled)
    sys.stdout.write(markdown)


def aside_from(*outputs: Path | None) -> contextlib.AbstractContextManager[object]:
    """Where an output takes standard output, what is printed inside goes to standard error."""
    return contextlib.redirect_stdout(sys.stderr if STDOUT in outputs else sys.stdout)


def output_name(path: Path) -> str:
    return "standard output" if path == STDOUT else str(path)


class _Guarded:
    """Notes a failed write and goes on. Click and rich would turn a closed pipe into exit 1."""

    def __init__(self, stream: TextIO | None) -> None:
        self._is_closed = stream is None
        self._stream = stream or open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
        self.failure: str | None = None
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="replace")

    def write(self, text: str) -> int:
        if self._is_closed and text:
            self.failure = "it is closed"
        with self._noting_failure():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._noting_failure():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error.strerror or str(error)
            # Python flushes again as it exits, and would print a traceback there.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)


@contextlib.contextmanager
def guard_streams() -> Iterator[None]:
    """Output that was lost is an error. Progress that was lost is not, and stops no run."""
    output = _Guarded(sys.stdout)
    sys.stdout, sys.stderr = cast(TextIO, output), cast(TextIO, _Guarded(sys.stderr))
    try:
        yield
    except SystemExit:
        output.flush()
        if output.failure is None:
            raise
        raise BotError(
            f"standard output cannot be written: {output.failure}. "
            "Free some space, or send it to a file or a program that reads all of it."
        ) from None
