"""Writes the records that the harness writes for PyTorch's dashboard: one metric on each line."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from accuracy_bot.harness.selection import batch_size_of, choose, harness_graph_breaks, is_named
from accuracy_bot.harness.suites import suite_in_name
from accuracy_bot.judge.names import own_name
from accuracy_bot.judge.status import Outcome
from accuracy_bot.records.files import MIB
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.wire.paths import DEFAULT_VIA
from accuracy_bot.wire.sources import bare_name, source_of

# Of a file that is to be replaced.
MAX_RECORDS_BYTES = 256 * MIB


class Records(NamedTuple):
    text: str
    notes: list[str]


def dashboard_records(
    results: Results, source: str, profile: str | None = None, target: str | None = None
) -> Records:
    lines, left_out = [], []
    for chosen in choose(results, source, profile, target):
        outcome = chosen.outcome
        if outcome is None or outcome.status == "model_fail_to_load" or not is_named(chosen):
            left_out.append(chosen.case.label)
            continue
        shared = _description(outcome.shown.attempt, source)
        lines += [json.dumps(shared | {"metric": each}) + "\n" for each in _metrics(outcome)]
    note = f"{source}: has no record of what did not load, run or have a name"
    return Records("".join(lines), [f"{note}: {', '.join(left_out)}."] if left_out else [])


def holds_records(text: str) -> bool:
    return all(line.startswith('{"benchmark":') for line in text.splitlines() if line.strip())


def _description(attempt: Attempt, source: str) -> dict[str, Any]:
    case, settings, suite = attempt.case, attempt.settings, source_of(own_name(attempt)).suite
    if attempt.is_imported and not attempt.suite:
        suite = named.suite if (named := suite_in_name(source)) else ""
    is_compiled = settings is not None and settings.via == DEFAULT_VIA
    extra_info = {
        **(settings.model_dump(mode="json") if settings else {}),
        "device": case.device or "",
        "quantization": settings and settings.quantize,
        "batch_size": batch_size_of(attempt),
        "profile": case.profile,
        "target": case.target,
    }
    return {
        "benchmark": {
            "name": "TorchInductor",
            "mode": case.mode or "",
            "dtype": (case.dtype or "").partition("_")[0],
            "extra_info": extra_info,
        },
        "model": {
            "name": bare_name(case.model),
            "type": "OSS model",
            "backend": attempt.own_backend
            or (settings.backend if settings and is_compiled else None),
            "origins": [suite],
        },
    }


def _metrics(outcome: Outcome) -> Iterator[dict[str, Any]]:
    shown = outcome.shown
    values = {
        "accuracy": outcome.status,
        "graph_breaks": harness_graph_breaks(shown.attempt),
        "finding": outcome.finding and outcome.finding.message,
        "not_checked": shown.unchecked[0].reason if shown.unchecked else None,
        "rmse_ratio": shown.worst and shown.worst.ratio,
        "compiled_rmse": shown.worst and shown.worst.compiled_rmse,
        "eager_rmse": shown.worst and shown.worst.eager_rmse,
    }
    for name, value in values.items():
        if isinstance(value, str):
            # The dashboard's own column holds only numbers.
            yield {"name": name, "extra_info": {"benchmark_values": [value]}}
        elif isinstance(value, int | float) and math.isfinite(value):
            yield {"name": name, "benchmark_values": [value]}
