"""Each kind of finding, through real workers, beside a sound compile of the same model."""

import os

import pytest

from accuracy_bot.diagnose.symptom import symptom_of
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.results import Results
from accuracy_bot.report.notices import warnings
from tests.command import MODELS, measure
from tests.diagnose.test_scripts import exit_codes

FILE = str(MODELS.with_name("hidden_faults.py"))
BF16, TRAINING = {"dtype": "bfloat16"}, {"mode": "training"}
ADAM = TRAINING | {"optimizer": "adam"}
# The model, the backend and settings; then the finding's kind, and words in it.
# Deterministic mode fills unwritten memory with NaN.
FILLED = {"nondeterministic_ops": False}
FAULTS = {
    "small_error": ("plain", "slightly_off", {}, "error", "what rounding explains"),
    "beside_inf": ("inf_mask", "tenth_off", BF16, "error", "error in output"),
    "beside_a_large_mask": ("large_mask", "tenth_off", BF16, "error", "error in output"),
    "beside_two_masks": ("two_masks", "spares_masks", {}, "error", "error in output"),
    "stale_tokens": ("few_tokens", "memoises", {}, "error", "other values"),
    "wrong_once": ("plain", "bad_replay", {}, "error", "other values"),
    "output_in_training": ("with_predictions", "next_position", TRAINING, "integers", "output[1]"),
    "nan_beside_inf": ("inf_mask", "leaks_nan", BF16, "not_finite", "NaN"),
    "beside_nan": ("nan_mask", "slightly_off", {}, "error", "error in output"),
    "nan_beside_nan": ("nan_mask", "leaks_nan", {}, "not_finite", "NaN"),
    "lost_nan": ("nan_mask", "drops_nan", {}, "not_finite", "lost eager's NaN"),
    "lost_nan_in_16_bits": ("nan_mask", "drops_nan", BF16, "not_finite", "lost eager's NaN"),
    "lost_mask": ("inf_mask", "drops_mask", {}, "not_finite", "inf or mask"),
    "under_noise": ("jittered", "tenth_off", {}, "error", "error in output"),
    "under_noise_in_16_bits": ("jittered", "tenth_off", BF16, "error", "error in output"),
    "attribute": ("attribute", "far_too_large", {}, "error", "error in output"),
    "closure": ("closure", "slightly_off", {}, "error", "error in output"),
    "no_reference": ("without_float64", "tenth_off", {}, "error", "error in output"),
    "complex": ("spectrum", "tenth_off", {}, "error", "error in output"),
    "python_state": ("stepping", "slightly_off", {}, "error", "error in output"),
    "state_in_training": ("stepping", "slightly_off", TRAINING, "error", "error in"),
    "out_of_recompiles": ("stepping_at_its_limit", "slightly_off", {}, "error", "error in output"),
    "integers": ("positions", "next_position", {}, "integers", "12 of the elements"),
    "first_call": ("plain", "cold_start", {}, "error", "On the first call"),
    "first_training_call": ("plain", "cool_start", TRAINING, "error", "On the first call"),
    "later_training_calls": ("plain", "drifts_later", TRAINING, "error", "other values"),
    "training_on_one_input": ("fussy", "slightly_off", TRAINING, "error", "error in"),
    "first_call_with_state": ("annealed", "cold_start", {}, "error", "On the first call"),
    "stale_result": ("plain", "memoises", {}, "error", "other values"),
    "stale_in_16_bits": ("plain", "memoises", BF16, "error", "other values"),
    "replay_raises": ("plain", "fails_on_replay", {}, "raises", "the replay failed"),
    "replay_dies": ("plain", "dies_on_replay", {}, "raises", "SIGABRT"),
    "new_alias": ("twice", "merges_outputs", {}, "aliasing", "compiled model's output[0]"),
    "lost_alias": ("with_a_view", "copies_outputs", {}, "aliasing", "eager model's output[0]"),
    "blind_mean": ("probabilities", "softmax_gradient", TRAINING, "error", "random weights"),
    "blind_own_loss": (
        *("probabilities_with_own_loss", "softmax_gradient", TRAINING),
        *("error", "random weights"),
    ),
    "gradient": ("deep", "gelu_gradient", TRAINING, "error", ".grad"),
    "buffer": ("tally", "scales_buffers", TRAINING, "error", "error in tally"),
    "buffer_of_backward": ("tally_in_backward", "scales_buffers", TRAINING, "error", "in tally"),
    "buffer_of_a_late_hook": ("tally_after_warm_up", "scales_buffers", TRAINING, "error", "tally"),
    "state_until_backward": ("in_lockstep", "gelu_gradient", TRAINING, "error", ".grad"),
    "beside_unwritten_memory": ("unwritten_padding", "slightly_off", FILLED, "error", "in output"),
    "batch_norm": ("batch_norm_last", "norm_gradient", TRAINING, "error", ".grad"),
    "instance_norm": ("instance_norm_last", "norm_gradient", TRAINING, "error", ".grad"),
    "gradient_under_adam": ("deep", "gelu_gradient", ADAM, "error", "On the first call"),
    "adam_itself": ("deep", "forgetful_adam", ADAM, "error", "optimiser's steps"),
}
NOT_CHECKED = {
    "empty": ("nothing_left", "eager", {}, "no_values"),
    "nan": ("all_nan", "eager", BF16, "no_values"),
    "nan_in_float32": ("all_nan", "eager", {}, "no_values"),
    "only_our_loss": ("uncompiled", "aot_eager", TRAINING, "not_compiled"),
    "only_the_optimiser": ("uncompiled", "eager", ADAM, "not_compiled"),
    "suppressed": ("suppressing", "refuses_erf", {}, "suppressed_error"),
    "recompiling": ("recompiling", "eager", {}, "recompile_limit"),
    "closure_output": ("in_a_closure", "eager", {}, "hidden_tensor"),
    "adam_in_float16": ("deep", "eager", ADAM | {"dtype": "float16"}, "optimizer_diverges"),
}
OTHERS = {
    "slots": ("in_slots", "tenth_off", {}),
    "dict_view": ("in_a_view", "tenth_off", {}),
    "strides": ("plain", "transposes_memory", {}),
    "near_ties": ("near_ties", "in_float64", {}),
    "flip_with_state": ("annealed", "rounds_upwards", {}),
    "flip_with_state_in_training": ("annealed", "rounds_upwards", TRAINING),
    "noisy_by_choice": ("plain", "slightly_off", {"non_deterministic": True}),
    "cosine_by_choice": ("plain", "tenth_off", {"cosine": True}),
    "cosine_is_not_enough": ("plain", "far_too_large", {"cosine": True}),
    "flipped_signs": ("cancelling", "sums_backwards", ADAM),
    "nothing_suppressed": ("suppressing", "eager", {}),
}
SOUND = {
    f"sound {model} {settings}": (model, "aot_eager_decomp_partition", settings)
    for model, _, settings, *_ in FAULTS.values()
}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    folder, measured = tmp_path_factory.mktemp("findings"), {}
    # A config has at most 100 profiles.
    for group in (FAULTS | NOT_CHECKED, OTHERS | SOUND):
        cases = {
            name: (f"{FILE}:{model}", {"setup": FILE, "backend": backend} | settings)
            for name, (model, backend, settings, *_) in group.items()
        }
        measured |= measure(folder, cases, "--device", "cpu", env=os.environ | {"FAULT": "1"})
    return {name: attempt for name, (attempt,) in measured.items()}


def judged(attempt):
    return compare(Results(attempts=[attempt])).cases[0]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_a_finding_in_full_and_in_a_summary(attempts, name):
    *_, kind, words = FAULTS[name]
    for found in map(judged, (attempts[name], summarise(attempts[name]))):
        assert found.outcome.status == ("fail_accuracy" if name == "lost_mask" else "pass")
        assert (found.verdict, found.suggestion) == ("fail", None)
        assert found.finding.kind == kind
        assert words in found.finding.message


@pytest.mark.parametrize("name", SOUND)
def test_the_same_model_compiled_soundly_is_green(attempts, name):
    found = judged(attempts[name])
    assert (found.verdict, found.finding) == ("pass", None)
    assert not attempts[name].close_look.unfinished


@pytest.mark.parametrize("name", ["python_state", "out_of_recompiles"])
def test_a_call_that_dynamo_ran_in_eager_clears_no_doubt(attempts, name):
    look = attempts[name].close_look
    [main_call] = [each for each in look.tensors if each.call == "judged"]
    assert main_call.least_ratio > 1000
    assert ("Dynamo gave up" in " ".join(look.warnings)) == (name == "out_of_recompiles")


@pytest.mark.parametrize("name", NOT_CHECKED)
def test_what_was_not_checked_is_not_green(attempts, name):
    found = judged(attempts[name])
    assert (found.change, found.verdict) == ("not_checked", "incomplete")
    assert found.unchecked.kind == NOT_CHECKED[name][3]


@pytest.mark.parametrize("name", ["slots", "dict_view"])
def test_every_tensor_in_an_output_is_found(attempts, name):
    assert attempts[name].status == "fail_accuracy"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("strides", "strides of output"),
        ("flipped_signs", "flipped the sign"),
    ],
)
def test_a_warning_is_green_and_says_why(attempts, name, words):
    found = judged(attempts[name])
    assert (found.verdict, found.finding) == ("pass", None)
    assert words in " ".join(warnings(found))


def test_adams_noise_keeps_pytorchs_status(attempts):
    for found in map(judged, (attempts["flipped_signs"], summarise(attempts["flipped_signs"]))):
        assert (found.outcome.status, found.verdict) == ("fail_accuracy", "pass")


def test_integers_that_rounding_moves_are_no_finding(attempts):
    output = attempts["near_ties"].close_look.tensors.find("output")
    assert (output.differing > 0, judged(attempts["near_ties"]).verdict) == (True, "pass")


@pytest.mark.parametrize("name", ["flip_with_state", "flip_with_state_in_training"])
def test_a_flip_on_a_call_that_cannot_be_repeated_is_no_finding(attempts, name):
    first = [each for each in attempts[name].close_look.tensors if each.call == "first"]
    assert max(each.compiled_rmse for each in first) == pytest.approx(1 / 64, rel=0.01)
    assert judged(attempts[name]).finding is None


def test_what_a_user_called_noise_is_respected_but_cosine_does_not_hide_a_scale(attempts):
    names = ("noisy_by_choice", "cosine_by_choice", "cosine_is_not_enough", "nothing_suppressed")
    assert [judged(attempts[name]).verdict for name in names] == [
        "pass",
        "pass",
        "fail",
        "pass",
    ]


def test_only_the_models_own_operators_are_counted(attempts):
    counts = [attempts[name].compiled_operators for name in ("gradient", "adam_itself")]
    assert (counts, attempts["only_our_loss"].compiled_operators) == ([5, 5], 0)


@pytest.mark.parametrize("name", ["stale_result", "integers", "new_alias", "adam_itself"])
@pytest.mark.slow
def test_a_findings_script_exits_1_with_its_fault_and_0_without(attempts, tmp_path, name):
    assert exit_codes(attempts[name], symptom_of(judged(attempts[name])), tmp_path)[:2] == (1, 0)
