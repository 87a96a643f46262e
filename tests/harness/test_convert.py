import re

import pytest

from accuracy_bot.harness.config import convert
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.settings import Case
from tests.harness.shapes import HARNESS_YAML, SAVED, SAVED_SHEETS

MODELS = "alpha,128\nbeta,64\ngamma,8\n"


def config_of(text):
    return parse_config(text.encode(), "accuracy.yml")


@pytest.fixture
def converted(write):
    def converted(models=MODELS, settings=HARNESS_YAML):
        return convert(write("models.txt", models), write("timm.yaml", settings), None)

    return converted


def test_presets():
    assert convert(None, None, None) == convert(None, None, "quick")
    assert "resnet18" in config_of(convert(None, None, None).text).models
    pytorch = config_of(convert(None, None, "pytorch").text)
    assert len(pytorch.models) == 18
    assert {profile.mode for profile in pytorch.profiles.values()} == {"inference", "training"}
    with pytest.raises(InputError, match="Did you mean 'quick'"):
        convert(None, None, "quik")


@pytest.mark.parametrize(
    ("model", "mode", "dtype", "device", "tolerance"),
    [
        ("alpha", "training", "float32", "cuda", 0.16),
        ("alpha", "inference", "float32", "cuda", 0.001),
        ("beta", "training", "amp_fp16", "cuda", 0.08),
        ("beta", "inference", "bfloat16", "cuda", 0.001),
        ("gamma", "training", "amp_bf16", "cuda", 0.04),
        ("gamma", "inference", "amp_fp16", "cuda", 0.001),
        ("gamma", "training", "float16", "xpu", 0.04),
        ("gamma", "training", "float16", "cuda", 0.01),
    ],
)
def test_a_model_gets_the_harnesss_tolerance(converted, model, mode, dtype, device, tolerance):
    case = Case(model=model, mode=mode, dtype=dtype, device=device)
    assert config_of(converted().text).limits_for(case).tolerance == tolerance


def test_other_lists_become_settings_and_limits(converted):
    config = config_of(converted().text)
    gamma = config.limits_for(Case(model="gamma", mode="training", device="cuda"))
    assert gamma.small_tensor_multiplier and gamma.eager_not_deterministic and not gamma.skip
    gamma = config.limits_for(Case(model="gamma", mode="inference", device="cpu"))
    assert gamma.skip and not gamma.eager_not_deterministic
    alpha, beta = (config.settings_for(Case(model=name)) for name in ("alpha", "beta"))
    assert alpha.emulate_precision_casts and not alpha.scaled_loss and alpha.batch_size == 8
    assert beta.scaled_loss and beta.force_amp


def test_notes_name_all_that_is_not_carried_over(converted):
    notes = "\n".join(converted(settings=HARNESS_YAML + "scaled_compute_los: [alpha]\n").notes)
    for words in ("batch sizes", "cpu_aarch64 (beta)", "divisors (alpha)", "freezing", "stranger"):
        assert words in notes
    assert "(is it scaled_compute_loss?)" in notes


def test_what_is_written_as_comments_works_once_uncommented(converted):
    config = config_of(re.sub(r"# (?=- |freezing:)", "", converted().text))
    case = Case(model="beta", profile="freezing", mode="inference")
    assert config.settings_for(case).freezing and config.limits_for(case).tolerance == 0.08


@pytest.mark.parametrize("way", sorted(SAVED_SHEETS.keys() - {"notes", "numbers"}))
def test_however_the_list_is_saved_it_converts_the_same(converted, way):
    assert converted(SAVED_SHEETS[way](MODELS)).text == converted().text


@pytest.mark.parametrize(
    "models",
    ["alpha 128\nbeta  64\ngamma\n", f"Name,Batch\n{MODELS}", f"# ours\n{MODELS}beta 1 # again\n"],
)
def test_other_ways_to_write_the_list(converted, models):
    assert converted(models).text == converted().text


@pytest.mark.parametrize("way", SAVED)
def test_however_the_yaml_is_saved_it_converts_the_same(converted, way):
    assert converted(settings=SAVED[way](HARNESS_YAML)).text == converted().text


def test_names_that_yaml_would_misread_stay_names(converted):
    names = ["yes", "1e3", "007", "null", "models/net.py:build", "2026-01-01"]
    assert config_of(converted("\n".join(names)).text).models == names


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"models": "# none\n"}, "models.txt: lists no model"),
        ({"models": "alpha 8\nbeta eight\n"}, "models.txt, line 2: 'beta eight'"),
        ({"models": "alpha beta gamma\ndelta\n"}, None),
        ({"settings": ""}, "timm.yaml: has none of the harness's lists"),
        ({"settings": "models: [a]"}, "timm.yaml: has none of the harness's lists"),
        ({"settings": "skip:\n  all: {a: b}\n"}, "line 2, skip.all: expected a list"),
        ({"settings": "skip:\n  all: [1]\n"}, "line 2, skip.all: expected a list"),
    ],
)
def test_bad_input_is_never_silent(converted, files, message):
    if message is None:
        assert "took 'alpha beta gamma' for a title" in converted(**files).notes[0]
    else:
        with pytest.raises(InputError, match=message):
            converted(**files)
