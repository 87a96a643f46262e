"""Runs the real command, as a user would."""

import json
import subprocess
import sys
from pathlib import Path

import typer.main
import yaml

from accuracy_bot.cli import app
from accuracy_bot.records.results_file import load_results

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "tests/worker/models.py"
COMMAND = [sys.executable, "-m", "accuracy_bot"]


def accuracy_bot(*arguments, **options):
    """No input may ever end in a traceback."""
    defaults = {"capture_output": True, "text": True, "timeout": 900}
    done = subprocess.run([*COMMAND, *map(str, arguments)], **defaults | options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


def report(folder, *arguments):
    return json.loads(accuracy_bot("report", *arguments, "--format", "json", cwd=folder).stdout)


def write_suite(folder, cases):
    """A config in which each named case is one model under a profile of its own."""
    names = {model: f"{MODELS}:{model}" for model, _ in cases.values()}
    names |= {model: model for model in names if ":" in model or model.startswith(("test_", "res"))}
    config = {
        "models": list(names.values()),
        "profiles": {name: profile | {"skip": True} for name, (_, profile) in cases.items()},
        "overrides": [
            {"model": names[model], "profile": name, "skip": False}
            for name, (model, _) in cases.items()
        ],
    }
    (folder / "suite.yml").write_text(yaml.safe_dump(config, sort_keys=False))
    return "suite.yml"


def measure(folder, cases, *arguments, **options):
    """Measure many cases in one run, and return each one's attempts by its name."""
    config = write_suite(folder, cases)
    done = accuracy_bot("run", "--config", config, *arguments, cwd=folder, **options)
    assert done.returncode in (0, 1), done.stderr
    attempts = [a for a in load_results(folder / "results.json").attempts if not a.limits.skip]
    return {name: [a for a in attempts if a.case.profile == name] for name in cases}
