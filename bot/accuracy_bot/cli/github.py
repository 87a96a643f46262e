"""`accuracy-bot init` and `github`."""

import os
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from accuracy_bot.cli import baseline
from accuracy_bot.cli.options import parse_device, stop_on_sigterm
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import check_not_stdout
from accuracy_bot.records.git import default_branch
from accuracy_bot.report.escape import one_line

NEXT_STEPS = """
Next:
  1. Put your build or install steps in {setup}.
     Every GPU job runs them. After them, `accuracy-bot doctor` on a runner tests that it works.
  2. In the repository's Settings > Actions > General, require approval for all outside
     contributors. Use ephemeral runners, with the labels {labels}. For a public repository,
     their runner group must allow public repositories.
  3. Commit .github and merge it into {branch}. Comments start once it is there.
  4. That merge runs the "Accuracy baseline" workflow, which you can also start from the Actions
     tab. It creates the branch accuracy-data: keep that out of branch protection.
  5. To gate merges, require the status "accuracy" in the rules for {branch}."""


class Step(str, Enum):
    plan = "plan"
    measure = "measure"
    import_ = "import"
    trace = "trace"
    pick = "pick"
    report = "report"
    command = "command"
    baseline = "baseline"


def init(
    folder: Annotated[Path, typer.Argument(help="Your repository.")] = Path(),
    action: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO@REF",
            help="Where GitHub finds this Action. Default: the clone that this program runs from.",
        ),
    ] = None,
    runner: Annotated[
        str, typer.Option(metavar="LABELS", help="The GPU runners' labels, with commas between.")
    ] = "self-hosted,gpu",
    shards: Annotated[int, typer.Option(min=1, max=256, help="Runners to spread a run over.")] = 1,
    branch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="The default branch. Default: ask git. Repeat it to give release branches, such "
            "as 'release/*', baselines too.",
        ),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="quick (default), pytorch, huggingface or torchbench."),
    ] = None,
    models: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the models from this list.")
    ] = None,
    harness_yaml: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take overrides from a harness's YAML.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace workflows that exist. Never the config.")
    ] = False,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The device to pin. Default: cuda, or xpu or cpu if the runner's labels say so.",
        ),
    ] = None,
    backend: Annotated[
        str | None, typer.Option(metavar="NAME", help="The torch.compile backend of every profile.")
    ] = None,
    setup: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Python that runs before each model.")
    ] = None,
    config_only: Annotated[
        bool, typer.Option("--config-only", help="Write no workflows, and need no Action.")
    ] = False,
) -> None:
    """Write the workflows and a starter config into a repository."""
    from accuracy_bot import init as flow
    from accuracy_bot.harness.config import convert

    check_not_stdout("init", folder)
    root = flow.find_root(folder)
    labels = [label.strip() for label in runner.strip("[]").split(",") if label.strip()]
    choices, device = None, device and parse_device(device)
    if not config_only:
        action = action or flow.own_action()
        if action is None:
            raise InputError(
                "Say where GitHub finds this Action: add --action OWNER/REPO@REF, naming the "
                "repository that holds accuracy-bot and a commit of it. Or use --config-only."
            )
        # A program that calls this function may give one name.
        names = [branch] if isinstance(branch, str) else branch
        first, *releases = names or [default_branch(root)]
        choices = flow.Choices(action, labels, first, shards, releases)
        device = device or flow.device_for(labels)
    given = {"backend": backend, "setup": setup and flow.setup_name(root, setup)}
    settings = {name: value for name, value in given.items() if value}
    config, notes = convert(models, harness_yaml, preset, device, settings)
    outcomes = flow.initialise(root, choices, config, force)
    for name, outcome in outcomes.items():
        fix = "--force replaces it" if "/workflows/" in name else "delete it to start again"
        print(f"{outcome:<9} {name}" + (f" (yours differs; {fix})" if outcome == "kept" else ""))
    if device and outcomes[CONFIG_PATH] == "kept":
        print(f"Check that it has `device: {device}`, so that a runner that lacks it stops.")
    if device and outcomes[CONFIG_PATH] == "wrote":
        print(f"The config pins `device: {device}`. A runner that lacks it stops with an error.")
    for note in notes:
        print(one_line(f"note: {note}", 4000), file=sys.stderr)
    if choices is None:
        print(f"\nNext: list your models in {CONFIG_PATH}, and run `accuracy-bot run`.")
        return
    print(NEXT_STEPS.format(setup=flow.SETUP_PATH, labels=", ".join(labels), branch=choices.branch))


def github(step: Annotated[Step, typer.Argument(help="The Action's `step` input.")]) -> None:
    """Run a step of the GitHub Action. The Action calls this, inside a workflow."""
    from accuracy_bot.github.steps.dispatch import run_step

    stop_on_sigterm()
    run_step(step.value, os.environ)


def register(app: typer.Typer) -> None:
    app.command()(init)
    app.add_typer(baseline.app, name="baseline")
    app.command()(github)
