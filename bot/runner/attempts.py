"""Turns what a worker reported, or the way that it died, into attempts."""

import signal
from datetime import datetime, timezone
from typing import Any

from bot import __version__
from bot.judge.status import assess
from bot.records.results import Attempt
from bot.records.tensors import Figures, TensorTable
from bot.runner.plan import Task
from bot.runner.server import Finished


def new_attempt(task: Task, commit: str | None, **fields: Any) -> Attempt:
    attempt = Attempt(
        case=task.case,
        settings=task.settings,
        limits=task.limits,
        commit=commit,
        created=datetime.now(timezone.utc).replace(microsecond=0),
        **fields,
    )
    return attempt.model_copy(update={"status": assess(attempt).status})


def read_attempts(
    task: Task, finished: Finished, commit: str | None, log: str, log_tail: str
) -> list[Attempt]:
    facts: dict[str, Any] = {}
    for more in finished.all("facts"):
        facts |= more
    facts["environment"] = {**facts.get("environment", {}), "accuracy_bot": __version__}
    reports = finished.all("attempt")
    if not finished.all("done"):
        reports.append(_death(finished, log_tail))
    attempts = []
    for report in reports:
        fields = facts | report
        fields["warnings"] = [*facts.get("warnings", ()), *report.get("warnings", ())]
        for table in fields.keys() & {"tensors", "first_call"}:
            fields[table] = TensorTable(Figures(**row) for row in fields[table])
        seconds = finished.seconds / len(reports)
        attempts.append(new_attempt(task, commit, log=log, seconds=seconds, **fields))
    return attempts


def ran_out_of_memory(finished: Finished) -> bool:
    statuses = [report["status"] for report in finished.all("attempt")]
    is_reported = finished.all("out_of_memory") or any(s.endswith("OOM") for s in statuses)
    return bool(is_reported or finished.killed_for_memory)


def _death(finished: Finished, log_tail: str) -> dict[str, str]:
    stages = finished.all("stage")
    stage = f"(stage: {stages[-1]['name'] if stages else 'starting'})"
    status, code = "worker_fail", finished.code
    if finished.timed_out:
        status, cause = "timeout", f"The worker ran past --timeout {stage}."
    elif finished.killed_for_memory:
        status, cause = "OOM", f"The kernel killed the worker for lack of host memory {stage}."
    elif code is None:
        cause = f"The worker's parent process died {stage}."
    elif code < 0:
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        cause = f"The worker was killed by {name} {stage}."
    else:
        cause = f"The worker exited with code {code} before it finished {stage}."
    return {"status": status, "error": f"{cause}\n{log_tail}".strip()}
