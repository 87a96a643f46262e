"""The state of a fake GitHub: one repository, its forks, and a real git repository under them."""

import io
import itertools
import os
import subprocess
import time
import zipfile
from dataclasses import dataclass, field
from datetime import datetime, timezone

NAME = "acme/compiler"
BOT = "github-actions[bot]"
REPO = {"id": 1, "full_name": NAME}
FORK = {"id": 2, "full_name": "outsider/compiler"}


_READS = ("rev-parse", "cat-file", "ls-tree", "merge-base", "log", "show", "diff")


class Refused(Exception):
    def __init__(self, status, message, **headers):
        self.status, self.message, self.headers = status, message, headers


@dataclass
class Token:
    permissions: dict
    login: str = BOT


@dataclass
class Fault:
    """Fails the next requests that match, before or after they take effect. Status 0 hangs up."""

    verb: str
    part: str
    status: int = 502
    times: int = 1
    after: bool = False
    message: str = "Bad Gateway"
    headers: dict = field(default_factory=dict)


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return buffer.getvalue()


class Hub:
    def __init__(self, folder):
        self.folder = folder
        self.git_dir = folder / f"{NAME}.git"
        self.git_dir.mkdir(parents=True)
        self.ids = itertools.count(1000)
        self.numbers = itertools.count(1)
        self.clock = int(time.time()) - 6 * 3600 - 1800
        self.tokens, self.roles = {}, {"maintainer": "write", "owner": "admin"}
        self.issues, self.pulls, self.runs, self.artifacts = {}, {}, {}, {}
        self.comments, self.statuses, self.reactions = [], [], []
        self.faults, self.hooks, self.protected = [], [], set()
        # Each API request as (verb, path), and each exchange in full for validation.
        self.requests, self.exchanges, self.errors = [], [], []
        # What git downloaded and pushed, and the most that one push may hold.
        self.git_bytes, self.pushed_bytes, self.max_push_bytes = 0, 0, 2 * 10**9
        self.has_issues = True
        # What the search index says of a run, where that is behind. None leaves the run out.
        self.index = {}
        # How each earlier attempt of a run ended, and a closed pull request's last state.
        self.attempts, self.frozen = {}, {}
        # Starting git is most of what a request costs, so its answers last until something changes.
        self.answers = {}
        self.git("init", "--quiet", "--bare", "--initial-branch=main", "--template=")
        with (self.git_dir / "config").open("a") as config:
            config.write("[uploadpack]\nallowFilter = true\nallowAnySHA1InWant = true\n")
            config.write("[receive]\nautogc = false\n[http]\nreceivepack = true\n")

    def now(self):
        self.clock += 1
        return f"{datetime.fromtimestamp(self.clock, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"

    def git(self, *arguments, given=b"", raw=False):
        """What git prints, or None if it fails."""
        if arguments[0] not in _READS:
            self.answers.clear()
            return self._git(arguments, given, raw)
        answers = self.answers
        if (arguments, raw) not in answers:
            answers[arguments, raw] = self._git(arguments, given, raw)
        return answers[arguments, raw]

    def _git(self, arguments, given, raw):
        who = {"NAME": "Test", "EMAIL": "test@invalid", "DATE": f"{self.clock} +0000"}
        environment = {f"GIT_{r}_{k}": v for r in ("AUTHOR", "COMMITTER") for k, v in who.items()}
        environment |= {"PATH": os.environ["PATH"], "GIT_DIR": str(self.git_dir)}
        done = subprocess.run(
            ["git", *arguments], input=given, env=environment, capture_output=True
        )
        if done.returncode:
            return None
        return done.stdout if raw else done.stdout.decode().strip()

    def tip(self, ref):
        return self.git("rev-parse", "--verify", "--quiet", ref)

    def read(self, ref, path):
        return self.git("cat-file", "blob", f"{ref}:{path}", raw=True)

    def tree(self, base, blobs):
        self.git("read-tree", base or "--empty")
        entries = {
            path: f"100644 {blob}" if blob else f"0 {'0' * 40}" for path, blob in blobs.items()
        }
        lines = "".join(f"{entry}\t{path}\n" for path, entry in entries.items())
        self.git("update-index", "--index-info", given=lines.encode())
        return self.git("write-tree")

    def push(self, branch, files=None, start="main", message="Change"):
        """Commit files, or with None delete them. A fork's branch is written as OWNER:BRANCH."""
        self.now()
        ref = self.ref_of(branch)
        parent = self.tip(ref) or self.tip(start)
        stored = {content: self._blob(content) for content in set((files or {}).values())}
        blobs = {path: stored[content] for path, content in (files or {}).items()}
        tree = self.tree(parent, blobs) if blobs or not parent else f"{parent}^{{tree}}"
        commit = self.git("commit-tree", tree, *(["-p", parent] if parent else []), "-m", message)
        self.git("update-ref", ref, commit)
        return commit

    def _blob(self, content):
        if content is None:
            return None
        given = content if isinstance(content, bytes) else content.encode()
        return self.git("hash-object", "-w", "--stdin", given=given)

    @staticmethod
    def ref_of(branch):
        return f"refs/forks/{branch.replace(':', '/')}" if ":" in branch else f"refs/heads/{branch}"

    def open_issue(self, login, title, body):
        number = next(self.numbers)
        fields = {"number": number, "title": title, "body": body, "user": user(login)}
        self.issues[number] = fields | {"state": "open"}
        return number

    def open_pull(self, branch, base="main", login="contributor", title="Change", body=""):
        number = self.open_issue(login, title, body)
        self.issues[number]["pull_request"] = {"url": None}
        self.issues[number] |= {"draft": False, "labels": []}
        self.pulls[number] = (branch, base)
        return number

    def pull(self, number):
        branch, base = self.pulls[number]
        head = {"ref": branch.rpartition(":")[2], "sha": self.tip(self.ref_of(branch))}
        keys = ("number", "state", "title", "body", "draft", "labels")
        return {
            **{key: self.issues[number][key] for key in keys},
            "head": head | {"repo": FORK if ":" in branch else REPO},
            "base": {"ref": base, "sha": self.tip(base), "repo": REPO},
        } | self.frozen.get(number, {})

    def close(self, number, merge=False):
        self.frozen[number] = {key: self.pull(number)[key] for key in ("head", "base")}
        self.issues[number]["state"] = "closed"
        if merge:
            commit = self._merged(number)
            self.frozen[number] |= {"merged_at": self.now(), "merge_commit_sha": commit}
            self.git("update-ref", f"refs/heads/{self.pulls[number][1]}", commit)

    def enqueue(self, number, behind=None):
        """Put a pull request in the merge queue, and return the event's `merge_group`."""
        base = self.pulls[number][1]
        parent = behind["head_sha"] if behind else self.tip(base)
        ref, commit = (
            f"refs/heads/gh-readonly-queue/{base}/pr-{number}-{parent}",
            self._merged(number, parent),
        )
        self.git("update-ref", ref, commit)
        base_ref = f"refs/heads/{base}"
        return {"head_sha": commit, "head_ref": ref, "base_sha": parent, "base_ref": base_ref}

    def _merged(self, number, parent=None):
        self.now()
        head, parent = self.pull(number)["head"]["sha"], parent or self.tip(self.pulls[number][1])
        changed = self.git("diff", "--name-only", f"{parent}...{head}").splitlines()
        tree = self.tree(parent, {path: self.tip(f"{head}:{path}") for path in changed})
        return self.git("commit-tree", tree, "-p", parent, "-p", head, "-m", "Merge")

    def add_comment(self, number, login, body):
        comment = {"id": next(self.ids), "body": body, "user": user(login)}
        self.comments.append((number, comment | {"created_at": self.now()}))
        return self.comments[-1][1]

    def start_run(self, workflow, event, number=None, branch="main"):
        head = {"ref": branch, "sha": self.tip(branch), "repo": REPO}
        head = self.pull(number)["head"] if event == "pull_request" else head
        run = {
            "id": next(self.ids),
            "path": f".github/workflows/{workflow}",
            "event": event,
            "status": "in_progress",
            "conclusion": None,
            "head_sha": head["sha"],
            "head_branch": head["ref"],
            "head_repository": head["repo"],
            "run_attempt": 1,
            **dict.fromkeys(["created_at", "run_started_at"], self.now()),
        }
        self.runs[run["id"]] = run
        return run

    def restart(self, run, all_jobs=True):
        """Press "Re-run all jobs", which deletes the run's artifacts, or "Re-run failed jobs"."""
        self.attempts[run["id"], run["run_attempt"]] = dict(run)
        run |= {"status": "in_progress", "conclusion": None, "run_started_at": self.now()}
        run["run_attempt"] += 1
        if all_jobs:
            self._drop_artifacts(lambda owner, _: owner == run["id"])

    def delete_run(self, run_id):
        del self.runs[run_id]
        self._drop_artifacts(lambda owner, _: owner == run_id)

    def expire(self, until=None, kinds=("artifacts", "statuses", "runs")):
        """What was made up to a time, by default now, goes without a trace.

        A run's checks go with it. Comments stay.
        """
        until = until or self.now()
        if "artifacts" in kinds:
            self._drop_artifacts(lambda _, artifact: artifact["created_at"] <= until)
        if "statuses" in kinds:
            self.statuses[:] = [each for each in self.statuses if each[1]["created_at"] > until]
        for run in list(self.runs.values()) if "runs" in kinds else []:
            if run["status"] == "completed" and run["run_started_at"] <= until:
                self.delete_run(run["id"])

    def _drop_artifacts(self, is_gone):
        for key, (owner, artifact, _) in list(self.artifacts.items()):
            if is_gone(owner, artifact):
                del self.artifacts[key]

    def upload(self, run_id, name, content):
        if any((run_id, name) == (run, each["name"]) for run, each, _ in self.artifacts.values()):
            raise Refused(409, "An artifact with this name already exists in the run")
        fields = {"name": name, "size_in_bytes": len(content), "expired": False}
        artifact = {"id": next(self.ids), **fields, "created_at": self.now()}
        self.artifacts[artifact["id"]] = (run_id, artifact, content)
        return artifact

    def token(self, permissions, login=BOT):
        secret = f"token-{next(self.ids)}"
        self.tokens[secret] = Token(permissions, login)
        return secret

    def said_by_bot(self, number, kind=""):
        return [
            comment["body"]
            for issue, comment in self.comments
            if issue == number and comment["user"]["login"] == BOT
            if comment["body"].startswith(f"<!-- accuracy-bot:{kind}")
        ]

    def states(self, commit):
        return [status["state"] for sha, status in self.statuses if sha == commit]
