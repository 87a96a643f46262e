"""Real timm models, and the first things that a new user tries."""

import os
import shlex
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from accuracy_bot.records.results_file import load_results
from accuracy_bot.runner.recipe import recipe_for
from accuracy_bot.worker.copies import snapshot
from accuracy_bot.worker.sources import timm
from benchmarks.detection import task_for
from tests import needs
from tests.command import MODELS, ROOT, measure, report

RELU_BUG = "cpp.inject_relu_bug_TESTING_ONLY=accuracy"


@pytest.mark.slow
def test_the_command_that_a_report_prints_gives_the_same_failure(cli, tmp_path):
    options = [f"{MODELS}:conv_net", "--set", "channels_last=true"]
    assert cli("run", *options, "--out", "main.json").returncode == 0
    assert cli("run", *options, "--inductor-option", RELU_BUG, "--out", "pr.json").returncode == 1
    (found,) = report(tmp_path, "pr.json", "--baseline", "main.json")["cases"]
    assert (found["profile"], found["change"]) == ("inference-float32", "new_failure")
    assert found["suggestion"] is None

    assert cli(*shlex.split(found["reproduce"])[1:]).returncode == 1
    original, again = (
        load_results(tmp_path / name).attempts[0] for name in ("pr.json", "results.json")
    )
    assert (again.settings, again.outputs_hash) == (original.settings, original.outputs_hash)


def test_weights_that_do_not_download_are_not_measured(cli, tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = cli("run", "resnet18", env=offline)
    assert done.returncode == 1
    assert "--weights seeded" in done.stderr
    found = report(tmp_path, "results.json")
    assert (found["verdict"], found["cases"][0]["change"]) == ("incomplete", "not_measured")


@pytest.mark.slow
def test_the_language_model_examples(tmp_path):
    needs.hugging_face("distilbert/distilgpt2")
    model = f"{ROOT}/examples/language_model.py:distilgpt2"
    cases = {"lm": (model, {"backend": "aot_eager"}), "serving": (f"{model}_serving", {})}
    (attempt,), (serving,) = measure(tmp_path, cases).values()
    assert (attempt.status, serving.status) == ("pass", "pass"), (attempt.error, serving.error)
    assert [tensor.name for tensor in attempt.tensors] == ["output.loss", "output.logits"]
    assert serving.tensors.find("output.cache.layers[0].keys (call 6)").shape == (2, 12, 30, 64)


def test_saved_outputs_are_safetensors_and_are_compared_bit_for_bit(cli, tmp_path):
    run = ["run", f"{MODELS}:nested", f"{MODELS}:mlp", "--backend", "eager"]
    assert cli(*run, "--save-outputs", "saved").returncode == 0
    path = next((tmp_path / "saved").glob("*nested*"))
    assert safetensors.torch.load_file(path)["output.more.mask"].shape == (8, 16)
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)
    cli(*run, "--compare-outputs", "saved")
    statuses = [each["status"] for each in report(tmp_path, "results.json")["cases"]]
    assert statuses == ["not_bitwise_equivalent", "pass"]


def seeded(name, threads, cache=None, **settings):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        task = task_for(name, "inference", "float32", {"batch_size": 2} | settings)
        example = timm.build(replace(recipe_for(task, "cpu"), cache=cache))
        model, (image,) = example.model, example.inputs[0][0]
    finally:
        torch.set_num_threads(before)
    return model.eval(), image, snapshot.digest({**model.state_dict(), "image": image})


def test_seeded_weights_depend_on_the_seed_and_not_on_threads_or_the_cache(tmp_path):
    cached = [seeded("lcnet_050", 2, str(tmp_path))[2] for _ in range(2)]
    assert len(list(tmp_path.rglob("*.json"))) == 1
    assert cached == [seeded("lcnet_050", 1)[2]] * 2
    assert seeded("lcnet_050", 2, str(tmp_path), seed=1)[2] not in cached


@pytest.mark.parametrize("name", ["lcnet_050", "resnet18", "test_convnext"])
def test_with_seeded_weights_zeros_fail_and_a_middle_layer_matters(name):
    model, image, _ = seeded(name, 2)
    layers = [each for each in model.modules() if isinstance(each, torch.nn.Conv2d)]
    with torch.no_grad():
        output = model(image)
        layers[len(layers) // 2].weight.zero_()
        assert output.std() > 0.05
        assert (model(image) - output).std() > 0.02 * output.std()
