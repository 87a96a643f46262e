"""The workflows that the released `init` wrote, against today's Action."""

import json
import re
from pathlib import Path

import pytest
import yaml
from tests.released.surface import interfaces

from accuracy_bot.github.client.job import INPUT_PREFIX, Inputs
from tests.builders import passing, results, rounding
from tests.command import ROOT
from tests.github.stage import CONFIG, suite

FOLDER = Path(__file__).parent / "workflows"
WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in FOLDER.glob("*.yml")}
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def inputs_of(job):
    (step,) = [each for each in job["steps"] if each["uses"].startswith("acme/accuracy-bot@")]
    return dict(step["with"])


@pytest.mark.parametrize("name", sorted(WORKFLOWS))
def test_they_use_only_what_the_action_has_and_give_all_that_it_needs(name):
    required = {key for key, each in ACTION["inputs"].items() if each.get("required")}
    passed_on = ACTION["runs"]["steps"][1]["env"]
    for job in WORKFLOWS[name]["jobs"].values():
        inputs = inputs_of(job)
        assert required <= set(inputs) <= set(ACTION["inputs"])
        assert inputs.pop("step") in interfaces()["action steps"]
        assert {INPUT_PREFIX + key.upper() for key in inputs} <= set(passed_on)
        outputs = re.findall(r"steps\.\w+\.outputs\.(\w+)", json.dumps(job))
        assert set(outputs) <= set(ACTION["outputs"])


def play(stage, name, event_name, event, number=None, measured=None):
    """Run each job with its own inputs and permissions. `measured` stands in for the GPU's."""
    run, planned = stage.hub.start_run(name, event_name, number), {}
    for key, job in WORKFLOWS[name]["jobs"].items():
        inputs = inputs_of(job)
        step = inputs.pop("step")
        if "plan" in inputs:
            inputs["plan"] = planned["plan"]
        if step == "measure":
            for shard in json.loads(planned["shards"]):
                given = Inputs(github_token="-", **inputs | {"shard": shard})
                assert given.plan.commit == planned["commit"]
            stage.upload(run, planned["commit"], [measured])
        else:
            outputs = stage.step(step, run, key, event, permissions=job["permissions"], **inputs)
            if key == "plan":
                if not outputs:
                    break
                planned = {output: outputs[output] for output in job["outputs"]}
    run |= {"status": "completed", "conclusion": "success"}
    return run


def test_they_cannot_skip_so_they_measure_whatever_when_says(stage, hub):
    stage.advance_main(files={".github/accuracy.yml": CONFIG + "when: {paths: [src]}\n"})
    number = stage.open_pull(files={"README.md": ""})
    event = {"action": "opened", "pull_request": hub.pull(number)}
    run = play(stage, "accuracy.yml", "pull_request", event, number, suite(rounding()))
    hub.upload(run["id"], "accuracy-skipped-attempt-1", b"")
    play(stage, "accuracy-report.yml", "workflow_run", {"workflow_run": run})
    assert stage.seen(number)[0] == "failure"


def test_their_tracking_issue_names_a_commit_that_needs_no_search(stage, hub):
    play(stage, "accuracy-baseline.yml", "push", {}, measured=suite())
    commit = hub.push("main", message="Fuse more")
    play(stage, "accuracy-baseline.yml", "push", {}, measured=suite(rounding()))
    (issue,) = hub.issues.values()
    assert f"/commit/{commit})**: Fuse more" in issue["body"]


def test_they_record_report_rerun_and_bump(stage, hub):
    def say(body, measured=None):
        comment = hub.add_comment(number, "maintainer", body)
        event = {"action": "created", "issue": hub.issues[number], "comment": comment}
        play(stage, "accuracy-command.yml", "issue_comment", event, measured=measured)

    play(stage, "accuracy-baseline.yml", "push", {}, measured=suite())
    number = stage.open_pull()
    event = {"pull_request": hub.pull(number)}
    run = play(stage, "accuracy.yml", "pull_request", event, number, suite(rounding()))
    play(stage, "accuracy-report.yml", "workflow_run", {"workflow_run": run})
    state, comment = stage.seen(number)
    assert (state, "1 new failure" in comment) == ("failure", True)

    say("@bot rerun accuracy dpn107", results(passing()))
    assert "| 1/2 |" in stage.seen(number)[1]
    say("@bot bisect accuracy dpn107")
    assert "init --force" in hub.said_by_bot(number, "reply")[0]
    say("@bot bump tolerance dpn107")
    assert b"tolerance: 0.005" in hub.read("change", ".github/accuracy.yml")
