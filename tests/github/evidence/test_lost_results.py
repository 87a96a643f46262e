"""What GitHub forgets, shares or is slow to show must not turn into a wrong verdict."""

import pytest

from accuracy_bot.records.results import Diagnosis
from accuracy_bot.records.results_file import serialise
from tests.builders import attempt, broken, case, crashed, passing, results, rounding
from tests.github.fake.hub import NAME, archive
from tests.github.stage import MODELS, plain, suite


@pytest.mark.parametrize("listed", ["not at all", "as running"])
def test_a_run_counts_although_the_list_of_runs_lags(stage, hub, pull, listed):
    assert stage.check(pull, suite())[0] == "success"
    run = hub.start_run("accuracy.yml", "pull_request", pull)
    hub.index[run["id"]] = dict(run) if listed == "as running" else None
    stage.report(stage.end(run, suite(crashed())))
    assert stage.seen(pull)[0] == "failure"
    # And in a report that another run triggers.
    assert stage.check(pull, suite())[0] == "failure"


def test_a_crash_that_rerunning_all_jobs_deletes_is_not_forgotten(stage, hub, pull):
    run = stage.measure(pull, suite(crashed()))
    stage.report(run)
    for _ in range(2):
        hub.restart(run)
        stage.report(stage.end(run, suite()))
        state, comment = stage.seen(pull)
        assert state == "error"
        assert f"Attempt 1 of run {run['id']} had a failure" in comment

    again = stage.say(pull, "@bot rerun accuracy failed")
    assert again.plan["models"] == []
    again.finish(suite())
    state, comment = stage.seen(pull)
    assert (state, f"Run {run['id']} had a failure" in comment) == ("success", True)


def test_nor_is_one_that_is_deleted_before_or_during_its_report(stage, hub, pull):
    run = stage.measure(pull, suite(crashed()))
    hub.hooks.append(("GET", f"/runs/{run['id']}/artifacts", lambda: hub.restart(run)))
    stage.report(dict(run))
    stage.report(stage.end(run, suite()))
    state, comment = stage.seen(pull)
    assert (state, "was never reported" in comment) == ("error", True)


def test_nor_is_a_crash_in_a_rerun(stage, hub, pull):
    stage.check(pull, suite())
    said = stage.say(pull, "@bot rerun accuracy dpn107")
    said.finish(results(crashed()))
    hub.restart(said.run)
    stage.step("command", said.run, "plan", said.event)
    said.finish(results(passing()))
    assert stage.seen(pull)[0] == "error"


def test_a_run_from_before_the_crash_does_not_make_up_for_it(stage, hub, pull):
    run = stage.measure(pull, conclusion="cancelled")
    assert stage.check(pull, suite())[0] == "success"
    for measured, state in ((crashed(), "failure"), (passing(), "error")):
        hub.restart(run)
        stage.report(stage.end(run, suite(measured)))
        assert stage.seen(pull)[0] == state


def test_deleting_a_run_does_not_delete_its_crash(stage, hub, pull):
    green, crash = stage.measure(pull, suite()), stage.measure(pull, suite(crashed()))
    stage.report(crash)
    hub.delete_run(crash["id"])
    stage.report(green)
    assert stage.seen(pull)[0] == "error"


def test_rerunning_all_jobs_is_green_when_no_failure_is_lost(stage, hub):
    stage.advance_main(broken())
    run = stage.measure(number := stage.open_pull("outsider:change"), conclusion="action_required")
    for parts, conclusion, state in [
        ([], "failure", "error"),
        ([suite(broken(), missing=[case("resnet18")])], "cancelled", "error"),
        ([suite(broken())], "success", "success"),
        ([suite(broken())], "success", "success"),
    ]:
        hub.restart(run)
        stage.report(stage.end(run, *parts, conclusion=conclusion))
        assert stage.seen(number)[0] == state
    assert "had a failure" not in stage.seen(number)[1]


def test_pull_requests_on_one_commit_share_the_worst_status(stage, hub):
    known = stage.advance_main(broken())
    hub.git("update-ref", "refs/heads/old", known)
    stage.advance_main()
    blamed = stage.open_pull()
    hub.git("update-ref", "refs/heads/copy", stage.head(blamed))
    excused = hub.open_pull("copy", "old")
    assert stage.check(blamed, suite(broken()))[0] == "failure"
    state, comment = stage.check(excused, suite(broken()))
    assert (state, "❌" in stage.seen(blamed)[1]) == ("failure", True)
    assert f"Pull request {blamed} has the same head" in comment
    assert hub.statuses[-1][1]["description"] == f"#{blamed}: 1 new failure"
    stage.say(excused, "@bot rerun accuracy resnet18").finish(results(passing("resnet18")))
    assert stage.seen(blamed)[0] == "failure"

    hub.close(blamed)
    stage.report(stage.measure(blamed, conclusion="skipped"))
    state, comment = stage.seen(excused)
    assert (state, "same head" in comment) == ("success", False)


def test_closing_a_duplicate_leaves_the_other_green(stage, hub, pull):
    stage.check(pull, suite())
    hub.git("update-ref", "refs/heads/copy", stage.head(pull))
    hub.close(duplicate := hub.open_pull("copy"))
    stage.report(stage.measure(duplicate, conclusion="cancelled"))
    assert (stage.seen(pull)[0], hub.said_by_bot(duplicate)) == ("success", [])


def test_a_pull_request_that_is_merged_during_its_run_gets_its_comment(stage, hub, pull):
    run, before = hub.start_run("accuracy.yml", "pull_request", pull), hub.tip("main")
    # As a fast-forward, after which main's own baseline has the failure.
    hub.close(pull, merge=True)
    hub.git("update-ref", "refs/heads/main", stage.head(pull))
    stage.record(suite(broken()))
    stage.report(stage.end(run, suite(broken())))
    state, comment = stage.seen(pull)
    assert state == "failure"
    assert f"against merge base `{before[:7]}`" in comment
    assert ("merged already" in comment, "@bot" in comment) == (True, False)


def test_a_bump_on_a_ghstack_branch_is_a_patch(stage, hub):
    run = stage.measure(number := stage.open_pull("gh/someone/12/head"), suite(rounding()))
    reply = stage.say(number, "@bot bump tolerance dpn107").reply
    assert stage.head(number) == run["head_sha"]
    assert ("ghstack" in reply, "+    tolerance: 0.005" in reply) == (True, True)


def test_with_issues_off_a_regression_goes_into_the_summary(stage, hub):
    hub.has_issues = False
    good = stage.advance_main()
    stage.advance_main(broken())
    assert f"Last good `{good[:12]}`" in stage.summary


def test_a_failure_links_to_its_log_its_script_and_the_run_that_measured(stage, hub, pull):
    found = Diagnosis(case=case(), cause="bug", evidence=["It is wrong."], script="import torch\n")
    failing = suite(broken(log="results.logs/a.log"), diagnoses=[found], commit=stage.head(pull))
    files = {"results.logs/a.log": "Compiling", "results.logs/a-reproduce.py": found.script}
    files |= {"results.json": "".join(serialise(failing)), "finished": ""}
    run = stage.measure(pull, results(passing("resnet18")), archive(files))
    stage.report(run)
    url = f"{hub.url}/{NAME}/actions/runs/{run['id']}"
    artifact = f"{url}/artifacts/{max(hub.artifacts)}"
    for text in (stage.seen(pull)[1], plain(stage.summary)):
        assert f"[log]({artifact}) `results.logs/a.log`" in text
        assert f"[standalone script]({artifact}) `results.logs/a-reproduce.py`" in text
        assert f"Logs: [run {run['id']}]({url})" in text


def test_a_rerun_on_one_target_does_not_make_up_for_another_that_never_builds(stage, hub):
    def on(*targets):
        every = (attempt(of=case(model, target=each)) for each in targets for model in MODELS)
        return results(*every, scope="suite")

    hub.push("main")
    stage.record(on("H100", "MI300"))
    number = stage.open_pull()
    assert stage.check(number, on("H100"), conclusion="failure")[0] == "error"
    stage.say(number, "@bot rerun accuracy failed").finish(on("H100"), conclusion="failure")
    state, comment = stage.seen(number)
    assert (state, "No run measured MI300" in comment) == ("error", True)
    stage.say(number, "@bot rerun accuracy").finish(on("H100", "MI300"))
    assert stage.seen(number)[0] == "success"


def test_a_shared_status_is_released_when_the_other_head_moves(stage, hub):
    stage.advance_main()
    commit = hub.push("outsider:change", {"a.py": ""})
    fork = hub.open_pull("outsider:change")
    stage.report(stage.measure(fork, conclusion="action_required"))
    hub.git("update-ref", "refs/heads/copy", commit)
    stage.happen(hub.open_pull("copy"), "opened", suite())
    assert hub.states(commit)[-1] == "pending"
    hub.push("outsider:change")
    stage.report(stage.measure(fork, conclusion="action_required"), "requested")
    assert hub.states(commit)[-1] == "success"
