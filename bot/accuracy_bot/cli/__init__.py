"""The `accuracy-bot` command."""

import sys
from typing import Annotated

import typer

from accuracy_bot import __version__
from accuracy_bot.cli import changes, formats, github, measure, report, watch
from accuracy_bot.cli.output import guard_streams
from accuracy_bot.records.errors import BotError
from accuracy_bot.report.escape import printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"accuracy-bot {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Guard the numerical accuracy of torch.compile.

    Exit codes: 0 nothing to act on, 1 a failure or an incomplete run, 2 bad input or set-up,
    or a GitHub outage.
    """


for _module in (measure, watch, changes, report, formats, github):
    _module.register(app)


def main() -> None:
    try:
        with guard_streams():
            app(prog_name="accuracy-bot")
    except BotError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2)
