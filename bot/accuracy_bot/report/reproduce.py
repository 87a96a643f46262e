"""The command that measures a case again, and the config that applies a suggestion."""

import json
import shlex
from collections.abc import Iterable
from typing import Any

import yaml

from accuracy_bot.judge.evidence import recorded_limits
from accuracy_bot.judge.names import own_name
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.status import Assessment
from accuracy_bot.records.config import Config
from accuracy_bot.records.settings import UNNAMED, suite_limits

MAINS_RESULTS = "main.json"
_OWN_FLAGS = ("backend", "weights", "seed", "setup")
_NOT_SET = {*_OWN_FLAGS, "mode", "dtype", "inductor_options", "accept"}


def command_for(result: CaseResult) -> str:
    """With main's results too, where only they show the problem."""
    assert result.outcome
    shown = result.outcome.shown
    needs_main = shown.passed and (result.growth or result.finding) and not result.outcome.finding
    return command(shown, MAINS_RESULTS if needs_main else None)


def command(assessment: Assessment, baseline: str | None = None) -> str:
    """Names every setting that is not a default, so it needs no config."""
    attempt = assessment.attempt
    if attempt.watched:
        return f"accuracy-bot watch -- {attempt.watched.command}"
    case = attempt.case.model_copy(update={"model": own_name(attempt)})
    settings = attempt.settings or Config().settings_for(case)
    defaults = Config().settings_for(case).model_dump() | suite_limits(case).model_dump()
    # An import that gives no limits leaves the suite's own.
    knows_limits = attempt.limits or assessment.limits != recorded_limits(attempt)
    values = settings.model_dump() | (assessment.limits.model_dump() if knows_limits else {})
    changed = {name: value for name, value in values.items() if value != defaults[name]}
    flags = case.model_dump(include={"profile", "mode", "dtype", "device"}, exclude_none=True)
    if attempt.own_dtype:
        del flags["dtype"]
    flags |= {name: changed[name] for name in _OWN_FLAGS if name in changed}
    words = ["accuracy-bot", "run", "MODEL" if case.model.startswith(UNNAMED) else case.model]
    for name, value in flags.items():
        words += [f"--{name}", str(value)]
    for name, value in settings.inductor_options.items():
        words += ["--inductor-option", f"{name}={json.dumps(value)}"]
    for name, value in changed.items():
        if name not in _NOT_SET:
            words += ["--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    words += ["--baseline", baseline] if baseline else []
    return shlex.join([*words, "--out", "results.json"])


def overrides_snippet(overrides: Iterable[dict[str, Any]]) -> str:
    entries = yaml.safe_dump(list(overrides), sort_keys=False, width=10_000)
    return "overrides:\n" + "".join(f"  {line}\n" for line in entries.splitlines())
