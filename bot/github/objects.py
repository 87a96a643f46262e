"""The parts of GitHub's events and answers that we read."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict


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


class Pull(Payload):
    number: int
    state: str
    head: Branch
    base: Branch

    @property
    def is_fork(self) -> bool:
        return self.head.repo != self.base.repo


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

    @property
    def needs_approval(self) -> bool:
        return self.status == "waiting" or "action_required" in (self.status, self.conclusion)


class Artifact(Payload):
    id: int
    name: str
    size_in_bytes: int
    expired: bool


class Status(Payload):
    context: str
    description: str | None = None
    target_url: str | None = None


class Event(Payload):
    """The event file. Which parts it has depends on the event."""

    action: str | None = None
    pull_request: Pull | None = None
    workflow_run: Run | None = None
    issue: Issue | None = None
    comment: Comment | None = None
