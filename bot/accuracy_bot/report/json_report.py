"""The report for programs."""

import json
import math
from typing import Any

from accuracy_bot.judge import graph_breaks
from accuracy_bot.judge.compare import Comparison, Finding
from accuracy_bot.judge.suggest import Refusal
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.records.tensors import Figures
from accuracy_bot.report import notices, reproduce
from accuracy_bot.report.rows import figures_here, figures_on_main


def render_json(comparison: Comparison) -> str:
    report = {
        "verdict": comparison.verdict,
        "commit": comparison.commit,
        "baseline_commit": comparison.baseline_commit,
        "differences": [*notices.environment(comparison), *notices.settings(comparison)],
        "notices": [*comparison.problems, *notices.general(comparison)],
        "cases": [_case(finding) for finding in comparison.findings],
    }
    return json.dumps(report, indent=2, allow_nan=False) + "\n"


def diagnosis_fields(diagnosis: Diagnosis) -> dict[str, Any]:
    return diagnosis.case.model_dump() | diagnosis.model_dump(exclude={"id", "case", "script"})


def _case(finding: Finding) -> dict[str, Any]:
    outcome = finding.outcome
    shown = outcome.shown if outcome else None
    worst = figures_here(finding)
    without_outcome = "pass_due_to_skip" if finding.change == "skipped" else None
    quantization = shown.attempt.quantization if shown else None
    breaks_on_main, breaks = graph_breaks.counts(finding)
    return {
        **finding.case.model_dump(),
        "status": outcome.status if outcome else without_outcome,
        "baseline_status": finding.baseline.status if finding.baseline else None,
        "change": finding.change,
        "verdict": finding.verdict,
        "finding": finding.defect.message if finding.defect else None,
        "identical": finding.identical,
        "tensor": (worst.name or None) if worst else None,
        **_errors(worst, ""),
        **_errors(figures_on_main(finding), "baseline_"),
        "of_allowed_error": _finite(shown.load if shown else None),
        "suggestion": finding.suggestion.limits if finding.suggestion else None,
        "no_suggestion": finding.advice.reason if isinstance(finding.advice, Refusal) else None,
        "attempts": [
            {"id": each.attempt.id, "status": each.status, "of_allowed_error": _finite(each.load)}
            for each in (outcome.assessments if outcome else ())
        ],
        "growth": _finite(finding.growth.factor if finding.growth else None),
        "blind_tensors": shown.blind_tensors if shown and shown.attempt.complete else None,
        "graph_breaks": breaks,
        "baseline_graph_breaks": breaks_on_main,
        "compiled_operators": shown.attempt.compiled_operators if shown else None,
        "quantization_loss": _finite(quantization.loss if quantization else None),
        "diagnosis": diagnosis_fields(finding.diagnosis) if finding.diagnosis else None,
        "loosened": [notices.describe(each) for each in finding.loosened],
        "reason": finding.reason,
        "error": shown.attempt.error if shown else None,
        "warnings": notices.warnings(finding),
        "notes": notices.notes(shown) if shown else [],
        "reproduce": reproduce.command_for(finding) if shown else None,
    }


def _errors(figures: Figures | None, prefix: str) -> dict[str, float | None]:
    names = ("compiled_rmse", "eager_rmse", "ratio")
    return {prefix + name: _finite(getattr(figures, name, None)) for name in names}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
