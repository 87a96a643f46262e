"""Runs only where there is a GPU."""

import pytest

from bot.worker import device
from tests.command import measure

pytestmark = pytest.mark.skipif(device.best() == "cpu", reason="needs a GPU")
SEEDED = {"weights": "seeded"}
FAULTY = {"inductor_options": {"triton.inject_relu_bug_TESTING_ONLY": "accuracy"}}


def test_the_protocol_on_a_gpu(tmp_path):
    cases = {
        "inference": ("test_resnet", SEEDED | {"dtype": "bfloat16", "freezing": True}),
        "adam": ("test_vit", SEEDED | {"mode": "training", "dtype": "amp_fp16"}),
        "sgd": ("test_resnet", SEEDED | {"mode": "training", "optimizer": "sgd"}),
        "mutating": ("mutating", {}),
        "determinism": ("test_vit", SEEDED | {"determinism": True}),
        "faulty": ("test_resnet", SEEDED | FAULTY),
    }
    attempts = {name: each[-1] for name, each in measure(tmp_path, cases).items()}
    statuses = {name: attempt.status for name, attempt in attempts.items()}
    assert statuses == dict.fromkeys(cases, "pass") | {"faulty": "fail_accuracy"}
    assert {attempt.case.device for attempt in attempts.values()} == {device.best()}
