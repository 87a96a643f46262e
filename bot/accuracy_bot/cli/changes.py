"""`accuracy-bot compare`, `bisect` and `bump`."""

import contextlib
import json
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from accuracy_bot.cli.measure import INTERRUPTED, MODEL_HELP, print_results
from accuracy_bot.cli.options import takes_request
from accuracy_bot.cli.output import aside_from, print_markdown
from accuracy_bot.cli.progress import Lines, show_progress
from accuracy_bot.cli.report import Format, FormatOption
from accuracy_bot.commits.view import render_bisection, render_comparison
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import STDOUT, check_not_stdout
from accuracy_bot.records.yaml_text import parse_assignment
from accuracy_bot.report.escape import one_line, printable
from accuracy_bot.report.json_report import render_json
from accuracy_bot.report.reproduce import overrides_snippet
from accuracy_bot.runner.checkout import Checkout, find_config
from accuracy_bot.runner.request import Request


@takes_request
def compare(
    request: Request,
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL...]", help=f"{MODEL_HELP} Default: the configured suite."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Default: the merge base with the default branch."),
    ] = None,
    base_python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The base's Python, as for a torch upgrade.")
    ] = None,
    base_set: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of the base alone.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The results. Default: under --cache-dir.")
    ] = None,
    output_format: FormatOption = Format.markdown,
) -> None:
    """Measure a base and the working tree, and say what changed."""
    from accuracy_bot.commits import compare as flow

    settings = dict(parse_assignment(text, "--base-set") for text in base_set or ())
    with _measuring(request) as progress:
        path = out if out and out != STDOUT else flow.default_results(request, "compare")
        comparison = flow.compare_with_base(
            replace(request, models=models or ()),
            flow.Base(base, base_python, settings),
            path,
            progress,
        )
    if out == STDOUT:
        print_results(path)
    with aside_from(out):
        if output_format is Format.json:
            sys.stdout.write(render_json(comparison))
        else:
            print_markdown(render_comparison(comparison))
    sys.stdout.flush()
    message = f"The results and their logs are in {path.resolve().parent}."
    if any(each.suggestion and each.verdict != "pass" for each in comparison.cases):
        words = ["accuracy-bot", "bump", str(path), "--baseline", str(flow.base_results(path))]
        message += f" To apply the suggestions: {shlex.join(words)}"
    print(one_line(message, 4000), file=sys.stderr)
    raise typer.Exit(0 if comparison.verdict == "pass" else 1)


@takes_request
def bisect(
    request: Request,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    good: Annotated[str, typer.Option(metavar="REV", help="A commit at which it passes.")],
    bad: Annotated[
        str, typer.Option(metavar="REV", help="A later one, where it does not.")
    ] = "HEAD",
    output_format: FormatOption = Format.markdown,
) -> None:
    """Find the first commit at which a model fails, has a finding or drifts."""
    from accuracy_bot.commits import bisect as flow
    from accuracy_bot.commits.compare import default_results

    with _measuring(request) as progress:
        folder = default_results(request, "bisect").parent
        found = flow.bisect(replace(request, models=[model]), good, bad, folder, progress)
    if output_format is Format.json:
        answer = {
            "first_bad": found.first_bad,
            "suspects": list(found.suspects),
            "skipped": found.skipped,
            "measurements": found.measurements,
            "report": json.loads(render_json(found.comparison)),
        }
        print(json.dumps(answer, indent=2))
    else:
        print_markdown(render_bisection(found.suspects, found.measurements, found.comparison))
    sys.stdout.flush()
    print(one_line(f"The results and their logs are in {folder}.", 4000), file=sys.stderr)
    raise typer.Exit(0 if found.first_bad else 1)


def bump(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Results. Shards and reruns merge.")
    ],
    baseline: Annotated[Path | None, typer.Option(help="Main's results.")] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this model. Default: all whose failure blocks."),
    ] = None,
    config: Annotated[Path | None, typer.Option(help=f"Default: {CONFIG_PATH}.")] = None,
) -> None:
    """Add the report's suggested tolerances to the config."""
    from accuracy_bot.bump.overrides import bump_config

    check_not_stdout("--config", config)
    if config and not config.exists():
        raise InputError(f"{config}: there is no such config. Check the path.")
    config = config or find_config() or Checkout.here().root / CONFIG_PATH
    overrides = bump_config(files, baseline, config, model or ())
    print(printable(f"Added to {config}:\n{overrides_snippet(overrides)}"), end="")


@contextlib.contextmanager
def _measuring(request: Request) -> Iterator[Lines]:
    for option, value in (("--baseline", request.baseline), ("--shard", request.shard)):
        if value:
            raise InputError(f"{option}: this command measures both sides whole. Leave it out.")
    try:
        with show_progress() as progress:
            yield progress
    except KeyboardInterrupt:
        print("Interrupted. Your checkout is as it was.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


def register(app: typer.Typer) -> None:
    for command in (compare, bisect, bump):
        app.command()(command)
