"""Workers that die, and runs that are killed."""

import signal
import subprocess
import time
from pathlib import Path

import pytest

from accuracy_bot.records.results_file import load_results
from tests.command import COMMAND, MODELS, measure, report

QUICK = {"backend": "eager"}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def still_running(folder):
    def is_alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return [pid for pid in (folder / "pids").read_text().split() if is_alive(pid)]


def test_each_death_becomes_a_status_and_the_other_cases_go_on(tmp_path):
    names = ["segfaults", "exits", "out_of_memory", "out_of_memory_once", "mlp"]
    attempts = measure(tmp_path, {name: (name, QUICK) for name in names}, "--jobs", 2)
    assert {name: [each.status for each in attempts[name]] for name in names} == {
        "segfaults": ["worker_fail"],
        "exits": ["worker_fail"],
        # Each is tried again alone.
        "out_of_memory": ["eager_1st_run_OOM", "eager_1st_run_OOM"],
        "out_of_memory_once": ["eager_1st_run_OOM", "pass"],
        "mlp": ["pass"],
    }
    (crash,) = attempts["segfaults"]
    assert "SIGSEGV (stage: building the model)" in crash.error
    assert "in segfaults" in (tmp_path / crash.log).read_text()
    assert attempts["mlp"][0].outputs_hash == attempts["out_of_memory_once"][1].outputs_hash


def test_a_hang_times_out_and_leaves_no_process(cli, tmp_path):
    assert cli("run", f"{MODELS}:hangs", "--timeout", 8).returncode == 1
    assert report(tmp_path, "results.json")["cases"][0]["status"] == "timeout"
    assert not still_running(tmp_path)


def test_compilation_that_is_switched_off_is_not_a_pass(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_COMPILE_DISABLE", "1")
    assert cli("run", f"{MODELS}:mlp").returncode == 1
    assert "captured no graph" in report(tmp_path, "results.json")["cases"][0]["error"]


@pytest.mark.parametrize(
    ("kill", "edits_code"),
    [(signal.SIGKILL, False), pytest.param(signal.SIGINT, True, marks=pytest.mark.slow)],
)
def test_a_killed_run_keeps_its_cases_and_resumes_only_for_the_same_code(
    cli, tmp_path, kill, edits_code
):
    (tmp_path / "imported.py").write_text("x = 1")
    (tmp_path / "setup.py").write_text("import imported")
    models = [f"{MODELS}:{name}" for name in ("conv_net", "hangs")]
    run = ["run", *models, "--backend", "eager", "--setup", "setup.py"]
    process = subprocess.Popen(
        [*COMMAND, *run, "--jobs", "1"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    out = tmp_path / "results.json"
    try:
        wait_for(lambda: (tmp_path / "pids").exists() and load_results(out).attempts)
    finally:
        process.send_signal(kill)
    assert process.wait(120) != 0
    wait_for(lambda: not still_running(tmp_path))
    (finished,) = load_results(out).attempts
    assert report(tmp_path, "results.json")["verdict"] == "incomplete"

    (tmp_path / "go").touch()
    if edits_code:
        (tmp_path / "imported.py").write_text("x = 2")
    assert cli(*run, "--jobs", "1").returncode == 0
    resumed = load_results(out).by_case()
    assert (resumed[finished.case] == [finished]) != edits_code
    if not edits_code:
        cli(*run, "--jobs", "2", "--out", "unbroken.json")
        unbroken = load_results(tmp_path / "unbroken.json").by_case()
        for case, (attempt,) in resumed.items():
            assert attempt.tensors == unbroken[case][0].tensors
