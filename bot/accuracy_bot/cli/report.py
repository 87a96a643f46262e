"""`accuracy-bot report`."""

import shlex
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from accuracy_bot.cli.output import print_markdown
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.files import judge_files, load_templates
from accuracy_bot.report.json_report import render_json
from accuracy_bot.report.junit import render_junit
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.view import Context
from accuracy_bot.runner.checkout import find_config


class Format(str, Enum):
    markdown = "markdown"
    json = "json"


class ReportFormat(str, Enum):
    markdown = "markdown"
    json = "json"
    junit = "junit"


FormatOption = Annotated[Format, typer.Option("--format", help="What to print.")]


def report(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Results. Shards and reruns merge.")
    ],
    baseline: Annotated[Path | None, typer.Option(help="Main's results.")] = None,
    config: Annotated[
        Path | None, typer.Option(help="Judge by this config, not by the recorded limits.")
    ] = None,
    output_format: Annotated[
        ReportFormat, typer.Option("--format", help="What to print.")
    ] = ReportFormat.markdown,
    templates: Annotated[
        Path | None, typer.Option(help="A folder of templates that replace the built-in ones.")
    ] = None,
) -> None:
    """Judge results against a baseline, and print the report."""
    own_templates = load_templates(templates) if templates else None
    comparison = judge_files(files, baseline, config)
    if output_format is ReportFormat.json:
        sys.stdout.write(render_json(comparison))
    elif output_format is ReportFormat.junit:
        sys.stdout.write(render_junit(comparison))
    else:
        print_markdown(render_report(comparison, Context.against(baseline), own_templates))
    if config is None and (unused := find_config()):
        note = (
            f"note: {unused} was not used: the limits are those that the results recorded. "
            f"To judge by it, add --config {shlex.quote(str(unused))}"
        )
        sys.stdout.flush()
        print(one_line(note, 4000), file=sys.stderr)
    raise typer.Exit(0 if comparison.verdict == "pass" else 1)


def register(app: typer.Typer) -> None:
    app.command()(report)
