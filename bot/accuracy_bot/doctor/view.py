"""What `doctor` found, for people and for programs."""

import json
from dataclasses import asdict

from accuracy_bot.doctor.checkup import TITLES, Checkup
from accuracy_bot.report.markdown import render

_MARKS = {"pass": "✅", "warning": "⚠️", "fail": "❌", "skipped": "–"}


def render_checkup(checkup: Checkup) -> str:
    return render(
        "doctor.md.j2",
        failures=sum(each.status == "fail" for each in checkup.checks),
        device=checkup.device,
        checks=[(_MARKS[each.status], TITLES[each.name], each) for each in checkup.checks],
        logs=checkup.logs and str(checkup.logs),
    )


def render_checkup_json(checkup: Checkup) -> str:
    fields = {"verdict": "pass" if checkup.passed else "fail"} | asdict(checkup)
    return json.dumps(fields, indent=2, default=str) + "\n"
