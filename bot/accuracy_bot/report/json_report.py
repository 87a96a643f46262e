"""The report for programs."""

import json
import math
from typing import Any

from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.judge.suggest import Refusal
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.report import links, notices, reproduce, unchecked
from accuracy_bot.report.rows import figures_here, figures_on_main
from accuracy_bot.wire.figures import Figures


def render_json(comparison: Comparison) -> str:
    report = {
        "verdict": comparison.verdict,
        "commit": comparison.commit,
        "baseline_commit": comparison.baseline_commit,
        "differences": [*notices.environment(comparison), *notices.settings(comparison)],
        "notices": [*comparison.problems, *notices.general(comparison)],
        "cases": [_case(result) for result in comparison.cases],
    }
    return json.dumps(report, indent=2, allow_nan=False) + "\n"


def diagnosis_fields(diagnosis: Diagnosis) -> dict[str, Any]:
    return diagnosis.case.model_dump() | diagnosis.model_dump(exclude={"id", "case", "script"})


def _case(result: CaseResult) -> dict[str, Any]:
    outcome = result.outcome
    shown = outcome.shown if outcome else None
    evidence = shown.evidence if shown else None
    worst = figures_here(result)
    without_outcome = "pass_due_to_skip" if result.change == "skipped" else None
    quantization = shown.attempt.quantization if shown else None
    breaks_on_main, breaks = result.graph_breaks
    return {
        **result.case.model_dump(),
        "status": outcome.status if outcome else without_outcome,
        "baseline_status": result.baseline.status if result.baseline else None,
        "change": result.change,
        "verdict": result.verdict,
        "finding": result.finding.message if result.finding else None,
        "links": links.states(evidence),
        "unchecked": unchecked.sentences(shown) if shown else [],
        "identical": result.identical,
        "tensor": (worst.name or None) if worst else None,
        **_errors(worst, ""),
        **_errors(figures_on_main(result), "baseline_"),
        "of_allowed_error": _finite(shown.load if shown else None),
        "suggestion": result.suggestion.limits if result.suggestion else None,
        "no_suggestion": result.advice.reason if isinstance(result.advice, Refusal) else None,
        "attempts": [
            {"id": each.attempt.id, "status": each.status, "of_allowed_error": _finite(each.load)}
            for each in (outcome.assessments if outcome else ())
        ],
        "growth": _finite(result.growth.factor if result.growth else None),
        "blind_tensors": shown.blind_tensors if shown and shown.attempt.complete else None,
        "graph_breaks": breaks,
        "baseline_graph_breaks": breaks_on_main,
        "compiled_operators": shown.attempt.compiled_operators if shown else None,
        "quantization_loss": _finite(quantization.loss if quantization else None),
        "diagnosis": diagnosis_fields(result.diagnosis) if result.diagnosis else None,
        "loosened": [notices.describe(each) for each in result.loosened],
        "reason": result.reason,
        "error": shown.attempt.error if shown else None,
        "warnings": notices.warnings(result),
        "notes": notices.notes(shown) if shown else [],
        "reproduce": reproduce.command_for(result) if shown else None,
    }


def _errors(figures: Figures | None, prefix: str) -> dict[str, float | None]:
    names = ("compiled_rmse", "eager_rmse", "ratio")
    return {prefix + name: _finite(getattr(figures, name, None)) for name in names}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
