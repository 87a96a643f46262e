"""A diagnosis on its own, for people and for programs."""

import json
import shlex
from pathlib import Path

from accuracy_bot.judge.suggest import CUSTOM_OPERATOR
from accuracy_bot.records.results import Cause, Diagnosis
from accuracy_bot.report.json_report import diagnosis_fields
from accuracy_bot.report.markdown import render
from accuracy_bot.report.rows import remedy_of

_PLACES = {"backend", "stage", "subsystem", "operator", "module", "source"}
_ADVICE: dict[Cause, str] = {
    "bug": "Fix the compiler. A looser tolerance would hide this.",
    "rounding": "The compiler is correct. Accept the error with a tolerance{remedy}.",
    "undetermined": "Do not loosen a tolerance on this evidence alone.",
    "not_reproduced": "If it failed elsewhere, compare the environments, or try --set runs=5.",
}


def render_diagnosis(diagnosis: Diagnosis, script: Path | None) -> str:
    places = diagnosis.model_dump(include=_PLACES)
    remedy = f", or set {remedy_of(diagnosis)}" if diagnosis.remedy else ""
    is_theirs = diagnosis.stage == "custom operator"
    return render(
        "diagnosis.md.j2",
        cause=diagnosis.cause.replace("_", " "),
        model=diagnosis.case.model,
        profile=diagnosis.case.way,
        places=[(name, value) for name, value in places.items() if value],
        evidence=diagnosis.evidence,
        advice=CUSTOM_OPERATOR.next_step
        if is_theirs
        else _ADVICE[diagnosis.cause].format(remedy=remedy),
        script=shlex.quote(str(script)) if script else "",
    )


def render_diagnosis_json(diagnosis: Diagnosis, script: Path | None) -> str:
    fields = diagnosis_fields(diagnosis) | {"script": str(script) if script else None}
    return json.dumps(fields, indent=2) + "\n"
