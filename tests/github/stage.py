"""Plays the shipped workflows against the fake GitHub, with made-up figures in place of a GPU."""

import json
import re
import uuid
from functools import cache
from pathlib import Path
from unittest import mock

import yaml

from accuracy_bot.github.client.artifacts import artifact_name, matrix_file, probe_name
from accuracy_bot.github.steps.dispatch import run_step
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.files import shipped
from accuracy_bot.records.results_file import load_results, serialise
from tests.builders import passing, results
from tests.github.expressions import evaluate
from tests.github.fake.hub import BOT, NAME, archive

MODELS = ("dpn107", "resnet18")
CONFIG = "# The suite.\nmodels: [dpn107, resnet18]\nprofiles:\n  infer: {}\n"


@cache
def workflow(name):
    return yaml.safe_load((shipped("workflows") / name).read_text())


def suite(*attempts, **fields):
    """A full run, in which every model that is not given passes."""
    given = {a.case.model for a in attempts} | {case.model for case in fields.get("missing", ())}
    rest = [passing(model) for model in MODELS if model not in given]
    return results(*attempts, *rest, scope="suite", **fields)


def zipped(part, commit, finished=True, targets=1):
    text = "".join(serialise(part.model_copy(update={"commit": commit})))
    files = {"results.json": text, matrix_file("measure", targets, 1): ""}
    return archive(files | ({"finished": ""} if finished else {}))


class Stage:
    def __init__(self, hub, folder):
        self.hub, self.folder = hub, folder
        self.summary, self.run = "", None

    def environment(self, run, job, event, permissions=None, login=BOT, **inputs):
        """A job's environment. Its token has the permissions that the shipped workflow gives it."""
        name = run["path"].rpartition("/")[2]
        token = self.hub.token(permissions or workflow(name)["jobs"][job]["permissions"], login)
        temporary = self.folder / uuid.uuid4().hex
        temporary.mkdir(parents=True)
        files = {name: temporary / name for name in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")}
        for name, path in files.items():
            path.write_text(json.dumps(event) if name == "EVENT_PATH" else "")
        variables = {
            "API_URL": self.hub.api_url,
            "SERVER_URL": self.hub.url,
            "REPOSITORY": NAME,
            "EVENT_NAME": run["event"],
            "RUN_ID": run["id"],
            "RUN_ATTEMPT": run["run_attempt"],
            "JOB": job,
            "SHA": run["head_sha"],
            "REF": f"refs/heads/{run['head_branch']}",
        }
        inputs["github_token"] = token
        return {
            "RUNNER_TEMP": str(temporary),
            **{f"GITHUB_{name}": str(value) for name, value in (variables | files).items()},
            **{f"ACCURACY_INPUT_{name.upper()}": str(value) for name, value in inputs.items()},
        }

    def step(self, step, run, job, event, variables=None, **options):
        """Run a step of the Action, and return its outputs."""
        environment = self.environment(run, job, event, **options) | (variables or {})
        try:
            run_step(step, environment)
        finally:
            self.summary = Path(environment["GITHUB_STEP_SUMMARY"]).read_text()
            written = Path(environment["GITHUB_OUTPUT"]).read_text()
            found = re.findall(r"(\w+)<<(\w+)\n(.*?)\n\2\n", written, re.DOTALL)
            self.outputs = {name: value for name, _, value in found}
        return self.outputs

    def upload(self, run, commit, parts, attempt=None):
        """A part is `Results`, or the bytes of an archive."""
        attempt = attempt or run["run_attempt"]
        for index, part in enumerate(parts):
            content = part if isinstance(part, bytes) else zipped(part, commit)
            self.hub.upload(run["id"], artifact_name(f"measure-{index}", attempt), content)

    def upload_folder(self, run, outputs):
        """The last step of the Action."""
        if "artifact" in outputs:
            files = {
                p.name: p.read_bytes() for p in Path(outputs["folder"]).iterdir() if p.is_file()
            }
            self.hub.upload(run["id"], outputs["artifact"], archive(files))

    def probe(self, run, event, planned, measure, **inputs):
        """The `probe` jobs. Gives the commits that they tried. `measure` may give nothing."""
        built = []
        for _ in json.loads(planned.get("shards", "[]")):
            picked = self.step("pick", run, "probe", event, plan=planned["plan"], **inputs)
            self.upload_folder(run, picked)
            if commit := picked.get("commit"):
                built.append(commit)
                if part := measure(commit):
                    name = probe_name("probed", commit, inputs.get("target"), run["run_attempt"])
                    content = part if isinstance(part, bytes) else zipped(part, commit)
                    self.hub.upload(run["id"], name, content)
        return built

    def given(self, plan, **inputs):
        """The baseline that the `measure` step gives to the command, which is not started."""
        run = self.hub.start_run("accuracy-command.yml", "issue_comment")
        with mock.patch("accuracy_bot.github.steps.measure._run") as started:
            self.step("measure", run, "measure", {}, plan=plan, **inputs)
        words = started.call_args.args[2]
        return load_results(Path(words[words.index("--baseline") + 1]))

    def trace(self, run, event, plan, measure):
        traced = self.step("trace", run, "trace", event, plan=plan)
        return self.probe(run, event, traced, measure)

    def record(self, *parts, commit=None, branch="main", **options):
        run = self.hub.start_run("accuracy-baseline.yml", "push", branch=branch)
        run["head_sha"] = commit or run["head_sha"]
        self.upload(run, run["head_sha"], parts)
        self.step("baseline", run, "record", {}, **options)
        self.run = run
        return run["head_sha"]

    def advance_main(self, *attempts, files=None, **options):
        """A new commit on main, with its baseline."""
        self.hub.push("main", files)
        return self.record(suite(*attempts), **options)

    def open_pull(self, branch="change", files=None):
        self.hub.push(branch, files)
        return self.hub.open_pull(branch)

    def head(self, number):
        return self.hub.pull(number)["head"]["sha"]

    def plan(self, number, action, **fields):
        """The first job of a pull request's run. Gives the run, and whether a GPU job follows."""
        run = self.hub.start_run("accuracy.yml", "pull_request", number)
        event = {"action": action, "pull_request": self.hub.pull(number), **fields}
        return run, self.plan_run(run, event)

    def plan_run(self, run, event):
        jobs = workflow("accuracy.yml")["jobs"]
        assert evaluate(jobs["plan"]["if"], github={"event": event})
        outputs = self.step("plan", run, "plan", event)
        self.upload_folder(run, outputs)
        passed_on = {name: outputs.get(name, "") for name in jobs["plan"]["outputs"]}
        return evaluate(jobs["measure"]["if"], needs={"plan": {"outputs": passed_on}})

    def happen(self, number, action, *parts, **fields):
        """An event's run and its report. Says whether a GPU job ran, which gives `parts`."""
        run, takes_gpu = self.plan(number, action, **fields)
        self.report(self.end(run, *parts * takes_gpu))
        return takes_gpu

    def measure(self, number, *parts, conclusion="success"):
        run = self.hub.start_run("accuracy.yml", "pull_request", number)
        return self.end(run, *parts, conclusion=conclusion)

    def end(self, run, *parts, conclusion="success"):
        self.upload(run, run["head_sha"], parts)
        run |= {"status": "completed", "conclusion": conclusion}
        return run

    def report(self, measured, action="completed", **options):
        run = self.hub.start_run("accuracy-report.yml", "workflow_run")
        event = {"action": action, "workflow_run": measured}
        return self.step("report", run, "report", event, **options)

    def check(self, number, *parts, conclusion="success"):
        """Measure a pull request and report on it."""
        self.report(self.measure(number, *parts, conclusion=conclusion))
        return self.seen(number)

    def say(self, number, body, login="maintainer", **options):
        return self.hear(number, self.hub.add_comment(number, login, body), **options)

    def hear(self, number, comment, action="created", **options):
        """The first job of the command workflow."""
        run = self.hub.start_run("accuracy-command.yml", "issue_comment")
        event = {"action": action, "issue": self.hub.issues[number], "comment": comment}
        return Said(self, run, event, self.step("command", run, "plan", event, **options))

    def seen(self, number):
        """The head's status, and our one report without Markdown's escapes."""
        (comment,) = self.hub.said_by_bot(number, "report")
        return self.hub.states(self.head(number))[-1], plain(comment)


class Said:
    def __init__(self, stage, run, event, outputs):
        self.stage, self.run, self.event, self.outputs = stage, run, event, outputs
        self.plan = json.loads(outputs["plan"]) if outputs else None

    @property
    def reply(self):
        kind = f"reply-{self.event['comment']['id']}"
        (reply,) = self.stage.hub.said_by_bot(self.event["issue"]["number"], kind)
        return plain(reply)

    def upload(self, *parts):
        self.stage.upload(self.run, self.plan["commit"], parts)

    def finish(self, *parts, conclusion="success"):
        """The other two jobs."""
        self.upload(*parts)
        self.stage.step("report", self.run, "report", self.event, plan=self.outputs["plan"])
        self.run |= {"status": "completed", "conclusion": conclusion}


def plain(markdown):
    return re.sub(r"\\(?=[^\w\s]|_)|\u200b", "", markdown)


def start(hub, folder):
    hub.push("main", {CONFIG_PATH: CONFIG, ".github/workflows/accuracy.yml": "name: Accuracy\n"})
    return Stage(hub, folder)
