"""Updates PyTorch's or Intel's expected CSV, and leaves every other byte as it was."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accuracy_bot.harness.entry import Entry, check_count
from accuracy_bot.harness.labels import Labels
from accuracy_bot.harness.selection import Chosen, choose, harness_graph_breaks, is_named, only_one
from accuracy_bot.harness.sheet import (
    DTYPES,
    MAX_CSV_BYTES,
    Row,
    Sheet,
    as_text,
    model_of,
    quote,
    read_rows,
    require_header,
)
from accuracy_bot.harness.status_csv import row_entries
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import check_size, decode, encode_like
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.wire.sources import bare_name
from accuracy_bot.wire.statuses import BEFORE_COMPILING

# PyTorch's linter wants three blank lines between rows.
_PYTORCH_GAP = 4


class Updated(NamedTuple):
    data: bytes
    # One line for each value that changed or model that was added.
    changes: list[str]
    notes: list[str]


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def update_expected(
    data: bytes,
    source: str,
    results: Results,
    profile: str | None = None,
    target: str | None = None,
) -> Updated:
    check_size(len(data), MAX_CSV_BYTES, source)
    text = decode(data, source)
    sheet = require_header(text, source)
    rows: list[Row] = []
    rows_of: dict[str, list[Row]] = defaultdict(list)
    for row in read_rows(text, sheet, source):
        row_entries(row, source)
        rows.append(row)
        rows_of[bare_name(model_of(row)).casefold()].append(row)
        check_count(len(rows), source)

    changed: dict[int, dict[str, str]] = defaultdict(dict)
    changes: list[str] = []
    added: dict[str, dict[str, str]] = defaultdict(dict)
    measured, notes = _by_cell(choose(results, source, profile, target), sheet, source)
    for (key, column), (chosen, shown) in measured.items():
        model, own_rows = chosen.case.model, rows_of[key]
        if not own_rows:
            added[model] |= _values(shown, column, Entry(), sheet.header)
        olds = {
            row.line: entry
            for row in own_rows
            for entry in row_entries(row, source)
            if entry.dtype in (None, column) or column == "accuracy"
        }
        if column == "accuracy" and olds:
            way = Labels(mode=chosen.case.mode, dtype=chosen.case.dtype)
            olds = {line: old for line, old in olds.items() if old.labels.agrees(way)}
            if len({old.labels[:3] for old in olds.values()}) != 1:
                notes.append(f"Not updated, since no one row is for it: {chosen.case.label}.")
                continue
        own_rows = [row for row in own_rows if row.line in olds] or own_rows[:1]
        # A file that lists a model twice was imported as two attempts, which go back in order.
        is_paired = len(own_rows) == len(chosen.attempts) > 1 and shown.is_imported
        for index, row in enumerate(own_rows):
            old = olds.get(row.line, Entry())
            new = _values(chosen.attempts[index] if is_paired else shown, column, old, row)
            changed[row.line] |= new
            changes += [f"{model} {name}: {row.get(name) or 'empty'} → {new[name]}" for name in new]
    edits = [
        edit for row in rows for edit in _replace(text, row, changed[row.line], sheet.delimiter)
    ]
    edits += _insertions(text, sheet, rows, added)
    for model, values in added.items():
        changes.append(f"{model}: added, {', '.join(f'{k} {v}' for k, v in values.items())}")
    if "graph_breaks" in sheet.header.columns and (
        unknown := [model for model, values in added.items() if "graph_breaks" not in values]
    ):
        notes.append(f"Fill in graph_breaks from a run of PyTorch's harness: {', '.join(unknown)}.")

    pieces, position = [], 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    return Updated(encode_like(data, "".join([*pieces, text[position:]])), changes, notes)


def _by_cell(
    cases: Sequence[Chosen], sheet: Sheet, source: str
) -> tuple[dict[tuple[str, str], tuple[Chosen, Attempt]], list[str]]:
    """The case for each model and status column, with the attempt that stands for it."""
    columns = sheet.header.columns
    groups: dict[tuple[str, str], list[Chosen]] = defaultdict(list)
    left_out: dict[str, list[str]] = defaultdict(list)
    for chosen in cases:
        column = "accuracy" if "accuracy" in columns else chosen.case.dtype
        if not is_named(chosen):
            left_out["the log does not name the model"].append(chosen.case.model)
        elif column is None:
            raise InputError(
                f"{source}: has a column for each dtype, and the results do not give the dtype of "
                f"{chosen.case.model}. Import them again with --dtype."
            )
        elif column not in columns:
            left_out[f"the file has no {column} column"].append(chosen.case.model)
        else:
            groups[chosen.case.model.casefold(), column].append(chosen)
    measured = {}
    for key, group in groups.items():
        chosen = only_one(group, source)
        if chosen.outcome is None or chosen.outcome.status == "infra_error":
            left_out["it was not measured"].append(chosen.case.label)
        else:
            shown = chosen.outcome.shown
            measured[key] = chosen, shown.attempt.model_copy(update={"status": shown.status})
    notes = [f"Not updated, since {why}: {', '.join(names)}." for why, names in left_out.items()]
    return measured, notes


def _values(attempt: Attempt, column: str, old: Entry, row: Row) -> dict[str, str]:
    """The cells that must change."""
    values: dict[str, str] = {}
    # The harness would go on saying eager_fail_to_run for failures that `run` tells apart.
    is_our_word = not attempt.is_imported and attempt.status in BEFORE_COMPILING
    if attempt.status != old.status and not (is_our_word and old.status == "eager_fail_to_run"):
        values[column] = attempt.status
    breaks = harness_graph_breaks(attempt)
    if column not in DTYPES and "graph_breaks" in row.columns:
        values |= {} if breaks in (None, old.graph_breaks) else {"graph_breaks": str(breaks)}
    return {name: value for name, value in values.items() if name in row.columns}


def _replace(text: str, row: Row, values: dict[str, str], delimiter: str) -> Iterator[_Edit]:
    last = len(row.cells) - 1
    for index, value in sorted((row.columns[name], value) for name, value in values.items()):
        if index > last:
            yield _Edit(row.end, row.end, delimiter * (index - last) + value)
            last = index
        else:
            cell = row.cells[index]
            raw = text[cell.start : cell.end]
            # The quotes and spaces around the old value stay.
            new = raw.replace(cell.text, value, 1) if cell.text and cell.text in raw else value
            yield _Edit(cell.start, cell.end, new)


def _insertions(
    text: str, sheet: Sheet, rows: Sequence[Row], added: dict[str, dict[str, str]]
) -> Iterator[_Edit]:
    """New rows go in order if the file is sorted, and otherwise at its end."""
    header = sheet.header
    newline = match[0] if (match := re.search(r"\r\n?|\n", text)) else "\n"
    everything = [header, *rows]
    gaps = [after.line - before.line for before, after in zip(everything, rows, strict=False)]
    gap = min(gaps, default=_PYTORCH_GAP if "accuracy" in header.columns else 1)
    names = [model_of(row) for row in rows]
    is_sorted = names == sorted(names)
    for model in sorted(added):
        # After the row before, since a comment belongs to the row below it.
        previous = everything[bisect(names, model) if is_sorted else -1]
        cells = [""] * len(header.cells)
        for name, value in (added[model] | {"name": as_text(model)}).items():
            cells[header.columns[name]] = quote(value, sheet.delimiter)
        yield _Edit(previous.end, previous.end, newline * gap + sheet.delimiter.join(cells))
