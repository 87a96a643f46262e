"""A pull request's run against what the config and main's targets call for."""

from datetime import datetime, timezone

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results import Attempt
from accuracy_bot.store.baseline import pick_baseline, with_other_targets
from accuracy_bot.store.store import Store
from tests.builders import attempt, case, passing, results
from tests.github.stage import CONFIG, MODELS, suite

TWO_PROFILES = CONFIG + "  train: {mode: training}\n"


def trained(model, **fields):
    return attempt(of=case(model, "train", mode="training", **fields))


def on(target):
    return [attempt(of=case(model, target=target)) for model in MODELS]


def test_a_profile_that_one_model_lacks_is_incomplete_until_it_is_rerun(stage):
    number = stage.open_pull(files={CONFIG_PATH: TWO_PROFILES})
    state, comment = stage.check(number, suite(passing(), trained("dpn107")))
    assert state == "error"
    assert "left out 1 configured profile in 1 case, such as resnet18 (train)" in comment
    said = stage.say(number, "@bot rerun accuracy failed")
    assert (said.plan["models"], said.plan["profiles"]) == (["resnet18"], ["train"])
    said.finish(results(trained("resnet18")))
    assert stage.seen(number)[0] == "success"


def test_a_model_that_was_left_out_is_rerun_under_every_profile(stage):
    number = stage.open_pull(files={CONFIG_PATH: TWO_PROFILES})
    stage.check(number, results(passing(), scope="profiles"))
    said = stage.say(number, "@bot rerun accuracy failed")
    assert (said.plan["models"], said.plan["profiles"]) == (list(MODELS), [])


@pytest.mark.parametrize(("device", "state"), [("cuda", "success"), ("xpu", "error")])
def test_a_case_that_is_skipped_on_this_device_need_not_be_planned(stage, device, state):
    skip = f"overrides: [{{model: resnet18, mode: training, device: {device}, skip: true}}]\n"
    number = stage.open_pull(files={CONFIG_PATH: TWO_PROFILES + skip})
    assert stage.check(number, suite(passing(), trained("dpn107")))[0] == state


def test_targets_may_share_the_profiles_out(stage):
    number = stage.open_pull(files={CONFIG_PATH: TWO_PROFILES})
    other = results(*(trained(model, target="MI300") for model in MODELS), scope="profiles")
    assert stage.check(number, suite(), other)[0] == "success"


def test_a_config_with_no_profiles_asks_for_none(stage):
    number = stage.open_pull(files={CONFIG_PATH: "models: [dpn107, resnet18]\n"})
    assert stage.check(number, suite())[0] == "success"


def test_an_import_need_not_match_the_config_even_after_a_rerun(stage):
    number = stage.open_pull(files={CONFIG_PATH: TWO_PROFILES})
    imported = results(Attempt(case=case(profile=None), status="pass"), scope="import")
    assert stage.check(number, imported)[0] == "success"
    stage.say(number, "@bot rerun accuracy dpn107").finish(results(passing()))
    assert stage.seen(number)[0] == "success"


@pytest.mark.parametrize(
    ("history", "measured", "expected"),
    [
        # Oldest first: main ran on target A, on B, or on both (2).
        ("222", "A", {"A": 2, "B": 2}),
        ("222", "C", {"A": 2, "B": 2}),
        ("222", "AB", {"A": 2, "B": 2}),
        ("22AA", "A", {"A": 3, "B": 1}),
        ("22AAA", "A", {"A": 4}),
        ("BBBAAA", "C", {"A": 5}),
        ("2AA2AAAAAA", "A", {"A": 9, "B": 3}),
        ("2AA2AAAAAAA", "A", {"A": 10}),
    ],
)
def test_the_baseline_has_each_target_that_main_still_runs(tmp_path, history, measured, expected):
    store = Store.in_folder(tmp_path)
    for day, ran in enumerate(history):
        attempts = [each for target in ran.replace("2", "AB") for each in on(target)]
        dated = [each.model_copy(update={"seconds": day}) for each in attempts]
        run = results(*dated, commit=f"{day:040x}", scope="suite")
        store.add(run, datetime(2020, 1, day + 1, tzinfo=timezone.utc))
    lineage, targets = store.entries(), set(measured)
    found = with_other_targets(store, lineage, targets, pick_baseline(store, lineage, targets))
    assert {each.case.target: each.seconds for each in found.attempts} == expected
    assert len(found.plan) == len(found.attempts) == len(expected) * len(MODELS)
    assert all(each.complete == (each.case.target in targets) for each in found.attempts)


def test_a_run_needs_one_of_mains_targets_and_names_the_others(stage, hub):
    stage.advance_main(*on("H100"), *on("MI300"))
    number = stage.open_pull()
    assert stage.check(number, suite(*on("a CPU")))[0] == "error"
    hub.push("change")
    state, comment = stage.check(number, suite(*on("H100")))
    assert (state, "MI300" in comment) == ("success", True)
