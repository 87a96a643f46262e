"""Models as their owners compile and call them, each with a wrong backend and a sound one."""

import os

import pytest

from accuracy_bot.diagnose.symptom import symptom_of
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results import Results
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.notices import notes, warnings
from tests.command import MODELS, measure
from tests.diagnose.test_diagnose import diagnose
from tests.diagnose.test_scripts import exit_codes

FILE = str(MODELS.with_name("owned_models.py"))
FAULTY = os.environ | {"FAULT": "1"}
TRAINING, BF16 = {"mode": "training"}, {"dtype": "bfloat16"}
OWN = ("whole", "by_region", "in_place", "by_forward", "by_helper", "by_hook")
# The model and settings, and words in the report when the backend is wrong.
PAIRS = {
    **{name: (name, {}, "its own compile") for name in (*OWN, "method_of_an_object")},
    "own_in_training": ("by_forward", TRAINING | BF16, "its own compile"),
    "cond": ("with_cond", {"backend": "always"}, "output"),
    "compiled_loss": ("with_a_compiled_loss", {"backend": "always"} | TRAINING, "fail_accuracy"),
    "closure": ("closure", {"backend": "always"} | BF16, "output"),
    "closure_in_training": ("closure", {"backend": "wrong_gelu_backward"} | TRAINING, "`net."),
    "global": ("partial_with_a_global", {"backend": "always"} | BF16, "output"),
    "method": ("method", {"backend": "always"}, "output"),
    "third_length": ("lengths", {"backend": "long"}, "The first call that fails is call 3."),
    "third_length_in_training": ("lengths", {"backend": "long"} | TRAINING, "fails is call 3."),
    "exported_calls": ("shared_lengths", {"backend": "long", "via": "export"}, "is call 2."),
    "cache": ("with_a_cache", {"backend": "decode"} | BF16, "fail_accuracy"),
    "shared_cache": ("shared_cache", {"backend": "decode"}, "fails is call 2."),
    "step": ("generation", {"backend": "decode"}, "output.decode"),
    "encoder": ("with_an_encoder", {"backend": "wrong_tanh"}, "output[0]"),
    "wrapper_in_step": ("stepping_a_wrapper", TRAINING, ".grad"),
    "sliced": ("sliced", {"backend": "needs_packing"} | BF16, "output"),
    "expanded": ("expanded", {"backend": "needs_packing"}, "output"),
    "overlapping": ("overlapping", {"backend": "assumes_no_overlap"}, "fail_accuracy"),
    "marked": ("marked", {"backend": "wrong_when_dynamic"} | BF16, "output"),
    "at_the_recompile_limit": ("many_static_sizes", {"dynamic": "batch"}, "another size"),
    "odd_batch": ("plain", {"backend": "odd_batches", "dynamic": "batch"}, "another size"),
    "odd_batch_in_training": (
        *("plain", {"backend": "odd_batches", "dynamic": "batch"} | TRAINING),
        "another size",
    ),
    "odd_batch_raises": ("plain", {"backend": "raises_on_odd_batches", "dynamic": True}, "ragged"),
    "other_length": ("sequence", {"backend": "long", "dynamic": True}, "another size"),
    "exported": ("plain", {"backend": "odd_batches", "dynamic": True, "via": "export"}, "another"),
    "mode": ("plain", {"backend": "checks_its_mode", "compile_mode": "reduce-overhead"}, "output"),
    "autograd": (
        *("plain", {"backend": "wrong_in_captured_backward", "compiled_autograd": True} | TRAINING),
        ".grad",
    ),
}
SOUND = {
    "no_mode": ("plain", {"backend": "checks_its_mode"}),
    "no_autograd": ("plain", {"backend": "wrong_in_captured_backward"} | TRAINING),
    "breaks": ("breaking", {"backend": "eager"}),
    "fullgraph_in_training": ("plain", {"backend": "aot_eager", "fullgraph": True} | TRAINING),
    "one_size": ("one_size", {"backend": "eager", "dynamic": True}),
    "fixed_by_export": ("fixed_by_export", {"backend": "eager", "dynamic": True, "via": "export"}),
    "recompiles": ("fixed_by_export", {"backend": "eager", "dynamic": "batch"}),
    "transformers": ("from_transformers", {"backend": "eager"} | BF16),
    "caches": ("reporting_caches", {"runs": 2}),
}
MISTAKES = {
    "misspelt": "unknown key 'input'. Did you mean 'inputs'?",
    "both": "either `inputs`, for one call, or `calls`",
    "a_class": "returned the class _Layer as its model",
    "bad_hook": "has a `compile` that raises TypeError",
    "compiling_a_copy": "Compile that model, and not a copy",
    "needs_arguments": "must take no arguments",
}
OTHERS = {
    "fullgraph": ("breaking", {"backend": "eager", "fullgraph": True}),
    "stranger": ("training_a_stranger", {"backend": "eager"} | TRAINING),
    "exported_own": ("in_place", {"backend": "eager", "via": "export"}),
    "bypassing": ("bypassing", {"backend": "eager"}),
    "bad_call": ("bad_call", {"backend": "eager"}),
    "ignored_backend": ("whole", {"backend": "aot_eager"}),
    **{name: (name, {"backend": "eager"} | TRAINING) for name in MISTAKES},
}


def measure_all(folder, cases, fault):
    named = {
        name: (f"{FILE}:{model}", {"setup": FILE} | settings)
        for name, (model, settings, *_) in cases.items()
    }
    measured = measure(folder, named, "--device", "cpu", env=os.environ | {"FAULT": fault})
    return {name: compare(Results(attempts=attempts)) for name, attempts in measured.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("owners")


@pytest.fixture(scope="module")
def faulty(folder):
    return measure_all(folder, PAIRS | SOUND | OTHERS, "1")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return measure_all(tmp_path_factory.mktemp("sound"), PAIRS, "0")


def attempt_of(comparison):
    return comparison.cases[0].outcome.shown.attempt


@pytest.mark.parametrize("name", PAIRS)
def test_a_fault_is_red_against_a_sound_main_and_the_report_says_where(faulty, sound, name):
    here, main = (Results(attempts=[attempt_of(side[name])]) for side in (faulty, sound))
    comparison = compare(here, main)
    assert (comparison.verdict, comparison.cases[0].suggestion) == ("fail", None)
    assert attempt_of(comparison).status in ("pass", "fail_accuracy"), attempt_of(comparison).error
    assert PAIRS[name][2] in render_report(comparison)


@pytest.mark.parametrize("name", PAIRS)
def test_the_same_case_with_a_sound_backend_is_green(sound, name):
    (found,) = sound[name].cases
    assert (found.verdict, warnings(found)) == ("pass", []), attempt_of(sound[name]).error


@pytest.mark.parametrize("name", OWN)
def test_eager_and_float64_never_run_a_models_own_compile(faulty, sound, name):
    here, main = (attempt_of(side[name]).tensors.find("output") for side in (faulty, sound))
    assert (here.eager_rmse, here.reference_rms) == (main.eager_rmse, main.reference_rms)
    assert 0 < here.eager_rmse < 1e-6


@pytest.mark.parametrize("name", SOUND)
def test_an_option_that_is_off_or_has_nothing_to_find_is_green(faulty, name):
    assert faulty[name].verdict == "pass", attempt_of(faulty[name]).error


def test_the_tensors_in_an_object_are_cast_for_the_reference_too(faulty):
    attempt = attempt_of(faulty["transformers"])
    cached = attempt.tensors.find("input[1].layers[0].keys")
    assert (cached.dtype, cached.shape, attempt.no_reference) == ("bfloat16", (2, 2, 4, 4), False)


def test_gradients_that_nothing_compares_are_not_green(faulty):
    (found,) = faulty["stranger"].cases
    assert (found.verdict, found.unchecked.kind) == ("incomplete", "foreign_weights")


def test_a_step_that_goes_round_the_owners_compile_is_told_so(faulty):
    assert faulty["bypassing"].verdict == "incomplete"
    assert "goes round torch.compile(model)" in attempt_of(faulty["bypassing"]).error


def test_fullgraph_fails_on_a_graph_break(faulty):
    attempt = attempt_of(faulty["fullgraph"])
    assert (attempt.status, "graph_break" in attempt.error) == ("fail_to_run", True)


def test_the_report_says_which_sizes_ran_and_whether_they_recompiled(faulty, sound):
    assert notes(sound["other_length"].cases[0].outcome.shown) == [
        "It also ran at [5, 3, 8], and did not recompile.",
        "It also ran at [4, 8, 8], and did not recompile.",
        "It also ran at [2, 3, 8], and did not recompile.",
        "It also ran at [1, 1, 8], and recompiled.",
    ]
    assert notes(faulty["recompiles"].cases[0].outcome.shown)[0].endswith("and recompiled.")
    assert "It also ran at" in render_report(sound["odd_batch"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("one_size", "No other size could run"),
        ("fixed_by_export", "No other size could run"),
        ("exported_own", "Its own compile was not checked"),
        ("ignored_backend", "backend had no effect"),
    ],
)
def test_what_could_not_apply_is_a_warning(faulty, name, words):
    assert words in " ".join(warnings(faulty[name].cases[0]))


def test_graph_caches_are_on_and_start_empty_in_each_attempt(faulty, folder):
    log = (folder / attempt_of(faulty["caches"]).log).read_text()
    assert log.count("caches: [False, False] [True, True]") == 2


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_in_a_factory_is_the_factorys(faulty, name):
    attempt = attempt_of(faulty[name])
    assert attempt.status == "model_fail_to_load"
    assert attempt.error.startswith(f"{FILE}:{name} ")
    assert MISTAKES[name] in attempt.error


def test_a_call_that_eager_refuses_is_named(faulty):
    attempt = attempt_of(faulty["bad_call"])
    assert (attempt.status, attempt.error[:10]) == ("eager_1st_run_fail", "On call 2:")


@pytest.mark.parametrize("name", ["in_place", "shared_cache", "odd_batch"])
@pytest.mark.slow
def test_a_script_exits_1_with_its_fault_and_0_without(faulty, tmp_path, name):
    symptom = symptom_of(faulty[name].cases[0])
    assert exit_codes(attempt_of(faulty[name]), symptom, tmp_path)[:2] == (1, 0)


@pytest.mark.parametrize(
    ("backend", "mode", "operator"),
    [
        pytest.param("wrong_softmax", "training", "aten._softmax", marks=pytest.mark.slow),
        ("wrong_silu", "inference", "silu"),
        ("wrong_gelu_backward", "training", "aten.gelu_backward"),
    ],
)
@pytest.mark.slow
def test_diagnosis_names_the_operator_in_another_backend(cli, backend, mode, operator):
    options = ["--setup", FILE, "--backend", backend, "--mode", mode]
    found = diagnose(lambda *a: cli(*a, env=FAULTY), f"{FILE}:many_operators", *options)
    assert (found["cause"], found["backend"], found["operator"]) == ("bug", backend, operator)


@pytest.mark.slow
def test_diagnosis_goes_by_a_models_own_backend_and_blames_no_operator_for_all(cli):
    found = diagnose(lambda *a: cli(*a, env=FAULTY), f"{FILE}:whole")
    assert (found["cause"], found["backend"], found["operator"]) == ("bug", "always", None)
    assert "a graph that only copies" in " ".join(found["evidence"])
