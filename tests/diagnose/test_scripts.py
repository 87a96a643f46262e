"""Standalone scripts, executed with their fault and without it."""

import multiprocessing
import os

import pytest

from accuracy_bot.diagnose.script import standalone_script
from accuracy_bot.diagnose.symptom import symptom_of
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results import Results
from accuracy_bot.runner.plan import Task
from tests.command import MODELS, measure

SETUP = {"setup": str(MODELS.with_name("switched_faults.py"))}
SEEDED = {"weights": "seeded", "batch_size": 2}
TRAINING = {"mode": "training", "optimizer": "sgd"}
# The model, its backend and settings, and what the script then prints.
CASES = {
    "training": ("attention", "spoils_gradients", TRAINING, "attention."),
    "timm": ("test_resnet", "scales", SEEDED, "output: compiled RMSE"),
    "export": ("mlp", "scales_when_dynamic", {"via": "export", "dynamic": "batch"}, "output: "),
    "output_class": ("output_class", "scales", {}, "output.mask: "),
    "buffer": ("counting", "overcounts", {}, "total: "),
    "dtype": ("mlp", "widens", {}, "float32[8, 16] in eager, float64[8, 16] compiled"),
    "random": ("python_random", "draws_again", {}, "output: "),
}
# With those two modules hidden, the script can use nothing of ours.
ALONE = """\
import os, runpy, sys
sys.modules["accuracy_bot"] = sys.modules["pydantic"] = None
os.chdir(folder)
os.environ["FAULT"] = fault
sys.stdout = open(f"printed-{fault}", "w", buffering=1)
runpy.run_path("reproduce.py", run_name="__main__")
"""
# Importing torch takes far longer than these scripts do, so it is done once.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["torch._dynamo", "torch._inductor.compile_fx"])


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    cases = {
        name: (model, SETUP | {"backend": backend} | settings)
        for name, (model, backend, settings, _) in CASES.items()
    }
    folder = tmp_path_factory.mktemp("scripts")
    return measure(folder, cases, "--device", "cpu", env=os.environ | {"FAULT": "1"})


def exit_codes(attempt, symptom, folder):
    """With the fault and without it, and then what the first run printed."""
    task = Task(attempt.case, attempt.settings, attempt.limits)
    (folder / "reproduce.py").write_text(standalone_script(task, symptom.for_worker))
    codes = []
    for fault in "10":
        process = PROCESSES.Process(target=exec, args=(ALONE, {"folder": folder, "fault": fault}))
        process.start()
        process.join()
        codes.append(process.exitcode)
    printed = (folder / "printed-1").read_text()
    # An exception exits with 1 too, and prints nothing here.
    assert printed
    return *codes, printed


@pytest.mark.parametrize("name", CASES)
def test_a_script_exits_1_with_its_fault_and_0_without(attempts, tmp_path, name):
    (attempt,) = attempts[name]
    symptom = symptom_of(compare(Results(attempts=[attempt])).cases[0])
    broken, mended, printed = exit_codes(attempt, symptom, tmp_path)
    assert (broken, mended) == (1, 0)
    assert CASES[name][3] in printed
