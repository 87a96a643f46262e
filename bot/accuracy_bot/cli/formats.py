"""`accuracy-bot import`, `export` and `history`."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from accuracy_bot.cli.output import aside_from, output_name
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.files import write_atomically
from accuracy_bot.records.results_file import load_merged
from accuracy_bot.records.settings import Dtype, Mode
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.wording import count

_LONGEST_LINE = 4000


def import_(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="One job's CSVs, logs and model list. - is stdin."),
    ],
    out: Annotated[Path, typer.Option(help="The results file to write.")],
    profile: Annotated[str | None, typer.Option(help="The profile to file them under.")] = None,
    mode: Annotated[
        str | None, typer.Option(help="inference or training, for files that do not say.")
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(help=f"{', '.join(get_args(Dtype))}, for files that do not say.")
    ] = None,
    commit: Annotated[str | None, typer.Option(help="The commit that the job ran on.")] = None,
) -> None:
    """Turn the CSVs and logs of PyTorch's harness into results."""
    from accuracy_bot.harness.exchange import import_to
    from accuracy_bot.harness.importing import Stated

    stated = Stated(
        profile, _one_of(Mode, "--mode", mode), _one_of(Dtype, "--dtype", dtype), commit
    )
    results, notes = import_to(out, files, stated)
    _warn(notes)
    statuses = Counter(attempt.status for attempt in results.attempts)
    tally = ", ".join(f"{number:,} {status}" for status, number in statuses.most_common())
    cases = count(len(results.plan), "case")
    _say([f"Wrote {cases} to {output_name(out)}: {tally or 'nothing was measured'}."], out)


def export(
    files: Annotated[
        list[Path], typer.Argument(metavar="RESULTS...", help="Results. Shards and reruns merge.")
    ],
    expected: Annotated[
        Path | None, typer.Option(help="PyTorch's or Intel's expected CSV, to update in place.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the harness's output CSV here.")] = None,
    profile: Annotated[str | None, typer.Option(help="Use only this profile's cases.")] = None,
    target: Annotated[str | None, typer.Option(help="Use only this target or device.")] = None,
    dashboard: Annotated[
        Path | None, typer.Option(help="Write JSON records for PyTorch's dashboard here.")
    ] = None,
) -> None:
    """Write results into the files that PyTorch's scripts read."""
    from accuracy_bot.harness import exchange

    if not (expected or out or dashboard):
        raise InputError("Nothing to write. Add --expected CSV, --out CSV or --dashboard FILE.")
    if dashboard and dashboard.resolve() in (path.resolve() for path in (expected, out) if path):
        raise InputError(f"{dashboard}: is also to hold the CSV. Give --dashboard its own file.")
    results = load_merged(files)
    records = dashboard and exchange.prepare_dashboard(results, dashboard, profile, target)
    if updated := exchange.export(results, expected, out, profile, target):
        _warn(updated.notes)
        tally = f"{expected}: {count(len(updated.changes), 'change')}."
        _say([*updated.changes, tally], out, dashboard)
    if out:
        _say([f"Wrote {output_name(out)}."], out, dashboard)
    if dashboard and records:
        write_atomically(dashboard, records.text)
        _warn(records.notes)
        _say([f"Wrote {output_name(dashboard)}."], out, dashboard)


def history(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[RESULTS]...", help="Results of main's commits.")
    ] = None,
    store: Annotated[
        Path | None, typer.Option(help="Read the baseline store in this folder.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Also write the history as this page.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="How many recent commits.")] = 200,
) -> None:
    """Show how each model's accuracy has moved on main."""
    from accuracy_bot.history.flow import trend_of_files, trend_of_store, write_page
    from accuracy_bot.history.text import render_text

    if bool(files) == bool(store):
        raise InputError("Give either results files or --store DIR.")
    # At its usual rate, the collector takes 40% of the time, and finds nothing to free.
    gc.set_threshold(200_000)
    trend = trend_of_store(store, limit) if store else trend_of_files(files or [], limit)
    if html:
        write_page(trend, html)
    with aside_from(html):
        sys.stdout.write(render_text(trend))
        if html:
            _say(["", f"Wrote {output_name(html)}."])


def _one_of(kind: Any, option: str, value: str | None) -> Any:
    if value is not None and value not in get_args(kind):
        raise InputError(f"{option} {value}: not allowed. {did_you_mean(value, get_args(kind))}")
    return value


def _say(lines: Iterable[str], *outputs: Path | None) -> None:
    with aside_from(*outputs):
        for line in lines:
            print(one_line(line, _LONGEST_LINE))


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        print(one_line(f"note: {note}", _LONGEST_LINE), file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command("import")(import_)
    app.command()(export)
    app.command()(history)
