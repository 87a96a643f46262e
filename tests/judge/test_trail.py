"""A search that is replayed from the commits measured so far."""

import pytest

from accuracy_bot.commits.trail import Range, follow
from accuracy_bot.records.results import Results
from tests.builders import attempt, broken, case, crashed, flawed, results, sound, tensor

AT = {
    ".": lambda: [sound()],
    "X": lambda: [broken()],
    "F": lambda: [flawed()],
    "C": lambda: [crashed()],
    "~": lambda: [broken(), broken(), sound()],
    "-": list,
    "1": lambda: [attempt(tensor(1e-7, 1e-7))],
    "9": lambda: [attempt(tensor(9e-5, 1e-7))],
}


def search(history):
    """Each character is a commit. Gives the trail, and how many commits were measured."""
    line, measured = [str(n) for n in range(len(history))], {}
    while (trail := follow(case(), Range.line(line), measured)).wanted:
        attempts = AT[history[int(trail.wanted)]]()
        measured[trail.wanted] = results(*attempts) if attempts else Results()
    return trail, len(measured)


@pytest.mark.parametrize("good", [1, 2, 200, 511, 512])
def test_nine_commits_besides_the_ends_decide_among_512(good):
    trail, measured = search("." * good + "X" * (513 - good))
    assert (trail.suspects, trail.obstacle) == ([str(good)], None)
    assert measured == 11


@pytest.mark.parametrize(
    ("history", "suspects", "obstacle"),
    [
        ("...FF", "3", None),
        ("11999", "2", None),
        ("..CCC", "2", None),
        ("1999X", "4", None),
        ("1999F", "4", None),
        ("FFFXX", "3", None),
        ("..-.X", "4", None),
        ("..C.X", "4", None),
        ("..-XX", "23", "unmeasurable"),
        ("..~XX", "23", "unmeasurable"),
        ("-.X", "12", "good_end_unmeasurable"),
        (".X-", "12", "bad_end_unmeasurable"),
        ("X.X", "12", "good_end_fails"),
        ("F.F", "12", "good_end_fails"),
        (".X.", "12", "not_reproduced"),
        (".X~", "12", "flaky"),
    ],
)
def test_what_is_named_and_what_stands_in_the_way(history, suspects, obstacle):
    trail, _ = search(history)
    assert ("".join(trail.suspects), trail.obstacle) == (suspects, obstacle)
