"""A kind of finding is one class, and the rest of the judge needs no word of it."""

import pytest

from accuracy_bot.judge import findings
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.findings.finding import Finding
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.report.markdown import render_report
from accuracy_bot.wire.figures import Figures
from tests.builders import attempt, results, rounding, sound

HOLDS, BREAKS = {"warnings": ["holds"]}, {"warnings": ["breaks"]}
INDICES = Figures("output", "int64", (4,), close_at=1.0)


class MadeUp(Finding):
    """Its check writes one of two words in the attempt's warnings."""

    kind = "made_up"

    @classmethod
    def find(cls, here):
        if "breaks" in here.attempt.warnings:
            yield cls("The made-up check breaks.")

    def on_main(self, here, main, alike):
        return "known" if alike else "new" if main.attempt.warnings else "unseen"

    @classmethod
    def diagnose(cls, here):
        cause = "bug" if "breaks" in here.attempt.warnings else "rounding"
        return Diagnosis(case=here.attempt.case, cause=cause) if here.attempt.warnings else None

    @classmethod
    def excuse(cls, here, failing):
        is_right = here.attempt.warnings and all(each.dtype == "int64" for each in failing)
        return "Only indices differ." if is_right else None


@pytest.fixture(autouse=True)
def with_the_kind(monkeypatch):
    monkeypatch.setattr(findings, "KINDS", (*findings.KINDS, MadeUp))


def judged(here, main):
    return compare(results(here), results(summarise(main))).cases[0]


@pytest.mark.parametrize(
    ("here", "main", "change", "verdict"),
    [
        (sound(**BREAKS), sound(**HOLDS), "new_failure", "fail"),
        (sound(**BREAKS), sound(**BREAKS), "known_failure", "pass"),
        (sound(**BREAKS), sound(), "unchanged", "pass"),
        (sound(**HOLDS), sound(**BREAKS), "fixed", "pass"),
        (attempt(INDICES, **HOLDS), sound(), "unchanged", "pass"),
        (attempt(INDICES, **BREAKS), sound(), "new_failure", "fail"),
        (attempt(INDICES), sound(), "new_failure", "fail"),
    ],
)
def test_it_is_held_against_main_and_may_excuse_a_status(here, main, change, verdict):
    result = judged(here, main)
    assert (result.change, result.verdict) == (change, verdict)


def test_its_diagnosis_backs_or_refuses_a_bump():
    backed, bare, bug = (judged(rounding(**each), sound()) for each in (HOLDS, {}, BREAKS))
    assert (backed.suggestion.backed, bare.suggestion.backed) == (True, False)
    assert (bug.diagnosis.cause, bug.advice.reason) == ("bug", "diagnosed as a bug")


def test_its_words_reach_the_report():
    main = results(sound(**HOLDS))
    assert "made-up check breaks" in render_report(compare(results(sound(**BREAKS)), main))
    assert "Only indices differ" in render_report(compare(results(attempt(INDICES, **HOLDS)), main))
