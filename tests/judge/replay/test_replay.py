"""Real measurements keep their verdicts. Set UPDATE_GOLDEN=1 to accept a change."""

import os

import pytest

from accuracy_bot.judge.findings import KINDS
from accuracy_bot.wire import policy
from tests.judge.replay import corpus


@pytest.fixture(scope="module")
def cases():
    return corpus.load()


def test_every_case_is_judged_as_before(cases):
    said = list(corpus.replay(cases))
    if os.environ.get("UPDATE_GOLDEN"):
        corpus.EXPECTED.write_text("\n".join(said) + "\n")
    assert said == corpus.EXPECTED.read_text().splitlines()


def test_it_has_the_kinds_of_finding():
    words = set(corpus.EXPECTED.read_text().split())
    # No backend that we have changes a shape on a later call alone.
    assert {each.kind for each in KINDS} - words <= {"form"}


@pytest.mark.parametrize(("name", "value"), [("MAX_UNMOVED_SHARE", 1), ("WORSE_FACTOR", 0.5)])
def test_a_threshold_that_moves_is_noticed(cases, monkeypatch, name, value):
    monkeypatch.setattr(policy, name, value)
    lines = zip(corpus.replay(cases), corpus.EXPECTED.read_text().splitlines(), strict=False)
    assert any(now != before for now, before in lines)
