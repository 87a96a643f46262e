"""Comment commands, from the event to the status."""

import json
import subprocess

import pytest

from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results import Diagnosis, Results
from accuracy_bot.records.server_errors import Outage
from tests.builders import broken, case, crashed, passing, results, rounding
from tests.github.fake.hub import BOT, Fault
from tests.github.stage import CONFIG, suite


def test_reruns_add_votes_and_two_at_once_lose_nothing(stage, hub, pull):
    stage.check(pull, suite(rounding()))
    first = stage.say(pull, "Odd.\n@BOT  Rerun accuracy DPN107,", shards=8)
    second = stage.say(pull, "@bot rerun accuracy failed")
    assert first.plan["models"] == second.plan["models"] == ["dpn107"]
    assert first.plan["cache_scope"] == f"pr-{pull}"
    assert first.outputs["shards"] == '["1/1"]'
    assert first.outputs["queue"] == "1-change"
    assert [content for _, content in hub.reactions] == ["rocket", "rocket"]
    assert stage.seen(pull)[0] == "pending"

    second.finish(results(passing()))
    state, comment = stage.seen(pull)
    assert (state, "| 1/2 |" in comment) == ("failure", True)
    # The comment holds no state, so deleting it loses nothing either.
    hub.comments[:] = [each for each in hub.comments if each[1]["user"]["login"] != BOT]
    first.finish(results(passing()))
    assert stage.seen(pull)[0] == "success"


def test_a_rerun_whose_report_never_ran_still_counts(stage, pull):
    stage.check(pull, suite())
    lost = stage.say(pull, "@bot rerun accuracy dpn107")
    stage.say(pull, "@bot rerun accuracy resnet18").finish(results(passing("resnet18")))
    assert stage.seen(pull)[0] == "pending"
    lost.upload(results(crashed()))
    lost.run |= {"status": "completed", "conclusion": "failure"}
    stage.say(pull, "@bot rerun accuracy dpn107").finish(results(passing()))
    assert stage.seen(pull)[0] == "failure"


def test_a_rerun_makes_up_for_a_lost_shard_only_by_measuring_it(stage, pull):
    stage.check(pull, suite(missing=[case("dpn107")]), conclusion="cancelled")
    stage.say(pull, "@bot rerun accuracy resnet18").finish(results(passing("resnet18")))
    assert stage.seen(pull)[0] == "error"
    stage.say(pull, "@bot rerun accuracy failed").finish(conclusion="failure")
    assert "uploaded no results" in stage.seen(pull)[1]
    again = stage.say(pull, "@bot rerun accuracy failed")
    assert (again.plan["models"], again.plan["profiles"]) == (["dpn107"], ["infer"])
    again.finish(results(passing()))
    assert stage.seen(pull)[0] == "success"


def test_a_rerun_is_not_green_before_the_suite_has_run(stage, hub, pull):
    hub.start_run("accuracy.yml", "pull_request", pull)
    stage.say(pull, "@bot rerun accuracy dpn107").finish(results(passing()))
    state, comment = stage.seen(pull)
    assert (state, "has not finished" in comment) == ("pending", True)


def test_a_lost_artifact_is_incomplete_until_the_suite_is_rerun(stage, hub, pull):
    stage.check(pull, suite())
    stage.say(pull, "@bot rerun accuracy dpn107").finish(results(crashed()))
    del hub.artifacts[max(hub.artifacts)]
    stage.say(pull, "@bot rerun accuracy resnet18").finish(results(passing("resnet18")))
    state, comment = stage.seen(pull)
    assert state == "error"
    assert "expired or were deleted" in comment
    again = stage.say(pull, "@bot rerun accuracy failed")
    assert again.plan["models"] == []
    again.finish(suite())
    assert stage.seen(pull)[0] == "success"


def test_a_rerun_of_a_head_that_has_moved_changes_no_report(stage, hub, pull):
    rerun = stage.say(pull, "@bot rerun accuracy")
    hub.push("change")
    before = stage.check(pull, suite(broken()))
    rerun.finish(suite())
    assert stage.seen(pull) == before
    assert "no longer the head" in rerun.reply


def test_what_is_refused_gets_a_reply_and_starts_nothing(stage, hub):
    number = stage.open_pull()
    for body, login, words in [
        ("@bot rerun accuracy", "outsider", "write permission"),
        ("@bot bump tolerance dpn107", "outsider", "write permission"),
        ("@bot rerun accuracy dpn170", "maintainer", "not in the suite. Did you mean 'dpn107'?"),
        ("@bot rerun accuracy --python=evil", "owner", "not in the suite"),
        ("@bot rerum accuracy", "maintainer", "Did you mean rerun?"),
        ("@bot bump tolerance dpn107", "maintainer", "no results yet"),
        (f"@bot rerun accuracy {'f' * 40}", "maintainer", "not the head"),
        ("@bot help", "outsider", "@bot bump tolerance MODEL"),
    ]:
        said = stage.say(number, body, login)
        assert said.plan is None
        assert words in said.reply
    hub.issues[number]["state"] = "closed"
    assert "closed" in stage.say(number, "@bot rerun accuracy").reply
    assert hub.statuses == []


def test_an_unanswered_permission_check_starts_nothing(stage, hub):
    number = stage.open_pull()
    hub.faults.append(Fault("GET", "/permission", times=99))
    with pytest.raises(Outage, match="502"):
        stage.say(number, "@bot rerun accuracy")
    assert stage.outputs == {}
    assert "did not finish" in hub.said_by_bot(number)[0]


def test_edits_bots_issues_and_other_mentions_trigger_nothing(stage, hub):
    hub.push("main", {CONFIG_PATH: CONFIG + "mention: /accuracy\n"})
    number, body = stage.open_pull(), "/accuracy rerun"
    heard = [
        stage.say(number, body, action="edited"),
        stage.say(number, body, "other[bot]"),
        stage.say(hub.open_issue("maintainer", "An issue", ""), body),
        stage.say(number, "@bot rerun accuracy"),
        stage.say(number, f"> {body}"),
    ]
    assert [said.plan for said in heard] == [None] * 5
    assert hub.said_by_bot(number) == hub.reactions == []
    assert stage.say(number, body).plan


def test_fork_code_from_after_the_comment_is_not_run(stage, hub):
    number = stage.open_pull("outsider:change")
    stage.measure(number, suite())
    assert stage.say(number, "@bot rerun accuracy").plan["commit"] == stage.head(number)

    comment = hub.add_comment(number, "maintainer", "@bot rerun accuracy")
    named = hub.add_comment(number, "maintainer", f"@bot rerun accuracy {stage.head(number)}")
    pushed = hub.push("outsider:change")
    stage.measure(number, suite())
    for each in (comment, named):
        said = stage.hear(number, each)
        assert said.plan is None
        assert f"`{pushed}`" in said.reply

    pushed = hub.push("outsider:change")
    for conclusion in ("action_required", "failure"):
        stage.measure(number, conclusion=conclusion)
        assert stage.say(number, "@bot rerun accuracy").plan is None
    assert stage.say(number, f"@bot rerun accuracy {pushed}").plan["commit"] == pushed


def test_a_bump_commits_and_is_pending_until_measured(stage, hub, pull):
    stage.check(pull, suite(rounding()))
    before = stage.head(pull)
    hub.faults.append(Fault("PATCH", "/git/refs", after=True))
    said = stage.say(pull, "@bot bump tolerance dpn107")
    assert hub.tip("change^") == before
    assert hub.read("change", CONFIG_PATH).decode() == CONFIG + (
        "overrides:\n  - model: dpn107\n    profile: infer\n    device: cuda\n"
        "    tolerance: 0.005\n"
        '    reason: "RMSE 0.0024 against eager\'s 0.001 in output; cause not checked"\n'
    )
    assert "needs approval" in said.reply
    assert stage.seen(pull)[0] == "pending"
    assert stage.check(pull, conclusion="action_required")[0] == "pending"
    assert stage.check(pull, suite(rounding()))[0] == "success"


def test_a_bump_with_an_apps_token_needs_no_approval(stage, hub, pull):
    stage.measure(pull, suite(rounding()))
    comment = hub.add_comment(pull, "maintainer", "@bot bump tolerance dpn107")
    stage.hear(pull, comment, login="app[bot]", author="app[bot]")
    reply = hub.comments[-1][1]["body"]
    assert "Committed" in reply
    assert "approval" not in reply


@pytest.mark.parametrize(
    ("obstacle", "original"),
    [
        ("fork", CONFIG.rstrip()),
        ("protected", "overrides:\n\n\n\n" + CONFIG),
        ("moved", CONFIG.replace("\n", "\r\n")),
    ],
)
def test_a_bump_that_cannot_be_pushed_is_a_patch(stage, hub, tmp_path, obstacle, original):
    branch = "outsider:change" if obstacle == "fork" else "change"
    number = stage.open_pull(branch, {CONFIG_PATH: original})
    stage.measure(number, suite(rounding()))
    if obstacle == "protected":
        hub.protected.add("heads/change")
    if obstacle == "moved":
        hub.hooks.append(("POST", "/git/commits", lambda: hub.push("change", {"new": "work"})))
    said = stage.say(number, "@bot bump tolerance dpn107")
    assert "git apply" in said.reply
    assert hub.read(stage.head(number), CONFIG_PATH).decode() == original

    config = tmp_path / "fork" / CONFIG_PATH
    config.parent.mkdir(parents=True)
    config.write_text(original)
    patch = hub.said_by_bot(number)[0].split("```diff\n")[1].partition("```")[0]
    options = said.reply.split("`git apply")[1].partition("`")[0].split()
    subprocess.run(
        ["git", "apply", *options], input=patch, text=True, cwd=tmp_path / "fork", check=True
    )
    assert "tolerance: 0.005" in config.read_text()


def test_a_config_that_cannot_be_edited_gets_the_entries_to_paste(stage):
    number = stage.open_pull(files={CONFIG_PATH: "{models: [dpn107, resnet18]}"})
    stage.measure(number, suite(rounding()))
    assert "```yaml\noverrides:\n" in stage.say(number, "@bot bump tolerance dpn107").reply


@pytest.mark.parametrize(
    ("measured", "conclusion", "words"),
    [
        (broken, "success", "far beyond the limit"),
        (crashed, "success", "did not run to the end"),
        (passing, "success", "no failure that blocks"),
        (rounding, "cancelled", "results may be missing"),
    ],
)
def test_a_bump_needs_a_suggestion(stage, measured, conclusion, words):
    number = stage.open_pull()
    run = stage.measure(number, suite(measured()), conclusion=conclusion)
    assert words in stage.say(number, "@bot bump tolerance dpn107").reply
    assert stage.head(number) == run["head_sha"]


def test_a_diagnosed_bug_withdraws_the_bump(stage, pull):
    stage.check(pull, suite(rounding()))
    said = stage.say(pull, "@bot diagnose accuracy dpn107", shards=4)
    assert said.plan["diagnose"]
    assert json.loads(said.outputs["shards"]) == ["1/1"]
    said.finish(Results(diagnoses=[Diagnosis(case=case(), cause="bug", evidence=["It is wrong."])]))
    state, comment = stage.seen(pull)
    assert (state, "| 1/1 |" in comment, "It is wrong." in comment) == ("failure", True, True)
    assert "diagnosed as a bug" in stage.say(pull, "@bot bump tolerance dpn107").reply


def test_a_diagnosis_that_fails_leaves_the_verdict(stage, pull):
    stage.check(pull, suite())
    stage.say(pull, "@bot diagnose accuracy dpn107").finish(conclusion="failure")
    state, comment = stage.seen(pull)
    assert (state, "gave no answer" in comment) == ("success", True)
