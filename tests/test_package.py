"""The built wheel, installed outside the checkout in an environment without torch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from accuracy_bot.records.config import Config, Override
from accuracy_bot.records.results_file import save_results
from tests.builders import passing, results
from tests.command import ROOT, commands


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "-q", *folder.glob("*.whl")], check=True)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments, program="accuracy-bot"):
        command = [folder / "venv/bin" / program, *arguments]
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    return run


def test_every_help_works_without_torch(installed):
    for path, _ in commands():
        done = installed(*path, "--help")
        assert (done.returncode, "Usage" in done.stdout) == (0, True), (path, done.stderr)


def test_report_works_without_torch(installed, tmp_path):
    save_results(results(passing()), tmp_path / "r.json")
    done = installed("report", tmp_path / "r.json")
    assert (done.returncode, "1 case passes" in done.stdout) == (0, True), done.stderr


def test_the_python_api_is_in_the_wheel_with_its_types(installed):
    code = "import accuracy_bot as a, importlib.resources as r; print(r.files(a) / 'py.typed')"
    assert Path(installed("-c", code, program="python").stdout.strip()).is_file()


def test_run_says_that_torch_is_missing(installed):
    done = installed("run", "resnet18")
    assert done.returncode == 2
    assert "No module named 'torch'. Install torch" in done.stderr


@pytest.mark.slow
def test_the_demo_runs_in_another_python(installed):
    done = installed("demo", "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    rows = [line for line in done.stdout.splitlines() if "pass → fail_accuracy" in line]
    assert ["No bump" in row for row in rows] == [True, False]
    assert "| pass, with a finding |" in done.stdout
    assert "1 unchanged" in done.stdout


def test_the_docs_name_every_config_key_and_every_option_of_run():
    config, measuring = (
        (ROOT / "docs" / name).read_text() for name in ("config.md", "measuring.md")
    )
    assert [
        key for key in (*Config.model_fields, *Override.model_fields) if f"`{key}`" not in config
    ] == []
    flags = [each.opts[0] for each in dict(commands())["run",].params]
    assert [flag for flag in flags if flag.startswith("--") and f"`{flag}" not in measuring] == []
