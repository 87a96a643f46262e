"""The shipped workflows and action.yml, linted and read."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from accuracy_bot.cli.github import Step
from accuracy_bot.github.client.job import INPUT_PREFIX, Inputs
from accuracy_bot.github.steps.dispatch import STEPS
from accuracy_bot.init import SETUP_PATH, SHIPPED_ACTION, Choices, initialise
from accuracy_bot.records.config import CONFIG_PATH
from tests import needs
from tests.command import ROOT
from tests.github.expressions import evaluate, interpolate
from tests.github.stage import workflow

SHIPPED = sorted((ROOT / "workflows").glob("*.yml"))
ACTIONS = [ROOT / "action.yml", ROOT / "workflows/setup/action.yml"]
ACTION = yaml.safe_load(ACTIONS[0].read_text())
JOBS = [(path.name, job) for path in SHIPPED for job in workflow(path.name)["jobs"].values()]


def run(*command, **options):
    folders = [needs.TOOLS / "conda/bin", Path(sys.executable).parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def files(tmp_path):
    """The workflows as shipped, and as `init` fills them in."""
    labels = ["self-hosted", "gpu", "Linux"]
    choices = Choices("acme/bot@" + "a" * 40, labels, "release/2.1", 8, ["lts", "*-stable"])
    initialise(tmp_path, choices, "", force=False)
    files = [*SHIPPED, *sorted(tmp_path.glob(".github/workflows/*.yml"))]
    assert len(files) == 8
    return files


def test_zizmor_and_the_schemas_accept_the_files(files, tmp_path):
    run("zizmor", "--offline", "--strict-collection", *files, *ACTIONS, tmp_path / SETUP_PATH)
    run("check-jsonschema", "--builtin-schema", "vendor.github-workflows", *files)
    run("check-jsonschema", "--builtin-schema", "vendor.github-actions", *ACTIONS)


def test_actionlint_and_shellcheck_accept_the_files(files, tmp_path):
    actionlint, shellcheck = needs.linter("actionlint"), needs.linter("shellcheck")
    labels = tmp_path / "actionlint.yml"
    labels.write_text("self-hosted-runner: {labels: [gpu]}")
    # actionlint 1.7.12 is older than these two keys. The schema checks them.
    newer = 'unexpected key "(queue|cache-mode)"'
    run(actionlint, "-config-file", labels, "-ignore", newer, *files)
    for path in ACTIONS:
        for step in yaml.safe_load(path.read_text())["runs"]["steps"]:
            run(shellcheck, "--shell=bash", "-", input=step.get("run", ""))


def test_no_self_hosted_job_can_write_or_holds_a_secret():
    own = [(name, job) for name, job in JOBS if job["runs-on"] != "ubuntu-latest"]
    assert len(own) == 6
    for name, job in own:
        assert job["runs-on"] == ["self-hosted", "gpu"]
        *picks, checkout, setup, _ = job["steps"]
        assert job["permissions"] == {"contents": "read"} | ({"actions": "read"} if picks else {})
        assert "environment" not in job
        source = "steps.pick" if picks else "needs.plan"
        assert checkout["with"] == {
            "ref": f"${{{{ {source}.outputs.commit }}}}",
            "persist-credentials": False,
        }
        assert f"{setup['uses']}/action.yml" == f"./{SETUP_PATH}"
        assert workflow(name)["permissions"] == {}
    for path in (*SHIPPED, *ACTIONS):
        assert "secrets" not in json.dumps(yaml.safe_load(path.read_text()))
    for name in ("measure", "probe"):
        assert workflow("accuracy-command.yml")["jobs"][name]["cache-mode"] == "none"


def test_probes_take_turns_and_one_that_fails_does_not_fail_the_run():
    for name in ("accuracy.yml", "accuracy-command.yml", "accuracy-baseline.yml"):
        job = workflow(name)["jobs"]["probe"]
        assert (job["strategy"]["max-parallel"], job["strategy"]["fail-fast"]) == (1, False)
        assert job["continue-on-error"]
        assert {step["if"] for step in job["steps"][1:]} == {"steps.pick.outputs.plan != ''"}


def test_a_job_that_can_write_runs_nothing_but_the_action():
    writers = [(name, job) for name, job in JOBS if "write" in job["permissions"].values()]
    assert len(writers) == 5
    for name, job in writers:
        assert name != "accuracy.yml"
        assert [step.get("uses") for step in job["steps"]] == [SHIPPED_ACTION]


def test_triggers_and_queues_fit_together():
    # YAML 1.1 reads the key `on` as true.
    report, command = workflow("accuracy-report.yml"), workflow("accuracy-command.yml")
    trigger = {
        "workflows": [workflow("accuracy.yml")["name"]],
        "types": ["requested", "in_progress", "completed"],
    }
    assert report[True] == {"workflow_run": trigger}
    assert command[True] == {"issue_comment": {"types": ["created"]}}
    assert "concurrency" not in command | command["jobs"]["plan"]
    assert command["jobs"]["report"]["if"].startswith("always()")
    for each in (report, command):
        queue = each["jobs"]["report"]["concurrency"]
        assert queue["queue"] == "max"
        assert queue["group"].startswith("accuracy-report-${{")


@pytest.mark.parametrize(
    ("event", "plans", "stops_the_run"),
    [
        ({"action": "opened"}, True, True),
        ({"action": "synchronize"}, True, True),
        ({"action": "reopened"}, True, True),
        ({"action": "closed"}, False, True),
        ({"action": "closed", "pull_request": {"number": 7, "merged": True}}, False, False),
        ({"action": "labeled"}, True, False),
        ({"action": "ready_for_review"}, True, False),
        ({"action": "edited", "changes": {"title": {"from": "A"}}}, False, False),
        ({"action": "edited", "changes": {"base": {"ref": {"from": "a"}}}}, True, False),
    ],
)
def test_what_each_activity_starts_and_stops(event, plans, stops_the_run):
    accuracy = workflow("accuracy.yml")
    github = {"event": {"pull_request": {"number": 7}} | event, "run_id": 99}
    assert event["action"] in accuracy[True]["pull_request"]["types"]
    assert bool(evaluate(accuracy["jobs"]["plan"]["if"], github=github)) == plans
    group = interpolate(accuracy["concurrency"]["group"], github=github)
    assert group == ("accuracy-7" if stops_the_run else "accuracy-run-99")
    assert accuracy["concurrency"]["cancel-in-progress"]


@pytest.mark.parametrize(
    ("event", "action", "attempt", "reports"),
    [
        ("pull_request", "requested", 1, True),
        ("pull_request", "in_progress", 1, False),
        ("pull_request", "in_progress", 2, True),
        ("merge_group", "completed", 1, True),
        ("push", "completed", 1, False),
    ],
)
def test_which_runs_start_the_report(event, action, attempt, reports):
    assert (event in workflow("accuracy.yml")[True]) == (event != "push")
    github = {"event": {"action": action, "workflow_run": {"event": event, "run_attempt": attempt}}}
    condition = workflow("accuracy-report.yml")["jobs"]["report"]["if"]
    assert evaluate(condition, github=github) == reports


def test_only_a_comment_that_may_be_a_command_starts_a_job(tmp_path):
    def starts(body):
        comment = {"body": body, "user": {"type": "User"}}
        event = {"issue": {"pull_request": {"url": ""}}, "comment": comment}
        return evaluate(command["jobs"]["plan"]["if"], github={"event": event})

    (tmp_path / CONFIG_PATH).parent.mkdir()
    (tmp_path / CONFIG_PATH).write_text("mention: /check\n")
    initialise(tmp_path, Choices("acme/bot@v1", ["gpu"], "main", 1), "", force=False)
    command = yaml.safe_load((tmp_path / ".github/workflows/accuracy-command.yml").read_text())
    assert not any(map(starts, ["Thanks @someone", "The accuracy needs help", "@bot help"]))
    assert all(map(starts, ["Odd.\n/CHECK help", "/check re-run a", "@newer bump tolerance a"]))


def test_the_workflows_the_action_and_the_program_agree():
    assert [step.value for step in Step] == list(STEPS)
    passed = ACTION["runs"]["steps"][1]["env"]
    for name, field in Inputs.model_fields.items():
        assert passed[INPUT_PREFIX + name.upper()] == f"${{{{ inputs.{name.replace('_', '-')} }}}}"
        if isinstance(field.default, str | int):
            assert ACTION["inputs"][name.replace("_", "-")]["default"] == str(field.default)
    assert passed["ACCURACY_MATRIX_JOBS"] == "${{ strategy.job-total }}"
    assert len(passed) - 1 == len(ACTION["inputs"])
    for _, job in JOBS:
        for step in job["steps"]:
            assert step["uses"] != SHIPPED_ACTION or set(step["with"]) <= set(ACTION["inputs"])
        assert set(job.get("outputs", {})) <= set(ACTION["outputs"])


def test_the_docs_describe_each_step_input_and_output():
    rows = re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs/action.md").read_text(), re.MULTILINE)
    assert rows == [*STEPS, *ACTION["inputs"], *ACTION["outputs"]]
