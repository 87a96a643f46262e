"""The history for a terminal."""

import math

from accuracy_bot.history.trend import RECENT, Kind, Point, Series, Trend
from accuracy_bot.report import wording
from accuracy_bot.report.escape import one_line, printable

_BARS = "▁▂▃▄▅▆▇█"
_MARKS: dict[Kind, str] = {
    "drift": "^",
    "finding": "F",
    "fail": "X",
    "crash": "!",
    "missing": "?",
    "skip": "-",
}
_LEGEND = (
    "▁ to █ passes, by share of the allowed error   . passes, no figures\n"
    "^ passes, far less accurate than before   F has a finding   X inaccurate\n"
    "! did not run to the end   ? not measured or not checked   - skipped"
)


def render_text(trend: Trend) -> str:
    recent = range(len(trend.columns))[-RECENT:]
    table = [["Model", "Profile", f"Last {len(recent)}", "Of allowed error", "Now"]]
    for series in trend.series:
        marks = "".join(_mark(series.points.get(index)) for index in recent)
        status = "dropped" if series.is_dropped else series.latest.status
        now = ", ".join(filter(None, [status, trend.story(series)]))
        names = [one_line(series.case.model, 60), one_line(series.way, 60) or wording.UNKNOWN]
        table.append([*names, marks, _first_and_last(series), one_line(now)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [one_line(f"{trend.extent}: {trend.headline}", 1000), ""]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    lines += ["", _LEGEND]
    if changed := [column for column in trend.columns if column.environment_changes]:
        lines += ["", "Environment changes"]
        for label, date, changes in changed:
            lines.append("  " + one_line(f"{label} {date}".strip() + f": {', '.join(changes)}"))
    if trend.unmarked:
        lines += ["", one_line(trend.unmarked_note)]
    return printable("\n".join(lines)) + "\n"


def _mark(point: Point | None) -> str:
    if point is None:
        return " "
    if point.kind in _MARKS:
        return _MARKS[point.kind]
    if point.load is None:
        return "."
    return _BARS[math.floor(min(max(point.load, 0), 0.999) * len(_BARS))]


def _first_and_last(series: Series) -> str:
    loads = series.loads
    if len(loads) < 2 and series.latest.load is not None:
        return wording.percent(series.latest.load)
    ends = (loads[0], series.latest.load) if loads else (None,)
    return " → ".join(map(wording.percent, ends))
