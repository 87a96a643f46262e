"""Reads the harness's output CSV, and PyTorch's and Intel's expected CSVs."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from accuracy_bot.harness.entry import MAX_NAME, Entry, check_count, parse_status
from accuracy_bot.harness.labels import (
    BLANK,
    LABEL_COLUMNS,
    Labels,
    below,
    next_section,
    parse_heading,
    parse_label,
)
from accuracy_bot.harness.sheet import (
    DTYPES,
    LINE,
    Row,
    is_reference,
    model_of,
    read_rows,
    require_header,
)
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.results import Expected
from accuracy_bot.wire.statuses import PASSING, Status

_FAILED = re.compile(r"fail(ed|ure)?|error|crash(ed)?|[❌✗✘]", re.IGNORECASE)
_PADDING = ' \t,;|"'
# These say what came of a run, or number it, and not how it was run.
_OUTCOMES = (
    *("name", "dev", "accuracy", "reference", "status", "result", "transition", *DTYPES),
    *("calls_captured", "unique_graphs", "fallbacks_to_eager", "graph_breaks"),
    *("unique_graph_breaks", "autograd_captures", "autograd_compiles", "cudagraph_skips"),
    *("compilation_latency", "attempt", "repeat"),
)


@dataclass(frozen=True)
class Table:
    source: str
    entries: list[Entry]
    # What a run did, as opposed to what is expected of one.
    is_output: bool
    has_dtype_columns: bool


def read_table(text: str, source: str) -> Table:
    sheet = require_header(text, source)
    entries: list[Entry] = []
    digest = hashlib.sha256()
    heading, section, position = Labels(), "", 0
    for row in read_rows(text, sheet, source):
        is_title = sum(bool(cell.text) for cell in row.cells) == 1
        is_title = is_title and parse_heading(text[row.start : row.end].strip(_PADDING)) is not None
        # Titles and comments lie between the rows.
        for line in LINE.finditer(text, position, row.end if is_title else row.start):
            if (found := parse_heading(line[1].strip(_PADDING))) is not None:
                heading = below(heading, found)
                digest.update(ascii(found).encode())
            else:
                section = next_section(section, line[1].strip(_PADDING))
        position = row.end
        if is_title:
            continue
        for entry in row_entries(row, source):
            entry.section = section
            entries.append(entry.label(heading))
        check_count(len(entries), source)
        digest.update(ascii([cell.text for cell in row.cells if cell.text]).encode())
    if not entries:
        raise InputError(f"{source}: has a header and no rows. Check that the job ran a model.")
    for entry in entries:
        entry.origin = digest.hexdigest()
    columns = sheet.header.columns
    is_output = "dev" in columns or _has_reference(sheet.header)
    return Table(source, entries, is_output, has_dtype_columns="accuracy" not in columns)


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
    _check_unread_statuses(row, place)
    labels = _labels(row, place)
    return [entry.label(labels) for entry in entries]


def _check_unread_statuses(row: Row, place: str) -> None:
    """A failure in a column that is not read would leave the row a pass."""
    columns = row.columns
    titles = ("accuracy", "reference") if "accuracy" in columns else DTYPES
    read = {columns.get(title) for title in (*titles, "name", "tag")}
    only_expects = columns.get("reference", -1) == columns.get("accuracy")
    for title, index in columns.items():
        if index in read or is_reference(title):
            continue
        status = parse_status(text := row.get(title))
        if only_expects and (status or _FAILED.fullmatch(text)):
            raise InputError(
                f"{place}, {title}: holds a status beside the expected one. If it is the run's, "
                "call the column `new`."
            )
        if status not in (None, *PASSING, parse_status(row.get("accuracy"))):
            raise InputError(
                f"{place}, {title}: holds {status}, and is not read. Give each status a row of its "
                "own, under `accuracy`, or remove the column."
            )


def _labels(row: Row, place: str) -> Labels:
    understood = {row.columns.get(title) for title in _OUTCOMES}
    if _count(row, "batch_size", place) == 0:
        # The harness's row for a model that never ran has zeros and its status in other columns.
        understood |= {row.columns.get("batch_size"), row.columns.get("tag")}
    labels, other = Labels(), {}
    for title, index in row.columns.items():
        if index in understood:
            continue
        text = " ".join(row.get(title).lower().split())
        found = parse_label(text[:MAX_NAME], title)
        if found.known and (title in LABEL_COLUMNS or not found.other):
            if not found.agrees(labels):
                raise InputError(
                    f"{place}, {title}: {text[:80]!r} contradicts another column's "
                    f"{' '.join(labels.known.values())}. Correct one of them."
                )
            labels, text = labels.over(found), dict(found.other).get(title, "")
        other[title] = text
    return labels._replace(other=tuple(sorted(other.items())))


def _has_reference(row: Row) -> bool:
    return row.columns.get("reference") not in (None, row.columns.get("accuracy"))


def _entries(row: Row, model: str, place: str) -> Iterator[Entry]:
    device = row.get("dev").lower().partition(":")[0] or None
    if "accuracy" not in row.columns:
        for dtype in DTYPES:
            if (word := row.get(dtype)).lower() not in BLANK:
                entry = Entry(model, device, status=_status(word, dtype, place))
                yield entry.label(Labels(dtype=dtype))
        return
    word, tag = row.get("accuracy"), row.get("tag")
    batch_size = _count(row, "batch_size", place)
    # For a model that did not load or timed out, the harness writes a batch size of 0, leaves out
    # the tag so that the status lands in its column, and fills the rest of the row with zeros.
    is_placeholder = batch_size == 0
    if is_placeholder and parse_status(tag) and not parse_status(word):
        word, tag = tag, ""
    expected = None
    if _has_reference(row) and (reference := row.get("reference")).lower() not in BLANK:
        expected = Expected(status=_status(reference, "reference", place))
    if expected and word.lower() in BLANK:
        yield Entry(model, device, unmeasured="missing")
    elif word:
        stated = {"batch_size": batch_size, "tag": tag}
        yield Entry(
            model,
            device,
            status=_status(word, "accuracy", place),
            graph_breaks=None if is_placeholder else _count(row, "graph_breaks", place),
            expected=expected,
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
    if text.lower() in BLANK:
        return None
    # 1.000 and 1,000 are refused, since either may be a thousand.
    if match := re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?(?:[eE]\+0([0-9]))?", text):
        return int(match[1] + "0" * int(match[2] or 0))
    raise InputError(f"{place}, {column}: {text[:80]!r} is not a whole number. Write only digits.")
