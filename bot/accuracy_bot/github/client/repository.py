"""Pull requests, commits and files."""

import base64
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from accuracy_bot.github.client.api import PAGE_SIZE, Api
from accuracy_bot.github.client.objects import Commit, Pull, Repo, Run
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, check_size
from accuracy_bot.records.server_errors import ApiError, Refusal
from accuracy_bot.store.store import Entry

MAX_FILE_BYTES = 1 * MIB
ANCESTOR_CHECKS = 3
# GitHub lists no more of a comparison's files.
MAX_CHANGED_FILES = 300
# Listing them takes a request for each hundred.
MAX_COMMITS_BETWEEN = 1000


class Repository:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._comparisons: dict[tuple[str, str], Any] = {}
        self._commits: dict[str, Any] = {}

    @cached_property
    def _details(self) -> Any:
        return self._api.get("")

    @property
    def default_branch(self) -> str:
        return str(self._details["default_branch"])

    def tip(self, branch: str) -> str:
        return str(self._api.get(f"git/ref/heads/{quote(branch)}")["object"]["sha"])

    def pull(self, number: int) -> Pull:
        return Pull.model_validate(self._api.get(f"pulls/{number}"))

    def pulls_from(self, source: Repo, branch: str, state: str = "open") -> list[Pull]:
        head = f"{source.full_name.partition('/')[0]}:{branch}"
        pulls = map(Pull.model_validate, self._api.pages("pulls", state=state, head=head))
        return [pull for pull in pulls if pull.head.repo == source and pull.head.ref == branch]

    def open_pull(self, branch: str) -> Pull | None:
        return next(iter(self.pulls_from(Repo.model_validate(self._details), branch)), None)

    def create_pull(self, branch: str, title: str, body: str) -> None:
        fields = {"head": branch, "base": self.default_branch, "title": title, "body": body}
        self._api.create("pulls", lambda: self.open_pull(branch), **fields)

    def edit_pull(self, number: int, **fields: str) -> None:
        self._api.write("PATCH", f"pulls/{number}", **fields)

    def run(self, run_id: int, attempt: int | None = None) -> Run | None:
        """A run as it is now, or as one of its attempts ended."""
        found = self._api.find(f"actions/runs/{run_id}" + (f"/attempts/{attempt}" * bool(attempt)))
        return Run.model_validate(found) if found else None

    def runs_of(self, pull: Pull, workflow: str) -> list[Run]:
        """The runs of a workflow on a pull request's head."""
        runs = self.find_runs(workflow, event=pull.event, head_sha=pull.head.sha)
        return [run for run in runs if run.head_repository == pull.head.repo]

    def find_runs(self, workflow: str, **filters: str) -> Iterator[Run]:
        """Newest first, from a search index that can lag or leave a run out."""
        path = f"actions/workflows/{quote(workflow)}/runs"
        try:
            yield from map(Run.model_validate, self._api.pages(path, "workflow_runs", **filters))
        except ApiError as error:
            if error.status != 404:
                raise
            raise InputError(
                f"There is no workflow {workflow}. Set the Action's `workflow` input to the file "
                "name of the one that measures pull requests."
            ) from None

    def cancel(self, run_id: int) -> None:
        try:
            self._api.write("POST", f"actions/runs/{run_id}/cancel")
        except ApiError as error:
            # It has ended, or was deleted.
            if error.status not in (404, 409):
                raise

    def can_write(self, login: str) -> bool:
        found = self._api.find(f"collaborators/{quote(login)}/permission")
        return found is not None and found["permission"] in ("admin", "write")

    def read(self, path: str, ref: str | None = None) -> bytes | None:
        """A file at a ref, by default on the default branch. None if there is no such file."""
        found = self._api.find(f"contents/{quote(path)}", **({"ref": ref} if ref else {}))
        if found is None:
            return None
        if not isinstance(found, dict) or found["type"] != "file":
            raise InputError(f"{path}: not a regular file. Replace it with one.")
        check_size(found["size"], MAX_FILE_BYTES, path)
        return base64.b64decode(found["content"])

    def has(self, path: str, ref: str) -> bool:
        return self._api.find(f"contents/{quote(path)}", ref=ref) is not None

    def files_in(self, folder: str) -> list[str]:
        found = self._api.find(f"contents/{quote(folder)}")
        listing = found if isinstance(found, list) else []
        return [each["name"] for each in listing if each["type"] == "file"]

    def merge_base(self, base: str, head: str) -> str | None:
        found = self._compare(base, head)
        return str(found["merge_base_commit"]["sha"]) if found else None

    def changed_files(self, base: str, head: str) -> list[str] | None:
        """Since the merge base, with both names of a renamed file. None if some are unknown."""
        files = (self._compare(base, head) or {}).get("files")
        if files is None or len(files) >= MAX_CHANGED_FILES:
            return None
        keys = ("filename", "previous_filename")
        return [each[key] for each in files for key in keys if each.get(key)]

    def commits_between(self, old: str, new: str) -> list[Commit]:
        """The line of first parents that descend from `old`, oldest first.

        A merged branch counts as one commit: its own may not build, and nobody approved them.
        """
        line, commits = self._line(old, new)
        # After `git pull && git push`, `old` is a second parent, and the line starts before it.
        seen: set[str] = set()
        for place, commit in enumerate(line):
            ahead = [commit]
            while ahead:
                parents = {each.sha for each in ahead.pop().parents} - seen
                if old in parents:
                    return line[place:]
                seen |= parents
                ahead += [commits[each] for each in parents if each in commits]
        return []

    def branch_start(self, base: str, head: str) -> str:
        """A branch that has merged its base began before its merge base."""
        line, _ = self._line(base, head)
        return (line and line[0].first_parent) or base

    def _line(self, old: str, new: str) -> tuple[list[Commit], dict[str, Commit]]:
        """Of what `new` has and `old` lacks: the first parents, and all. Empty if too many."""
        found = self._compare(old, new)
        if not found or found["total_commits"] > MAX_COMMITS_BETWEEN:
            return [], {}
        listed = found["commits"]
        if len(listed) < found["total_commits"]:
            listed = self._api.pages(f"compare/{old}...{new}", "commits")
        commits = {each.sha: each for each in map(Commit.model_validate, listed)}
        line, commit = [], commits.get(new)
        while commit:
            line.append(commit)
            commit = commits.get(commit.first_parent or "")
        return line[::-1], commits

    def pull_of(self, commit: str, subject: str) -> int | None:
        """The number of the pull request that brought a commit to the default branch."""
        try:
            pulls = map(Pull.model_validate, self._api.get(f"commits/{commit}/pulls"))
            merged = [pull.number for pull in pulls if pull.merged_at]
        except Refusal:
            merged = []
        # A bot that lands changes itself, as PyTorch's does, leaves only this.
        named = re.search(r"\(#(\d{1,9})\)$", subject.strip())
        return merged[0] if merged else int(named[1]) if named else None

    def _compare(self, base: str, head: str) -> Any:
        if (base, head) not in self._comparisons:
            path = f"compare/{quote(base)}...{head}"
            self._comparisons[base, head] = self._api.find(path, per_page=1)
        return self._comparisons[base, head]

    def committed(self, commit: str) -> datetime:
        return _date(self._api.get(f"git/commits/{commit}")["committer"]["date"])

    def lineage(self, revision: str, entries: Sequence[Entry]) -> list[Entry]:
        """The recorded commits among a revision and its ancestors, nearest first."""
        if not entries:
            return []
        recent, near = self._recent(revision), self.nearby(revision, entries)
        if len(recent) < PAGE_SIZE:
            return near
        # Past one page, dates give the order, so that a long history costs no more requests.
        horizon = _date(recent[-1]["commit"]["committer"]["date"])
        far = [e for e in entries if e.committed <= horizon and e not in near]
        if near:
            return near + far
        for place, entry in enumerate(far[:ANCESTOR_CHECKS]):
            if self.merge_base(entry.commit, recent[0]["sha"]) == entry.commit:
                return far[place:]
        return []

    def nearby(self, revision: str, entries: Sequence[Entry]) -> list[Entry]:
        """The start of the lineage, which is exact: those among the latest 100 commits."""
        recent = self._recent(revision) if entries else []
        places = {each["sha"]: place for place, each in enumerate(recent)}
        return sorted((e for e in entries if e.commit in places), key=lambda e: places[e.commit])

    def _recent(self, revision: str) -> Any:
        if revision not in self._commits:
            self._commits[revision] = self._api.get("commits", sha=revision, per_page=PAGE_SIZE)
        return self._commits[revision]

    def commit_file(self, parent: str, path: str, content: bytes, message: str) -> str:
        """Make a commit that changes one file. No branch moves."""
        encoded = base64.b64encode(content).decode()
        blob = self._api.write("POST", "git/blobs", content=encoded, encoding="base64")
        tree = self._api.write(
            "POST",
            "git/trees",
            base_tree=self._api.get(f"git/commits/{parent}")["tree"]["sha"],
            tree=[{"path": path, "mode": "100644", "type": "blob", "sha": blob["sha"]}],
        )
        made = self._api.write(
            "POST", "git/commits", message=message, tree=tree["sha"], parents=[parent]
        )
        return str(made["sha"])

    def advance(self, branch: str, commit: str) -> None:
        """Move a branch forward. GitHub refuses if someone else has pushed to it meanwhile."""
        self._api.write("PATCH", f"git/refs/heads/{quote(branch)}", sha=commit, force=False)

    def reset(self, branch: str, commit: str) -> None:
        """Create a branch of our own, or move it anywhere."""

        def look() -> object:
            return self._api.find(f"git/ref/heads/{quote(branch)}")

        if look():
            self._api.write("PATCH", f"git/refs/heads/{quote(branch)}", sha=commit, force=True)
        else:
            self._api.create("git/refs", look, ref=f"refs/heads/{branch}", sha=commit)


def _date(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
