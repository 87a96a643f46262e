"""The protocol, through real workers and torch.compile. One run measures every case here."""

import pytest

from tests.command import MODELS, ROOT, measure

RELU_BUG = "cpp.inject_relu_bug_TESTING_ONLY"
FAULTY = {"inductor_options": {RELU_BUG: "accuracy"}}
QUICK = {"backend": "aot_eager"}
TRAINING = {"mode": "training"}
DTYPES = ["bfloat16", "float16", "amp_bf16", "amp_fp16"]


def backend(name, **more):
    return {"backend": name, "setup": str(MODELS.with_name("backends.py")), **more}


# Each option, and what the backend `tells_its_options` then adds to the output.
OPTIONS = {
    "no_option": ({}, 0),
    "channels_last": ({"channels_last": True}, 1),
    "dynamic_batch": ({"dynamic": "batch"}, 10),
    "dynamic_all": ({"dynamic": True}, 110),
    "max_autotune": ({"max_autotune": True}, 1000),
}
CASES = {
    **{name: ("conv_net", backend("tells_its_options", **on)) for name, (on, _) in OPTIONS.items()},
    "clean": ("conv_net", {}),
    "faulty": ("conv_net", FAULTY),
    "compile_error": ("conv_net", {"inductor_options": {RELU_BUG: "compile_error"}}),
    "folding": ("conv_net", {"dtype": "bfloat16", "freezing": True}),
    "options": ("conv_net", {"channels_last": True, "dynamic": "batch", "max_autotune": True}),
    "dynamic": ("mlp", QUICK | {"dynamic": True}),
    **{dtype: ("mlp", QUICK | {"dtype": dtype}) for dtype in DTYPES},
    "force_amp": ("mlp", QUICK | {"dtype": "bfloat16", "force_amp": True} | TRAINING),
    "training": ("conv_net", QUICK | TRAINING),
    "adam": ("mlp", TRAINING | {"optimizer": "adam"}),
    "sgd": ("mlp", QUICK | TRAINING | {"optimizer": "sgd"}),
    "no_optimizer": ("mlp", QUICK | TRAINING),
    "own_loss": ("own_loss", QUICK | TRAINING | {"scaled_loss": True}),
    "nested": ("nested", QUICK),
    "mutating": ("mutating", {}),
    "wrong_mutation": ("relu_only_in_input", FAULTY),
    "no_float64": ("no_float64", QUICK),
    "casts_down": ("casts_down", {"emulate_precision_casts": True}),
    "graph_break": ("graph_break", QUICK),
    "unrepeatable": ("unrepeatable", QUICK),
    "uncompared": ("unrepeatable", QUICK | {"eager_not_deterministic": True}),
    "excused": ("unrepeatable", QUICK | {"non_deterministic": True}),
    "first_call": ("mlp", backend("wrong_on_first_call") | {"nondeterministic_ops": False}),
    "vote": ("mlp", backend("wrong_on_first_compile", runs=3)),
    "deterministic": ("mlp", QUICK | {"determinism": True}),
    "not_deterministic": ("mlp", backend("follows_autotuning", determinism=True)),
    "example_backend": (
        "conv_net",
        {"backend": "my_backend", "setup": f"{ROOT}/examples/my_backend.py"},
    ),
    "regional": (f"{ROOT}/examples/regional.py:blocks", {}),
    "export": ("conv_net", {"via": "export"}),
    "export_faulty": ("conv_net", {"via": "export"} | FAULTY),
    "aot": ("conv_net", {"via": "aot_inductor", "dynamic": "batch"}),
    "aot_faulty": ("conv_net", {"via": "aot_inductor"} | FAULTY),
    "returns_nothing": ("returns_nothing", QUICK),
    "raises_in_eager": ("raises_in_eager", QUICK),
    "raises_when_built": ("raises_when_built", QUICK),
}
NOT_PASSING = {
    **{name: "fail_accuracy" for name, (_, added) in OPTIONS.items() if added},
    "faulty": "fail_accuracy",
    "compile_error": "fail_to_run",
    "wrong_mutation": "fail_accuracy",
    "unrepeatable": "eager_two_runs_differ",
    "uncompared": "pass_due_to_skip",
    "not_deterministic": "not_bitwise_equivalent",
    "export_faulty": "fail_accuracy",
    "aot_faulty": "fail_accuracy",
    "returns_nothing": "eager_1st_run_fail",
    "raises_in_eager": "eager_1st_run_fail",
    "raises_when_built": "model_fail_to_load",
}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    return measure(tmp_path_factory.mktemp("protocol"), CASES, "--device", "cpu")


@pytest.fixture(scope="module")
def last(attempts):
    return {name: each[-1] for name, each in attempts.items()}


def names(attempt):
    return [tensor.name for tensor in attempt.tensors]


@pytest.mark.parametrize("name", CASES)
def test_status(last, name):
    assert last[name].status == NOT_PASSING.get(name, "pass"), last[name].error


def test_a_dynamic_package_is_called_at_other_sizes(last):
    look = last["aot"].close_look
    assert ([each.shapes[:2] for each in look.sizes], look.error) == (
        ["[7", "[6", "[3", "[1"],
        None,
    )


def test_an_attempt_records_its_figures_and_environment(last):
    clean, faulty = last["clean"], last["faulty"]
    (output,) = clean.tensors
    assert (output.name, output.dtype, output.shape) == ("output", "float32", (4, 8, 6, 6))
    assert 0 < output.eager_rmse < 1e-6 < output.reference_rms
    assert clean.first_call == clean.tensors
    assert clean.environment.keys() >= {"torch", "torch_file", "device", "threads", "python"}
    assert (clean.weights_hash, clean.inputs_hash) == (faulty.weights_hash, faulty.inputs_hash)
    assert clean.outputs_hash != faulty.outputs_hash


def test_errors_keep_their_cause(last):
    assert "CppCompileError" in last["compile_error"].error
    assert "no such checkpoint" in last["raises_when_built"].error


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_is_really_used(last, dtype):
    (output,) = last[dtype].tensors
    assert output.dtype == ("bfloat16" if "bf" in dtype else "float16")
    assert (last[dtype].weights_hash == last["dynamic"].weights_hash) == dtype.startswith("amp")


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_reaches_the_compiler(last, name):
    added = last[name].tensors.find("output").max_abs_diff
    assert added == pytest.approx(OPTIONS[name][1], abs=0.01)


def test_forcing_amp_keeps_float32_weights(last):
    gradient = last["force_amp"].tensors.find("0.weight.grad")
    assert gradient.dtype == "float32"
    assert gradient.eager_rmse > 1e-4 * gradient.reference_rms


def test_folded_convolutions_are_counted(last):
    assert (last["clean"].folded_convs, last["folding"].folded_convs > 0) == (0, True)


def test_training_compares_loss_gradients_parameters_and_buffers(last):
    assert set(names(last["training"])) >= {"loss", "0.weight.grad", "0.weight", "1.running_var"}
    assert last["adam"].tensors.find("input[0].grad").reference_rms > 0


def test_the_optimiser_steps(last):
    sizes = {
        last[name].tensors.find("0.bias").reference_rms for name in ("adam", "sgd", "no_optimizer")
    }
    assert len(sizes) == 3


def test_a_factory_can_give_the_loss(last):
    assert last["own_loss"].tensors.find("loss").reference_rms == pytest.approx(0.042)


def test_nested_outputs_and_keyword_inputs(last):
    assert {tensor.name: tensor.dtype for tensor in last["nested"].tensors} == {
        "output.parts[0]": "float32",
        "output.parts[1][0]": "int64",
        "output.more.mask": "bool",
        "output.more.scale": "float32",
        "output.count": "int",
    }
    assert last["nested"].tensors.find("output.more.scale").compiled_rmse is None


def test_what_a_model_mutates_is_compared_too_and_is_no_warning(last):
    assert names(last["mutating"]) == ["output", "input[0]", "total"]
    assert not last["mutating"].warnings


def test_the_cosine_fallback_says_so(last):
    assert last["no_float64"].no_reference
    assert "cosine" in last["no_float64"].warnings[0]


def test_an_output_that_the_model_casts_down_keeps_its_reference(last):
    assert last["casts_down"].tensors.find("output").compiled_rmse is not None


def test_graph_breaks_are_counted(last):
    assert (last["clean"].graph_breaks, last["graph_break"].graph_breaks > 0) == (0, True)


def test_a_first_call_that_differs_from_the_replay_is_a_warning(last):
    assert "first compiled call" in last["first_call"].warnings[0]
    assert last["first_call"].first_call.find("output").compiled_rmse == pytest.approx(1)


def test_each_run_is_an_attempt(attempts):
    assert [each.status for each in attempts["vote"]] == ["fail_accuracy", "pass", "pass"]
