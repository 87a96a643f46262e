"""`bisect` over a real history, with made-up figures in place of workers."""

import contextlib
import itertools
from types import SimpleNamespace

import pytest

from accuracy_bot.commits.bisect import bisect
from accuracy_bot.records.errors import InputError
from accuracy_bot.runner.request import Request
from tests.builders import attempt, broken, case, crashed, flawed, results, rounding, sound, tensor
from tests.commits.test_compare_and_bisect import Repository

OTHER = case(profile="other")
# What the first, second and third measurements of a commit give. The last goes on repeating.
AT = {
    ".": [lambda: [sound()]],
    "X": [lambda: [broken()]],
    "F": [lambda: [flawed()]],
    "~": [lambda: [flawed()], lambda: [sound(outputs_hash="a")]],
    "_": [lambda: [sound(outputs_hash="a")], lambda: [flawed()]],
    "1": [lambda: [rounding()], lambda: [sound()]],
    "t": [lambda: [crashed(status="timeout")], lambda: [sound()]],
    "T": [lambda: [crashed(status="timeout")]],
    "?": [list],
    "!": [lambda: [rounding()], list],
    "a": [lambda: [broken(), attempt(of=OTHER)]],
    "b": [lambda: [broken(), attempt(tensor(0.9), of=OTHER)]],
}


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Each character is a commit, and `-` does not build. Gives the suspects by their places."""
    repository = Repository(tmp_path)
    monkeypatch.chdir(repository.root)

    def run(history):
        for place in range(len(history)):
            repository.commit({"place": str(place)})
        commits, turns = repository.commits, [itertools.count() for _ in history]

        def measure(commit, *_):
            place = commits.index(commit)
            if history[place] == "-":
                raise InputError("no such header")
            turn, script = next(turns[place]), AT[history[place]]
            assert turn < 3
            return results(*script[min(turn, len(script) - 1)]())

        opened = contextlib.nullcontext(SimpleNamespace(measure=measure))
        monkeypatch.setattr("accuracy_bot.commits.bisect.open_commits", lambda *_: opened)
        found = bisect(Request(), commits[0], commits[-1], tmp_path, SimpleNamespace(say=print))
        return "".join(str(commits.index(each)) for each in found.suspects), found.measurements

    return run


@pytest.mark.parametrize(
    ("history", "suspects", "measurements"),
    [
        ("...FF", "3", 5),
        ("..FXX", "2", 5),
        ("FFFXX", "3", 5),
        ("..-XX", "23", 5),
        ("..1XX", "3", 7),
        ("..__~", "2", 8),
        ("..t.X", "4", 9),
        ("..TXX", "23", 7),
        ("..!XX", "23", 7),
        ("aaabb", "3", 5),
    ],
)
def test_what_is_named_and_how_many_measurements_it_takes(search, history, suspects, measurements):
    assert search(history) == (suspects, measurements)


@pytest.mark.parametrize(
    ("history", "words"),
    [
        ("X.X", "is not good: .* has the status fail_accuracy there"),
        ("?.X", "is not good: .* is not measured there"),
        (".X.", "is not bad: the model passes"),
        (".X1", "is not bad: the model passes"),
        (".X?", "is not bad: the model is not measured"),
        (".X-", "At --bad .*: no such header"),
    ],
)
def test_a_wrong_end_is_named(search, history, words):
    with pytest.raises(InputError, match=words):
        search(history)
