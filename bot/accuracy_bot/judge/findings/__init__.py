"""Findings: evidence that a compiled model is wrong, whatever PyTorch's rule says.

Each kind is one module here, and one entry in `KINDS`.
"""

from collections.abc import Sequence

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings import (
    aliasing,
    error,
    form,
    integers,
    link,
    not_finite,
    plan,
    raises,
    side_effect,
)
from accuracy_bot.judge.findings.finding import Finding
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.wire.figures import Figures

# Of two findings that are as large, the earlier kind is shown.
KINDS: tuple[type[Finding], ...] = (
    link.BrokenLink,
    plan.WrongPlan,
    aliasing.Aliasing,
    side_effect.SideEffect,
    raises.Raises,
    form.Form,
    not_finite.NotFinite,
    integers.Integers,
    error.Error,
)


def findings_in(evidence: Evidence) -> tuple[Finding, ...]:
    """Those that need no baseline, the worst first."""

    def rank(finding: Finding) -> tuple[bool, float]:
        # Of one fault's many traces, the plainest is on the main call.
        tensor = finding.tensor
        return bool(tensor and tensor.call not in (None, evidence.main_call)), -finding.size

    return tuple(sorted((each for kind in KINDS for each in kind.find(evidence)), key=rank))


def diagnoses_in(evidence: Evidence) -> list[Diagnosis]:
    return [found for kind in KINDS if (found := kind.diagnose(evidence))]


def excuse_for(failing: Sequence[Figures], evidence: Evidence) -> str | None:
    return next(filter(None, (kind.excuse(evidence, failing) for kind in KINDS)), None)
