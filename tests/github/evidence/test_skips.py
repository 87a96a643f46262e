"""Which events take a GPU, and the status of those that do not."""

import pytest

from accuracy_bot.init import SETUP_PATH
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from tests.builders import broken, passing, results
from tests.github.stage import CONFIG, suite

PATHS = CONFIG + "when: {paths: [src], paths_ignore: ['**.md']}\n"
WAITS = CONFIG + "when: {labels: [GPU, ci 🚀], drafts: false, paths_ignore: [docs]}\n"


def status(hub):
    return hub.statuses[-1][1]["state"], hub.statuses[-1][1]["description"]


def label(stage, number, name):
    stage.hub.issues[number]["labels"].append({"name": name})
    return stage.happen(number, "labeled", suite(), label={"name": name})


def test_a_change_outside_the_paths_is_green_without_a_gpu(stage, hub):
    stage.advance_main(files={CONFIG_PATH: PATHS})
    number = stage.open_pull(files={"src/README.md": "Words.", "tools/a.py": ""})
    assert not stage.happen(number, "opened")
    assert status(hub) == ("success", "Skipped: no changed file is among the paths to measure")
    assert (stage.outputs, hub.said_by_bot(number)) == ({"verdict": "pass"}, [])

    hub.push("change", {"src/a.py": ""})
    assert stage.happen(number, "synchronize", suite(broken()))
    assert stage.seen(number)[0] == "failure"

    hub.push("change", {"src/a.py": None})
    assert not stage.happen(number, "synchronize")
    state, comment = stage.seen(number)
    assert (state, "not measured" in comment, "❌" in comment) == ("success", True, False)


def test_what_is_always_measured(stage, hub):
    code = "A file of some length.\n" * 9
    hub.push("main", {CONFIG_PATH: PATHS + "\n", SETUP_PATH: "", "src/a.py": code})
    for index, files in enumerate(
        [
            {CONFIG_PATH: CONFIG + "when: {paths: [nothing]}\n"},
            {SETUP_PATH.replace("action.yml", "build.sh"): ""},
            {".github/workflows/accuracy.yml": ""},
            {"src/a.py": None, "attic/a.py": code},
            # GitHub lists only the first 300.
            {f"docs/{n}.md": "" for n in range(300)} | {"src/z.py": ""},
        ]
    ):
        assert stage.plan(stage.open_pull(f"change-{index}", files), "opened")[1], list(files)[-1]


def test_a_draft_and_a_missing_label_are_pending_until_they_change(stage, hub):
    stage.advance_main(files={CONFIG_PATH: WAITS})
    number = stage.open_pull(files={"a.py": ""})
    hub.issues[number]["draft"] = True
    assert not stage.happen(number, "opened")
    assert status(hub) == ("pending", "Waiting until this draft is ready for review")
    hub.issues[number]["draft"] = False
    assert not stage.happen(number, "ready_for_review")
    assert status(hub) == ("pending", "Waiting for the label GPU or ci \ufffd")
    assert hub.said_by_bot(number) == []

    assert label(stage, number, "gpu")
    before = stage.seen(number)
    assert (before[0], "2 cases pass" in before[1]) == ("success", True)
    assert not label(stage, number, "another")
    assert stage.seen(number) == before


def test_paths_come_before_a_wait_and_the_config_before_both(stage, hub):
    hub.push("main", {CONFIG_PATH: WAITS})
    assert not stage.happen(stage.open_pull("docs", {"docs/a.md": ""}), "opened")
    assert status(hub)[0] == "success"
    assert stage.plan(stage.open_pull(files={CONFIG_PATH: WAITS + "\n"}), "opened")[1]


def test_a_run_that_says_it_skipped_is_not_believed(stage, hub):
    hub.push("main", {CONFIG_PATH: PATHS})
    number = stage.open_pull(files={"src/a.py": ""})
    run = stage.measure(number)
    hub.upload(run["id"], "accuracy-skipped-attempt-1", b"")
    stage.report(run)
    state, description = status(hub)
    assert (state, "has not been run on this commit" in description) == ("error", True)


@pytest.mark.parametrize(("config", "partly"), [(PATHS, "success"), (WAITS, "pending")])
def test_a_rerun_overrides_a_skip(stage, config, partly):
    stage.advance_main(files={CONFIG_PATH: config})
    stage.happen(number := stage.open_pull(files={"a.py": ""}), "opened")
    stage.say(number, "@bot rerun accuracy resnet18").finish(results(passing("resnet18")))
    state, comment = stage.seen(number)
    assert (state, "Only a part of the suite" in comment) == (partly, True)
    stage.say(number, "@bot rerun accuracy").finish(suite(broken()))
    state, comment = stage.seen(number)
    assert (state, "Only a part" in comment) == ("failure", False)


def test_a_new_base_gets_a_new_report_and_a_gpu_only_if_it_was_skipped(stage, hub):
    def retarget(number, base):
        changes = {"base": {"sha": {"from": hub.pull(number)["base"]["sha"]}}}
        hub.pulls[number] = (hub.pulls[number][0], base)
        return stage.happen(number, "edited", suite(), changes=changes)

    hub.git("update-ref", "refs/heads/old", stage.advance_main(files={CONFIG_PATH: PATHS}))
    stage.advance_main(broken(), files={"src/bug.py": ""})
    number = stage.open_pull(files={"src/a.py": ""})
    assert stage.check(number, suite(broken()))[0] == "success"
    assert not retarget(number, "old")
    assert stage.seen(number)[0] == "failure"

    number = stage.open_pull("docs", {"a.md": ""})
    assert not stage.happen(number, "opened")
    assert retarget(number, "old")


@pytest.mark.parametrize("path", [CONFIG_PATH, SETUP_PATH])
def test_a_branch_from_before_the_set_up_takes_no_gpu(stage, hub, path):
    hub.push("main", {path: None})
    old = stage.open_pull()
    hub.push("main", {path: CONFIG})
    with pytest.raises(InputError, match=f"This branch has no {path}. Merge or rebase"):
        stage.plan(old, "opened")
    assert "plan" not in stage.outputs
    stage.report(stage.end(hub.runs[max(hub.runs)], conclusion="failure"))
    state, comment = stage.seen(old)
    assert (state, f"has no {path}" in comment) == ("error", True)
    said = stage.say(old, "@bot rerun accuracy")
    assert (said.plan, f"has no {path}" in said.reply) == (None, True)
    assert stage.plan(stage.open_pull("removal", {path: None}), "opened")[1]


def test_a_queue_entry_that_merged_before_its_report_stays_skipped(stage, hub):
    stage.advance_main(files={CONFIG_PATH: CONFIG + "when: {paths: [src]}\n"})
    group = hub.enqueue(stage.open_pull(files={"a.md": ""}))
    branch = group["head_ref"].removeprefix("refs/heads/")
    run = hub.start_run("accuracy.yml", "merge_group", branch=branch)
    assert not stage.plan_run(run, {"merge_group": group})
    hub.git("update-ref", "refs/heads/main", group["head_sha"])
    stage.report(stage.end(run))
    assert hub.states(group["head_sha"])[-1] == "success"
