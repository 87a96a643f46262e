"""Runs where there is a GPU, or on the device that TEST_DEVICE names."""

import os

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results import Results
from accuracy_bot.worker import device
from tests.command import measure
from tests.needs import NO_GPUS

DEVICE = os.environ.get("TEST_DEVICE") or device.best()
pytestmark = pytest.mark.skipif(
    DEVICE == "cpu" and "TEST_DEVICE" not in os.environ, reason="needs a GPU"
)
# Read during collection, before the GPUs are hidden from all other tests.
VISIBLE = {name: os.environ[name] for name in NO_GPUS if name in os.environ}
SEEDED = {"weights": "seeded"}
TRAINING = SEEDED | {"mode": "training"}
RELU_BUG = f"{'cpp' if DEVICE == 'cpu' else 'triton'}.inject_relu_bug_TESTING_ONLY"
CASES = {
    "adam": ("test_vit", TRAINING | {"dtype": "amp_fp16", "optimizer": "adam"}),
    "sgd": ("test_resnet", TRAINING | {"optimizer": "sgd"}),
    "inference": ("test_resnet", SEEDED | {"dtype": "bfloat16", "freezing": True}),
    "determinism": ("test_vit", SEEDED | {"determinism": True}),
    "faulty": ("test_resnet", SEEDED | {"inductor_options": {RELU_BUG: "accuracy"}}),
    "templates": ("mlp", {"max_autotune": True}),
    "mutating": ("mutating", {}),
}


def measure_on_device(folder, cases, *arguments):
    env = {name: value for name, value in os.environ.items() if name not in NO_GPUS} | VISIBLE
    measured = measure(folder, cases, *arguments, "--device", DEVICE, env=env)
    return {name: each[-1] for name, each in measured.items()}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    return measure_on_device(tmp_path_factory.mktemp("gpu"), CASES)


@pytest.mark.parametrize("name", CASES)
def test_only_the_fault_is_not_green(attempts, name):
    attempt = attempts[name]
    assert attempt.case.device == DEVICE.partition(":")[0]
    # Adam's first step flips with the sign of a gradient near zero, which PyTorch's rule fails.
    statuses = {"faulty": ["fail_accuracy"], "adam": ["pass", "fail_accuracy"]}
    assert attempt.status in statuses.get(name, ["pass"]), attempt.error
    assert (compare(Results(attempts=[attempt])).verdict == "pass") == (name != "faulty")


@pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs CUDA graphs")
def test_a_skipped_cuda_graph_is_counted(attempts):
    assert attempts["inference"].cudagraph_skips is None
    assert attempts["mutating"].cudagraph_skips
