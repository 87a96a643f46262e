"""The history as one HTML page that needs no other file."""

import base64
import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import jinja2

from accuracy_bot.history.trend import BAD, KINDS, Point, Series, Trend
from accuracy_bot.records.files import shipped
from accuracy_bot.report import wording
from accuracy_bot.report.escape import one_line

# The chart's scale, in powers of ten of the allowed error.
_LOWEST, _HIGHEST = -6, 4
_OPEN_CHARTS = 2
_MAX_EVENTS = 12
_MAX_DATES = 6


class Span(NamedTuple):
    """Neighbouring columns of one kind, drawn as one rectangle."""

    kind: str
    start: int
    width: int


class Chart(NamedTuple):
    """SVG paths, with x in columns and y in hundredths of the height."""

    line: str
    passes: str
    failures: str
    limit: float
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class Row:
    model: str
    way: str
    state: str
    kind: str
    status: str
    load: str
    story: str
    is_notable: bool
    is_open: bool
    spans: list[Span]
    environment_marks: list[int]
    config_marks: list[int]
    chart: Chart | None
    events: list[tuple[str, str]]
    earlier_events: int


def render_page(trend: Trend) -> str:
    folder = shipped("templates")
    style, script = ((folder / f"history.{kind}").read_text("utf-8") for kind in ("css", "js"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    columns = [
        (one_line(label), date, one_line(", ".join(changes), 1000))
        for label, date, changes in trend.columns
    ]
    width = len(columns)
    texts: dict[str, int] = {}

    def shared(text: str) -> int:
        return texts.setdefault(text, len(texts))

    cells = [
        {index: list(map(shared, _details(point))) for index, point in series.points.items()}
        for series in trend.series
    ]
    step = math.ceil(width / _MAX_DATES)
    return environment.get_template("history.html.j2").render(
        headline=trend.headline,
        extent=one_line(trend.extent, 1000),
        unmarked=one_line(trend.unmarked_note),
        kinds=KINDS,
        width=width,
        axis=[
            (100 * index / width, columns[index][1] or columns[index][0])
            for index in range(0, width - step // 2, step)
        ],
        changes=[
            (100 * (i + 0.5) / width, *column) for i, column in enumerate(columns) if column[2]
        ],
        rows=[_row(trend, series, place) for place, series in enumerate(trend.series)],
        data={"columns": columns, "texts": list(texts), "cells": cells},
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _row(trend: Trend, series: Series, place: int) -> Row:
    points, latest = series.points, series.latest
    events = list(_events(trend, series))
    chart = _chart(series)
    return Row(
        model=one_line(series.case.model),
        way=one_line(series.way),
        state=series.state,
        kind="skip" if series.is_dropped else latest.kind,
        status="dropped" if series.is_dropped else latest.status,
        load="" if latest.load is None else wording.percent(latest.load),
        story=one_line(trend.story(series)),
        is_notable=series.is_notable,
        is_open=place < _OPEN_CHARTS and series.state == "failing",
        spans=list(_spans(series, len(trend.columns))),
        environment_marks=[
            index
            for index, point in points.items()
            if any(change.name not in trend.unmarked for change in point.environment_changes)
        ],
        config_marks=[index for index, point in points.items() if point.config_changes],
        chart=chart,
        events=events[::-1][:_MAX_EVENTS],
        earlier_events=max(len(events) - _MAX_EVENTS, 0),
    )


def _spans(series: Series, width: int) -> Iterator[Span]:
    kinds = [series.points[i].kind if i in series.points else None for i in range(width)]
    start = 0
    for kind, group in groupby(kinds):
        length = len(list(group))
        if kind:
            yield Span(kind, start, length)
        start += length


def _events(trend: Trend, series: Series) -> Iterator[tuple[str, str]]:
    turns, before = set(series.turns), ""
    for index, point in series.points.items():
        turn = [f"{before} → {point.status}"] if index in turns else []
        if turn or point.config_changes:
            changes = [*turn, *point.changes]
            yield one_line(trend.columns[index].label), one_line(", ".join(changes))
        before = point.status if point.is_measured else before


def _chart(series: Series) -> Chart | None:
    loads = {index: point.load for index, point in series.points.items() if point.load is not None}
    if not loads:
        return None
    powers = {
        index: math.log10(min(max(load, 10**_LOWEST), 10**_HIGHEST))
        for index, load in loads.items()
    }
    bottom = min(math.floor(min(powers.values())), -1)
    top = max(*powers.values(), 0)
    margin = (top - bottom) * 0.1

    def height(power: float) -> float:
        return round(100 * (top + margin - power) / (top - bottom + 2 * margin), 1)

    line, passes, failures = (list[str]() for _ in range(3))
    for index, power in powers.items():
        place = f"{index + 0.5} {height(power)}"
        # The line breaks where nothing was measured.
        line.append(("L" if index - 1 in powers else "M") + place)
        (failures if series.points[index].kind in BAD else passes).append(f"M{place}h0")
    every = 1 if top - bottom <= 5 else 2
    ticks = [
        (height(power), _tick(power))
        for power in range(bottom, math.floor(top) + 1)
        if power % every == 0
    ]
    if top - bottom <= 2.5:
        between = [(math.log10(share), f"{share:.0%}") for share in (0.03, 0.3, 3, 30)]
        ticks += [
            (height(power), label) for power, label in between if bottom < power < top + margin
        ]
    return Chart("".join(line), "".join(passes), "".join(failures), height(0), ticks)


def _tick(power: int) -> str:
    label = f"{10.0 ** (power + 2):,.{max(-power - 2, 0)}f}%"
    return {_LOWEST: f"≤ {label}", _HIGHEST: f"≥ {label}", 0: "limit"}.get(power, label)


def _details(point: Point) -> list[str]:
    """The lines of a cell's tooltip."""
    lines = [point.status, point.note, *point.figures]
    if point.load is not None:
        lines[0] += f", {wording.percent(point.load)} of allowed error"
    lines += [f"Changed: {each}" for each in point.changes]
    return [one_line(line, 200) for line in lines if line]
