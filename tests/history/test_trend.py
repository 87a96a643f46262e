import weakref
from datetime import datetime, timezone

import pytest

from accuracy_bot.history import flow as history
from accuracy_bot.history import trend as history_trend
from accuracy_bot.history.text import render_text
from accuracy_bot.history.trend import Run, build_trend
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import save_results
from accuracy_bot.records.settings import Case
from accuracy_bot.store.store import Store
from tests.builders import attempt, broken, case, passing, results, rounding
from tests.history.runs import NEW, RUNS, run

TEXT = """\
3 cases over 5 commits, aaaaaaa to eeeeeee: 1 failing, 2 passing

Model   Profile  Last 5  Of allowed error  Now
breaks  infer    ▄▄!XX   48% → 42,858%     fail_accuracy, since ddddddd, 2 changes
bumped  infer    X?X██   115% → 96%        pass, since ddddddd
steady  infer    ▄▄▄▄▄   48% → 48%         pass

▁ to █ passes, by share of the allowed error   . passes, no figures
^ passes, far less accurate than before   F has a finding   X inaccurate
! did not run to the end   ? not measured or not checked   - skipped

Environment changes
  ddddddd: triton 3.5 → 3.6
"""


def saved(folder, runs):
    for index, each in enumerate(runs):
        save_results(each.results, folder / f"{index}.json")
    return [folder / f"{index}.json" for index in range(len(runs))]


def test_the_command_prints_the_trend_and_writes_the_page(cli, tmp_path):
    done = cli("history", *saved(tmp_path, RUNS), "--html", "h.html")
    assert (done.returncode, done.stdout) == (0, TEXT + "\nWrote h.html.\n")
    assert "1 failing, 2 passing" in (tmp_path / "h.html").read_text("utf-8")


def test_a_store_gives_the_same_trend_as_its_files(cli, tmp_path):
    store = Store.in_folder(tmp_path / "store")
    for day, each in enumerate(RUNS, 1):
        store.add(each.results, datetime(2025, 8, day, tzinfo=timezone.utc))
    assert cli("history", "--store", "store").stdout == TEXT
    assert "ddddddd to eeeeeee" in cli("history", "--store", "store", "--limit", 2).stdout


def test_a_crash_does_not_hide_a_change_of_environment():
    breaks = build_trend(RUNS).series[0]
    assert breaks.points[3].changes == ["triton 3.5 → 3.6"]


def test_a_version_that_always_changes_does_not_bury_the_others():
    def nightly(day):
        return passing(environment={"torch": f"dev{day}", "cuda": "13" if day > 5 else "12"})

    trend = build_trend([Run(results(nightly(day))) for day in range(30)])
    assert [c.environment_changes for c in trend.columns if c[2]] == [["cuda 12 → 13"]]
    assert "not marked: torch" in render_text(trend)


def test_a_case_is_dropped_only_by_a_full_run_on_its_target():
    first = run("a", broken("old"), passing())
    partial = Run(results(passing(), commit="b"))
    elsewhere = run("c", attempt(of=case(target="MI300")))
    assert build_trend([first, partial, elsewhere]).headline == "1 failing, 2 passing"
    assert build_trend([first, run("d", passing())]).headline == "1 passing, 1 dropped"


def test_an_import_continues_a_row_only_when_it_is_plain_which():
    imported = Run(results(attempt(of=Case(model="dpn107")), scope="import"))
    (series,) = build_trend([imported, run("a", broken())]).series
    assert (series.case, series.turns) == (case(), [1])
    two_profiles = run("a", broken(), attempt(of=case(profile="other")))
    assert len(build_trend([imported, two_profiles]).series) == 3
    assert len(build_trend([two_profiles, imported]).series) == 3


def test_a_case_that_the_last_run_lost_is_not_passing():
    trend = build_trend([run("a", passing()), run("b", missing=[case()])])
    assert trend.headline == "1 not measured"


def test_a_failure_fixed_long_ago_ranks_below_an_error_near_its_limit():
    near = {"limits": RUNS[-1].results.attempts[-1].limits}
    runs = [
        run("a", (broken if day == 3 else passing)("a_fixed"), rounding("near", **near))
        for day in range(40)
    ]
    ranked = [(each.case.model, each.is_notable) for each in build_trend(runs).series]
    assert ranked == [("near", True), ("a_fixed", False)]


def test_files_merge_by_commit_and_sort_by_time(tmp_path):
    def shard(commit, model, day):
        return run(commit, passing(model, created=datetime(2026, 8, day, tzinfo=timezone.utc)))

    files = saved(tmp_path, [shard("c", "x", 3), shard("a", "x", 1), shard("c", "y", 4)])
    trend = history.trend_of_files(files, 10)
    assert [column.label[0] for column in trend.columns] == ["a", "c"]
    assert {each.case.model: list(each.points) for each in trend.series} == {"x": [0, 1], "y": [1]}
    assert history.trend_of_files(files, 1).extent == "2 cases over 1 commit, ccccccc (2026-08-03)"


@pytest.mark.parametrize("source", ["files", "store"])
def test_the_attempts_in_memory_do_not_grow_with_the_commits(tmp_path, monkeypatch, source):
    runs = [Run(results(passing(), commit=f"{day:040}")) for day in range(1, 21)]
    for day, each in enumerate(runs, 1):
        Store.in_folder(tmp_path / "s").add(
            each.results, datetime(2025, 8, day, tzinfo=timezone.utc)
        )
    files, judge, seen, alive = saved(tmp_path, runs), history_trend.as_on_main, [], []

    def watch(attempts):
        seen.extend(map(weakref.ref, attempts))
        alive.append(sum(each() is not None for each in seen))
        return judge(attempts)

    monkeypatch.setattr(history_trend, "as_on_main", watch)
    if source == "files":
        history.trend_of_files(files, 200)
    else:
        history.trend_of_store(tmp_path / "s", 200)
    assert (len(alive), max(alive)) == (20, 2)


def test_files_without_commits_keep_their_order_and_names(tmp_path):
    files = saved(tmp_path, [Run(results(passing())), Run(results(broken()))])
    trend = history.trend_of_files(files[::-1], 10)
    assert ([column.label for column in trend.columns], trend.headline) == (["1", "0"], "1 passing")


def test_text_cannot_drive_a_terminal_or_a_workflow():
    text = render_text(build_trend([run("a", passing("::error::x\n\x1b[2J", **NEW))]))
    assert "\x1b" not in text and "\n::" not in text and "error::x" in text


def test_refusals(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds no cases"):
        build_trend([Run(results())])
    (kept,) = saved(tmp_path, RUNS[:1])
    with pytest.raises(InputError, match="not the name of a page"):
        history.write_page(build_trend(RUNS), kept)
    monkeypatch.setattr(history_trend, "MAX_CELLS", 14)
    with pytest.raises(InputError, match="Lower --limit"):
        build_trend(RUNS)
