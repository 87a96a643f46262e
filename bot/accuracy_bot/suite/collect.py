"""One results file that many calls of `check` add to, from any number of processes."""

import fcntl
import hashlib
import shutil
from pathlib import Path

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Attempt, Results, merge
from accuracy_bot.records.results_file import check_replaceable, load_results, save_results
from accuracy_bot.records.settings import Case
from accuracy_bot.suite.run import logs_folder


def read_collected(path: Path) -> Results:
    check_replaceable(path)
    return load_results(path) if path.is_file() and path.stat().st_size else Results()


def collect(results: Results, logs: Path, path: Path) -> None:
    """Add a call's results and logs to those of the same commit.

    Calls never vote together, since the code may have been edited between them. One replaces the
    earlier measurement with its settings, and one with other settings becomes a case of its own.
    """
    kept_logs = logs_folder(path)
    try:
        kept_logs.mkdir(parents=True, exist_ok=True)
        if logs.is_dir():
            shutil.copytree(logs, kept_logs, dirs_exist_ok=True)
        with (kept_logs / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            earlier = read_collected(path)
            if earlier.commit != results.commit:
                earlier = Results()
            save_results(_joined(earlier, results), path)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{kept_logs}: cannot be written: {reason}. Choose another out.") from None


def own_baseline(baseline: Results, results: Results) -> Results:
    """Where the baseline has a case under several settings, with the ones that `results` had."""
    known = baseline.by_case()
    variants = {_variant(each): each.case for each in results.attempts}
    found = {variant: case for variant, case in variants.items() if variant in known}
    return _refiled(baseline, dict.fromkeys(found.values()) | found)


def _joined(earlier: Results, results: Results) -> Results:
    known = earlier.by_case()
    apart: dict[Case, Case | None] = {}
    for attempt in results.attempts:
        case, variant = attempt.case, _variant(attempt)
        if variant in known or any(_variant(each) != variant for each in known.get(case, ())):
            apart[case] = variant
    results = _refiled(results, apart)
    joined = merge([_refiled(earlier, dict.fromkeys(results.by_case())), results])
    return joined.model_copy(update={"policy": results.policy})


def _variant(attempt: Attempt) -> Case:
    settings = attempt.settings.model_dump_json() if attempt.settings else ""
    digest = hashlib.sha256(settings.encode()).hexdigest()[:8]
    return attempt.case.model_copy(update={"profile": f"{attempt.case.profile}-{digest}"})


def _refiled(results: Results, moves: dict[Case, Case | None]) -> Results:
    """With these cases under other names, or with None left out."""
    lists = {
        name: [
            each.model_copy(update={"case": case})
            for each in getattr(results, name)
            if (case := moves.get(each.case, each.case))
        ]
        for name in ("plan", "attempts", "diagnoses")
    }
    return results.model_copy(update=lists)
