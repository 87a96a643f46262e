"""`doctor`, on this machine as it is, and broken in ways that runners are."""

import json
import os

import pytest

from accuracy_bot.doctor import checkup
from tests import builders


def doctor(cli, tmp_path, *arguments, **variables):
    env = os.environ | {"TMPDIR": str(tmp_path)} | variables
    done = cli("doctor", "--format", "json", *arguments, env=env)
    found = json.loads(done.stdout)
    assert (done.returncode, found["verdict"]) in [(0, "pass"), (1, "fail")]
    return {each["name"]: each for each in found["checks"]}


def named(status, checks):
    return [name for name, each in checks.items() if each["status"] == status]


@pytest.mark.torch
def test_a_sound_machine_passes_and_keeps_no_logs(cli, tmp_path):
    checks = doctor(cli, tmp_path)
    assert (named("fail", checks), named("skipped", checks)) == ([], ["cuda_graphs"])
    assert named("warning", checks) == ["device"]
    assert "PyTorch's rule fails it" in checks["fault"]["detail"]
    assert "PyTorch's rule passes it" in checks["quiet_fault"]["detail"]
    assert "All three hold" in checks["links"]["detail"]
    assert not list(tmp_path.glob("accuracy-bot-*"))


@pytest.mark.parametrize(
    ("variables", "fix"),
    [
        ({"CXX": "/no/such/compiler"}, "Install g++"),
        pytest.param({"TORCH_COMPILE_DISABLE": "1"}, "Unset TORCH_", marks=pytest.mark.slow),
    ],
)
@pytest.mark.torch
def test_a_machine_that_cannot_compile_is_told_what_to_do(cli, tmp_path, variables, fix):
    checks = doctor(cli, tmp_path, **variables)
    assert named("fail", checks) == ["compile"]
    assert fix in checks["compile"]["fix"]
    assert (checks["eager"]["status"], checks["fault"]["status"]) == ("pass", "skipped")


@pytest.mark.slow
def test_a_missing_gpu_fails(cli):
    done = cli("doctor", "--device", "cuda")
    assert done.returncode == 1
    assert "❌ **Device and driver.**" in done.stdout
    assert "Check the driver" in done.stdout


@pytest.mark.parametrize(
    ("faulty", "status"),
    [
        (builders.broken(), "pass"),
        (builders.flawed(), "pass"),
        (builders.sound(outputs_hash="other"), "fail"),
        (builders.sound(outputs_hash="clean"), "fail"),
        (builders.crashed(), "fail"),
    ],
)
def test_a_fault_counts_as_caught_only_when_its_numbers_are_red(faulty, status):
    found = checkup.check_caught("fault", faulty, builders.sound(outputs_hash="clean"))
    assert (found.status, bool(found.fix)) == (status, status == "fail")


def test_a_clean_model_must_be_green_and_must_not_drift():
    sound = builders.sound()
    attempts = [sound, builders.flawed(), builders.broken(), builders.crashed()]
    expected = ["pass", "fail", "fail", "fail"]
    assert [checkup.check_clean("inference", each).status for each in attempts] == expected
    assert [checkup.check_drift([(sound, each)]).status for each in attempts] == expected


@pytest.mark.parametrize(
    ("fields", "failed"),
    [
        ({}, []),
        ({"cudagraph_skips": 1}, ["cuda_graphs"]),
        ({"no_reference": True}, ["float64"]),
        ({"status": "eager_two_runs_differ", "complete": False}, ["eager"]),
    ],
)
def test_each_basic_check_can_fail(fields, failed):
    checks = checkup.check_basics(builders.sound().model_copy(update=fields), True)
    assert [each.name for each in checks if each.status == "fail"][:1] == failed
