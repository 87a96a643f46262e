"""The commit status, whose history is also the list of commands run on a commit.

Statuses are only ever added, and only by a token that can write. So no command is forgotten when
two run at once, when a job fails, or when someone edits or deletes our comment.
"""

import re
from dataclasses import dataclass
from typing import Literal

from bot.github.api import Api
from bot.github.objects import Status

CONTEXT = "accuracy"
MAX_DESCRIPTION = 140
State = Literal["success", "pending", "error", "failure"]
Task = Literal["rerun", "diagnose"]
# Later releases read these back, so they must not be reworded.
_STARTED: dict[Task, str] = {"rerun": "Rerun requested", "diagnose": "Diagnosis requested"}


@dataclass(frozen=True)
class CommandRun:
    id: int
    task: Task
    has_reported: bool


class Statuses:
    def __init__(self, api: Api, run_url: str) -> None:
        self._api, self._run_url = api, run_url

    def set(self, commit: str, state: State, description: str) -> None:
        self._api.write(
            "POST",
            f"statuses/{commit}",
            state=state,
            context=CONTEXT,
            description=description[:MAX_DESCRIPTION],
            target_url=self._run_url,
        )

    def start(self, commit: str, task: Task) -> None:
        self.set(commit, "pending", _STARTED[task])

    def command_runs(self, commit: str) -> list[CommandRun]:
        tasks = {description: task for task, description in _STARTED.items()}
        runs: dict[int, CommandRun] = {}
        reported = set()
        # The newest comes first.
        for status in map(Status.model_validate, self._api.pages(f"commits/{commit}/statuses")):
            found = re.search(r"/actions/runs/(\d{1,18})$", status.target_url or "")
            if status.context != CONTEXT or not found:
                continue
            run_id = int(found[1])
            if task := tasks.get(status.description or ""):
                runs.setdefault(run_id, CommandRun(run_id, task, run_id in reported))
            else:
                reported.add(run_id)
        return list(runs.values())
