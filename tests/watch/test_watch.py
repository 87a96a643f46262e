"""`watch` on real programs, with real Inductor."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from accuracy_bot.records.results_file import load_results
from tests.command import COMMAND, report

pytestmark = pytest.mark.torch
PROGRAM = Path(__file__).with_name("program.py")
GELU = next(n for n, s in enumerate(PROGRAM.read_text().splitlines(), 1) if "functional.gelu" in s)
RUN = [sys.executable, "program.py"]


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    shutil.copy(PROGRAM, tmp_path)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", f"{os.environ['XDG_CACHE_HOME']}/inductor")


def cases(folder, *options):
    return {each["model"]: each for each in report(folder, "results.json", *options)["cases"]}


def test_the_program_does_not_notice_and_a_warm_cache_hides_nothing(cli, tmp_path):
    plain = subprocess.run(RUN, cwd=tmp_path, capture_output=True, text=True, check=True)
    watched = cli("watch", "--", *RUN)
    assert (watched.returncode, watched.stdout) == (0, plain.stdout), watched.stderr
    (case,) = cases(tmp_path).values()
    assert case["model"] == "program.py:Net.forward"
    assert case["links"] == {"capture": None, "rewrite": "holds", "kernels": "holds"}
    assert any("capture was not checked" in each for each in case["unchecked"])
    assert 1 < load_results(tmp_path / "results.json").attempts[0].watched.checked_calls < 7


def test_a_childs_fault_that_needs_later_values_is_located_and_then_known(cli, tmp_path):
    done = cli("watch", "--", *RUN, "child", "late_fault")
    found = cases(tmp_path)["program.py:Net.forward"]["diagnosis"]
    assert done.returncode == 1, done.stderr
    assert (found["operator"], found["source"]) == ("aten.gelu_backward", f"program.py:{GELU}")
    assert report(tmp_path, "results.json", "--baseline", "results.json")["verdict"] == "pass"


def test_two_ranks_and_the_one_that_is_wrong(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    port = f"--master-port={20000 + os.getpid() % 10000}"
    done = cli("watch", "--", sys.executable, *launch, port, "program.py", "ranks", "fault")
    (case,) = cases(tmp_path).values()
    assert "on rank 1" in case["finding"], done.stderr


def test_a_command_that_is_killed_is_not_green_and_keeps_what_was_checked(cli, tmp_path):
    assert cli("watch", "--", *RUN, "kill").returncode == 1
    found = cases(tmp_path, "--baseline", "results.json")
    assert found["program.py:Net.forward"]["links"]["kernels"] == "holds"
    assert found["the command"]["verdict"] == "incomplete"
    assert "SIGKILL" in found["the command"]["reason"]


def test_ctrl_c_reaches_the_program(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = [*COMMAND, "watch", "--", *RUN, "wait"]
    with subprocess.Popen(
        words,
        cwd=tmp_path,
        start_new_session=True,
        # A shell starts a background job with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as watching:
        assert "waiting\n" in iter(watching.stdout)
        # As it would be found if `watch` itself were killed now.
        assert cases(tmp_path)["the command"]["reason"] == "the command did not finish"
        watching.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in watching.communicate()[1]
    assert watching.returncode == 1
    assert len(cases(tmp_path)) == 2


def test_input_arguments_and_the_users_sitecustomize_are_its_own(cli, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("MINE = 7")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    code = "import sys, sitecustomize as s; print(s.MINE, input(), sys.argv, sys.path, sep='\\n')"
    words = [sys.executable, "-c", f"{code}; print('torch' in sys.modules)", "--out", "a b"]
    plain = subprocess.run(words, input="typed", capture_output=True, text=True, check=True)
    watched = cli("watch", "--", *words, input="typed")
    assert (watched.returncode, watched.stdout) == (1, plain.stdout)
    assert "ran no graph" in cases(tmp_path)["the command"]["reason"]


def test_a_command_that_fails_or_does_not_exist(cli, tmp_path):
    assert cli("watch", "--", "sh", "-c", "exit 3").returncode == 1
    assert cases(tmp_path)["the command"]["reason"] == "the command exited with code 3"
    done = cli("watch", "--", "no-such-program")
    assert (done.returncode, "no-such-program: No such file" in done.stderr) == (2, True)


def test_a_configured_command_is_a_case_of_the_suite(cli, tmp_path):
    (tmp_path / "suite.yml").write_text("commands: {train: python program.py fault, idle: 'true'}")
    done = cli("run", "--config", "suite.yml")
    found = cases(tmp_path)
    assert {name: each["verdict"] for name, each in found.items()} == {
        "train": "fail",
        "idle": "incomplete",
    }, done.stderr
    assert found["train"]["diagnosis"]["source"] == f"program.py:{GELU}"
