"""The package, from a wheel and from a git URL, installed outside the checkout without torch."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from accuracy_bot.records.config import Config, Override
from accuracy_bot.records.results_file import save_results
from tests.builders import passing, results
from tests.command import ROOT, commands

OWN_BOT = {
    "bot/__init__.py": "",
    "bot/layers.py": "import torch\n\nHEAD = torch.nn.Linear(4, 4)\n",
    "model.py": (
        "import accuracy_bot, torch\nfrom bot.layers import HEAD\n\n"
        "def net():\n    assert accuracy_bot.check\n    return HEAD, torch.randn(2, 4)\n"
    ),
}


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=pytest.mark.slow)])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
        (source,) = folder.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    subprocess.run([*pip, "install", "--quiet", source], env=env, check=True)

    def run(*arguments, program="accuracy-bot", cwd=folder):
        command = [folder / "venv/bin" / program, *arguments]
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)

    return run


def test_accuracy_bot_is_the_only_name_installed(installed):
    code = "import importlib.metadata as m; print(*{f.parts[0] for f in m.files('accuracy-bot')})"
    names = installed("-c", code, program="python").stdout.split()
    # The command is in ../../../bin.
    assert sorted(n for n in names if not n.endswith(".dist-info")) == ["..", "accuracy_bot"]


@pytest.mark.torch
def test_a_project_with_a_bot_package_of_its_own_is_checked(installed, tmp_path):
    for name, text in OWN_BOT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    options = f"backend='eager', python={sys.executable!r}"
    code = f"import accuracy_bot; print(accuracy_bot.check('model.py:net', {options}).verdict)"
    done = installed("-c", code, program="python", cwd=tmp_path)
    assert done.stdout == "pass\n", done.stderr


def test_every_help_works_without_torch(installed):
    paths = [path for path, _ in commands()]
    code = "from accuracy_bot.cli import app\n"
    code += f"for path in {paths}: app([*path, '--help'], standalone_mode=False)"
    done = installed("-c", code, program="python")
    assert (done.returncode, done.stdout.count("Usage:")) == (0, len(paths)), done.stderr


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
    assert ["| None: " in row for row in rows] == [True, False]
    assert "| pass → wrong within tolerance |" in done.stdout
    assert "1 unchanged" in done.stdout
    *_, reproduce = (line for line in done.stdout.splitlines() if line.startswith("accuracy-bot "))
    again = installed(*shlex.split(reproduce)[1:], "--python", sys.executable)
    assert "casts (inference): fail_accuracy" in again.stderr


def test_the_docs_name_every_config_key_and_every_option_of_run():
    config, measuring = (
        (ROOT / "docs" / name).read_text() for name in ("config.md", "measuring.md")
    )
    assert [
        key for key in (*Config.model_fields, *Override.model_fields) if f"`{key}`" not in config
    ] == []
    flags = [each.opts[0] for each in dict(commands())["run",].params]
    assert [flag for flag in flags if flag.startswith("--") and f"`{flag}" not in measuring] == []
