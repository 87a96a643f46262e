from hypothesis import given
from hypothesis import strategies as st

from accuracy_bot.commits.search import Search, mark_of
from accuracy_bot.judge.compare import compare
from tests.builders import attempt, broken, crashed, flawed, results, sound, tensor


def run(parents, is_bad, broken=()):
    search, steps = Search(parents), 0
    while commit := search.next():
        steps += 1
        search.mark(commit, "skipped" if commit in broken else "bad" if is_bad(commit) else "good")
    return search.suspects, steps


def line(length):
    return {f"{n:03}": [f"{n - 1:03}"] for n in range(1, length + 1)}


def test_29_commits_with_one_broken_take_at_most_6_measurements():
    commits = list(line(29))
    for culprit in commits:
        for hole in commits[:-1]:
            suspects, steps = run(line(29), lambda each: each >= culprit, [hole])  # noqa: B023
            is_hidden = int(culprit) - int(hole) in (0, 1)
            assert suspects == ([hole, commits[int(hole)]] if is_hidden else [culprit])
            # The broken one is a step, and no measurement.
            assert steps <= 7


def test_a_long_broken_stretch_is_stepped_over():
    suspects, steps = run(line(500), lambda each: each >= "100", [f"{n}" for n in range(200, 330)])
    assert suspects == ["100"] and steps < 20


@given(st.data())
def test_with_merges_and_holes_the_culprit_is_always_among_the_suspects(data):
    size = data.draw(st.integers(1, 25))
    names = [f"{n:03}" for n in range(size)]
    parents = {
        name: data.draw(st.lists(st.sampled_from(["good", *names[:n]]), min_size=1, max_size=2))
        for n, name in enumerate(names)
    }
    parents["tip"] = names
    culprit = data.draw(st.sampled_from(list(parents)))
    holes = data.draw(st.sets(st.sampled_from(names), max_size=3))
    bad = {culprit}
    for name, own in parents.items():
        bad |= {name} if bad & set(own) else set()
    suspects, _ = run(parents, bad.__contains__, holes)
    assert culprit in suspects and set(suspects[:-1]) <= holes


def test_a_commit_that_breaks_in_another_way_is_skipped():
    def mark(attempt, at_bad_end):
        return mark_of(
            *(compare(results(a), results(sound())).cases[0] for a in (attempt, at_bad_end))
        )

    steps = (sound(), flawed(), broken(), crashed(), crashed(error="ValueError: other"))
    assert [mark(each, flawed()) for each in steps] == ["good", "bad", "bad", "skipped", "skipped"]
    assert [mark(each, crashed()) for each in steps] == ["good", "bad", "bad", "bad", "skipped"]


def test_drift_is_the_cause_of_drift_but_not_of_a_failure():
    main = results(attempt(tensor(1e-6, 1e-6)))
    drift, failure = (
        compare(results(each), main).cases[0] for each in (attempt(tensor(5e-5, 1e-6)), broken())
    )
    assert drift.change == "drift"
    assert (mark_of(drift, drift), mark_of(drift, failure)) == ("bad", "good")
