"""Bounded reads and atomic writes."""

import array
import json
import os
import stat
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path

from accuracy_bot.records.errors import InputError

MIB = 2**20
STDOUT = Path("-")


def shipped(folder: str) -> Path:
    """Where `templates` or `workflows` is: inside a wheel's package, or beside a checkout's."""
    package = Path(__file__).resolve().parent.parent
    installed = package / "_data" / folder
    return installed if installed.is_dir() else package.parents[1] / folder


def check_size(size: int, limit: int, source: str) -> None:
    if size > limit:
        raise InputError(
            f"{source}: larger than the limit of {limit // MIB} MiB. "
            "Check that this is the right file, or split it."
        )


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            check_size(status.st_size, limit, str(path))
            # A pipe or a device has no size to check beforehand.
            data = file.read() if stat.S_ISREG(status.st_mode) else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    check_size(len(data), limit, str(path))
    return data


def encoding_of(head: bytes) -> str:
    """UTF-8, or what a byte order mark names, such as the UTF-16 that PowerShell writes."""
    # Given a fourth byte, it would also guess from zeros, which a truncated log can start with.
    return json.detect_encoding(head[:3])


def decode(data: bytes, source: str) -> str:
    """The text, without its byte order mark."""
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def encode_like(original: bytes, text: str) -> bytes:
    """Text in the encoding of `original`, with the same byte order mark."""
    encoding = encoding_of(original)
    data = text.encode(encoding, errors="replace")
    if original.startswith("".encode(encoding)):
        return data
    # Python reads UTF-16 in either byte order, and writes it only in the machine's.
    units = array.array("H", data)
    units.byteswap()
    return units.tobytes()


def check_not_stdout(option: str, path: Path | None) -> None:
    """For a folder, or a file that is edited in place."""
    if path == STDOUT:
        raise InputError(f"{option} -: standard output cannot hold this. Give a path.")


def write_atomically(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Replace a file so that a reader, or a crash, finds either all of it or the old one.

    `STDOUT` is never a file.
    """
    chunks = [content] if isinstance(content, str | bytes) else content
    if path == STDOUT:
        for chunk in chunks:
            sys.stdout.write(decode(chunk, "-") if isinstance(chunk, bytes) else chunk)
        return
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file. Give the path of a file to write.")
        destination = path.resolve()
        destination.parent.mkdir(parents=True, exist_ok=True)
        partial = destination.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with partial.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk if isinstance(chunk, bytes) else chunk.encode())
                file.flush()
                os.fsync(file.fileno())
            if destination.exists():
                partial.chmod(stat.S_IMODE(destination.stat().st_mode))
            partial.replace(destination)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}. Choose another path."
        ) from None
