"""The README's commands, taken from the README."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import metadata
from pathlib import Path

import pytest

from tests import needs
from tests.command import ROOT

README = (ROOT / "README.md").read_text("utf-8")


def commands(text, program):
    """The lines of the `sh` blocks that start with a program."""
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [line for line in "".join(blocks).splitlines() if line.startswith(f"{program} ")]


@pytest.mark.slow
def test_the_commands_under_use_it_find_the_planted_bug(tmp_path):
    needs.hugging_face("timm/resnet18.a1_in1k")
    section = README.partition("\n## Use it\n")[2].partition("\n## ")[0]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
    done = [
        subprocess.run(line, shell=True, timeout=900, **options)
        for line in commands(section, "accuracy-bot")
    ]
    errors = "".join(each.stderr for each in done)
    assert [each.returncode for each in done] == [0, 1, 1], errors
    assert "Traceback" not in errors
    headline, _, rest = done[-1].stdout.partition("\n")
    assert "1 new failure" in headline
    assert re.search(r"`resnet18`.*pass → fail_accuracy.*No bump", rest)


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
