"""What `import accuracy_bot` offers: `run` and `report` in one call."""

import inspect
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from accuracy_bot.cli.options import make_request
from accuracy_bot.cli.progress import Lines
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.verdict import Verdict
from accuracy_bot.records.config import Profile
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.files import STDOUT
from accuracy_bot.records.results import Results
from accuracy_bot.records.results_file import save_results
from accuracy_bot.records.validation import validate
from accuracy_bot.report.json_report import render_json
from accuracy_bot.report.markdown import render_report
from accuracy_bot.runner.request import Request
from accuracy_bot.suite.collect import collect, own_baseline, read_collected
from accuracy_bot.suite.handover import PICKLE, handed_over
from accuracy_bot.suite.run import logs_folder, run_suite
from accuracy_bot.wire.switches import IN_WORKER

# The options of `run` that are not keys of a profile, and how to read each.
_RUN_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "config": Path,
    "profile": lambda name: [name] if isinstance(name, str) else list(name),
    "python": os.fspath,
    "device": str,
    "target": str,
    "timeout": float,
    "cache_dir": Path,
}


class AccuracyError(AssertionError):
    """The verdict is not a pass. The message is the report."""


@dataclass(frozen=True)
class CaseReport:
    """One model under one profile. The fields are those of `report --format json`."""

    model: str
    profile: str
    status: str | None
    verdict: Verdict
    finding: str | None
    tensor: str | None
    ratio: float | None
    error: str | None
    warnings: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    cases: tuple[CaseReport, ...]
    markdown: str = field(repr=False)
    _results: Results = field(repr=False)
    _logs: Path = field(repr=False)

    def raise_for_verdict(self) -> None:
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AccuracyError(f"\n{self.markdown}\nThe logs are in {self._logs}")


def check(
    model: str | Callable[..., object],
    baseline: str | os.PathLike[str] | Report | None = None,
    *,
    inputs: object = None,
    **options: Any,
) -> Report:
    """Measure a model in workers of its own, and judge it.

    `model` is a name that `accuracy-bot run` takes, or a factory. With `inputs`, it is the module
    or function to call with them. `baseline` is a results file or an earlier report. `options` are
    the keys of a profile, such as `mode="training"`, and `config`, `profile`, `python`, `device`,
    `target`, `timeout`, `cache_dir` and `out`.
    """
    __tracebackhide__ = True
    if os.environ.get(IN_WORKER):
        raise InputError(
            "check() was called while a worker imported the factory's file. Call it from a test, "
            'or under `if __name__ == "__main__":`.'
        )
    out = options.pop("out", None)
    if not isinstance(baseline, str | os.PathLike | Report | None):
        raise InputError("check()'s second argument is a baseline. Write check(model, inputs=...).")
    request = _request(baseline, options)
    kept = Path(out) if out and Path(out) != STDOUT else None
    if kept:
        read_collected(kept)
    folder = Path(tempfile.mkdtemp(prefix="accuracy-bot-check-"))
    # The results name their logs' folder, which is named after the file.
    path, comparison = folder / (kept.name if kept else "results.json"), None
    try:
        if name := _name_of(model, inputs):
            request = replace(request, models=[name])
        else:
            name, factory = handed_over(model, inputs, folder)
            request = replace(request, models=[name], aliases={name: factory})
        results = run_suite(request, path, Lines(), resume=False)
        comparison = compare(results, request.baseline and own_baseline(request.baseline, results))
        if kept:
            collect(results, logs_folder(path), kept)
        elif out:
            save_results(results, STDOUT)
    finally:
        (folder / PICKLE).unlink(missing_ok=True)
        # The logs of a failure are kept, since the report refers to them.
        if kept or comparison is None or comparison.verdict == "pass":
            shutil.rmtree(folder)
    cases = tuple(
        CaseReport(**{each.name: case[each.name] for each in fields(CaseReport)})
        for case in json.loads(render_json(comparison))["cases"]
    )
    logs = logs_folder(kept or path)
    return Report(comparison.verdict, cases, render_report(comparison), results, logs)


def _request(baseline: str | os.PathLike[str] | Report | None, options: dict[str, Any]) -> Request:
    known = [*_RUN_OPTIONS, "out", *Profile.model_fields]
    for name in options.keys() - known:
        raise InputError(f"check() has no option {name!r}. {did_you_mean(name, known)}")
    given = {name: value for name, value in options.items() if value is not None}
    general = {}
    for name in given.keys() & _RUN_OPTIONS.keys():
        try:
            general[name] = _RUN_OPTIONS[name](given.pop(name))
        except (TypeError, ValueError) as error:
            raise InputError(f"check(), {name}: {error}. See docs/owners.md.") from None
    if baseline is not None and not isinstance(baseline, Report):
        general["baseline"] = Path(baseline)
    if isinstance(given.get("setup"), os.PathLike):
        given["setup"] = os.fspath(given["setup"])
    request = replace(make_request(**general), forced=validate(Profile, given, "check()"))
    if isinstance(baseline, Report):
        request = replace(request, baseline=baseline._results)
    # Without those that pytest adds, a worker could not import a test's file.
    return replace(request, import_paths=sys.path if request.python == sys.executable else ())


def _name_of(model: object, inputs: object) -> str | None:
    """None unless a worker can find it by a name."""
    if isinstance(model, str) and inputs is None:
        return model
    function = inspect.unwrap(model) if inspect.isfunction(model) and inputs is None else None
    file = function and inspect.getsourcefile(function)
    if not (function and file and Path(file).is_file() and function.__qualname__.isidentifier()):
        return None
    # A module of a package may use relative imports, which need its full name.
    if "." in function.__module__ and Path(file).with_name("__init__.py").is_file():
        return f"{function.__module__}:{function.__name__}"
    return f"{file}:{function.__name__}"
