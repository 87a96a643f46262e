"""Picks, counts, lengths and masks in bfloat16, on real Inductor."""

from pathlib import Path

import pytest

from accuracy_bot.judge.summary import summarise
from accuracy_bot.report import notices
from tests.worker.test_gpu import measure_on_device
from tests.worker.test_links import judged

FILE = Path(__file__).with_name("decision_models.py")
OF_ANOTHER_FORM = ("picks", "labels", "count", "kept_rows")
DECIDED = (*OF_ANOTHER_FORM, "top_k", "in_top_k", "top_k_by_a_finite_mask", "routed")
SOUND = (*DECIDED, "filtered", "masked", "kept_roots", "trained_rows")
WRONG = {
    "count_from_a_wrong_kernel": "link",
    "count_that_is_one_off": None,
    "routed_and_wrong_in_another_row": None,
    "top_k_that_drops_the_last": "not_finite",
    "in_top_k_but_for_the_last": None,
    "top_k_with_nan": "not_finite",
    "scaled_behind_a_filter": "error",
    "scaled_behind_a_mask": "error",
    "scaled_behind_a_finite_mask": "error",
}
ONLY_ON_OTHER_VALUES = {
    "count_of_the_first_call": "capture",
    "picks_of_the_first_call": "capture",
    "rows_of_the_first_call": "capture",
    "zeros_in_the_kept_rows": "capture",
    "nan_in_the_kept_rows": "capture",
    "a_few_wrong_picks": "capture",
    "trained_rows_with_a_gradient_reversed": "capture",
    "kept_roots_that_are_wrong_below_one": "kernels",
}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    cases = {
        name: (f"{FILE}:{name}", {"dtype": "bfloat16", "mode": mode})
        for name in (*SOUND, *WRONG, *ONLY_ON_OTHER_VALUES)
        for mode in ["training" if name.startswith("trained") else "inference"]
    }
    residual = f"{FILE.parents[2]}/benchmarks/awkward_models.py:dropped_bfloat16_residual"
    cases["dropped_cast"] = residual, {}
    return measure_on_device(tmp_path_factory.mktemp("decisions"), cases)


@pytest.mark.parametrize("name", SOUND)
def test_what_rounding_decides_is_green(attempts, name):
    if name in DECIDED:
        assert any(each.is_decided_by_rounding for each in attempts[name].close_look.tensors)
    for found in map(judged, (attempts[name], summarise(attempts[name]))):
        assert found.verdict == "pass", found.finding


@pytest.mark.parametrize("name", OF_ANOTHER_FORM)
def test_the_report_says_what_another_form_left_uncompared(attempts, name):
    assert "Rounding gave output" in " ".join(attempts[name].close_look.left_out)
    is_told = "Rounding decides that value" in " ".join(notices.warnings(judged(attempts[name])))
    assert is_told == (attempts[name].status == "fail_accuracy")


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_among_near_ties_is_red(attempts, name):
    for found in map(judged, (attempts[name], summarise(attempts[name]))):
        assert found.verdict == "fail"
        assert WRONG[name] in (None, *(each.kind for each in found.outcome.shown.findings))


@pytest.mark.parametrize("name", ONLY_ON_OTHER_VALUES)
def test_the_links_are_checked_on_a_further_call_with_near_ties(attempts, name):
    for found in map(judged, (attempts[name], summarise(attempts[name]))):
        assert (found.verdict, found.diagnosis.stage) == ("fail", ONLY_ON_OTHER_VALUES[name])
        assert found.finding.message.endswith("That is on a call with other values.")


def test_a_difference_on_every_input_is_not_taken_for_a_near_tie(attempts):
    found = judged(attempts["dropped_cast"])
    assert (found.outcome.status, found.outcome.shown.excuse) == ("fail_accuracy", None)
