"""Real ranks over gloo, or with TEST_DEVICE=cuda over NCCL."""

import os
from pathlib import Path

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.suggest import PARALLEL_PLAN
from accuracy_bot.records.results import Results
from accuracy_bot.records.settings import Case, Limits, Settings
from accuracy_bot.report.rows import figures_here
from accuracy_bot.runner import preflight
from accuracy_bot.runner.machine import Device
from accuracy_bot.runner.plan import Task
from tests.worker.test_gpu import measure_on_device

FILE = Path(__file__).with_name("rank_models.py")
QUICK = {"mode": "training", "backend": "aot_eager"}
WRAPPERS = ("ddp", "fsdp", "fsdp2")
SOUND = {
    **{each: ("transformer", QUICK | {"parallel": each}) for each in WRAPPERS},
    "tensors": ("with_own_compile", {"mode": "training", "optimizer": "adam"}),
    "reentrant": ("reentrant", QUICK | {"parallel": "ddp"}),
    "own_sharding": ("own_sharding", QUICK),
    "four_ranks": ("normalised", QUICK | {"parallel": "ddp", "ranks": 4}),
    "inference": ("transformer", {"parallel": "fsdp2", "backend": "aot_eager"}),
}
if os.environ.get("TEST_DEVICE", "cpu") != "cpu":
    del SOUND["four_ranks"]
PLANS = ("never_synchronised", "wrong_plan", "damaged_weight")
MISHAPS = {
    "killed": ("fail_to_run", "On rank 1: the process was killed by SIGKILL."),
    "out_of_memory": ("OOM", "On rank 1: "),
}


def judged(folder, cases, *arguments):
    cases = {name: (f"{FILE}:{model}", how) for name, (model, how) in cases.items()}
    attempts = measure_on_device(folder, cases, *arguments)
    return {name: compare(Results(attempts=[each])).cases[0] for name, each in attempts.items()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    cases = SOUND | {name: (name, QUICK) for name in PLANS}
    cases |= {name: (name, {"mode": "training", "parallel": "ddp"}) for name in MISHAPS}
    cases["one_rank"] = "tensor_parallel_wrong_on_one_rank", {"dtype": "bfloat16"}
    return judged(tmp_path_factory.mktemp("ranks"), cases)


def assert_sound(result):
    attempt = result.outcome.shown.attempt
    assert result.verdict == "pass", (result.finding, result.reason, attempt.error)
    assert not attempt.close_look.unfinished
    assert result.outcome.shown.evidence.state_of("capture") != "fails"


def assert_located(result):
    assert (result.verdict, result.diagnosis.stage) == ("fail", "rewrite")
    assert "aten.gelu" in result.finding.message
    assert "on rank 1" in result.finding.message


@pytest.mark.parametrize("name", SOUND)
def test_sound_ranks_are_green(results, name):
    assert_sound(results[name])


def test_each_ranks_part_and_the_updated_weights_are_compared(results):
    names = {each.name for each in results["fsdp"].outcome.shown.attempt.tensors}
    assert {"loss[rank 0]", "loss[rank 1]", "blocks.0.up.weight", "head.bias.grad"} <= names


def test_a_fault_on_one_rank_is_the_compilers(results):
    assert_located(results["one_rank"])


@pytest.mark.parametrize("name", PLANS)
def test_a_wrong_plan_is_not(results, name):
    assert (results[name].verdict, results[name].advice) == ("fail", PARALLEL_PLAN)
    assert f"the ranks' {figures_here(results[name]).name} already" in results[name].finding.message


@pytest.mark.parametrize("name", MISHAPS)
def test_the_error_is_that_ranks_and_not_its_neighbours(results, name):
    attempt, (status, words) = results[name].outcome.shown.attempt, MISHAPS[name]
    assert (attempt.status, attempt.error[: len(words)]) == (status, words)


def test_a_stalled_rank_is_named_and_left_nowhere(tmp_path):
    cases = {"stalled": ("stalled", {"mode": "training", "parallel": "ddp"})}
    attempt = judged(tmp_path, cases, "--timeout", 48)["stalled"].outcome.shown.attempt
    assert attempt.error == "Rank 1 stalled, and the others waited 12 s for it."
    folders = (each.resolve() for each in Path("/proc").glob("[0-9]*/cwd") if os.access(each, 0))
    assert tmp_path not in folders


def test_too_few_gpus_are_refused_before_the_run():
    task = Task(Case(model="resnet18"), Settings(parallel="ddp", ranks=4), Limits())
    gpus = [Device(f"cuda:{number}", "GPU", 2**30) for number in range(4)]
    preflight.check_ranks(preflight.Installation(gpus, "", False), [task])
    with pytest.raises(preflight.InputError, match="4 ranks need a GPU each, and this run has 3"):
        preflight.check_ranks(preflight.Installation(gpus[1:], "", False), [task])


@pytest.mark.slow
@pytest.mark.parametrize("mode", [*WRAPPERS, None])
def test_inductor_in_each_mode(tmp_path, mode):
    sound, wrong = "transformer", "wrong_on_one_rank"
    if mode is None:
        sound, wrong = "tensor_parallel", "tensor_parallel_wrong_on_one_rank"
    half = {"mode": "training", "parallel": mode, "dtype": "bfloat16"}
    cases = {
        "float32": (sound, half | {"dtype": "float32"}),
        "bfloat16": (sound, half),
        "inference": (sound, half | {"mode": "inference"}),
        "wrong": (wrong, half),
    }
    found = judged(tmp_path, cases)
    assert_located(found.pop("wrong"))
    for each in found.values():
        assert_sound(each)
        assert each.outcome.shown.evidence.holds_throughout("rewrite")
