"""The Actions job that we run in: its event, the Action's inputs and outputs, and its clients."""

import contextlib
import json
import shlex
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from accuracy_bot.github.client.api import Api
from accuracy_bot.github.client.comments import Comments
from accuracy_bot.github.client.objects import Event
from accuracy_bot.github.client.repository import Repository
from accuracy_bot.github.client.statuses import Statuses
from accuracy_bot.records.config import Patterns
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, read_bytes
from accuracy_bot.records.patterns import matches
from accuracy_bot.records.settings import Case
from accuracy_bot.records.validation import Record, validate
from accuracy_bot.store.storage import Ref, Remote
from accuracy_bot.store.store import KEEP_FIGURES, Store

DATA_BRANCH = "refs/heads/accuracy-data"
# Not a branch, so that an ordinary clone does not download it.
FIGURES_REF = "refs/accuracy/figures"
DEFAULT_AUTHOR = "github-actions[bot]"
INPUT_PREFIX = "ACCURACY_INPUT_"
MAX_SHARDS = 256
MAX_SUMMARY_BYTES = 1_000_000
MAX_SOUGHT = 500
Sha = Annotated[str, Field(pattern="^[0-9a-f]{40,64}$")]


class Sought(Record):
    """The cases to measure at other commits, to learn where they went wrong."""

    cases: Annotated[list[Case], Field(max_length=MAX_SOUGHT)]
    good: Sha
    # With none, only `good` is measured.
    bad: Sha | None = None
    # The most commits to build for each target.
    turns: int = 1

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(case.model for case in self.cases))

    @property
    def profiles(self) -> list[str]:
        return list(dict.fromkeys(case.profile for case in self.cases if case.profile))


class Plan(Record):
    """What every shard of a run measures. It is decided once, so that they cannot disagree."""

    format: Literal[1] = 1
    commit: Sha
    cache_scope: str
    diagnose: bool = False
    models: list[str] = Field(default_factory=list)
    profiles: list[str] = Field(default_factory=list)
    # The data branch's commit, and the recorded commits to take the baseline from.
    store: Annotated[str, Field(pattern="^([0-9a-f]{40,64})?$")] = ""
    lineage: list[str] = Field(default_factory=list)
    sought: Sought | None = None
    # The commit is not the run's own, so its results must stay apart.
    is_probe: bool = False
    # A case may take over main's figures. Not in a baseline, a rerun or a probe.
    may_reuse: bool = False


class Inputs(Record):
    github_token: str = Field(repr=False)
    author: str = DEFAULT_AUTHOR
    workflow: str = "accuracy.yml"
    shards: Annotated[int, Field(ge=1, le=MAX_SHARDS)] = 1
    plan: Plan | None = None
    shard: Annotated[str, Field(pattern=r"^\d{1,3}/\d{1,3}$")] = "1/1"
    python: str = "python3"
    target: str | None = None
    arguments: list[str] = Field(default_factory=list)
    keep_figures: Annotated[int, Field(ge=1, le=1000)] = KEEP_FIGURES
    expected_csv: str | None = None
    branches: Patterns = Field(default_factory=list)
    budget: Annotated[int, Field(ge=0, le=64)] = 0

    @field_validator("plan", mode="before")
    @classmethod
    def _from_json(cls, value: str) -> Any:
        try:
            return json.loads(value)
        except ValueError:
            raise ValueError("pass the `plan` output of the planning step, unchanged.") from None

    @field_validator("arguments", "branches", mode="before")
    @classmethod
    def _split(cls, value: str) -> list[str]:
        return shlex.split(value)


class Job:
    def __init__(self, environment: Mapping[str, str], scratch: Path) -> None:
        self.environment, self._scratch = environment, scratch
        self.event_name = self.variable("GITHUB_EVENT_NAME")
        event_path = self.variable("GITHUB_EVENT_PATH")
        try:
            self.event = Event.model_validate_json(read_bytes(Path(event_path), 32 * MIB))
        except ValueError:
            raise InputError(f"{event_path}: not an event that GitHub sends.") from None
        given = {
            name.removeprefix(INPUT_PREFIX).lower(): value.strip()
            for name, value in environment.items()
            if name.startswith(INPUT_PREFIX) and value.strip()
        }
        self.inputs = validate(Inputs, given, "The Action's inputs")
        self.name = self.variable("GITHUB_REPOSITORY")
        self.url = f"{self.variable('GITHUB_SERVER_URL')}/{self.name}"
        self.run_id = int(self.variable("GITHUB_RUN_ID"))
        self.run_url = self.url_of(self.run_id)
        self.api = Api(self.variable("GITHUB_API_URL"), self.name, self.inputs.github_token)
        self.repository = Repository(self.api)
        self.comments = Comments(self.api, self.inputs.author)
        self.statuses = Statuses(self.api, self.run_url)

    @classmethod
    @contextlib.contextmanager
    def open(cls, environment: Mapping[str, str]) -> Iterator["Job"]:
        with tempfile.TemporaryDirectory(prefix="accuracy-bot-") as scratch:
            job = cls(environment, Path(scratch))
            with contextlib.closing(job.api):
                yield job

    def variable(self, name: str) -> str:
        if value := self.environment.get(name):
            return value
        raise InputError(
            f"{name} is not set. This command is for the Action, inside a GitHub workflow. "
            "Run `accuracy-bot init` to write the workflows."
        )

    def url_of(self, run_id: int) -> str:
        return f"{self.url}/actions/runs/{run_id}"

    @property
    def attempt(self) -> int:
        return int(self.variable("GITHUB_RUN_ATTEMPT"))

    @property
    def branch(self) -> str | None:
        """The branch whose own code this run measures, if it is not a pull request's."""
        ref, events = self.variable("GITHUB_REF"), ("push", "schedule", "workflow_dispatch")
        is_own = self.event_name in events and ref.startswith("refs/heads/")
        return ref.removeprefix("refs/heads/") if is_own else None

    @property
    def is_trusted(self) -> bool:
        """Whether this run measures the default branch's own code."""
        return self.branch == self.repository.default_branch

    @property
    def may_record(self) -> bool:
        return self.is_trusted or bool(self.branch and matches(self.inputs.branches, self.branch))

    @cached_property
    def data_branch(self) -> Ref:
        return Ref(self._remote, DATA_BRANCH, keep_history=True)

    @cached_property
    def store(self) -> Store:
        return Store(self.data_branch, Ref(self._remote, FIGURES_REF, keep_history=False))

    def store_at(self, revision: str) -> Store:
        """The store as it was when its data branch was at a commit."""
        summaries = Ref(self._remote, DATA_BRANCH, keep_history=True, revision=revision)
        return Store(summaries, self.store.figures)

    @cached_property
    def _remote(self) -> Remote:
        return Remote(f"{self.url}.git", self.inputs.github_token, self._scratch / "store.git")

    def output(self, **values: str) -> None:
        for name, value in values.items():
            end = uuid.uuid4().hex
            self._append("GITHUB_OUTPUT", f"{name}<<{end}\n{value}\n{end}\n")

    def summarise(self, markdown: str) -> None:
        self._append("GITHUB_STEP_SUMMARY", markdown + "\n")

    def _append(self, variable: str, text: str) -> None:
        with Path(self.variable(variable)).open("a", encoding="utf-8") as file:
            file.write(text)
