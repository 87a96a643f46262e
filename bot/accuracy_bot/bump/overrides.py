"""The overrides that a report suggests, and their place in a local config."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accuracy_bot.bump.config_edit import add_overrides
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.suggest import Refusal, override_for
from accuracy_bot.records.config import MAX_CONFIG_BYTES
from accuracy_bot.records.errors import InputError, did_you_mean
from accuracy_bot.records.files import read_bytes, write_atomically
from accuracy_bot.report.files import judge_files
from accuracy_bot.wire.sources import full_name


def bump_config(
    files: Sequence[Path], baseline: Path | None, config: Path, models: Sequence[str]
) -> list[dict[str, Any]]:
    """With no models, all that block. Nothing is written unless each of them has a suggestion."""
    original = read_bytes(config, MAX_CONFIG_BYTES) if config.exists() else None
    comparison = judge_files(files, baseline, config if original else None)
    case_results = comparison.cases
    missing = [
        f"{f.case.label} was not measured." for f in case_results if f.change == "not_measured"
    ]
    if problems := [*comparison.problems, *missing]:
        raise InputError(f"No bump while results may be missing. {problems[0]}")
    known = [result.case.model for result in case_results]
    models = [full_name(model, known) for model in models]
    if unknown := [model for model in models if model not in known]:
        raise InputError(
            f"--model {unknown[0]}: not in the results. {did_you_mean(unknown[0], known)}"
        )
    models = models or [f.case.model for f in case_results if f.advice and f.verdict != "pass"]
    if not models:
        raise InputError("No bump: no failure in these results blocks.")
    overrides = [
        each for model in dict.fromkeys(models) for each in overrides_for(model, case_results)
    ]
    write_atomically(config, add_overrides(original, overrides, str(config)))
    return overrides


def overrides_for(model: str, case_results: Sequence[CaseResult]) -> list[dict[str, Any]]:
    failing = [
        result
        for result in case_results
        if result.case.model == model and result.advice and result.verdict != "pass"
    ]
    if not failing:
        raise InputError(f"No bump for {model}: it has no failure that blocks this change.")
    overrides = []
    for result in failing:
        # A bug under one profile puts the model's other failures in doubt too.
        if isinstance(advice := result.advice, Refusal):
            label = result.case.label
            raise InputError(f"No bump for {label}: {advice.reason}. {advice.next_step}")
        if result.outcome and result.suggestion:
            overrides.append(override_for(result.case, result.outcome, result.suggestion))
    # Two targets can share a scope. The later override wins, so the loosest goes last.
    return sorted(overrides, key=lambda override: override.get("tolerance", 0))
