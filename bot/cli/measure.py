"""The commands that start workers."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import takes_request
from bot.cli.progress import show_progress
from bot.flows.run import needs_attention, run_suite
from bot.judge.compare import compare
from bot.report.escape import one_line
from bot.runner.request import Request

INTERRUPTED = 130
MODEL_HELP = "A timm name, or path/to/file.py:function returning (module, example_inputs)."


@takes_request
def run(
    request: Request,
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL...]", help=f"{MODEL_HELP} Default: the configured suite."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The results file.")] = Path(
        "results.json"
    ),
    resume: Annotated[
        bool, typer.Option(help="Go on from an interrupted run of the same code in --out.")
    ] = True,
    save_outputs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save compiled outputs as safetensors.")
    ] = None,
    compare_outputs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Require the saved outputs, bit for bit.")
    ] = None,
) -> None:
    """Measure compiled models against eager and a float64 reference."""
    request = replace(
        request, models=models or (), save_outputs=save_outputs, compare_outputs=compare_outputs
    )
    try:
        with show_progress() as progress:
            results = run_suite(request, out, progress, resume)
    except KeyboardInterrupt:
        message = f"Interrupted. Finished cases are kept in {out}; the same command resumes."
        print(one_line(message), file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    if not any(finding.was_checked for finding in compare(results).findings):
        print("Nothing was checked.", file=sys.stderr)
    print(one_line(f"Wrote {out}. Next: accuracy-bot report {out}"), file=sys.stderr)
    raise typer.Exit(int(needs_attention(results, request.shard)))


def register(app: typer.Typer) -> None:
    app.command()(run)
