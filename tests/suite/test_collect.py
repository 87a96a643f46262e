"""Many calls of `check` with one `out`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

import accuracy_bot
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.results_file import load_results
from accuracy_bot.records.settings import Settings
from accuracy_bot.suite.collect import collect, own_baseline
from tests.builders import broken, passing, results

EAGER, INDUCTOR = ({"settings": Settings(backend=name)} for name in ("eager", "inductor"))


def add(folder, attempt, commit="a"):
    collect(results(attempt, commit=commit), folder / "no.logs", folder / "out.json")
    return load_results(folder / "out.json")


def add_ten(folder, start):
    for number in range(start, start + 10):
        add(folder, passing(f"m{number}"))


def test_parallel_processes_lose_nothing(tmp_path):
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(add_ten, [tmp_path] * 4, range(0, 40, 10)))
    kept = load_results(tmp_path / "out.json")
    assert sorted(each.case.model for each in kept.attempts) == sorted(f"m{n}" for n in range(40))


def test_old_passes_do_not_outvote_a_new_failure(tmp_path):
    for each in (passing("other"), passing(), passing()):
        add(tmp_path, each)
    assert [each.status for each in add(tmp_path, broken()).attempts] == ["pass", "fail_accuracy"]
    assert len(add(tmp_path, passing(), commit="b").attempts) == 1


def test_each_setting_of_one_case_is_kept_and_is_its_own_baseline(tmp_path):
    for _ in range(2):
        add(tmp_path, broken(**INDUCTOR))
        kept = add(tmp_path, passing(**EAGER))
    assert [[a.status for a in each] for each in kept.by_case().values()] == [
        ["fail_accuracy"],
        ["pass"],
    ]
    for settings, change in ((INDUCTOR, "known_failure"), (EAGER, "new_failure")):
        here = results(broken(**settings))
        assert [each.change for each in compare(here, own_baseline(kept, here)).cases] == [change]


@pytest.mark.parametrize("text", ["notes", '{"format": 2, "attem'])
def test_a_file_that_cannot_be_added_to_is_left_alone(tmp_path, text):
    (out := tmp_path / "out.json").write_text(text)
    with pytest.raises(accuracy_bot.InputError, match=r"out\.json"):
        accuracy_bot.check("resnet18", out=out)
    assert out.read_text() == text
