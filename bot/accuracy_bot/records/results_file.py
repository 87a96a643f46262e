"""Results as JSON files."""

import contextlib
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, STDOUT, check_size, decode, read_bytes, write_atomically
from accuracy_bot.records.json_text import (
    MAX_PIECE_VALUES,
    Piece,
    PieceTooLarge,
    check_piece,
    read_pieces,
)
from accuracy_bot.records.migration import OLDER_FORMATS, migrate
from accuracy_bot.records.results import RESULTS_FORMAT, Attempt, Diagnosis, Planned, Results, merge
from accuracy_bot.records.results_limits import Tally
from accuracy_bot.records.validation import Record, validate

MAX_RESULTS_BYTES = 768 * MIB
_LISTS: dict[str, type[Record]] = {"plan": Planned, "diagnoses": Diagnosis, "attempts": Attempt}


def load_results(path: Path) -> Results:
    return parse_results(read_bytes(path, MAX_RESULTS_BYTES), str(path))


def load_merged(paths: Sequence[Path]) -> Results:
    parts = [load_results(path) for path in paths]
    try:
        return merge(parts)
    except InputError as error:
        raise InputError(f"{', '.join(map(str, paths))}: {error}") from None


def parse_results(data: bytes, source: str) -> Results:
    check_size(len(data), MAX_RESULTS_BYTES, source)
    return _parse_lines(data, source) or _parse(decode(data, source), source)


def save_results(results: Results, path: Path) -> None:
    write_atomically(path, serialise(results))


def serialise(results: Results, attempts: Iterable[str] | None = None) -> Iterator[str]:
    """JSON with one attempt on each line. `attempts` may hold lines serialised earlier."""
    head = results.model_dump(mode="json", exclude={"attempts"}, exclude_none=True)
    yield json.dumps(head)[:-1] + ', "attempts": ['
    lines = map(serialise_attempt, results.attempts) if attempts is None else attempts
    for index, line in enumerate(lines):
        yield (",\n" if index else "\n") + line
    yield "\n]}\n"


def serialise_attempt(attempt: Attempt) -> str:
    empty = {name for name in ("aliases", "blind_spots") if not getattr(attempt, name)}
    data = attempt.model_dump(mode="json", exclude_none=True, exclude=empty)
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


def check_replaceable(path: Path) -> None:
    """Refuse an output path that holds something other than earlier results."""
    if path == STDOUT:
        return
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give --out a file, such as results.json.")
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(4096)
            if start.strip() and not re.match(rb'\s*\{\s*"(format|attempts)"', start):
                raise InputError(f"{path}: exists and is not a results file. Choose another --out.")


def _parse_lines(data: bytes, source: str) -> Results | None:
    """A faster way to read what `serialise` writes. Anything else is left to `_parse`."""
    lines = io.BytesIO(data)
    first = lines.readline()
    if not (first.endswith(b', "attempts": [\n') and data.endswith(b"}\n]}\n")):
        return None

    def pieces() -> Iterator[Piece]:
        yield from read_pieces(first.decode() + "]}", _LISTS)
        line = b",\n"
        while line.endswith(b",\n"):
            line = lines.readline()
            check_piece(line)
            yield Piece("attempts", from_json(line.removesuffix(b",\n")), is_item=True)
        if lines.read() != b"]}\n":
            raise ValueError("more follows the last attempt")

    try:
        return _assemble(pieces(), source)
    except (RecursionError, ValueError):
        return None


def _parse(text: str, source: str) -> Results:
    if not re.match(r"\s*\{", text):
        raise InputError(
            f"{source}: {'not a results file' if text.strip() else 'the file is empty'}. "
            "Results come from `accuracy-bot run`, or from `accuracy-bot import` for a CSV or log."
        )
    try:
        return _assemble(read_pieces(text, _LISTS), source)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}, column {error.colno}: truncated or not valid JSON "
            f"({error.msg}). Download it again, or measure again."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}: holds JSON that no run writes. Measure again.") from None


def _assemble(pieces: Iterable[Piece], source: str) -> Results:
    data: dict[str, Any] = {}
    tally, is_invalid = Tally(source), False
    try:
        for piece in pieces:
            tally.add(piece)
            key, value, is_item = piece
            if not is_item:
                if key in data:
                    raise InputError(f"{source}: has the key {key[:80]!r} twice. Measure again.")
                data[key] = value
            elif not is_invalid:
                if key == "attempts" and data.get("format") != RESULTS_FORMAT:
                    migrate(value)
                # Packing each record as soon as it is parsed keeps millions of floats from being
                # boxed at once. The first invalid one is kept, to be reported with its place.
                try:
                    value = _LISTS[key].model_validate(value)
                except ValidationError:
                    is_invalid = True
                data[key].append(value)
            # A newer format explains an invalid record, so reading goes on until it is known.
            if is_invalid and "format" in data:
                break
    except PieceTooLarge:
        raise tally.excess(MAX_PIECE_VALUES, "values in one entry") from None
    _check_format(data.get("format"), source)
    if data["format"] in OLDER_FORMATS:
        data["format"] = RESULTS_FORMAT
    return validate(Results, data, source)


def _check_format(number: object, source: str) -> None:
    if type(number) is not int:
        raise InputError(
            f"{source}: not a results file, since it has no `format` number. "
            "Give the file that `accuracy-bot run --out` wrote."
        )
    if number > RESULTS_FORMAT:
        raise InputError(
            f"{source}: has the newer results format {number}, and this release reads up to "
            f"{RESULTS_FORMAT}. Upgrade accuracy-bot."
        )
