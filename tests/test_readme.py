"""The README's commands, taken from the README."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import metadata
from pathlib import Path

import pytest

from tests.command import ROOT

README = (ROOT / "README.md").read_text("utf-8")


def commands(text, program):
    """The lines of the `sh` blocks that start with a program."""
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [line for line in "".join(blocks).splitlines() if line.startswith(f"{program} ")]


def run(program, folder):
    """The exit code and the output of each such command."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"env": os.environ | {"PATH": path}, "capture_output": True, "text": True}
    for line in commands(README, program):
        script = line.replace("FULL_COMMIT_SHA", "a" * 40)
        done = subprocess.run(script, shell=True, cwd=folder, timeout=900, **options)
        assert "Traceback" not in done.stderr
        yield done.returncode, done.stdout + done.stderr


def test_every_command_has_a_test_here():
    named = {line.split()[1] for line in commands(README, "accuracy-bot")}
    assert named == {"init", "watch", "import", "report"}


def test_init_writes_the_gate(tmp_path):
    subprocess.run(["git", "init", "-qb", "main"], cwd=tmp_path, check=True)
    ((code, output),) = run("accuracy-bot init", tmp_path)
    assert code == 0, output
    assert (tmp_path / ".github/workflows/accuracy.yml").exists()


@pytest.mark.slow
@pytest.mark.torch
def test_a_script_is_watched(tmp_path):
    shutil.copy(ROOT / "examples/train.py", tmp_path)
    ((code, output),) = run("accuracy-bot watch", tmp_path)
    assert (code, "1 case passes" in output) == (0, True), output


def test_a_log_gives_a_report(tmp_path):
    (tmp_path / "job.log").write_text("cuda train dpn107\nfail_accuracy\n")
    imported, reported = (
        *run("accuracy-bot import", tmp_path),
        *run("accuracy-bot report", tmp_path),
    )
    assert (imported[0], reported[0], "`dpn107`" in reported[1]) == (0, 1, True)


def test_the_make_targets_exist():
    targets = [shlex.split(line, comments=True)[1] for line in commands(README, "make")]
    assert {"demo", "test"} <= set(targets)
    for target in targets:
        done = subprocess.run(["make", "-n", target], cwd=ROOT, capture_output=True, text=True)
        assert (done.returncode, "Nothing to be done" in done.stdout) == (0, False), done.stderr


def test_the_extra_that_pip_installs_exists():
    extras = re.findall(r"\.\[(\w+)\]", "\n".join(commands(README, "pip")))
    assert extras
    assert set(extras) <= set(metadata("accuracy-bot").get_all("Provides-Extra"))
