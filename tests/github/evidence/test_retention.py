"""Artifacts, statuses and runs expire, or are deleted, and then GitHub no longer lists them."""

import pytest

from tests.builders import attempt, case, crashed, passing, results, tensor
from tests.github.stage import MODELS, suite, zipped

WAY_BACK = 'To get a verdict, comment "@bot rerun accuracy", or push a commit.'


def on(target, error=0.001):
    every = (attempt(tensor(error), of=case(model, target=target)) for model in MODELS)
    return results(*every, scope="suite")


@pytest.fixture
def two_targets(stage, hub):
    hub.push("main")
    stage.record(on("MI300"), on("H100"))
    return stage.open_pull()


def assert_lost(stage, number):
    state, comment = stage.seen(number)
    assert (state, WAY_BACK in comment) == ("error", True), comment


@pytest.mark.parametrize("also", ["nothing", "the statuses", "the comment"])
def test_the_failing_targets_artifact_expires_first(stage, hub, two_targets, also):
    run = stage.measure(two_targets, on("MI300", 0.9), on("H100"))
    stage.report(run)
    assert stage.seen(two_targets)[0] == "failure"
    failing = next(each for owner, each, _ in hub.artifacts.values() if owner == run["id"])
    hub.expire(failing["created_at"], ["artifacts"])
    if also == "the statuses":
        hub.expire(kinds=["statuses"])
    if also == "the comment":
        hub.comments.clear()
    for _ in range(2):
        stage.happen(two_targets, "labeled", label={"name": "docs"})
        assert_lost(stage, two_targets)
    again = stage.say(two_targets, "@bot rerun accuracy failed")
    assert again.plan["models"] == []
    again.finish(on("MI300"), on("H100"))
    assert stage.seen(two_targets)[0] == "success"


@pytest.mark.parametrize("is_deleted", [True, False])
def test_an_artifact_that_no_report_saw_is_missed_by_its_matrix(
    stage, hub, two_targets, is_deleted
):
    parts = (zipped(on(each), stage.head(two_targets), targets=2) for each in ("H100", "MI300"))
    run = stage.measure(two_targets, *parts)
    if is_deleted:
        del hub.artifacts[max(hub.artifacts)]
    stage.report(run)
    state, comment = stage.seen(two_targets)
    assert (state, WAY_BACK in comment) == ("error" if is_deleted else "success", is_deleted)


def test_a_target_that_the_workflow_drops_is_not_lost(stage, two_targets):
    assert stage.check(two_targets, on("H100"))[0] == "success"


def test_a_rerun_counts_after_its_statuses_expire(stage, hub, pull):
    stage.check(pull, suite())
    said = stage.say(pull, "@bot rerun accuracy dpn107")
    hub.expire(kinds=["statuses"])
    said.finish(results(crashed()))
    assert stage.seen(pull)[0] == "failure"
    hub.expire(kinds=["statuses"])
    assert stage.check(pull, suite())[0] == "failure"


def test_a_diagnosis_that_has_expired_loses_no_verdict(stage, hub, pull):
    stage.check(pull, suite())
    said = stage.say(pull, "@bot diagnose accuracy dpn107")
    said.finish()
    hub.expire(kinds=["statuses"])
    hub.delete_run(said.run["id"])
    stage.say(pull, "@bot rerun accuracy dpn107").finish(results(passing()))
    assert stage.seen(pull)[0] == "success"


@pytest.mark.parametrize("measured", [passing, crashed])
def test_when_everything_has_expired_the_comment_says_what_to_do(stage, hub, pull, measured):
    stage.check(pull, suite(measured()))
    hub.expire()
    assert hub.states(stage.head(pull)) == []
    stage.report(stage.measure(pull, conclusion="skipped"))
    assert_lost(stage, pull)
    stage.say(pull, "@bot rerun accuracy resnet18").finish(results(passing("resnet18")))
    assert_lost(stage, pull)
    stage.say(pull, "@bot rerun accuracy").finish(suite())
    assert stage.seen(pull)[0] == "success"


def test_a_run_that_is_deleted_before_its_report_is_missed(stage, hub, pull):
    stage.check(pull, suite())
    run = stage.measure(pull, suite(crashed()))
    hub.delete_run(run["id"])
    stage.report(run)
    stage.happen(pull, "labeled", label={"name": "docs"})
    assert_lost(stage, pull)


def test_a_pass_from_before_a_lost_crash_does_not_make_up_for_it(stage, hub, pull):
    slow = hub.start_run("accuracy.yml", "pull_request", pull)
    quick = stage.measure(pull, suite())
    stage.report(stage.end(slow, suite(crashed())))
    hub.delete_run(slow["id"])
    stage.report(quick)
    assert_lost(stage, pull)
