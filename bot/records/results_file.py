"""Results as JSON files."""

import contextlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from bot.records.errors import InputError
from bot.records.files import MIB, check_size, decode, read_bytes, write_atomically
from bot.records.results import RESULTS_FORMAT, Attempt, Results
from bot.records.validation import validate

MAX_RESULTS_BYTES = 768 * MIB


def load_results(path: Path) -> Results:
    return parse_results(read_bytes(path, MAX_RESULTS_BYTES), str(path))


def parse_results(data: bytes, source: str) -> Results:
    check_size(len(data), MAX_RESULTS_BYTES, source)
    return _parse_lines(data) or _parse(decode(data, source), source)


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
    data = attempt.model_dump(mode="json", exclude_none=True)
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


def check_replaceable(path: Path) -> None:
    """Refuse an output path that holds something other than earlier results."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give --out a file, such as results.json.")
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(4096)
            if start.strip() and not re.match(rb'\s*\{\s*"(format|attempts)"', start):
                raise InputError(f"{path}: exists and is not a results file. Choose another --out.")


def _parse_lines(data: bytes) -> Results | None:
    """A faster way to read what `serialise` writes. Anything else is left to `_parse`."""
    lines = io.BytesIO(data)
    first = lines.readline()
    if not (first.endswith(b', "attempts": [\n') and data.endswith(b"}\n]}\n")):
        return None
    try:
        head = from_json(first + b"]}")
        attempts, line = [], b",\n"
        while line.endswith(b",\n"):
            line = lines.readline()
            attempts.append(Attempt.model_validate(from_json(line.removesuffix(b",\n"))))
        if lines.read() != b"]}\n" or type(head.get("format")) is not int:
            return None
        return Results.model_validate(head | {"attempts": attempts})
    except ValueError:
        return None


def _parse(text: str, source: str) -> Results:
    if not re.match(r"\s*\{", text):
        raise InputError(
            f"{source}: {'not a results file' if text.strip() else 'the file is empty'}. "
            "Results come from `accuracy-bot run`, or from `accuracy-bot import` for a CSV or log."
        )
    try:
        data = json.loads(text, object_hook=_pack_attempt)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}, column {error.colno}: truncated or not valid JSON "
            f"({error.msg}). Download it again, or measure again."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}: holds JSON that no run writes. Measure again.") from None
    number = data.get("format") if isinstance(data, dict) else None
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
    return validate(Results, data, source)


def _pack_attempt(data: dict[str, Any]) -> object:
    # Packing each attempt as soon as it is parsed keeps millions of floats from being boxed at
    # once. One that is invalid is left alone, and reported later with its place in the file.
    if "case" in data and "status" in data:
        with contextlib.suppress(ValidationError):
            return Attempt.model_validate(data)
    return data
