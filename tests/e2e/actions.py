"""Runs a repository's workflows under act, as GitHub Actions would on an event."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.github.fake.hub import NAME
from tests.needs import TOOLS

ROOT = TOOLS.parent
ACTION = "acme/accuracy-bot@" + "a" * 40
STAND_INS = {
    "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1": "checkout",
    "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f": "upload-artifact",
}


class Actions:
    def __init__(self, hub, folder):
        interfaces = [name for _, name in socket.if_nameindex()]
        assert interfaces == ["lo"], "act must have nothing but loopback. Use `make e2e`."
        self.hub, self.folder = hub, folder
        self.action = folder / "action"
        for name in ("bot", "templates", "workflows"):
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, self.action / name, ignore=skipped)
        for name in ("action.yml", "action.lock"):
            shutil.copy(ROOT / name, self.action)
        (folder / "empty").mkdir()

    def on_push(self):
        return self._run("accuracy-baseline.yml", "push", {"ref": "refs/heads/main"})

    def on_pull_request(self, number, action="synchronize", announce=False, **fields):
        event = {"action": action, "pull_request": self.hub.pull(number), **fields}
        run = self.hub.start_run("accuracy.yml", "pull_request", number)
        if announce:
            self._report(run, "requested")
        return self._report(self._play(run, event, f"refs/pull/{number}/merge"), "completed")

    def on_merge_group(self, group):
        branch = group["head_ref"].removeprefix("refs/heads/")
        run = self.hub.start_run("accuracy.yml", "merge_group", branch=branch)
        event = {"action": "checks_requested", "merge_group": group}
        return self._report(self._play(run, event, group["head_ref"]), "completed")

    def jobs(self, run):
        """The names of the jobs that ran."""
        log = (self.folder / f"run-{run['id']}.log").read_text()
        return sorted(re.findall(r"^\[[^/]+/(\w+).*Job succeeded", log, re.MULTILINE))

    def on_comment(self, number, body):
        comment = self.hub.add_comment(number, "maintainer", body)
        event = {"action": "created", "issue": self.hub.issues[number], "comment": comment}
        return self._run("accuracy-command.yml", "issue_comment", event)

    def _report(self, run, action):
        self._run("accuracy-report.yml", "workflow_run", {"action": action, "workflow_run": run})
        return run

    def _run(self, name, event_name, event):
        return self._play(self.hub.start_run(name, event_name), event, "refs/heads/main")

    def _play(self, run, event, ref):
        hub, started = self.hub, time.monotonic()
        name, event_name = run["path"].rpartition("/")[2], run["event"]
        workflow, event_file = self.folder / name, self.folder / "event.json"
        workflow.write_text(self._adapt(hub.read("main", f".github/workflows/{name}")))
        event_file.write_text(json.dumps(event))
        variables = {
            "GITHUB_API_URL": hub.api_url,
            "GITHUB_SERVER_URL": hub.url,
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_RUN_ID": run["id"],
            "GITHUB_REF": ref,
            # act's name for GITHUB_SHA.
            "SHA_REF": hub.tip(ref) or hub.tip("main"),
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": TOOLS / "wheels",
            "XDG_CACHE_HOME": self.folder / "cache",
        }
        stand_ins = {ref: Path(__file__).parent / "stand_ins" / to for ref, to in STAND_INS.items()}
        command = [
            *(TOOLS / "conda/bin/act", event_name, "-W", workflow, "-e", event_file),
            *(f"-P{label}=-self-hosted" for label in ("ubuntu-latest", "self-hosted", "gpu")),
            *("--action-offline-mode", "--pull=false", "--no-cache-server", "--no-skip-checkout"),
            *("--container-daemon-socket=-", "--action-cache-path", self.folder / "act"),
            *("--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"),
            *(
                f"--local-repository={k}={v}"
                for k, v in (stand_ins | {ACTION: self.action}).items()
            ),
            *(f"--env={key}={value}" for key, value in variables.items()),
            *("-s", f"GITHUB_TOKEN={hub.token({'contents': 'read'})}"),
        ]
        environment = {
            # This environment's torch is the one under test.
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "ACT_DISABLE_VERSION_CHECK": "1",
        }
        log = self.folder / f"run-{run['id']}.log"
        with log.open("w") as output:
            done = subprocess.run(
                command, cwd=self.folder / "empty", env=environment, stdout=output, stderr=output
            )
        assert done.returncode == 0, f"{log}:\n{log.read_text()[-6000:]}"
        print(f"{name} on {event_name}: {time.monotonic() - started:.0f} s", flush=True)
        run |= {"status": "completed", "conclusion": "success" if self.jobs(run) else "skipped"}
        return run

    def _adapt(self, text):
        """Drop two keys that act rejects, and enforce `permissions`, which it ignores."""
        # act leaves a skipped job's outputs as their expressions, where GitHub has nothing.
        emptied = r"(needs.\1.result == 'success' && \g<0> || '')"
        workflow = yaml.safe_load(re.sub(r"needs\.(\w+)\.outputs\.\w+", emptied, text.decode()))
        workflow["on"] = workflow.pop(True)
        for job in workflow["jobs"].values():
            job.pop("cache-mode", None)
            job.get("concurrency", {}).pop("queue", None)
            for step in job["steps"]:
                if step["uses"] == ACTION:
                    step["with"]["github-token"] = self.hub.token(job["permissions"])
                    if job["runs-on"] == "ubuntu-latest":
                        step["with"]["python"] = str(TOOLS / "hosted/bin/python")
        return yaml.safe_dump(workflow, sort_keys=False, width=1000)
