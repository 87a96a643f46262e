"""A full disk, or a compiler that is missing or killed, is not the compiler's bug."""

import json
import shutil
import subprocess

import pytest

from accuracy_bot.wire.machine_faults import fault_in
from tests.command import COMMAND, MODELS, report

MODEL = f"{MODELS}:mlp"


def only_case(folder):
    found = report(folder, "results.json")
    assert found["verdict"] == "incomplete"
    return found["cases"][0]


def test_a_full_disk_is_named_by_run_and_by_diagnose(cli, tmp_path):
    (tmp_path / "small").mkdir()

    def on_a_small_disk(*arguments):
        mount = 'mount -t tmpfs -o size=16k none small && exec "$@"'
        command = ["unshare", "-rm", "sh", "-c", mount, "sh", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    if not shutil.which("unshare") or on_a_small_disk("true").returncode:
        pytest.skip("needs user namespaces, to mount a small disk of its own")
    assert on_a_small_disk(*COMMAND, "run", MODEL, "--cache-dir", "small").returncode == 1
    case = only_case(tmp_path)
    assert (case["status"], case["change"]) == ("infra_error", "not_checked")
    assert "disk is full" in cli("report", "results.json").stdout
    options = ["--cache-dir", "small", "--format", "json"]
    done = on_a_small_disk(*COMMAND, "diagnose", MODEL, *options)
    diagnosis = json.loads(done.stdout)
    assert (done.returncode, diagnosis["cause"]) == (1, "undetermined")
    assert "disk is full" in diagnosis["evidence"][0]


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        (None, "infra_error", "lacks a working C++ compiler"),
        ("kill -9 $$", "infra_error", "killed a compiler process"),
        ("echo 'k.cpp:3: error: tmp7 was not declared'; exit 1", "fail_to_run", "not declared"),
    ],
    ids=["missing", "killed", "a real compile error"],
)
def test_what_became_of_the_compiler(cli, tmp_path, monkeypatch, script, status, words):
    compiler = tmp_path / "g++"
    if script:
        compiler.write_text(f'#!/bin/sh\ncase "$*" in *" -o "*) {script};; esac\nexec g++ "$@"\n')
        compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    assert cli("run", MODEL).returncode == 1
    assert report(tmp_path, "results.json")["cases"][0]["status"] == status
    assert words in cli("report", "results.json").stdout


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("g++: fatal error: Killed signal terminated program cc1plus", "killed"),
        ("PTXAS error: `ptxas` failed with error code -9\n", "killed"),
        ("Failed to find C compiler. Please specify via CC environment variable", "no_compiler"),
        ("Cannot find a working triton installation. Either", "no_compiler"),
        ("main.c:5:10: fatal error: Python.h: No such file or directory", "no_compiler"),
        ("OSError: [Errno 122] Disk quota exceeded", "full_disk"),
        ("OSError: [Errno 30] Read-only file system", "system_error"),
        ("g++: internal compiler error: Segmentation fault signal terminated program cc1", None),
        ("PTXAS error: `ptxas` failed with error code -11\n", None),
        ("OutOfResources: out of resource: shared memory, Required: 294912", None),
        ("k.cpp:1:10: fatal error: cpp_prefix.h: No such file or directory", None),
        ("No such file or directory: 'weights.cc'", None),
    ],
)
def test_whose_fault_a_message_is(text, fault):
    assert fault_in(text) == fault
