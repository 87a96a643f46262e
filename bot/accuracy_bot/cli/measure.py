"""The commands that start workers."""

import shlex
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from accuracy_bot.cli.options import (
    DEVICE_HELP,
    PYTHON_HELP,
    Text,
    make_request,
    stop_on_sigterm,
    takes_request,
)
from accuracy_bot.cli.output import aside_from, print_markdown
from accuracy_bot.cli.progress import Lines, show_progress
from accuracy_bot.cli.report import Format, FormatOption
from accuracy_bot.demo import run_demo, went_as_planned
from accuracy_bot.diagnose.flow import diagnose_model
from accuracy_bot.diagnose.view import render_diagnosis, render_diagnosis_json
from accuracy_bot.doctor.flow import check_machine
from accuracy_bot.doctor.view import render_checkup, render_checkup_json
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import STDOUT, check_not_stdout
from accuracy_bot.records.results_file import check_replaceable, save_results
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.view import Context
from accuracy_bot.runner.request import Request
from accuracy_bot.suite.run import judge_own_part, logs_folder, needs_attention, run_suite

INTERRUPTED = 130
MODEL_HELP = (
    "A timm name, hf:NAME, torchbench:NAME, or a factory: path/to/file.py:function or "
    "package.module:function."
)


def print_results(path: Path) -> None:
    with path.open(encoding="utf-8") as file:
        shutil.copyfileobj(file, sys.stdout)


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
    check_not_stdout("--save-outputs", save_outputs)
    # A run rewrites its results after each case, and keeps logs beside them, so it needs a file.
    path = Path(tempfile.mkdtemp(prefix="accuracy-bot-"), "results.json") if out == STDOUT else out
    request = replace(
        request, models=models or (), save_outputs=save_outputs, compare_outputs=compare_outputs
    )
    try:
        with show_progress() as progress:
            results = run_suite(request, path, progress, resume)
    except KeyboardInterrupt:
        resumes = "; the same command resumes" if path == out else ""
        message = f"Interrupted. Finished cases are kept in {path}{resumes}."
        print(one_line(message), file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    if out == STDOUT:
        print_results(path)
    comparison = judge_own_part(results, request.shard, request.baseline)
    if not any(result.was_checked for result in comparison.cases):
        print("Nothing was checked.", file=sys.stderr)
    next_command = ["accuracy-bot", "report", str(path)]
    if request.baseline_path:
        next_command += ["--baseline", str(request.baseline_path)]
        if request.shard in (None, (1, 1)):
            with aside_from(out):
                print_markdown(render_report(comparison, Context.against(request.baseline_path)))
            sys.stdout.flush()
    has_failed = needs_attention(results, request.shard, request.baseline)
    if out == STDOUT and not has_failed:
        shutil.rmtree(path.parent)
    else:
        print(one_line(f"Wrote {path}. Next: {shlex.join(next_command)}", 4000), file=sys.stderr)
    raise typer.Exit(int(has_failed))


@takes_request
def diagnose(
    request: Request,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    output_format: FormatOption = Format.markdown,
    budget: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, max=86400, help="Stop experiments after this.")
    ] = 1200,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it as results, for `report`.")
    ] = None,
) -> None:
    """Find out whether a failure is a bug or rounding, and where it arises."""
    if out:
        check_replaceable(out)
    logs = logs_folder(out if out and out != STDOUT else Path("diagnosis"))
    print(f"Running experiments for up to {budget} s.", file=sys.stderr)
    results, script, is_incomplete = diagnose_model(replace(request, models=[model]), logs, budget)
    if out:
        save_results(results, out)
    diagnosis, script = results.diagnoses[0], script and logs / script.name
    with aside_from(out):
        if output_format is Format.json:
            sys.stdout.write(render_diagnosis_json(diagnosis, script))
        else:
            print_markdown(render_diagnosis(diagnosis, script))
    raise typer.Exit(int(diagnosis.cause == "bug" or is_incomplete))


def demo(
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="A Python that has torch and timm.")
    ] = None,
) -> None:
    """Show a report on two planted bugs and a rounding failure. Needs no GPU or download."""
    with tempfile.TemporaryDirectory() as folder, show_progress() as progress:
        comparison = run_demo(python or sys.executable, Path(folder), progress)
    print()
    print_markdown(render_report(comparison, Context()))
    if not went_as_planned(comparison):
        raise InputError(
            "The demo did not get the four outcomes that it plants. Check the errors above: "
            "torch.compile needs a C++ compiler on the CPU."
        )


def doctor(
    device: Annotated[Text, typer.Option(metavar="NAME", help=DEVICE_HELP)] = None,
    python: Annotated[Text, typer.Option(metavar="PATH", help=PYTHON_HELP)] = None,
    output_format: FormatOption = Format.markdown,
) -> None:
    """Test that this machine can measure, and can tell a fault. Needs no download."""
    request = make_request(python=python, device=device)
    stop_on_sigterm()
    checkup = check_machine(request, Lines().say)
    if output_format is Format.json:
        sys.stdout.write(render_checkup_json(checkup))
    else:
        print_markdown(render_checkup(checkup))
    raise typer.Exit(0 if checkup.passed else 1)


def register(app: typer.Typer) -> None:
    for command in (run, diagnose, demo, doctor):
        app.command()(command)
