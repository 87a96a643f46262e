"""A factory is measured as it was made, and all that a call does is compared."""

from pathlib import Path

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results import Results
from accuracy_bot.report import reproduce, unchecked
from tests.command import measure

FILE = Path(__file__).with_name("shipped_models.py")
TRAINING = {"mode": "training"}
# A model, how it is run, and a backend that gets it wrong. With aot_eager, it is the sound twin.
FAULTS = {
    "dropout": ("dropout", TRAINING, "doubles_dropout"),
    "second_output": ("second_output", TRAINING, "steep_gate"),
    "once": ("kinked", TRAINING, "steep_once"),
    "in_turn": ("kinked", TRAINING, "steep_in_turn"),
    "second_with_nothing_to_flip": ("plain", TRAINING, "steep_second"),
    "later_with_nothing_to_flip": ("plain", TRAINING, "steep_later"),
    "doubles": ("doubles", {}, "narrow_gate"),
    "cast_elsewhere": ("cast_elsewhere", {}, "high_gate"),
    "history": ("history", {}, "high_gate"),
    "mask": ("mask", {}, "remembers_integers"),
    "offsets": ("offsets", {}, "remembers_integers"),
    "timestep": ("timestep", {}, "remembers_integers"),
    "overwritten": ("plain", {}, "one_buffer"),
    "size_one": ("marked", {}, "zero_at_one"),
    "small_size": ("marked", {}, "zero_when_small"),
}
SOUND = {
    **{f"sound_{model}_{len(how)}": (model, how) for model, how, _ in FAULTS.values()},
    **{name: (name, {}) for name in ("halves", "switches", "counter", "fixed_input")},
    "cast": ("halves", {"dtype": "float32"}),
    "harmless": ("harmless_state", {"dtype": "bfloat16"}),
    "harmless_in_training": ("harmless_state", TRAINING),
}


def judged(folder, cases, *arguments):
    cases = {name: (f"{FILE}:{model}", how) for name, (model, how) in cases.items()}
    attempts = measure(folder, cases, "--setup", FILE, *arguments)
    return {name: compare(Results(attempts=each)).cases[0] for name, each in attempts.items()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    cases = {name: (model, how | {"backend": "aot_eager"}) for name, (model, how) in SOUND.items()}
    cases |= {name: (model, how | {"backend": it}) for name, (model, how, it) in FAULTS.items()}
    cases |= {name: (name, {}) for name in ("forgotten_counter", "recurrent")}
    cases["later"] = ("kinked", TRAINING | {"backend": "steep_later"})
    return judged(tmp_path_factory.mktemp("shipped"), cases)


@pytest.mark.parametrize("name", [*FAULTS, "forgotten_counter"])
def test_the_fault_fails_with_no_baseline_and_gets_no_bump(results, name):
    result = results[name]
    assert (result.verdict, result.suggestion) == ("fail", None)
    assert result.outcome.status in ("pass", "fail_accuracy"), result.outcome.shown.attempt.error


@pytest.mark.parametrize("name", SOUND)
def test_the_sound_twin_is_green(results, name):
    result = results[name]
    assert result.verdict == "pass", (result.finding, result.outcome.shown.attempt.error)
    assert not result.outcome.shown.attempt.close_look.unfinished


def test_a_gradient_of_a_flips_size_is_held_against_float64_where_no_link_explains_it(results):
    figures = results["later"].outcome.shown.attempt.close_look.tensors
    later = [each for each in figures if each.call == "other_values" and each.eager_rmse]
    errors = [each.compiled_rmse / each.reference_rms for each in later]
    assert max(errors) == pytest.approx(0.005, rel=0.01)


def test_side_effects_are_named(results):
    assert "changes calls in eager" in results["forgotten_counter"].finding.message
    assert "overwrites the output" in results["overwritten"].finding.message
    assert "attribute seen[gates][0]" in results["history"].finding.message


def test_a_dtype_is_kept_unless_one_is_asked_for(results):
    kept, cast = (results[name].outcome.shown for name in ("halves", "cast"))
    assert [each.attempt.tensors.find("output").dtype for each in (kept, cast)] == [
        "bfloat16",
        "float32",
    ]
    assert ["--dtype" in reproduce.command(each) for each in (kept, cast)] == [False, True]


def test_the_switches_are_the_users_and_are_recorded(results):
    facts = results["switches"].outcome.shown.attempt.environment
    assert (facts["deterministic_algorithms"], facts["tf32_matmul"]) == ("off", "on")


def test_what_was_left_out_is_listed(results):
    said = {name: " ".join(unchecked.sentences(e.outcome.shown)) for name, e in results.items()}
    assert "No other value was tried for input[1]." in said["fixed_input"]
    assert "No other value" not in said["sound_mask_0"]


def test_a_model_that_dynamo_leaves_alone_gets_its_reason(results):
    assert results["recurrent"].verdict == "incomplete"
    assert "LSTM" in results["recurrent"].reason


def test_a_later_call_that_hangs_is_not_green(tmp_path):
    cases = {"hangs": ("plain", {"backend": "hangs_later"})}
    result = judged(tmp_path, cases, "--timeout", 12)["hangs"]
    assert (result.outcome.status, result.verdict) == ("pass", "incomplete")
