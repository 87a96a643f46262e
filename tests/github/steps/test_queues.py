"""Merge queues, the status of a run that is queued, and stopping what is outdated."""

from accuracy_bot.records.config import CONFIG_PATH
from tests.builders import broken, rounding
from tests.github.stage import CONFIG, plain, suite


def play(stage, group, measured):
    """Whether a GPU job ran, and the group's statuses."""
    branch = group["head_ref"].removeprefix("refs/heads/")
    run = stage.hub.start_run("accuracy.yml", "merge_group", branch=branch)
    stage.report(run, "requested")
    takes_gpu = stage.plan_run(run, {"action": "checks_requested", "merge_group": group})
    assert stage.outputs["commit"] == group["head_sha"]
    stage.report(stage.end(run, *[measured] * takes_gpu))
    return takes_gpu, stage.hub.states(group["head_sha"])


def test_a_merge_queues_commit_is_measured_against_its_base(stage, hub):
    when = "when: {labels: [gpu], paths_ignore: [docs]}\n"
    stage.advance_main(broken("resnet18"), files={CONFIG_PATH: CONFIG + when})
    code, docs = stage.open_pull("code", {"a.py": ""}), stage.open_pull("docs", {"docs/a": ""})
    assert play(stage, hub.enqueue(docs), None) == (False, ["pending", "success"])
    first = hub.enqueue(code)
    assert play(stage, first, suite(broken("resnet18"))) == (True, ["pending", "success"])
    # It holds the change ahead of it too.
    behind = hub.enqueue(docs, behind=first)
    assert play(stage, behind, suite(broken())) == (True, ["pending", "failure"])
    assert ("1 new failure" in stage.summary, "@bot" in stage.summary) == (True, False)
    assert hub.comments == []


def test_a_queued_run_is_pending_and_a_late_notice_of_it_changes_nothing(stage, hub, pull):
    run = hub.start_run("accuracy.yml", "pull_request", pull)
    queued = dict(run)
    stage.report(queued, "requested")
    assert (hub.states(stage.head(pull)), hub.comments) == (["pending"], [])
    assert f"/actions/runs/{run['id']}#" in hub.statuses[-1][1]["target_url"]
    stage.report(stage.end(run, suite()))
    stage.report(queued, "requested")
    assert stage.seen(pull)[0] == "success"
    hub.restart(run)
    stage.report(run, "in_progress")
    assert stage.seen(pull)[0] == "pending"


def test_an_edit_of_the_title_leaves_the_verdict(stage, hub):
    stage.advance_main()
    stage.check(number := stage.open_pull("outsider:change"), suite())
    run = hub.start_run("accuracy.yml", "pull_request", number)
    stage.report(run, "requested")
    stage.report(stage.end(run, conclusion="skipped"))
    assert hub.states(stage.head(number)) == ["success", "pending", "success"]

    hub.requests.clear()
    stage.report(stage.measure(number, conclusion="skipped"))
    assert len(hub.requests) <= 6
    unapproved = stage.measure(number, conclusion="action_required")
    for action in ("requested", "completed"):
        stage.report(unapproved, action)
        assert stage.seen(number)[0] == "success"


def test_a_new_head_or_a_close_stops_gpu_work_and_a_merge_does_not(stage, hub):
    def start_work(number):
        rerun = stage.say(number, "@bot rerun accuracy").run
        return [hub.start_run("accuracy.yml", "pull_request", number), rerun]

    def notify(number, **options):
        stage.report(hub.start_run("accuracy.yml", "pull_request", number), "requested", **options)

    number, other = stage.open_pull(), stage.open_pull("other")
    old, unrelated = start_work(number), start_work(other)
    hub.push("change")
    new = start_work(number)
    notify(number, permissions={"actions": "read", "pull-requests": "read", "statuses": "write"})
    assert "Add `actions: write`" in plain(stage.summary)
    notify(number)
    assert [run["conclusion"] for run in old + new] == ["cancelled", "cancelled", None, None]
    hub.close(number)
    notify(number)
    assert [run["conclusion"] for run in new] == ["cancelled", "cancelled"]
    stage.report(new[0])
    assert hub.said_by_bot(number) == []
    hub.close(other, merge=True)
    notify(other)
    assert [run["conclusion"] for run in unrelated] == [None, None]


def test_a_fork_that_leaves_a_commit_stops_nobody_elses_rerun(stage, hub):
    stage.measure(number := stage.open_pull(), suite())
    rerun = stage.say(number, "@bot rerun accuracy")
    hub.git("update-ref", hub.ref_of("outsider:change"), stage.head(number))
    stage.measure(copy := hub.open_pull("outsider:change"), conclusion="action_required")
    hub.push("outsider:change")
    stage.report(stage.measure(copy, conclusion="action_required"), "requested")
    assert rerun.run["status"] == "in_progress"
    latest = dict(hub.statuses)
    assert latest[stage.head(copy)]["description"] == "Waiting for approval to run"
    assert latest[stage.head(number)]["state"] == "pending"


def test_a_bump_whose_run_never_starts_has_a_way_on(stage, pull):
    stage.check(pull, suite(rounding()))
    reply = stage.say(pull, "@bot bump tolerance dpn107").reply
    command = reply.partition("If no run starts, comment `")[2].partition("`")[0]
    stage.measure(pull, conclusion="action_required")
    stage.say(pull, command).finish(suite(rounding()))
    assert stage.seen(pull)[0] == "success"
