"""Findings, cases that were not checked, blame, and the ways out."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accuracy_bot.diagnose.symptom import symptom_of
from accuracy_bot.github.tracking.regressions import find_regressions
from accuracy_bot.history.page import render_page
from accuracy_bot.history.text import render_text
from accuracy_bot.history.trend import Run, build_trend
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.config import parse_config
from accuracy_bot.records.results import Diagnosis, Policy
from accuracy_bot.records.settings import Limits, Settings
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.view import Context
from accuracy_bot.wire.events import Alias, BlindSpot
from tests.builders import (
    attempt,
    broken,
    case,
    crashed,
    flawed,
    looked_at,
    passing,
    results,
    rounding,
    sound,
    steady,
    tensor,
)

ACCEPTED = {"limits": Limits(accept="finding"), "accept_reason": "Fast exp"}
ALIASED = {"aliases": (Alias("output", "input[0]", in_eager=False),)}
EMPTY = {"blind_spots": (BlindSpot("no_values"),)}
UNFINISHED = {"unfinished": [{"check": "envelope", "reason": "No memory."}]}
KILLED = crashed(status="worker_fail", error="The worker was killed by SIGKILL.\nlog")
FULL_DISK = crashed(status="infra_error", blind_spots=(BlindSpot("full_disk"),))
NAN = tensor(math.nan, compiled_nans=8000, close_at=math.inf)


def older(ratio):
    """From a release that took no close look."""
    return attempt(steady(ratio, envelope=0)._replace(envelope=None))


def cut_short(ratio=1, **fields):
    """Its close look timed out."""
    figures = steady(ratio)._replace(envelope=None, least_ratio=None)
    return looked_at(tensors=[figures], look=UNFINISHED, **fields)


def config(text):
    return parse_config(text.encode(), "accuracy.yml")


def accepting(reason):
    return config(f"overrides: [{{model: dpn107, accept: finding, reason: {reason}}}]")


def judged(here, main, config=None, causes=()):
    """Beside a sound case. Main's summary must give the same answer as its figures."""
    diagnoses = [Diagnosis(case=case(), cause=cause) for cause in causes]
    run = results(*here, sound("other"), diagnoses=diagnoses)
    whole, summary = (
        compare(run, results(*attempts, sound("other")), config).cases[0]
        for attempts in (main, [summarise(each) if each.complete else each for each in main])
    )
    assert (summary.change, summary.verdict) == (whole.change, whole.verdict)
    return whole


def raising(error):
    return looked_at(steady(1), look={"error": error})


def with_error(text):
    return crashed(error=f"BackendCompilerFailed: backend='inductor' raised:\n{text}")


ROWS = {
    "a finding": ([flawed()], [sound()], "new_failure", "fail"),
    "is never outvoted": ([sound(), flawed(), sound()], [sound()], "new_failure", "fail"),
    "with no baseline": ([flawed()], [], "no_baseline", "incomplete"),
    "main timed out": ([flawed()], [crashed(status="timeout")], "no_baseline", "incomplete"),
    "main's close look timed out": (
        *([looked_at(steady(1), steady(1.4e7, call="other_values"))], [cut_short()]),
        *("no_baseline", "incomplete"),
    ),
    "and its figures show it new": ([flawed(ratio=900)], [cut_short()], "new_failure", "fail"),
    "and they show it known": ([flawed()], [cut_short(500)], "known_failure", "pass"),
    "and this is sound": ([sound()], [cut_short()], "unchanged", "pass"),
    "and this raises": ([raising("no buf3")], [cut_short()], "no_baseline", "incomplete"),
    "and a known finding hides nothing": (
        *([looked_at(steady(1), look={"error": "no buf3"}, **ALIASED)], [cut_short(**ALIASED)]),
        *("no_baseline", "incomplete"),
    ),
    "and main accepted less": (
        *([looked_at(steady(1), look={"error": "no"}, **ACCEPTED)], [cut_short(**ACCEPTED)]),
        *("no_baseline", "incomplete"),
    ),
    "and so did this one": ([cut_short(700)], [cut_short(60)], "not_checked", "incomplete"),
    "a full disk": ([FULL_DISK], [sound()], "not_checked", "incomplete"),
    "on main too": ([FULL_DISK], [FULL_DISK], "not_checked", "incomplete"),
    "on main alone": ([crashed(status="infra_error")], [FULL_DISK], "no_baseline", "incomplete"),
    "and this one is sound": ([sound()], [FULL_DISK], "no_baseline", "pass"),
    "a crash is gone": ([sound()], [crashed()], "fixed", "pass"),
    "and then room": ([FULL_DISK, sound()], [sound()], "unchanged", "pass"),
    "hides no crash": ([crashed(), FULL_DISK], [sound()], "new_failure", "fail"),
    "main crashed": ([flawed()], [crashed()], "new_failure", "fail"),
    "main has it": ([flawed()], [flawed()], "known_failure", "pass"),
    "main nearly has it": ([flawed(ratio=104)], [flawed(ratio=96)], "known_failure", "pass"),
    "main is far worse": ([flawed()], [looked_at(steady(5e4))], "known_failure", "pass"),
    "it grew": ([flawed(ratio=900)], [flawed(ratio=150)], "worse", "fail"),
    "another kind": ([flawed(**ALIASED)], [flawed()], "worse", "fail"),
    "another seed": (
        [flawed(ratio=900, inputs_hash="j")],
        [flawed(ratio=150)],
        "known_failure",
        "pass",
    ),
    "it is gone": ([sound()], [flawed()], "fixed", "pass"),
    "or was not looked for": ([cut_short()], [raising("no buf3")], "unchanged", "pass"),
    "far above main": ([flawed(ratio=30)], [sound()], "new_failure", "fail"),
    "which alone is none": ([flawed(ratio=30)], [], "no_baseline", "pass"),
    "a little above main": ([flawed(ratio=8)], [sound()], "drift", "pass"),
    "rounding explains it": ([looked_at(steady(900, envelope=800))], [sound()], "drift", "pass"),
    "luck of one input": ([looked_at(steady(900, least_ratio=1))], [sound()], "unchanged", "pass"),
    "older and sound": ([sound()], [older(1)], "unchanged", "pass"),
    "older figures show it": ([flawed()], [older(1)], "new_failure", "fail"),
    "older has it too": ([flawed()], [older(500)], "unchanged", "pass"),
    "older cannot tell": ([sound(**ALIASED)], [older(1)], "unchanged", "pass"),
    "accepted here": ([flawed(**ACCEPTED)], [sound()], "accepted", "pass"),
    "accepted on main": ([flawed(**ACCEPTED)], [flawed(**ACCEPTED)], "accepted", "pass"),
    "accepted, and it grew": (
        [flawed(ratio=900, **ACCEPTED)],
        [flawed(ratio=150, **ACCEPTED)],
        "worse",
        "fail",
    ),
    "called noisy": ([flawed(limits=Limits(non_deterministic=True))], [], "no_baseline", "pass"),
    "not checked": ([sound(**EMPTY)], [sound()], "not_checked", "incomplete"),
    "nor on main": ([sound(**EMPTY)], [sound(**EMPTY)], "not_checked", "pass"),
    "older had values": ([sound(**EMPTY)], [older(1)], "not_checked", "incomplete"),
    "older could not tell": (
        *([sound(blind_spots=(BlindSpot("recompile_limit", "f"),))], [older(1)]),
        *("not_checked", "pass"),
    ),
    "envelope out of memory": (
        *([looked_at(steady(500)._replace(envelope=None), look=UNFINISHED)], [sound()]),
        *("not_checked", "incomplete"),
    ),
    "raises as on main": ([raising("no buf3")], [raising("no buf4")], "known_failure", "pass"),
    "raises otherwise": ([raising("bad stride")], [raising("no buf4")], "worse", "fail"),
    "one killed worker": ([KILLED, KILLED], [passing(), KILLED, passing()], "new_failure", "fail"),
    "killed as often": ([KILLED, passing()], [passing(), KILLED], "known_failure", "pass"),
    "another error": ([with_error("KeyError: x")], [with_error("No C++")], "new_failure", "fail"),
    "the same error": (
        *([with_error("buf12 in /tmp/a/b.cpp")], [with_error("buf7 in /tmp/c/d.cpp")]),
        *("known_failure", "pass"),
    ),
    "NaN on another seed": ([attempt(NAN, inputs_hash="j")], [rounding()], "worse", "fail"),
    "luck on another seed": (
        [attempt(tensor(0.02), inputs_hash="j")],
        [rounding()],
        "known_failure",
        "pass",
    ),
}


@pytest.mark.parametrize(("here", "main", "change", "verdict"), ROWS.values(), ids=ROWS)
def test_change_and_verdict(here, main, change, verdict):
    found = judged(here, main)
    assert (found.change, found.verdict) == (change, verdict)
    assert not (found.finding and found.suggestion)


@given(st.floats(0.5, 1e4), st.floats(0, 1e4), st.booleans())
def test_nothing_is_blamed_on_a_change_that_changes_nothing(ratio, envelope, is_older):
    here = looked_at(steady(ratio, envelope))
    assert judged([here], [older(ratio) if is_older else here]).verdict == "pass"


@given(st.floats(1, 1e4), st.floats(1, 10))
def test_a_larger_error_is_never_judged_more_kindly(ratio, factor):
    small, large = (judged([flawed(ratio=r)], [sound()]).verdict for r in (ratio, ratio * factor))
    assert (small, large) != ("fail", "pass")


def test_a_failure_with_a_finding_gets_no_bump():
    figures = tensor(0.015, least_ratio=15, reference_rms=1.0)
    of = case(dtype="bfloat16")
    explained, found = (
        compare(results(looked_at(figures._replace(envelope=envelope), of=of))).cases[0]
        for envelope in (0.01, 0.001)
    )
    assert explained.suggestion
    assert (found.suggestion, found.advice.reason) == (None, "a finding")


@pytest.mark.parametrize("later", ["undetermined", "not_reproduced", "rounding"])
def test_nothing_takes_back_a_diagnosed_bug(later):
    assert judged([rounding()], [passing()], causes=["bug", later]).suggestion is None
    found = judged([flawed(ratio=8)], [sound()], causes=["bug", later])
    assert (found.change, found.verdict) == ("new_failure", "fail")
    assert judged([flawed(ratio=8)], [sound()], causes=[later]).verdict == "pass"


def test_a_new_reason_accepts_a_finding_that_grew():
    here, main = [flawed(ratio=900)], [flawed(ratio=150, **ACCEPTED)]
    assert judged(here, main, accepting("Fast exp")).change == "worse"
    assert judged(here, main, accepting("Faster still")).change == "accepted"


def test_pytorchs_rule_turns_findings_into_warnings_with_no_tick():
    configured = compare(results(flawed()), results(sound()), config("rule: pytorch"))
    recorded = compare(results(flawed(), policy=Policy(rule="pytorch")), results(sound()))
    for comparison in (configured, recorded):
        report = render_report(comparison)
        assert (comparison.verdict, "✅" in report) == ("pass", False)
        assert "250 times what rounding explains" in report
    assert judged([broken()], [sound()], config("rule: pytorch")).verdict == "fail"


def test_a_run_in_which_every_case_crashes_as_on_main_is_incomplete():
    run = results(crashed("a"), crashed("b"))
    assert compare(run, run).verdict == "incomplete"
    assert "No case ran far enough" in render_report(compare(run, run))


@pytest.mark.parametrize("other", [{"target": "EPYC"}, {"device": "cpu"}])
def test_a_run_on_none_of_mains_targets_is_incomplete(other):
    comparison = compare(results(attempt(of=case(**other)), scope="suite"), results(passing()))
    assert comparison.verdict == "incomplete"
    assert "main on H100 (cuda)" in render_report(comparison)


def test_one_of_several_targets_is_named_as_dropped():
    main = results(passing(), attempt(of=case(target="MI300")))
    comparison = compare(results(passing(), scope="suite"), main)
    assert (comparison.verdict, comparison.dropped_targets) == ("pass", ("MI300",))
    assert "Dropped: the baseline also runs on MI300" in render_report(comparison)


def test_a_renamed_profile_cannot_hide_its_backend():
    renamed = attempt(of=case(profile="quick"), settings=Settings(backend="eager"))
    report = render_report(compare(results(renamed, scope="suite"), results(passing())))
    assert "backend inductor → eager" in report


def test_timeouts_before_a_pass_are_in_the_headline():
    timeout = crashed(status="timeout")
    report = render_report(compare(results(timeout, timeout, passing()), results(passing())))
    assert "1 only after a timeout" in report.splitlines()[0]
    assert "2 of its 3 attempts timed out" in report


@pytest.mark.parametrize("limit", ["non_deterministic", "eager_not_deterministic"])
def test_a_case_that_stopped_before_compiling_does_not_pass_under_other_limits(limit):
    stopped = crashed(status="eager_two_runs_differ", eager_runs_differ=True)
    excusing = config(f"overrides: [{{model: dpn107, {limit}: true}}]")
    assert judged([stopped], [stopped], excusing).verdict == "incomplete"
    assert judged([passing(eager_runs_differ=True)], [stopped], excusing).verdict == "pass"


def test_an_older_first_call_shows_whether_a_finding_there_is_new():
    here = [looked_at(steady(5e4, call="first", close_at=0.1))]
    wrong = older(1).model_copy(update={"first_call": TensorTable([steady(5e4, close_at=0.1)])})
    right = older(1).model_copy(update={"first_call": older(1).tensors})
    verdicts = [compare(results(*here), results(main)).verdict for main in (wrong, right)]
    assert verdicts == ["pass", "fail"]


def test_the_report_gives_a_finding_its_next_steps_and_no_vote():
    comparison = compare(results(flawed(ratio=30)), results(sound()))
    report = render_report(comparison, Context(mention="@bot"))
    assert report.startswith("### ❌ Accuracy: 1 new failure")
    assert "`@bot accept accuracy dpn107 REASON`" in report
    assert "--baseline main.json" in report
    assert "| 1/1 | None: no tolerance covers it |" in report
    assert "bump tolerance" not in report
    bug = results(rounding(), passing(), diagnoses=[Diagnosis(case=case(), cause="bug")])
    assert "more pass" not in render_report(compare(bug, results(passing())))


def test_a_symptom_shows_in_the_failure_that_it_came_from():
    # Beside a mask of -1e9, one rounding of the tensor's RMS is more than either error.
    failure = attempt(tensor(1.14, 0.28, reference_rms=1e9))
    assert 0.28 < symptom_of(compare(results(failure)).cases[0]).max_rmse < 1.14


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "pass"), (60, "fail")])
def test_adams_noise_excuses_no_error_that_is_nearly_a_finding(ratio, verdict):
    steps = [steady(ratio, call="first"), steady(1, call="second"), steady(1, call="optimizer")]
    look = {"main_call": "first", "extends_tensors": False}
    failing = looked_at(*steps, tensors=[tensor(0.01)], look=look, of=case(mode="training"))
    found = compare(results(failing)).cases[0]
    assert (found.outcome.status, found.finding, found.verdict) == ("fail_accuracy", None, verdict)


@pytest.mark.parametrize(
    ("role", "ratio", "changes"),
    [
        ("gradient", 500, ["not_checked", "unchanged"]),
        ("parameter", 500, ["not_checked", "unchanged"]),
        ("loss", 500, ["not_checked", "drift"]),
        ("buffer", 500, ["not_checked", "drift"]),
        ("output", 500, ["not_checked", "drift"]),
        ("loss", 20, ["unchanged", "unchanged"]),
    ],
)
def test_a_flip_excuses_a_gradient_and_elsewhere_only_a_slight_error(role, ratio, changes):
    of = case(mode="training")
    untried = [steady(ratio, role=role)._replace(envelope=None, least_ratio=None)]
    main = looked_at(steady(1, role=role), of=of)
    runs = looked_at(tensors=untried, look=UNFINISHED, of=of), attempt(*untried, of=of)
    assert [judged([each], [main]).change for each in runs] == changes


def test_an_error_is_far_above_a_main_that_was_exactly_right():
    assert judged([flawed(ratio=30)], [older(0)]).change == "new_failure"


def test_an_accepted_status_has_the_reason_that_the_run_recorded():
    accepted = broken(limits=Limits(accept="fail_accuracy"), accept_reason="Known upstream")
    assert judged([accepted], [sound()]).reason == "Known upstream"


def main_runs(*attempts):
    return [results(summarise(a), commit=f"{n}" * 40) for n, a in enumerate(attempts)]


@pytest.mark.parametrize("ratio", [30, 500])
def test_a_finding_on_main_is_tracked_until_it_is_fixed_or_accepted(ratio):
    history = main_runs(sound(), flawed(ratio=ratio), flawed(ratio=ratio))
    (regression,) = find_regressions(history, [])
    assert (regression.first_bad, "rounding" in regression.finding) == ("1" * 40, True)
    # Also once the last good commit has left the history.
    assert find_regressions(history[2:], [regression]) == [regression]
    for ending in (sound(), flawed(ratio=ratio, **ACCEPTED)):
        assert find_regressions(main_runs(ending), [regression]) == []


def test_a_finding_that_an_older_release_could_not_see_opens_no_issue():
    assert find_regressions(main_runs(older(500), flawed(), flawed()), []) == []


@pytest.mark.parametrize(
    ("attempts", "marks", "words"),
    [
        ((sound(), flawed(), flawed(), sound()), "▁FF▁", "250 times what rounding"),
        ((older(1), older(794), older(794)), "▁^^", "error up 794"),
        ((sound(), sound(**EMPTY)), "▁?", "no value was compared"),
    ],
)
def test_history_shows_findings_and_drift(attempts, marks, words):
    trend = build_trend([Run(each) for each in main_runs(*attempts)])
    assert f" {marks} " in render_text(trend)
    assert words in render_page(trend)
