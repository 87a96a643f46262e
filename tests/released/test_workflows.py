"""The workflows that each release's `init` wrote, against today's Action."""

import json
import re
from pathlib import Path

import pytest
import yaml

from accuracy_bot.github.client.artifacts import probe_name
from accuracy_bot.github.client.job import INPUT_PREFIX, Inputs
from tests.builders import crashed, results, rounding
from tests.command import ROOT
from tests.github.expressions import evaluate, interpolate
from tests.github.stage import CONFIG, plain, suite, zipped

FIRST, SECOND = "d6c5e4c", "fa2e4e0"
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def jobs_of(release, name):
    text = (Path(__file__).parent / release / "workflows" / name).read_text()
    return yaml.safe_load(text)["jobs"]


def our_steps(job):
    return [each for each in job["steps"] if each["uses"].startswith("acme/accuracy-bot@")]


@pytest.mark.parametrize("release", [FIRST, SECOND])
@pytest.mark.parametrize("name", ["", "-baseline", "-command", "-report"])
def test_they_use_only_what_the_action_has_and_give_all_that_it_needs(release, name):
    required = {key for key, each in ACTION["inputs"].items() if each.get("required")}
    passed_on = ACTION["runs"]["steps"][1]["env"]
    for job in jobs_of(release, f"accuracy{name}.yml").values():
        assert our_steps(job)
        for inputs in (set(step["with"]) for step in our_steps(job)):
            assert required <= inputs <= set(ACTION["inputs"])
            assert {INPUT_PREFIX + key.upper() for key in inputs - {"step"}} <= set(passed_on)
        outputs = re.findall(r"steps\.\w+\.outputs\.(\w+)", json.dumps(job))
        assert set(outputs) <= set(ACTION["outputs"])


class Player:
    """Runs each job under its own conditions, inputs and permissions.

    `measure` stands in for the GPU: it gives the results for a commit.
    """

    def __init__(self, stage, release):
        self.stage, self.release = stage, release

    def play(self, name, event_name, event, measure=None, number=None):
        run, needs = self.stage.hub.start_run(name, event_name, number), {}
        for key, job in jobs_of(self.release, name).items():
            known = {"github": {"event": event}, "needs": needs}
            condition = job.get("if", "True").removeprefix("${{").removesuffix("}}")
            is_ready = re.search(r"always\(|cancelled\(", condition) or all(
                needs[each]["result"] == "success" for each in _listed(job.get("needs", []))
            )
            steps = {}
            is_run = is_ready and evaluate(condition, **known)
            for matrix in _matrix(job, known) if is_run else ():
                steps = self._job(run, key, job, event, measure, known | {"matrix": matrix})
            outputs = {n: interpolate(e, steps=steps) for n, e in job.get("outputs", {}).items()}
            needs[key] = {"result": "success" if is_run else "skipped", "outputs": outputs}
        run |= {"status": "completed", "conclusion": "success"}
        return run

    def _job(self, run, key, job, event, measure, known):
        steps = {}
        for step in our_steps(job):
            if not evaluate(step.get("if", "True"), steps=steps):
                continue
            inputs = {n: interpolate(str(e), steps=steps, **known) for n, e in step["with"].items()}
            if (name := inputs.pop("step")) == "measure":
                given = Inputs(github_token="-", **inputs)
                # The first shard is given all the cases.
                if given.shard.startswith("1/"):
                    self._measure(run, given.plan, measure)
                continue
            outputs = self.stage.step(
                name, run, key, event, permissions=job["permissions"], **inputs
            )
            self.stage.upload_folder(run, outputs)
            steps[step.get("id")] = {"outputs": outputs}
        return steps

    def _measure(self, run, plan, measure):
        measured = measure(plan.commit)
        if plan.is_probe:
            name = probe_name("probed", plan.commit, None, run["run_attempt"])
            self.stage.hub.upload(run["id"], name, zipped(measured, plan.commit))
        else:
            self.stage.upload(run, plan.commit, [measured])

    def record(self, measure):
        self.play("accuracy-baseline.yml", "push", {}, measure)

    def check(self, number, measure):
        event = {"action": "opened", "pull_request": self.stage.hub.pull(number)}
        run = self.play("accuracy.yml", "pull_request", event, measure, number)
        self.play(
            "accuracy-report.yml", "workflow_run", {"action": "completed", "workflow_run": run}
        )

    def say(self, number, body, measure=None):
        hub = self.stage.hub
        comment = hub.add_comment(number, "maintainer", body)
        event = {"action": "created", "issue": hub.issues[number], "comment": comment}
        self.play("accuracy-command.yml", "issue_comment", event, measure)
        return plain("".join(hub.said_by_bot(number, f"reply-{comment['id']}")))


def _listed(names):
    return [names] if isinstance(names, str) else names


def _matrix(job, known):
    for key, values in job.get("strategy", {}).get("matrix", {}).items():
        return [{key: each} for each in evaluate(values.strip("${} "), **known)]
    return [{}]


def test_the_first_cannot_skip_so_they_measure_whatever_when_says(stage):
    stage.advance_main(files={".github/accuracy.yml": CONFIG + "when: {paths: [src]}\n"})
    number = stage.open_pull(files={"README.md": ""})
    Player(stage, FIRST).check(number, lambda _: suite(rounding()))
    assert stage.seen(number)[0] == "failure"


def test_the_second_skip_without_a_gpu(stage, hub):
    stage.advance_main(files={".github/accuracy.yml": CONFIG + "when: {paths: [src]}\n"})
    number = stage.open_pull(files={"README.md": ""})
    Player(stage, SECOND).check(number, pytest.fail)
    assert hub.states(stage.head(number))[-1] == "success"


@pytest.mark.parametrize(("release", "unmeasured"), [(FIRST, 0), (SECOND, 2)])
def test_their_tracking_issue_names_the_commit(stage, hub, release, unmeasured):
    player = Player(stage, release)
    player.record(lambda _: suite())
    bad = [hub.push("main", message="Fuse more"), *(hub.push("main") for _ in range(unmeasured))]
    player.record(lambda commit: suite(rounding()) if commit in bad else suite())
    (issue,) = hub.issues.values()
    assert f"/commit/{bad[0]})**: Fuse more" in issue["body"]


@pytest.mark.parametrize("release", [FIRST, SECOND])
def test_they_record_report_bisect_rerun_and_bump(stage, hub, release):
    player = Player(stage, release)
    player.record(lambda _: suite())
    number = stage.open_pull()
    head = stage.head(number)

    def measure(commit):
        return suite(rounding()) if commit == head else suite()

    player.check(number, measure)
    state, comment = stage.seen(number)
    assert (state, "1 new failure" in comment) == ("failure", True)
    reply = player.say(number, "@bot bisect accuracy dpn107", measure)
    assert ("init --force" if release == FIRST else f"/commit/{head}") in reply
    player.say(number, "@bot rerun accuracy resnet18", lambda _: results(crashed("resnet18")))
    assert "boom" in stage.seen(number)[1]
    player.say(number, "@bot bump tolerance dpn107")
    assert b"tolerance: 0.005" in hub.read("change", ".github/accuracy.yml")
