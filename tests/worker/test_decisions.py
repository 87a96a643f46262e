"""Picks, counts, lengths and masks in bfloat16, on real Inductor."""

from pathlib import Path

import pytest

from accuracy_bot.judge.summary import summarise
from accuracy_bot.report import notices
from tests.worker.test_gpu import measure_on_device
from tests.worker.test_links import judged

FILE = Path(__file__).with_name("decision_models.py")
OF_ANOTHER_FORM = ("picks", "labels", "count", "kept_rows")
SOUND = (*OF_ANOTHER_FORM, "top_k", "in_top_k")
WRONG = {
    "count_from_a_wrong_kernel": "link",
    "count_that_is_one_off": None,
    "count_of_the_first_call": "form",
    "picks_of_the_first_call": "form",
    "rows_of_the_first_call": "form",
    "top_k_that_drops_the_last": "not_finite",
    "in_top_k_but_for_the_last": None,
    "top_k_with_nan": "not_finite",
}


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    cases = {name: (f"{FILE}:{name}", {"dtype": "bfloat16"}) for name in (*SOUND, *WRONG)}
    return measure_on_device(tmp_path_factory.mktemp("decisions"), cases)


@pytest.mark.parametrize("name", SOUND)
def test_what_rounding_decides_is_green(attempts, name):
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
