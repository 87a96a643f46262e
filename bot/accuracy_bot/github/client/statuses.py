"""The commit status, whose history is also the list of runs made on a commit.

Statuses are only ever added, and only by a token that can write. So no run is forgotten when two
end at once, when a job fails, when GitHub's list of runs lags, or when someone edits or deletes
our comment. They do expire, so the comment keeps a copy of their notes.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from accuracy_bot.github.client.api import Api
from accuracy_bot.github.client.notes import Note, Notes, join, parse, spell
from accuracy_bot.github.client.objects import Status

CONTEXT = "accuracy"
MAX_DESCRIPTION = 140
MAX_NOTES = 25
State = Literal["success", "pending", "error", "failure"]
Task = Literal["rerun", "diagnose"]
# Later releases read these back, so they must not be reworded.
_STARTED: dict[Task, str] = {"rerun": "Rerun requested", "diagnose": "Diagnosis requested"}


@dataclass(frozen=True)
class CommandRun:
    id: int
    task: Task
    has_reported: bool
    started: datetime | None = None


@dataclass(frozen=True)
class History:
    # The current state, if there is one.
    state: str | None = None
    commands: list[CommandRun] = field(default_factory=list)
    notes: Notes = field(default_factory=dict)

    def notes_on(self, run: int) -> dict[int, Note]:
        """By attempt."""
        return {attempt: note for (each, attempt), note in self.notes.items() if each == run}


class Statuses:
    def __init__(self, api: Api, run_url: str) -> None:
        self._api, self._run_url = api, run_url

    def set(
        self,
        commit: str,
        state: State,
        description: str,
        notes: Notes | None = None,
        url: str | None = None,
    ) -> None:
        """It links to `url`, by default this job's run. The oldest of too many notes wait."""
        # After the # of the link, they change nothing that a person sees.
        noted = spell(notes or {}, MAX_NOTES)
        # GitHub refuses emoji here, and labels often have them.
        words = re.sub("[\U00010000-\U0010ffff]", "\ufffd", " ".join(description.split()))
        self._api.write(
            "POST",
            f"statuses/{commit}",
            state=state,
            context=CONTEXT,
            description=words[:MAX_DESCRIPTION],
            target_url=(url or self._run_url) + (noted and f"#{noted}"),
        )

    def start(self, commit: str, task: Task, notes: Notes | None = None) -> None:
        self.set(commit, "pending", _STARTED[task], notes)

    def command_runs(self, commit: str) -> list[CommandRun]:
        return self.history(commit).commands

    def history(self, commit: str) -> History:
        tasks = {description: task for task, description in _STARTED.items()}
        runs: dict[int, CommandRun] = {}
        notes: list[Notes] = []
        reported, state = set(), None
        # The newest comes first.
        for status in map(Status.model_validate, self._api.pages(f"commits/{commit}/statuses")):
            found = re.search(r"/actions/runs/(\d{1,18})(?:#(.*))?$", status.target_url or "")
            if status.context != CONTEXT or not found:
                continue
            run_id, state = int(found[1]), state or status.state
            notes.append(parse(found[2] or ""))
            if task := tasks.get(status.description or ""):
                command = CommandRun(run_id, task, run_id in reported, status.created_at)
                runs.setdefault(run_id, command)
            else:
                reported.add(run_id)
        return History(state, list(runs.values()), join(*notes))
