"""Measure a base and the working tree, and judge one against the other."""

import hashlib
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from accuracy_bot.commits.measure import open_commits
from accuracy_bot.commits.origins import check_working_tree
from accuracy_bot.commits.revisions import History
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.records.config import Profile
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.git import default_branch
from accuracy_bot.records.results import Results
from accuracy_bot.records.results_file import check_replaceable, save_results
from accuracy_bot.records.validation import validate
from accuracy_bot.runner.checkout import Checkout
from accuracy_bot.runner.plan import select
from accuracy_bot.runner.request import Request
from accuracy_bot.suite.run import Progress, logs_folder, run_suite
from accuracy_bot.wire.statuses import BEFORE_COMPILING

_LACKS_A_FILE = ("FileNotFoundError", "ModuleNotFoundError")


@dataclass(frozen=True)
class Base:
    """How the base differs from the working tree. With nothing, it is the merge base."""

    revision: str | None = None
    python: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


def default_results(request: Request, command: str) -> Path:
    """Outside the checkout, in a folder that holds only the last run from here."""
    place = hashlib.sha256(bytes(Path.cwd())).hexdigest()[:12]
    folder = request.cache_dir / command / place
    shutil.rmtree(folder, ignore_errors=True)
    return folder / "results.json"


def base_results(out: Path) -> Path:
    return out.with_name(f"{out.stem}.base.json")


def compare_with_base(request: Request, base: Base, out: Path, progress: Progress) -> Comparison:
    for path in (out, base_results(out)):
        check_replaceable(path)
    checkout = Checkout.here(request.config_path)
    for model in select(request, checkout).models:
        checkout.locate(model)
    base_request, commit = _request_for(base, request), _commit_of(base)
    logs = logs_folder(base_results(out))
    # An earlier run's base stays until this one has been measured.
    with tempfile.TemporaryDirectory(prefix="accuracy-bot-") as scratch:
        draft = Path(scratch, base_results(out).name)
        baseline = _measure_base(base_request, commit, draft, progress)
        save_results(baseline, base_results(out))
        shutil.rmtree(logs, ignore_errors=True)
        if logs_folder(draft).exists():
            shutil.move(logs_folder(draft), logs)
    progress.say("Measuring the working tree.")
    loaded: set[str] = set()
    results = run_suite(replace(request, baseline=baseline), out, progress, False, loaded)
    if commit:
        history = History()
        check_working_tree(map(Path, loaded), history.root, history.changed(commit))
    comparison = compare(results, baseline)
    unmeasured = filter(None, map(_why_the_base_tells_nothing, comparison.cases))
    return replace(comparison, problems=(*comparison.problems, *unmeasured))


def _why_the_base_tells_nothing(result: CaseResult) -> str | None:
    """What looks like a fix may be a file or package that only the working tree has."""
    if result.baseline is None or not result.was_compared:
        return None
    error = result.baseline.shown.attempt.error or ""
    lacks_a_file = any(name in error for name in _LACKS_A_FILE)
    if result.baseline.status not in BEFORE_COMPILING and not lacks_a_file:
        return None
    return (
        f"{result.case.label} did not run at the base: {error[:200].rstrip('.')}. If it needs a "
        "file that git does not track, have the config's `build` make or copy it."
    )


def _request_for(base: Base, request: Request) -> Request:
    if named := base.settings.keys() & {"mode", "dtype"}:
        raise InputError(f"--base-set {min(named)}: both sides need the same. Use --{min(named)}.")
    forced = validate(Profile, request.forced.stated() | base.settings, "--base-set")
    changed = replace(request, python=base.python or request.python, forced=forced)
    if changed == request and (base.python or base.settings) and not base.revision:
        raise InputError("The base has the same Python and settings, so it would be the same run.")
    return changed


def _commit_of(base: Base) -> str | None:
    """None if the base is the working tree, in another Python or with other settings."""
    differs_otherwise = bool(base.python or base.settings)
    if base.revision is None and differs_otherwise:
        return None
    history = History()
    if base.revision is None:
        commit = history.merge_base(default_branch(history.root))
    else:
        commit = history.commit("--base", base.revision)
    if history.is_checked_out(commit) and not differs_otherwise:
        raise InputError(
            f"The base, {commit[:12]}, is the working tree itself. Change something, or name an "
            "older base, as in --base HEAD~1."
        )
    return commit


def _measure_base(request: Request, commit: str | None, out: Path, progress: Progress) -> Results:
    if commit is None:
        progress.say("Measuring the base.")
        return run_suite(request, out, progress, resume=False)
    history = History()
    progress.say(f"Measuring the base, {history.title(commit)}")
    with open_commits(request, history, history.changed(commit), progress) as commits:
        try:
            return commits.measure(commit, out)
        except InputError as error:
            raise InputError(f"At the base, {commit[:12]}: {error}") from None
