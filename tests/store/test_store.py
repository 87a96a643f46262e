"""The baseline store in a local folder."""

import os
import shutil
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results_file import load_results, save_results
from accuracy_bot.store.baseline import get_from_folder, open_folder
from accuracy_bot.store.store import Store
from tests.builders import attempt, broken, case, passing, results, tensor

FIXTURE = Path(__file__).parent / "store-format-1"


def load_history(folder, limit):
    store, entries = open_folder(folder)
    return store.load(entries[:limit])[::-1]


def add(folder, day, *attempts, keep=20, **fields):
    part = results(*attempts, commit=str(day) * 40, **{"scope": "suite"} | fields)
    Store.in_folder(folder).add(part, datetime(2020, 1, day, tzinfo=timezone.utc), keep)


def test_the_commands_follow_a_checkouts_history(cli, tmp_path):
    def git(*arguments, day=1):
        dates = {"GIT_COMMITTER_DATE": f"2020-01-0{day}T00:00:00Z"}
        command = ["git", "-c", "user.name=T", "-c", "user.email=t@invalid", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | dates, text=True)

    git("init", "--quiet")
    for day in (1, 2, 3):
        git("commit", "--quiet", "--allow-empty", "-m", "Change", day=day)
    for revision, measured in (("HEAD", broken()), ("HEAD~2", passing())):
        save_results(results(measured), tmp_path / "r.json")
        assert (
            cli("baseline", "add", "r.json", "--store", "s", "--commit", revision).returncode == 0
        )
    listed = cli("baseline", "list", "--store", "s").stdout.splitlines()
    assert ["1 fail" in line for line in listed] == [True, False]
    cli("baseline", "get", "--store", "s", "--commit", "HEAD~1", "--out", "main.json")
    main = load_results(tmp_path / "main.json")
    assert main.commit == git("rev-parse", "HEAD~2").strip()
    assert main.attempts[0].complete
    done = cli("baseline", "add", "r.json", "--store", "s")
    assert (done.returncode, "--commit" in done.stderr) == (2, True)


def test_pruning_keeps_summaries_and_their_statuses(tmp_path):
    for day in (2, 3, 1):
        add(tmp_path, day, attempt(tensor(name="fine"), tensor(0.9, name="bad")), keep=1)
    history = load_history(tmp_path, 10)
    assert [run.commit[0] for run in history] == ["1", "2", "3"]
    assert {run.attempts[0].status for run in history} == {"fail_accuracy"}
    kept = [get_from_folder(tmp_path, day * 7, None).results.attempts[0] for day in "123"]
    assert [len(each.tensors) for each in kept] == [1, 1, 2]


def test_each_target_has_its_own_nearest_commit_and_dropped_cases_stay_dropped(tmp_path):
    add(tmp_path, 1, passing("dropped"), attempt(of=case(target="MI300")))
    add(tmp_path, 2, passing())
    assert get_from_folder(tmp_path, None, "MI300").entry.commit[0] == "1"
    cases = get_from_folder(tmp_path, None, None).results.by_case()
    assert list(cases) == [case(), case(target="MI300")]
    with pytest.raises(InputError, match="no results for any commit on A100"):
        get_from_folder(tmp_path, None, "A100")


def test_a_target_cannot_name_a_path(tmp_path):
    add(tmp_path / "store", 1, attempt(of=case(target="../../../../../x")))
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert load_history(tmp_path / "store", 1)[0].attempts[0].case.target == "../../../../../x"


def test_format_1_is_still_read_and_damage_or_a_newer_format_is_named(tmp_path):
    store = shutil.copytree(FIXTURE, tmp_path / "store")
    (only,) = get_from_folder(store, None, "H100").results.attempts
    assert (only.status, [each.name for each in only.tensors]) == ("fail_accuracy", ["fine", "bad"])
    next(store.rglob("*.gz")).write_bytes(b"\x1f\x8b")
    with pytest.raises(InputError, match=r"json\.gz: damaged"):
        get_from_folder(store, None, None)
    shutil.copytree(store / "v1", store / "v2")
    with pytest.raises(InputError, match="Upgrade accuracy-bot"):
        load_history(store, 1)


@pytest.mark.parametrize(
    "command", [["baseline", "list"], ["baseline", "get", "--out", "main.json"], ["history"]]
)
def test_a_folder_with_an_impossible_date_is_named(cli, tmp_path, command):
    folder = f"store/v1/summaries/2026-02/20260230T000000Z-{'a' * 40}"
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "h100.0123.json").write_text("{}")
    done = cli(*command, "--store", "store")
    assert done.returncode == 2
    assert f"{folder}: 20260230T000000Z is not a possible date" in done.stderr
