"""Operators that lack float64, writes in place and unwritten memory, on real Inductor."""

from pathlib import Path

import pytest

from accuracy_bot.judge.findings.error import ONLY_BY_COSINE
from accuracy_bot.judge.summary import summarise
from tests.worker.test_gpu import measure_on_device
from tests.worker.test_links import AMP, HALF, judged, states

FILE = Path(__file__).with_name("kernel_models.py")
TRAINING = HALF | {"mode": "training", "optimizer": "none"}
SOUND = ["changed_in_place", "changed_in_part", "changed_in_a_row", "interleaved", "partly_written"]
SOUND += ["cached", "cached_by_index", "few_rows_of_many", "viewed_across_a_break", "small_erf"]
FROZEN_DTYPES = ["bfloat16", "float32"]
WRONG = {
    "wrongly_interleaved": "aten.tanh",
    "wrong_and_partly_written": "aten.sin",
    "wrong_before_a_change": "aten.cos",
    "wrong_between_changes": "aten.sin",
    "wrong_before_a_change_of_a_part": "aten.sin",
    "changed_in_the_wrong_row": "kernel_models.halve_in_place",
    "wrong_after_changes": "aten.tanh",
    "wrong_from_a_cache": "aten.tanh",
    "wrong_into_a_cache": "aten.erf",
    "wrongly_cached_by_index": "aten.erf",
    "wrong_in_few_rows_of_many": "aten.sin",
    "wrong_on_the_way_to_a_product": "aten.erf",
    "wrongly_frozen_after_a_sum": "aten.cos",
}
OTHERWISE = {
    "viewed_across_a_break": {"dynamic": True},
    "small_erf": {"dtype": "float32"},
    "wrongly_frozen_after_a_sum": {"freezing": True},
}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    names = [*SOUND, *WRONG, "unlike_eager", "scaled_in_mixed_dtypes", "wrong_and_unlike_eager"]
    cases = {name: (f"{FILE}:{name}", HALF) for name in names}
    cases["stored_as_bits"] = f"{FILE}:stored_as_bits", HALF
    for name, settings in OTHERWISE.items():
        cases[name] = cases[name][0], HALF | settings
    cases["trained"] = f"{FILE}:unlike_eager", TRAINING
    cases |= {name: (f"{FILE}:{name}", AMP) for name in ("attending", "wrongly_attending")}
    for dtype in FROZEN_DTYPES:
        settings = HALF | {"dtype": dtype, "freezing": True}
        cases |= {f"{n}-{dtype}": (f"{FILE}:{n}", settings) for n in ("frozen", "wrongly_frozen")}
    return measure_on_device(tmp_path_factory.mktemp("kernels"), cases)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_compile_is_checked_throughout(attempts, name):
    found = judged(attempts[name])
    assert found.verdict == "pass", found.finding
    assert found.outcome.shown.evidence.holds_throughout("capture", "rewrite", "kernels")


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_in_a_kernel_beside_them_is_located(attempts, name):
    found = judged(attempts[name])
    assert (found.verdict, found.diagnosis.operator) == ("fail", WRONG[name])


def test_the_reference_follows_an_operator_that_refuses_float64(attempts):
    attempt = attempts["changed_in_place"]
    output = attempt.close_look.tensors.find("output[1]")
    assert attempt.no_reference
    assert 0 < output.eager_rmse < 0.01 * output.reference_rms


@pytest.mark.parametrize("name", ["unlike_eager", "trained", "scaled_in_mixed_dtypes"])
def test_cosine_similarity_does_not_fail_what_is_as_good_as_eager(attempts, name):
    for found in map(judged, (attempts[name], summarise(attempts[name]))):
        assert (found.outcome.status, found.verdict) == ("fail_accuracy", "pass")
        assert found.outcome.shown.excuse == ONLY_BY_COSINE


def test_what_fails_against_our_reference_too_is_not_excused(attempts):
    attempt = attempts["wrong_and_unlike_eager"]
    assert [judged(each).verdict for each in (attempt, summarise(attempt))] == ["fail", "fail"]


def test_a_kernel_that_assumes_a_layout_is_run_again_in_that_layout(attempts):
    found = judged(attempts["attending"])
    assert (found.verdict, set(states(found).values())) == ("pass", {"holds"}), found.finding
    said = judged(attempts["wrongly_attending"]).diagnosis
    assert (said.operator, said.module) == ("aten.convolution", "second")


@pytest.mark.parametrize("dtype", FROZEN_DTYPES)
def test_the_kernels_between_packed_weights_are_checked(attempts, dtype):
    found = judged(attempts[f"frozen-{dtype}"])
    kernels = found.outcome.shown.evidence.links["kernels"]
    assert (found.verdict, kernels.error) == ("pass", None), found.finding
    assert kernels.compared > kernels.total / 2
    said = judged(attempts[f"wrongly_frozen-{dtype}"]).diagnosis
    assert (said.stage, said.operator) == ("kernels", "aten.cos")


def test_a_write_through_another_dtype_is_left_out_and_not_blamed(attempts):
    found = judged(attempts["stored_as_bits"])
    assert (found.verdict, states(found)["rewrite"]) == ("pass", None), found.finding
