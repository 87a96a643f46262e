"""Jobs and events as plain dicts, for programs that call the runner with them.

They are converted here, so none reaches a worker. Nothing in this package passes one.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, get_args

from bot.wire import events, jobs

_EVENTS: dict[str, tuple[type, ...]] = {
    "stage": (events.Stage,),
    "files": (events.FilesRead,),
    "facts": (events.Environment, events.Built),
    "attempt": (events.Compared, events.Raised),
    "answer": get_args(events.Answer),
    "done": (events.Done,),
}


def as_job(job: jobs.Job | dict[str, Any], recipe: jobs.Recipe | None = None) -> jobs.Job:
    if not isinstance(job, dict):
        return job
    kind = job["kind"]
    if kind == "describe":
        return jobs.DescribeInstallation(job["device"])
    if kind == "check_names":
        keys = ("models", "pretrained", "backends", "options")
        models, pretrained, backends, options = (tuple(job[key]) for key in keys)
        return jobs.CheckNames(models, pretrained, backends, options, job.get("setup"))
    if recipe is None:
        raise ValueError(f"A {kind} job is about a case, so run it with Session.run_job.")
    if kind == "measure":
        saved = tuple(job.get("save_outputs", ()))
        return jobs.Measure(recipe, job["runs"], saved, job.get("compare_outputs", {}))
    if kind == "envelope":
        return jobs.MeasureEnvelope(recipe)
    search = jobs.Bisect if kind == "bisect" else jobs.FindModule
    return search(recipe, jobs.Symptom(**job["symptom"]))


def events_named(name: str, among: Sequence[events.Event]) -> list[dict[str, Any]]:
    return [asdict(event) for event in among if type(event) in _EVENTS.get(name, ())]
