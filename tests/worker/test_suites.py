"""Models of the harness's Hugging Face and TorchBench suites."""

import json
import os
import shlex

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results import Results
from accuracy_bot.records.results_file import load_results
from accuracy_bot.report.reproduce import command_for
from tests import needs
from tests.command import MODELS, ROOT, measure

SETUP = {"setup": str(MODELS.with_name("suite_models.py")), "weights": "seeded"}
STAND_IN = os.environ | {"PYTHONPATH": f"{MODELS.with_name('stand_in')}{os.pathsep}{ROOT / 'bot'}"}
TRAINING = {"mode": "training"}
TINY = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT = TINY | {"model_type": "bert", "architectures": ["BertForMaskedLM"], "intermediate_size": 32}
# The download-free models of the harness, by the length of their input.
LENGTHS = {
    2048: "OPTForCausalLM",
    1024: "BartForCausalLM MBartForCausalLM PLBartForCausalLM GPT2ForSequenceClassification "
    "T5ForConditionalGeneration",
    512: "AlbertForMaskedLM BertForMaskedLM DebertaV2ForMaskedLM ElectraForCausalLM "
    "LayoutLMForMaskedLM MegatronBertForCausalLM RobertaForCausalLM XLNetLMHeadModel",
    256: "TrOCRForCausalLM",
    128: "BlenderbotForCausalLM BlenderbotForConditionalGeneration DistilBertForMaskedLM "
    "GPTJForCausalLM GPTJForQuestionAnswering GPTNeoForCausalLM GPTNeoForSequenceClassification "
    "M2M100ForConditionalGeneration MT5ForConditionalGeneration MobileBertForMaskedLM "
    "PegasusForCausalLM XGLMForCausalLM",
}


def judged(attempts):
    return compare(Results(attempts=attempts)).cases[0]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites")
    (folder / "config.json").write_text(json.dumps(BERT))
    cases = {
        "bert": (f"hf:{folder}", TRAINING),
        "bert_attention": (f"hf:{folder}", {"backend": "attends_evenly"}),
        "small": ("torchbench:small", {}),
        "small_training": ("torchbench:small", TRAINING),
        "small_wrong": ("torchbench:small", {"backend": "slightly_off", "batch_size": 8}),
        "train_mode": ("torchbench:demucs", TRAINING),
        "fixed": ("torchbench:fixed_batch", {"dtype": "amp_bf16"}),
        "canary": ("torchbench:canary", {}),
        "lacking": ("torchbench:lacks_a_package", {}),
    }
    cases = {
        key: (model, SETUP | {"backend": "eager"} | more) for key, (model, more) in cases.items()
    }
    return measure(folder, cases, "--device", "cpu", env=STAND_IN)


@pytest.mark.parametrize("name", ["bert", "small", "small_training", "fixed", "canary"])
def test_a_sound_model_is_green(measured, name):
    result = judged(measured[name])
    assert (result.outcome.status, result.verdict) == ("pass", "pass"), measured[name][0].error


def test_seeded_weights_let_a_fault_in_attention_show(measured):
    (attempt,) = measured["bert_attention"]
    assert attempt.tensors.find("output.logits").shape == (1, 512, 99)
    assert judged([attempt]).finding


def test_torchbench_models_get_that_suites_batch_modes_and_tolerances(measured):
    small, fixed, training, train_mode = (
        measured[name][0] for name in ("small", "fixed", "small_training", "train_mode")
    )
    assert (small.tensors.find("output[0]").shape, small.limits.tolerance) == ((4, 6), 0.0001)
    assert (fixed.tensors.find("output[0]").shape, fixed.limits.tolerance) == ((3, 6), 0.001)
    assert training.tensors.find("first.bias.grad").shape == (5,)
    assert training.tensors.find("second.bias.grad").reference_rms > 0
    assert training.tensors.find("norm.running_mean").reference_rms == 0
    assert train_mode.tensors.find("norm.running_mean").reference_rms > 0
    assert "python install.py lacks_a_package" in measured["lacking"][0].error


@pytest.mark.slow
def test_the_printed_command_gives_the_same_failure(measured, cli, tmp_path):
    (original,) = measured["small_wrong"]
    assert cli(*shlex.split(command_for(judged([original])))[1:], env=STAND_IN).returncode == 1
    (again,) = load_results(tmp_path / "results.json").attempts
    assert original.status == again.status == "fail_accuracy"
    assert (again.limits, again.outputs_hash) == (original.limits, original.outputs_hash)


def test_what_is_missing_gets_its_install_command_before_any_case_runs(cli, tmp_path):
    for package in ("transformers", "torchao", "torchbenchmark"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('absent')")
    models, env = ("hf:BertForMaskedLM", "torchbench:dcgan"), {"PYTHONPATH": str(tmp_path)}
    done = cli("run", *models, "--set", "quantize=int8_dynamic", env=os.environ | env)
    assert done.returncode == 2 and not (tmp_path / "results.json").exists()
    for words in ("pip install transformers", "--upgrade torchao", "python install.py"):
        assert words in done.stderr


@pytest.mark.slow
def test_a_misspelt_or_unsuitable_name_is_refused(cli):
    models = ("hf:BertForMaskedLm", "hf:ViTForImageClassification", "torchbench:smal")
    done = cli("run", *models, env=STAND_IN)
    for words in ("'hf:BertForMaskedLM'", "takes pixel_values", "'torchbench:small'"):
        assert words in done.stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "length"), [(name, n) for n, names in LENGTHS.items() for name in names.split()]
)
def test_the_harnesss_models_build_with_its_input_shapes(name, length):
    import torch

    from accuracy_bot.worker.sources import huggingface

    with torch.device("meta"):
        model = huggingface.construct(name, is_pretrained=False)
    expected = {"input_ids": (1, length), "labels": (1,) if "Sequence" in name else (1, length)}
    if "Conditional" in name:
        expected["decoder_input_ids"] = (1, length)
    if "Question" in name:
        expected = {"input_ids": (1, length), "start_positions": (1,), "end_positions": (1,)}
    inputs = huggingface.inputs_for(model, name, batch=1, seed=0)
    assert type(model).__name__ == name
    assert {key: tuple(each.shape) for key, each in inputs.items()} == expected


@pytest.mark.slow
def test_hub_ids_and_the_harnesss_aliases(tmp_path):
    for repository in ("distilbert/distilgpt2", "openai/whisper-tiny"):
        needs.hugging_face(repository)
    names = ("distilbert/distilgpt2", "DistillGPT2", "openai/whisper-tiny")
    measured = measure(tmp_path, {name: (f"hf:{name}", {"backend": "eager"}) for name in names})
    assert [judged(each).verdict for each in measured.values()] == ["pass"] * 3
    lengths = [each[0].tensors.find("output.logits").shape[1] for each in measured.values()]
    assert lengths == [1024, 512, 128]
