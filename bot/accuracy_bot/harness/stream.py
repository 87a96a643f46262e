"""A file of any size as lines of plain text, in bounded memory."""

import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, check_size, encoding_of

MAX_LOG_BYTES = 4096 * MIB
HEAD_BYTES = 64 * 1024
_LINE_PIECE = 4096
# The escape character itself, and what a pager or a browser shows in its place.
_COLOUR = re.compile(
    r"(?:\x1b|\^\[|\u241b|\ufffd)\[[0-9;?]{0,40}[A-Za-z]|\x1b\(B|[\x00\u200b\ufeff]"
)


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: IO[bytes] | gzip.GzipFile, source: str) -> None:
        self._head, self._rest, self._source = io.BytesIO(head), rest, source
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        self._size += len(data)
        check_size(self._size, MAX_LOG_BYTES, self._source)
        buffer[: len(data)] = data
        return len(data)


def source_name(path: Path) -> str:
    return "stdin" if str(path) == "-" else str(path)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[bytes, IO[bytes]]]:
    """The first bytes of a file, and all of it. `-` is standard input, and gzip is unpacked."""
    source = source_name(path)
    try:
        with contextlib.ExitStack() as stack:
            file: IO[bytes] | gzip.GzipFile
            if str(path) == "-":
                file = sys.stdin.buffer
            else:
                check_size(path.stat().st_size, MAX_LOG_BYTES, source)
                file = stack.enter_context(path.open("rb"))
            head = file.read(HEAD_BYTES)
            if head.startswith(b"\x1f\x8b"):
                file = gzip.GzipFile(fileobj=io.BufferedReader(_Rejoined(head, file, source)))
                head = file.read(HEAD_BYTES)
            _check_is_text(head, source)
            yield head, io.BufferedReader(_Rejoined(head, file, source), MIB)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{source}: a damaged or truncated gzip. Download it again.") from None
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}. Check the path.") from None


def plain(text: str) -> str:
    """Without the colour codes and invisible characters that come along with a paste."""
    return _COLOUR.sub("", text).replace("\xa0", " ")


def plain_lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    """Lines without colour codes. Of a very long one, only the start and the end are kept."""
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        while line := text.readline(_LINE_PIECE):
            tail, piece = "", line
            while len(piece) == _LINE_PIECE and not piece.endswith("\n"):
                piece = text.readline(_LINE_PIECE)
                tail = tail[-_LINE_PIECE:] + piece
            line += tail
            if "\x1b" in line or "^[" in line or "\0" in line or not line.isascii():
                line = plain(line)
            yield line.rstrip("\n")


def _check_is_text(head: bytes, source: str) -> None:
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{source}: a zip or a workbook. Unpack it, or save the sheet as CSV.")
    if encoding_of(head) != "utf-16" and head.count(0) * 10 > len(head):
        raise InputError(f"{source}: not UTF-8 text. Give a CSV or a log, saved as UTF-8.")
