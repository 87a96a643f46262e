"""`accuracy-bot watch`."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from accuracy_bot.cli.output import output_name, print_markdown
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.view import Context
from accuracy_bot.watch.cases import Watch
from accuracy_bot.watch.flow import watch_command


def watch(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: python train.py")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The results file.")] = Path(
        "results.json"
    ),
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Main's results, whose findings are known.")
    ] = None,
) -> None:
    """Run any command, and check whatever it compiles."""
    watched = Watch.here(shlex.join(command), baseline)
    comparison = watched.judge(watch_command(watched, command, out))
    # Standard output is the command's.
    with contextlib.redirect_stdout(sys.stderr):
        print()
        print_markdown(render_report(comparison, Context.against(baseline)))
        print(one_line(f"Wrote {output_name(out)}.", 4000))
    raise typer.Exit(0 if comparison.verdict == "pass" else 1)


def register(app: typer.Typer) -> None:
    app.command(context_settings={"allow_interspersed_args": False})(watch)
