"""Whose fault a failure is, when the merge base has no baseline for it."""

import json
from datetime import datetime, timezone

import pytest

from accuracy_bot.init import SETUP_PATH
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.errors import InputError
from tests.builders import broken, case, crashed, passing, results, rounding
from tests.github.stage import CONFIG, suite, zipped

NEW = {"torch": "2.15.0"}


def play(stage, number, head, base):
    """A pull request's whole run. Gives the commits that it built besides the head."""
    run, _ = stage.plan(number, "opened")
    plan, event = stage.outputs["plan"], {"pull_request": stage.hub.pull(number)}
    stage.upload(run, run["head_sha"], [head])
    built = stage.trace(run, event, plan, lambda _: base)
    stage.report(stage.end(run))
    return built


@pytest.fixture
def unrecorded(stage, hub):
    """Main's tip, which is one commit past a clean baseline."""
    stage.advance_main()
    return hub.push("main")


def test_only_the_pull_request_that_measured_a_broken_base_is_excused(stage, hub, unrecorded):
    number, stored = stage.open_pull(), hub.tip("accuracy-data")
    assert play(stage, number, suite(broken()), results(broken())) == [unrecorded]
    state, comment = stage.seen(number)
    assert (state, "1 known failure" in comment) == ("success", True)
    assert f"against merge base `{unrecorded[:7]}` ·" in comment
    assert "may be the cause" not in comment
    assert hub.tip("accuracy-data") == stored
    assert stage.check(stage.open_pull("other"), suite(broken()))[0] == "failure"

    # Its base's record outranks it.
    stage.record(suite(), commit=unrecorded)
    assert stage.check(number, suite(broken()))[0] == "failure"


def test_a_sound_base_leaves_the_blame_even_if_an_older_baseline_fails(stage, hub):
    stage.advance_main(broken())
    fixed = hub.push("main")
    number = stage.open_pull()
    assert play(stage, number, suite(broken()), results(passing())) == [fixed]
    state, comment = stage.seen(number)
    assert (state, "1 new failure" in comment) == ("failure", True)
    assert "may be the cause" not in comment


def test_a_stacked_pull_request_with_no_baseline_at_all_names_its_base(stage, hub):
    below = hub.push("below")
    hub.push("above", start="below")
    number = hub.open_pull("above", "below")
    assert play(stage, number, suite(broken()), results(broken())) == [below]
    state, comment = stage.seen(number)
    assert (state, f"The merge base with below, {below[:7]}," in comment) == ("success", True)


def test_when_no_other_commit_is_built(stage, hub, pull):
    assert play(stage, pull, suite(broken()), None) == []
    hub.push("main")
    assert play(stage, stage.open_pull("sound"), suite(), None) == []
    added = stage.open_pull("added", {CONFIG_PATH: CONFIG.replace("dpn107", "dpn107, new")})
    assert play(stage, added, suite(broken("new")), None) == []
    image = stage.open_pull("image", {".github/workflows/accuracy.yml": "container: newer\n"})
    assert play(stage, image, suite(broken()), results(broken())) == []
    assert stage.seen(image)[0] == "failure"


@pytest.mark.parametrize("fault", ["no build", "cut short", "another commit", "the head's torch"])
def test_an_unusable_measurement_excuses_nothing(stage, unrecorded, fault):
    head = stage.head(number := stage.open_pull())
    base = {
        "no build": None,
        "cut short": zipped(results(broken()), unrecorded, finished=False),
        "another commit": zipped(results(broken()), head),
        "the head's torch": results(broken(environment={"torch_commit": head})),
    }
    play(stage, number, suite(broken()), base[fault])
    state, comment = stage.seen(number)
    assert (state, "gave no usable results" in comment) == ("failure", True)


def test_a_rerun_measures_what_a_partial_baseline_lacks(stage, hub, unrecorded):
    stage.record(suite(missing=[case()]))
    stage.check(number := stage.open_pull(), suite(broken()))
    said = stage.say(number, "@bot rerun accuracy failed")
    said.upload(results(broken()))
    stage.trace(said.run, said.event, said.outputs["plan"], lambda _: results(broken()))
    probe = stage.outputs["plan"]
    assert (json.loads(probe)["models"], json.loads(probe)["profiles"]) == (["dpn107"], ["infer"])
    assert json.loads(probe)["cache_scope"] != said.plan["cache_scope"]
    said.finish()
    assert stage.seen(number)[0] == "success"

    with pytest.raises(InputError, match="ended with code 2"):
        stage.step("measure", said.run, "probe", said.event, plan=probe, arguments="--absent")
    assert stage.outputs["artifact"] == hub.artifacts[max(hub.artifacts)][1]["name"]


def test_a_merge_queue_is_not_blamed_for_its_unrecorded_base(stage, hub, unrecorded):
    event = {"merge_group": (group := hub.enqueue(stage.open_pull()))}
    branch = group["head_ref"].removeprefix("refs/heads/")
    run = hub.start_run("accuracy.yml", "merge_group", branch=branch)
    plan = stage.step("plan", run, "plan", event)["plan"]
    stage.end(run, suite(broken()))
    assert stage.trace(run, event, plan, lambda _: results(broken())) == [unrecorded]
    stage.report(run)
    assert hub.states(group["head_sha"]) == ["success"]


@pytest.mark.parametrize("first_merges", [False, True])
@pytest.mark.parametrize(
    ("recorded", "at_base", "state"), [(passing, broken, "success"), (broken, passing, "failure")]
)
def test_a_queue_keeps_its_base_when_the_entry_ahead_merges(
    stage, hub, first_merges, recorded, at_base, state
):
    stage.advance_main(recorded())
    hub.push("main")
    one, two = stage.open_pull("one", {"a": ""}), stage.open_pull("two", {"b": ""})
    first = hub.enqueue(one)
    event = {"merge_group": (group := hub.enqueue(two, behind=first))}
    branch = group["head_ref"].removeprefix("refs/heads/")
    run = hub.start_run("accuracy.yml", "merge_group", branch=branch)
    plan = stage.step("plan", run, "plan", event)["plan"]
    stage.upload(run, run["head_sha"], [suite(broken())])
    assert stage.trace(run, event, plan, lambda _: results(at_base())) == [hub.tip("main")]
    if first_merges:
        hub.git("update-ref", "refs/heads/main", first["head_sha"])
    stage.report(stage.end(run))
    assert hub.states(group["head_sha"])[-1] == state


@pytest.mark.parametrize(
    ("changed", "torch_at_base", "state"),
    [
        (SETUP_PATH, "2.15.0", "failure"),
        ("ci/requirements.txt", "2.15.0", "failure"),
        (SETUP_PATH, "2.14.1", "success"),
        ("a.py", "2.15.0", "success"),
    ],
)
def test_an_upgrade_that_stayed_on_the_runner_does_not_excuse_itself(
    stage, hub, changed, torch_at_base, state
):
    stage.advance_main(files={SETUP_PATH: "torch unless it is there"})
    hub.push("main")
    number = stage.open_pull(files={changed: "torch>=2.15"})
    at_base = results(broken(environment={"torch": torch_at_base}))
    play(stage, number, suite(broken(environment=NEW)), at_base)
    assert stage.seen(number)[0] == state


@pytest.mark.parametrize(
    ("recorded", "changed", "state"),
    [
        (passing(), "a.py", "success"),
        (passing(), "requirements.txt", "failure"),
        (passing(environment=NEW), "a.py", "failure"),
        (crashed(status="OOM"), "a.py", "success"),
    ],
)
def test_a_base_is_measured_again_if_its_record_is_not_comparable(stage, recorded, changed, state):
    stage.advance_main(recorded)
    number, now = stage.open_pull(files={changed: ""}), broken(environment=NEW)
    built = play(stage, number, suite(now), results(broken(environment=NEW)))
    assert (stage.seen(number)[0], bool(built)) == (state, state == "success")


def test_mains_failure_under_a_new_torch_is_not_outvoted_by_earlier_nights(stage, hub):
    def on(day):
        return {"created": datetime(2026, 3, day, tzinfo=timezone.utc)}

    stage.advance_main()
    hub.push("main")
    stage.record(suite(*(passing(**on(day)) for day in (1, 2, 3))))
    stage.record(suite(rounding(environment=NEW, **on(4))))
    assert len(hub.issues) == 1
    assert stage.check(stage.open_pull(), suite(rounding(environment=NEW)))[0] == "success"


@pytest.mark.parametrize("status", ["OOM", "timeout"])
def test_a_sick_runner_does_not_excuse_a_case_that_it_never_compared(stage, unrecorded, status):
    number = stage.open_pull()
    play(stage, number, suite(crashed(status=status)), results(crashed(status=status)))
    state, comment = stage.seen(number)
    assert (state, "Check the runner" in comment) == ("error", True)


def test_a_lost_shard_does_not_let_a_stale_baseline_excuse_a_bug(stage, hub):
    stage.advance_main(broken())
    hub.push("main", message="Fix dpn107")
    number = stage.open_pull()
    # With a failed job, `trace` is skipped.
    part = results(broken(), missing=[case("resnet18")], scope="suite")
    assert stage.check(number, part, conclusion="failure")[0] == "error"
    said = stage.say(number, "@bot rerun accuracy failed")
    assert said.plan["models"] == ["dpn107", "resnet18"]
    said.upload(results(broken(), passing("resnet18")))
    stage.trace(said.run, said.event, said.outputs["plan"], lambda _: results(passing()))
    said.finish()
    assert stage.seen(number)[0] == "failure"
