"""Gather main's runs, and draw their history."""

from collections.abc import Sequence
from pathlib import Path

from bot.flows.baseline import load_history
from bot.flows.report import load_merged
from bot.judge.status import summarise
from bot.records.errors import InputError
from bot.records.files import write_atomically
from bot.records.results import Results, merge
from bot.report.history_page import render_page
from bot.report.history_trend import Run, Trend, build_trend

MAX_CELLS = 1_000_000


def runs_from_files(files: Sequence[Path], limit: int) -> list[Run]:
    """One run for each commit: by time if every one has a time, and otherwise as given."""
    parts: dict[str | Path, list[Results]] = {}
    names: dict[str | Path, str] = {}
    for path in files:
        results = load_merged([path])
        key = results.commit or path.resolve()
        summaries = [summarise(each) if each.complete else each for each in results.attempts]
        parts.setdefault(key, []).append(results.model_copy(update={"attempts": summaries}))
        names[key] = path.stem
    runs = [Run(merge(each), names[key]) for key, each in parts.items()]
    times = [[a.created for a in run.results.attempts if a.created] for run in runs]
    if all(times):
        runs = [run for _, run in sorted(zip(times, runs, strict=True), key=lambda x: min(x[0]))]
    return runs[-limit:]


def runs_from_store(store: Path, limit: int) -> list[Run]:
    return [Run(results) for results in load_history(store, limit)]


def trend_of(runs: Sequence[Run], source: str) -> Trend:
    cases = {case for run in runs for case in run.results.by_case()}
    if not cases:
        raise InputError(f"{source}: holds no cases yet. Record a run of main first.")
    if len(cases) * len(runs) > MAX_CELLS:
        raise InputError(
            f"{source}: {len(cases):,} cases over {len(runs):,} commits is over the limit of "
            f"{MAX_CELLS:,} cells. Lower --limit."
        )
    return build_trend(runs)


def write_page(trend: Trend, path: Path) -> None:
    # With `--html *.json`, the shell would hand over a results file to be overwritten.
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: not the name of a page. Give --html one such as history.html.")
    write_atomically(path, render_page(trend))
