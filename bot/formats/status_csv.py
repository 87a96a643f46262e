"""Reads the harness's output CSV, and PyTorch's and Intel's expected CSVs."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from bot.formats.entry import MAX_NAME, Entry, check_count, parse_status
from bot.formats.sheet import DTYPES, Row, model_of, read_rows, require_header
from bot.records.errors import InputError, did_you_mean
from bot.records.settings import Status

_UNKNOWN = ("", "nan", "n/a", "na", "none", "null", "-")


@dataclass(frozen=True)
class Table:
    source: str
    entries: list[Entry]
    # What a run did, as opposed to what is expected of one.
    is_output: bool


def read_table(text: str, source: str) -> Table:
    sheet = require_header(text, source)
    entries: list[Entry] = []
    digest = hashlib.sha256()
    for row in read_rows(text, sheet, source):
        entries += row_entries(row, source)
        check_count(len(entries), source)
        digest.update(ascii([cell.text for cell in row.cells if cell.text]).encode())
    if not entries:
        raise InputError(f"{source}: has a header and no rows. Check that the job ran a model.")
    for entry in entries:
        entry.origin = digest.hexdigest()
    return Table(source, entries, is_output="dev" in sheet.header.columns)


def row_entries(row: Row, source: str) -> list[Entry]:
    place = f"{source}, line {row.line}"
    model = model_of(row)
    if not model:
        raise InputError(f"{place}: the `name` column is empty. Name the model, or remove the row.")
    if max(len(model), len(row.get("dev")), len(row.get("tag"))) > MAX_NAME:
        raise InputError(f"{place}: a name is over {MAX_NAME} characters. Check the quotes.")
    entries = list(_entries(row, model, place))
    if not entries:
        raise InputError(
            f"{place}: {model!r} has no status. Add one, or start the line with # if it is a note."
        )
    return entries


def _entries(row: Row, model: str, place: str) -> Iterator[Entry]:
    device = row.get("dev").lower().partition(":")[0] or None
    if "accuracy" not in row.columns:
        for dtype in DTYPES:
            if (word := row.get(dtype)).lower() not in _UNKNOWN:
                yield Entry(model, device, dtype=dtype, status=_status(word, dtype, place))
        return
    word, tag = row.get("accuracy"), row.get("tag")
    batch_size = _count(row, "batch_size", place)
    # For a model that did not load or timed out, the harness writes a batch size of 0, leaves out
    # the tag so that the status lands in its column, and fills the rest of the row with zeros.
    is_placeholder = batch_size == 0
    if is_placeholder and parse_status(tag) and not parse_status(word):
        word, tag = tag, ""
    if word:
        stated = {"batch_size": batch_size, "tag": tag}
        yield Entry(
            model,
            device,
            status=_status(word, "accuracy", place),
            graph_breaks=None if is_placeholder else _count(row, "graph_breaks", place),
            graphs=_count(row, "unique_graphs", place),
            fallbacks=_count(row, "fallbacks_to_eager", place),
            environment={key: str(value) for key, value in stated.items() if value},
        )


def _status(word: str, column: str, place: str) -> Status:
    if status := parse_status(word):
        return status
    hint = did_you_mean(word, get_args(Status))
    raise InputError(f"{place}, {column}: {word[:80]!r} is not a status. {hint}")


def _count(row: Row, column: str, place: str) -> int | None:
    text = row.get(column)
    if text.lower() in _UNKNOWN:
        return None
    # 1.000 and 1,000 are refused, since either may be a thousand.
    if match := re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?(?:[eE]\+0([0-9]))?", text):
        return int(match[1] + "0" * int(match[2] or 0))
    raise InputError(f"{place}, {column}: {text[:80]!r} is not a whole number. Write only digits.")
