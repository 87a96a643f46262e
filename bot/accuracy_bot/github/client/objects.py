"""The parts of GitHub's events and answers that we read."""

import re
from datetime import datetime
from typing import Any

from pydantic import AliasPath, BaseModel, ConfigDict, Field

from accuracy_bot.records.errors import InputError

_QUEUE_BRANCH = re.compile(
    r"gh-readonly-queue/(?P<base>.+)/pr-(?P<number>\d+)-(?P<parent>[0-9a-f]+)"
)


class Payload(BaseModel):
    model_config = ConfigDict(extra="ignore", frozen=True)


class User(Payload):
    login: str
    type: str = "User"


class Repo(Payload):
    id: int
    full_name: str


class Branch(Payload):
    ref: str
    sha: str
    # None once a fork has been deleted.
    repo: Repo | None = None


class Label(Payload):
    name: str


class Pull(Payload):
    number: int
    state: str
    head: Branch
    base: Branch
    draft: bool = False
    labels: tuple[Label, ...] = ()
    merged_at: datetime | None = None

    @property
    def event(self) -> str:
        """The event whose runs measure it."""
        return "pull_request"

    @property
    def base_revision(self) -> str:
        # After a merge the base branch holds the head, which would be its own merge base.
        return self.base.ref if self.state == "open" else self.base.sha

    @property
    def is_fork(self) -> bool:
        return self.head.repo != self.base.repo


class QueueEntry(Pull):
    """A pull request in a merge queue. Its head is the commit that the queue would merge."""

    @classmethod
    def on(cls, branch: str, commit: str, repo: Repo | None) -> "QueueEntry":
        # A workflow_run event has only the branch's name to tell the base by.
        found = _QUEUE_BRANCH.fullmatch(branch)
        if found is None:
            raise InputError(f"{branch[:200]!r} is not named like the branch of a merge queue.")
        head = Branch(ref=branch, sha=commit, repo=repo)
        base = Branch(ref=found["base"], sha=found["parent"], repo=repo)
        return cls(number=int(found["number"]), state="open", head=head, base=base)

    @property
    def event(self) -> str:
        return "merge_group"


class Parent(Payload):
    sha: str


class Commit(Payload):
    sha: str
    message: str = Field(validation_alias=AliasPath("commit", "message"))
    parents: tuple[Parent, ...] = ()

    @property
    def first_parent(self) -> str | None:
        return self.parents[0].sha if self.parents else None

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0][:300]


class Comment(Payload):
    id: int
    body: str | None = None
    user: User | None = None
    created_at: datetime


class Issue(Payload):
    number: int
    state: str = "open"
    body: str | None = None
    user: User | None = None
    pull_request: dict[str, Any] | None = None


class Run(Payload):
    id: int
    event: str
    status: str | None = None
    conclusion: str | None = None
    head_sha: str
    head_branch: str | None = None
    head_repository: Repo | None = None
    created_at: datetime
    path: str = ""
    run_attempt: int = 1
    # Of the latest attempt.
    run_started_at: datetime | None = None

    @property
    def source(self) -> tuple[Repo | None, str | None]:
        return self.head_repository, self.head_branch

    @property
    def workflow(self) -> str:
        """The name of its workflow's file."""
        return self.path.partition("@")[0].rpartition("/")[2]

    @property
    def needs_approval(self) -> bool:
        return self.status == "waiting" or "action_required" in (self.status, self.conclusion)


class Artifact(Payload):
    id: int
    name: str
    size_in_bytes: int
    created_at: datetime | None = None


class Status(Payload):
    context: str
    description: str | None = None
    target_url: str | None = None
    state: str | None = None
    created_at: datetime | None = None


class MergeGroup(Payload):
    head_sha: str
    head_ref: str


class Earlier(Payload):
    value: str = Field(alias="from")


class BaseChange(Payload):
    sha: Earlier


class Changes(Payload):
    base: BaseChange | None = None


class Event(Payload):
    """The event file. Which parts it has depends on the event."""

    action: str | None = None
    pull_request: Pull | None = None
    workflow_run: Run | None = None
    issue: Issue | None = None
    comment: Comment | None = None
    merge_group: MergeGroup | None = None
    label: Label | None = None
    changes: Changes = Changes()

    @property
    def pull(self) -> Pull | None:
        """The pull request or the merge queue's entry that the event is to measure."""
        if group := self.merge_group:
            return QueueEntry.on(group.head_ref.removeprefix("refs/heads/"), group.head_sha, None)
        return self.pull_request
