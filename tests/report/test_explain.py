"""What a reader sees without unfolding anything."""

import re
from pathlib import Path

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results import Attempt, Diagnosis
from accuracy_bot.records.results_file import save_results
from accuracy_bot.report.markdown import render_report
from tests.builders import broken, case, crashed, flawed, passing, results, rounding, sound

WATCHED = Path(__file__).parent / "fixtures/train-faulty.json"
DIED = Attempt(
    case=case(),
    status="worker_fail",
    error="The worker exited with code 1.\nweights.pt is missing\nSystemExit: 1",
)


def unfolded(here, main=None):
    return render_report(compare(here, main)).partition("<details>")[0]


def test_a_watched_bug_is_said_once_with_its_line_and_no_table(cli):
    report = cli("report", WATCHED).stdout
    assert (report.count("off by"), "|" in report) == (1, False)
    assert "in the module `block`, at `train.py:33`" in report


def test_the_override_that_the_report_shows_accepts_the_bug(cli, tmp_path):
    (entry,) = re.findall(r"`(\{model: .*?\})`", cli("report", WATCHED).stdout)
    (tmp_path / "accept.yml").write_text(f"overrides:\n  - {entry}\n")
    assert cli("report", WATCHED, "--config", tmp_path / "accept.yml").returncode == 0


def test_an_error_has_one_size():
    report = unfolded(results(flawed(ratio=500)), results(sound()))
    assert "→ 500 |" in report
    assert "is more than rounding can explain" in report
    assert not any(size in report for size in ("times", "%"))


def test_a_diagnosed_bug_has_its_place_under_the_table():
    found = Diagnosis(case=case(), cause="bug", operator="aten.relu", source="net.py:3")
    report = unfolded(results(broken(), diagnoses=[found]))
    assert "The bug is in `aten.relu`, at `net.py:3`." in report
    assert "wrap that code in torch.compiler.disable" in report
    unplaced = Diagnosis(case=case(), cause="bug")
    assert "wrap that code" not in unfolded(results(broken(), diagnoses=[unplaced]))


def test_rounding_has_its_place_or_the_way_to_find_it():
    found = Diagnosis(case=case(), cause="rounding")
    assert "run accuracy-bot diagnose" in unfolded(results(rounding(), diagnoses=[found]))
    placed = found.model_copy(update={"module": "head"})
    report = unfolded(results(rounding(), diagnoses=[placed]))
    assert "The difference starts in the module `head`." in report
    assert "run accuracy-bot diagnose" not in report


def test_accepting_is_offered_only_where_it_would_help():
    found = Diagnosis(case=case(), cause="bug")
    both = flawed().model_copy(update={"tensors": broken().tensors})
    assert compare(results(both)).cases[0].finding
    assert "accept: finding" not in unfolded(results(both, diagnoses=[found]))
    assert "accept: finding" in unfolded(results(flawed()))


def test_each_failure_has_a_next_step_and_those_alike_share_it():
    report = unfolded(results(rounding("a"), rounding("b"), crashed("c")))
    assert "- `a` (infer), `b` (infer): It may be rounding or a bug" in report
    assert "- `c` (infer): `RuntimeError: boom`. Read the error" in report


@pytest.mark.parametrize("main", [None, results(passing()), results(DIED)])
def test_what_a_worker_printed_before_it_died_is_shown_once(main):
    assert "weights.pt is missing" in unfolded(results(DIED), main)
    assert render_report(compare(results(DIED), main)).count("weights.pt") == 1


def test_a_long_error_keeps_its_end():
    died = DIED.model_copy(update={"error": "It died.\n" + "noise\n" * 500 + "The cause."})
    assert "The cause." in unfolded(results(died))


def test_a_local_report_names_its_baseline(cli, tmp_path):
    save_results(results(passing()), tmp_path / "old.json")
    save_results(results(rounding(environment={"torch": "3"})), tmp_path / "new.json")
    report = cli("report", "new.json", "--baseline", "old.json").stdout
    assert "against old.json" in report
    assert not any(word in report for word in ("main", "PR"))
