"""Models that need care on a GPU. Runs where there is one, or on the device in TEST_DEVICE."""

from pathlib import Path

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results import Results
from tests.worker.test_gpu import DEVICE, TRAINING, measure_on_device, pytestmark  # noqa: F401

FILE = Path(__file__).with_name("gpu_models.py")
AMP = TRAINING | {"dtype": "amp_bf16", "optimizer": "none"}
DROPOUTS = ("flash_dropout", "efficient_dropout", "cudnn_dropout")
SOUND = {
    "with_table": ("with_table", {}),
    "already_there": ("already_there", TRAINING | {"optimizer": "adam"}),
    "without_graphs": ("remembering", {"cudagraphs": False}),
    "pooling": ("pooling", TRAINING | {"nondeterministic_ops": True}),
    **{name: (name, AMP | {"nondeterministic_ops": True}) for name in DROPOUTS},
}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    cases = SOUND | {"remembering": ("remembering", {})}
    cases = {name: (f"{FILE}:{model}", how) for name, (model, how) in cases.items()}
    return measure_on_device(tmp_path_factory.mktemp("gpu"), cases)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_is_green_with_every_check_finished(attempts, name):
    attempt = attempts[name]
    assert compare(Results(attempts=[attempt])).verdict == "pass", attempt.error
    assert not attempt.close_look.unfinished


@pytest.mark.parametrize("name", DROPOUTS)
def test_eagers_error_is_rounding_and_not_dropouts_noise(attempts, name):
    gradient = attempts[name].close_look.tensors.find("layer.weight.grad")
    assert gradient.eager_rmse < 0.02 * gradient.reference_rms


@pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs CUDA graphs")
def test_a_model_that_cuda_graphs_cannot_run_is_told_the_setting(attempts):
    (case,) = compare(Results(attempts=[attempts["remembering"]])).cases
    assert case.verdict != "pass"
    assert "cudagraphs: false" in case.advice.next_step, attempts["remembering"].error
