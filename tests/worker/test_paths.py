"""TorchScript traces, precompiled functions and quantised models."""

import json

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import Config, Profile
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Results
from accuracy_bot.report.json_report import render_json
from accuracy_bot.report.markdown import render_report
from accuracy_bot.runner.plan import Selection
from tests.command import MODELS, measure

FILE = str(MODELS.with_name("suite_models.py"))
SCHEMES = ("int8_weight_only", "int8_dynamic", "int4_weight_only", "float8_weight_only")
TRACE = {"via": "jit_trace"}
PRECOMPILE = {"via": "aot_precompile", "backend": "aot_eager"}
EAGER, OFF = {"backend": "eager"}, {"backend": "slightly_off"}
SOUND = {
    "trace": ("with_keywords_and_state", TRACE),
    "trace_amp": ("mlp", TRACE | {"dtype": "amp_bf16"}),
    "trace_shape": ("by_shape", TRACE),
    "trace_guard": ("by_nan", TRACE),
    "trace_selection": ("selecting", TRACE),
    "unused": ("unused_linear", EAGER | {"quantize": "int8_weight_only"}),
    "precompile": ("with_keywords_and_state", PRECOMPILE),
    "precompile_sequential": ("mlp", PRECOMPILE | {"dynamic": "batch"}),
    "by_hand": ("quantised_by_hand", EAGER),
    "subclass": ("subclass_in_and_out", EAGER),
    **{scheme: ("mlp", EAGER | {"quantize": scheme}) for scheme in SCHEMES},
}
WRONG = {
    "baked_sign": ("by_sign", TRACE),
    "baked_size": ("by_size", TRACE),
    "baked_equality": ("by_equality", TRACE),
    "baked_inequality": ("by_inequality", TRACE),
    "baked_selection": ("by_selection", TRACE),
    "wrong_subclass": ("subclass_in_and_out", OFF),
    **{
        f"wrong_{scheme}": ("mlp", OFF | {"quantize": scheme})
        for scheme in SCHEMES
        if "only" in scheme
    },
}
# A tie in rounding an activation moves the output as far as this backend does.
DRIFTING = {
    "wrong_by_hand": ("quantised_by_hand", OFF),
    "wrong_int8_dynamic": ("mlp", OFF | {"quantize": "int8_dynamic"}),
}
REFUSED = {"nothing": ("no_linear", EAGER | {"quantize": "int8_dynamic"})}


def run(folder, cases):
    cases = {name: (f"{FILE}:{model}", more | {"setup": FILE}) for name, (model, more) in cases}
    return {name: Results(attempts=each) for name, each in measure(folder, cases).items()}


def judged(results):
    (case,) = json.loads(render_json(compare(results)))["cases"]
    return case


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    return run(tmp_path_factory.mktemp("paths"), (SOUND | WRONG | DRIFTING | REFUSED).items())


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_case_is_green(measured, name):
    case = judged(measured[name])
    assert (case["status"], case["verdict"]) == ("pass", "pass"), case
    assert any("keeps as a constant" in each for each in case["warnings"]) == (
        name == "trace_guard"
    )
    assert any("changed no output" in each for each in case["warnings"]) == (name == "unused")


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_is_not(measured, name):
    case = judged(measured[name])
    assert case["finding"] and case["verdict"] != "pass" and not case["suggestion"], case


@pytest.mark.parametrize("name", DRIFTING)
def test_a_fault_under_the_noise_of_quantised_activations_is_drift(measured, name):
    (wrong,), (sound,) = (measured[key].attempts for key in (name, name.removeprefix("wrong_")))
    main = Results(attempts=[sound.model_copy(update={"case": wrong.case})])
    assert compare(measured[name], main).cases[0].change == "drift"


def test_the_loss_from_quantising_is_shown_apart(measured):
    int8, int4 = (judged(measured[f"int{bits}_weight_only"]) for bits in (8, 4))
    assert 0.001 < int8["quantization_loss"] < 0.02 < int4["quantization_loss"] < 0.2
    assert int4["eager_rmse"] < 1e-6
    assert "1 of its 2 Linear layers were" in render_report(compare(measured["int4_weight_only"]))


def test_a_model_with_nothing_to_quantise_is_refused(measured):
    case = judged(measured["nothing"])
    assert case["verdict"] != "pass" and "no unquantised Linear layer" in case["error"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"mode": "training", "quantize": "int8_dynamic"}, "`quantize` works only in inference"),
        ({"mode": "training", **TRACE}, "`via: jit_trace` works only in inference"),
        ({"determinism": True, **PRECOMPILE}, "needs the caches"),
    ],
)
def test_settings_that_cannot_go_together_are_refused(settings, words):
    forced = Profile(**settings)
    selection = Selection(["resnet18"], {"p": (forced.mode, "float32")}, forced, "cases")
    with pytest.raises(InputError, match=words):
        selection.tasks(Config(), "cpu", "cpu")


@pytest.mark.slow
def test_with_inductor_each_is_green_and_the_relu_bug_is_not(tmp_path):
    ways = {scheme: {"quantize": scheme} for scheme in SCHEMES}
    ways["precompile"] = {"via": "aot_precompile"}
    ways |= {f"{name}_bf16": way | {"dtype": "bfloat16"} for name, way in ways.items()}
    bug = {"inductor_options": {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}}
    ways |= {f"{name}_bug": way | bug for name, way in ways.items()}
    measured = run(tmp_path, ((name, ("mlp", way)) for name, way in ways.items()))
    cases = {name: judged(each) for name, each in measured.items()}
    assert {name: (each["status"], each["verdict"] == "pass") for name, each in cases.items()} == {
        name: ("fail_accuracy", False) if name.endswith("bug") else ("pass", True) for name in ways
    }
