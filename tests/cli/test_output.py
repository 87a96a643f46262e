"""What the command prints on a terminal, into a pipe, and where it cannot write."""

import contextlib
import os
import pty
import subprocess
from pathlib import Path

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results_file import save_results
from accuracy_bot.report.files import judge_files
from accuracy_bot.report.markdown import render_report
from tests.builders import crashed, passing, results
from tests.command import COMMAND

PRINTING = [
    ["--help"],
    ["--version"],
    ["run", "--help"],
    ["report", "good.json"],
    ["report", "bad.json", "--format", "json"],
    ["history", "good.json"],
    ["export", "good.json", "--out", "out.csv"],
    ["baseline", "add", "good.json", "--store", "store"],
    ["init", "--action", "acme/bot@v1"],
]
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")


@pytest.fixture(autouse=True)
def saved(tmp_path):
    save_results(results(passing(), commit="a" * 40), tmp_path / "good.json")
    save_results(results(crashed()), tmp_path / "bad.json")


def into(cli, stdout, *arguments, **options):
    return cli(*arguments, capture_output=False, stdout=stdout, stderr=subprocess.PIPE, **options)


@needs_full_device
@pytest.mark.parametrize("arguments", PRINTING, ids=" ".join)
def test_a_full_disk_is_exit_2(cli, arguments):
    with Path("/dev/full").open("w") as full:
        done = into(cli, full, *arguments)
    assert done.returncode == 2
    assert "error: standard output cannot be written: No space left" in done.stderr
    assert "Exception" not in done.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["--help"], ["report", "good.json"]], ids=" ".join)
def test_a_closed_pipe_is_exit_2(cli, arguments, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    done = into(cli, writer, *arguments, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    os.close(writer)
    assert (done.returncode, "Broken pipe" in done.stderr) == (2, True)


@needs_full_device
@pytest.mark.parametrize(
    ("redirection", "code"), [(">&-", 2), (">/dev/full 2>&1", 2), ("2>/dev/full", 0)]
)
def test_only_lost_output_changes_the_exit_code(tmp_path, redirection, code):
    (tmp_path / ".github").mkdir()
    (tmp_path / CONFIG_PATH).write_text("models: [dpn107]")
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *COMMAND, "report", "good.json"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == code


def test_a_terminal_gets_text_and_a_pipe_gets_markdown(cli, tmp_path):
    markdown = render_report(judge_files([tmp_path / "bad.json"], None, None))
    assert "<details>" in markdown
    assert cli("report", "bad.json").stdout == markdown

    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": "1"}
    command = [*COMMAND, "report", "bad.json"]
    shown = b""
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, env=environment):
        os.close(theirs)
        # Linux reports the end of a terminal's output as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"RuntimeError: boom" in shown
    assert not any(mark in shown for mark in (b"<details>", b"```", b"\x1b"))


def test_report_says_when_the_repositorys_config_is_unused(cli, tmp_path):
    before = cli("report", "good.json")
    assert before.stderr == ""
    (tmp_path / ".github").mkdir()
    (tmp_path / CONFIG_PATH).write_text("models: [dpn107]")
    after = cli("report", "good.json")
    assert f"add --config {CONFIG_PATH}" in after.stderr
    assert (after.returncode, after.stdout) == (before.returncode, before.stdout)
    assert cli("report", "good.json", "--config", CONFIG_PATH).stderr == ""
