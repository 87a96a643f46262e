"""Pairs the rows of a CSV with the stretches of a log that describe the same attempts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from accuracy_bot.harness.entry import Entry, mode_in_name
from accuracy_bot.harness.status_csv import Table
from accuracy_bot.judge.pairing import agree
from accuracy_bot.records.errors import InputError
from accuracy_bot.wire.statuses import PASSING


def join(tables: Sequence[Table], logged: Sequence[Entry]) -> list[Entry]:
    """Every row with what the log adds to it, then whatever only the log shows."""
    unused = _by_model(logged)
    joined: list[Entry] = []
    for table in tables:
        rows = list(table.entries)
        places: dict[tuple[object, ...], list[int]] = defaultdict(list)
        dtypes: dict[str | None, set[str | None]] = defaultdict(set)
        for index, row in enumerate(rows):
            places[_key(row), row.device, row.mode, row.dtype, row.labels.suite].append(index)
            dtypes[_key(row)].add(row.dtype)
        for indices in places.values():
            group = [rows[index] for index in indices]
            model = _key(group[0])
            paired = _join_model(table, group, unused[model], len(dtypes[model]) > 1)
            for index, entry in zip(indices, paired, strict=True):
                rows[index] = entry
        if table.is_output:
            _join_unnamed(table, rows, unused[None])
        joined += rows
    left = {id(entry) for entries in unused.values() for entry in entries}
    return joined + [entry for entry in logged if id(entry) in left]


def _key(entry: Entry) -> str | None:
    return entry.model and entry.model.casefold()


def _by_model(entries: Iterable[Entry]) -> dict[str | None, list[Entry]]:
    groups: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[_key(entry)].append(entry)
    return groups


def _join_model(
    table: Table, rows: list[Entry], unused: list[Entry], has_many_dtypes: bool
) -> list[Entry]:
    first = rows[0]
    mode = first.mode or mode_in_name(table.source)
    candidates = [
        entry
        for entry in unused
        if agree(first.device, entry.device) and agree(mode, entry.mode)
        if agree(first.labels.suite, entry.labels.suite) and agree(first.dtype, entry.dtype)
        # A log that does not give its dtype cannot choose among a file's dtypes.
        if entry.dtype or not has_many_dtypes
    ]
    ways = {(entry.mode, entry.dtype) for entry in candidates}
    if len(ways) > 1 and [row.status for row in rows] != [each.outcome for each in candidates]:
        raise InputError(
            f"{table.source}: the log runs {first.model} in several ways, and this file does not "
            "say which it is about. Add --mode and --dtype."
        )
    waiting: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in reversed(candidates):
        waiting[entry.status if table.is_output else entry.outcome].append(entry)
    # Where a log stops before the status, the run's own CSV knows it. An expected file does not.
    partners = [
        queue.pop() if (queue := waiting[row.status] or waiting[None]) else None for row in rows
    ]
    taken = set(map(id, partners))
    unused[:] = [entry for entry in unused if id(entry) not in taken]
    if candidates:
        # A row that the log does not show is still an attempt of the case that it does show.
        like = candidates[0]
        case = Entry(like.model, like.device, like.mode, like.dtype)
        return [_merge(row, partner or case) for row, partner in zip(rows, partners, strict=True)]
    return rows


def _join_unnamed(table: Table, rows: list[Entry], unused: list[Entry]) -> None:
    """A lone failure with no name belongs to the only row that failed in that way."""
    for status in {entry.outcome for entry in unused} - set(PASSING):
        fragments = [index for index, entry in enumerate(unused) if entry.outcome == status]
        places = [index for index, row in enumerate(rows) if row.status == status]
        if len(fragments) == len(places) == 1 and rows[places[0]] is table.entries[places[0]]:
            rows[places[0]] = _merge(rows[places[0]], unused.pop(fragments[0]))


def _merge(row: Entry, logged: Entry) -> Entry:
    return replace(
        logged,
        model=logged.model or row.model,
        device=row.device or logged.device,
        mode=logged.mode or row.mode,
        dtype=row.dtype or logged.dtype,
        suite=row.labels.suite or logged.suite or row.suite,
        labels=row.labels.over(logged.labels),
        section=row.section + logged.section,
        expected=row.expected or logged.expected,
        status=row.status,
        graph_breaks=logged.graph_breaks if row.graph_breaks is None else row.graph_breaks,
        graphs=logged.graphs if row.graphs is None else row.graphs,
        fallbacks=row.fallbacks,
        environment=row.environment,
        origin=row.origin + logged.origin,
    )
