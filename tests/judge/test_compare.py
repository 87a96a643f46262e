import math

import pytest

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Attempt, Results, merge
from accuracy_bot.records.settings import Case, Limits
from tests.builders import (
    attempt,
    broken,
    case,
    crashed,
    flawed,
    passing,
    results,
    rounding,
    sound,
    tensor,
)

NAN = attempt(tensor(math.nan, compiled_nans=1, close_at=math.inf))
OOM, TIMEOUT, SEGFAULT = (crashed(status=status) for status in ("OOM", "timeout", "worker_fail"))
NO_WEIGHTS = crashed(status="model_fail_to_load", weights_unavailable=True)
UNCOMPARED = attempt(limits=Limits(eager_not_deterministic=True))


def config(override):
    return parse_config(f"overrides: [{{model: dpn107, {override}}}]".encode(), "config")


def judged(here, main, config=None):
    baseline = results(*main) if main else None
    comparison = compare(results(*here, missing=[case()]), baseline, config)
    return comparison.cases[0]


@pytest.mark.parametrize(
    ("here", "main", "change", "verdict"),
    [
        ([passing()], [passing()], "unchanged", "pass"),
        ([rounding()], [passing()], "new_failure", "fail"),
        ([crashed()], [rounding()], "new_failure", "fail"),
        ([rounding()], [rounding()], "known_failure", "pass"),
        ([crashed()], [crashed()], "known_failure", "pass"),
        ([passing()], [broken()], "fixed", "pass"),
        ([passing()], [], "no_baseline", "pass"),
        ([broken()], [], "no_baseline", "fail"),
        ([], [passing()], "not_measured", "incomplete"),
        ([NO_WEIGHTS], [passing()], "not_measured", "incomplete"),
        ([broken()], [NO_WEIGHTS], "no_baseline", "incomplete"),
        # Main never got far enough to show that this failure is new.
        ([broken()], [TIMEOUT], "no_baseline", "incomplete"),
        ([broken()], [UNCOMPARED], "no_baseline", "incomplete"),
        ([crashed()], [UNCOMPARED], "new_failure", "fail"),
        ([OOM], [passing()], "new_failure", "fail"),
        ([OOM, passing(), TIMEOUT], [passing()], "unchanged", "pass"),
        ([rounding(), passing()], [passing()], "flaky", "fail"),
        ([rounding(), passing(), passing()], [passing()], "flaky", "pass"),
        *(
            ([never_outvoted, passing(), passing(), passing()], [passing()], "new_failure", "fail")
            for never_outvoted in (SEGFAULT, crashed(), NAN, broken())
        ),
    ],
)
def test_change_and_verdict(here, main, change, verdict):
    result = judged(here, main)
    assert (result.change, result.verdict) == (change, verdict)
    assert len(result.outcome.assessments if result.outcome else ()) == len(
        [each for each in here if each is not NO_WEIGHTS]
    )
    assert judged(here, list(map(summarise, main))).change == change


def test_the_vote_says_how_many_more_passes_it_takes():
    assert judged([rounding(), rounding(), passing()], []).outcome.passes_needed == 2
    assert judged([broken()], []).outcome.passes_needed is None


@pytest.mark.parametrize("other", [{"target": "A100"}, {"dtype": "bfloat16"}, {"mode": "training"}])
def test_another_target_dtype_or_mode_is_no_baseline(other):
    assert judged([broken()], [attempt(of=case(**other))]).change == "no_baseline"


def test_an_unknown_target_compares_with_any():
    imported = Attempt(case=Case(model="dpn107"), status="pass")
    assert judged([broken()], [imported]).change == "new_failure"


def test_fail_outranks_incomplete():
    run = results(broken(), missing=[case("other")])
    assert compare(run, results(passing())).verdict == "fail"


@pytest.mark.parametrize("run", [Results(), results(UNCOMPARED), results(missing=[case()])])
def test_a_run_that_checked_nothing_is_incomplete(run):
    assert compare(run, results(passing())).verdict == "incomplete"


def test_a_loosened_limit_applies_and_is_shown():
    result = judged([rounding()], [passing()], config("tolerance: 5e-3"))
    assert (result.change, result.needs_loosening) == ("unchanged", True)
    assert result.loosened == (("tolerance", "0.001", "0.005"),)
    assert not judged([passing()], [passing()], config("tolerance: 5e-3")).needs_loosening


@pytest.mark.parametrize("override", ["non_deterministic: true", "accept: finding, reason: x"])
def test_a_limit_that_hides_a_finding_is_needed(override):
    assert judged([flawed()], [sound()], config(override)).needs_loosening
    assert not judged([sound()], [sound()], config(override)).needs_loosening


def test_a_limit_that_leaves_a_finding_is_not():
    both = flawed(tensors=[tensor(0.0024)])
    result = judged([both], [sound()], config("tolerance: 5e-3"))
    assert (result.outcome.passed, result.verdict, result.needs_loosening) == (True, "fail", False)


@pytest.mark.parametrize("order", [1, -1])
def test_the_attempt_with_the_finding_stands_for_the_case(order):
    wrong, nearer_the_limit = flawed(), sound(tensors=[tensor(0.002)])
    assert judged([wrong, nearer_the_limit][::order], [sound()]).outcome.shown.attempt == wrong


def test_a_looser_limit_says_nothing_of_the_tensors_after_a_logs_first():
    failed, passed = (each(settings=None, complete=False) for each in (rounding, passing))
    failed, looser = failed.model_copy(update={"status": "fail_accuracy"}), "tolerance: 5e-3"
    verdicts = [
        (result.change, result.verdict)
        for here, main in ((failed, passed), (failed, failed), (passed, passed))
        for result in [judged([here], [main], config(looser))]
    ]
    assert verdicts == [
        ("not_checked", "incomplete"),
        ("not_checked", "pass"),
        ("unchanged", "pass"),
    ]


def test_a_case_that_only_the_runs_config_skipped_says_so():
    result = judged([attempt(limits=Limits(skip=True))], [], config("tolerance: 5e-3"))
    assert (result.change, "config skipped it" in result.reason) == ("not_measured", True)


@pytest.mark.parametrize(
    "scope", ["device: xpu", "profile: other", "mode: training", "target: A100"]
)
def test_an_override_applies_only_within_its_scope(scope):
    result = judged([rounding()], [passing()], config(f"tolerance: 0.1, {scope}"))
    assert result.change == "new_failure"


def test_accepting_one_status_does_not_accept_a_crash():
    accepting = config("accept: fail_accuracy, reason: tracked elsewhere")
    result = judged([broken()], [passing()], accepting)
    assert (result.change, result.reason) == ("accepted", "tracked elsewhere")
    assert judged([SEGFAULT], [passing()], accepting).verdict == "fail"
    assert judged([SEGFAULT], [passing()], config("non_deterministic: true")).verdict == "fail"


def test_a_case_skipped_in_the_run_but_not_by_the_config_is_not_measured():
    skipped = crashed(status="pass_due_to_skip", error=None, limits=Limits(skip=True))
    assert judged([skipped], [passing()]).change == "skipped"
    assert judged([skipped], [passing()], config("iou: true")).change == "not_measured"


def test_a_recorded_pass_is_judged_again_from_its_figures():
    claims_to_pass = broken().model_copy(update={"status": "pass"})
    assert judged([claims_to_pass], [passing()]).change == "new_failure"


@pytest.mark.parametrize(
    ("scope", "changes"),
    [("suite", ["dropped"]), ("import", ["not_measured"]), ("cases", [])],
)
def test_a_case_that_only_main_has(scope, changes):
    main = results(passing(), passing("gone"), attempt(of=case("gone", target="A100")))
    case_results = compare(results(passing(), scope=scope), main).cases
    assert [result.change for result in case_results] == ["unchanged", *changes]


def test_merging_twice_changes_nothing_and_other_commits_are_refused():
    one, other = results(passing(), commit="a"), results(rounding("b"), commit="a")
    assert merge([one, other, one]) == merge([one, other])
    with pytest.raises(InputError, match="different commits"):
        merge([one, results(passing(), commit="b")])
