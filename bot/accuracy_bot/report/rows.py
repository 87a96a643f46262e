"""One case as the templates see it: every field is finished text."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from accuracy_bot.judge.calls import Calls
from accuracy_bot.judge.compare import Finding
from accuracy_bot.judge.graph_breaks import have_risen
from accuracy_bot.judge.status import Assessment
from accuracy_bot.judge.suggest import BUG, Refusal
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.records.tensors import Figures
from accuracy_bot.report import notices, reproduce, wording
from accuracy_bot.report.wording import UNKNOWN

MAX_ERROR_CHARACTERS = 1500
MAX_EVIDENCE = 20
_REMARKS = {"worse": ", worse", "flaky": ", flaky"}


@dataclass(frozen=True)
class File:
    """A file in an archive that can be downloaded. The path is empty if the archive lacks it."""

    path: str
    url: str


@dataclass(frozen=True)
class Row:
    model: str
    profile: str
    status: str
    ratios: str
    load: str
    tensor: str
    failed: str
    suggestion: str
    next_step: str
    compiled_errors: str
    eager_errors: str
    attempts: str
    vote: str
    error: str
    log: str
    reason: str
    loosened: str
    needs_loosening: bool
    relative_errors: str
    growth: str
    cause: str
    evidence: list[str]
    warnings: list[str]
    command: str
    finding: str = ""
    # Why the finding does not fail the report.
    waived: str = ""
    notes: list[str] = field(default_factory=list)
    graph_break_rise: str = ""
    log_file: File | None = None
    script_file: File | None = None


def figures_here(finding: Finding) -> Figures | None:
    """The tensor that stands for a case: a finding's, the one that grew most, or the worst."""
    if finding.defect and finding.outcome and finding.outcome.passed:
        return finding.defect.tensor
    if finding.growth:
        return finding.growth.tensor
    return finding.outcome.shown.worst if finding.outcome else None


def figures_on_main(finding: Finding) -> Figures | None:
    """Main's figures for the same tensor, if it kept them."""
    worst = figures_here(finding)
    if finding.baseline is None or worst is None:
        return None
    main = finding.baseline.shown.attempt
    return Calls(main).find(worst.call, worst.name) if worst.call else main.tensors.find(worst.name)


def remedy_of(diagnosis: Diagnosis) -> str:
    return ", ".join(f"{key}: {str(value).lower()}" for key, value in diagnosis.remedy.items())


def build_row(finding: Finding, show_target: bool, files: Mapping[str, File] | None = None) -> Row:
    case, outcome = finding.case, finding.outcome
    shown = outcome.shown if outcome else None
    here = figures_here(finding) or Figures("")
    main = figures_on_main(finding) or Figures("")

    def change(before: str, after: str) -> str:
        return (
            after
            if finding.baseline is None or before == after == UNKNOWN
            else (f"{before} → {after}")
        )

    statuses = [side.status for side in (finding.baseline, outcome) if side]
    statuses += ["pass_due_to_skip"] * (finding.change == "skipped")
    assessments = outcome.assessments if outcome else ()
    needed = outcome.passes_needed if outcome else None
    return Row(
        model=case.model,
        profile=" on ".join(
            filter(None, [case.way or UNKNOWN, case.target if show_target else ""])
        ),
        status=" → ".join(dict.fromkeys(statuses))
        + ", with a finding" * bool(finding.defect and outcome and outcome.passed)
        + _REMARKS.get(finding.change, ""),
        ratios=change(wording.ratio(main.ratio), wording.ratio(here.ratio)),
        load=wording.percent(shown.load if shown else None),
        tensor=here.name,
        failed=_failed(finding),
        suggestion=_advice(finding),
        next_step=_next_step(finding),
        compiled_errors=change(*(wording.error(side.compiled_rmse) for side in (main, here))),
        eager_errors=change(*(wording.error(side.eager_rmse) for side in (main, here))),
        attempts=", ".join(map(_attempt, assessments)),
        vote=wording.count(needed, "more pass", "more passes")
        if needed and _could_be_luck(finding)
        else "",
        error=((shown and shown.attempt.error) or here.mismatch or "")[:MAX_ERROR_CHARACTERS],
        log=(shown and shown.attempt.log) or "",
        reason=finding.reason or "",
        loosened=", ".join(map(notices.describe, finding.loosened)),
        needs_loosening=finding.needs_loosening,
        relative_errors=change(*map(_relative_error, (main, here))),
        growth=_growth(finding),
        cause=finding.diagnosis.cause if finding.diagnosis else "",
        evidence=finding.diagnosis.evidence[:MAX_EVIDENCE] if finding.diagnosis else [],
        warnings=notices.warnings(finding),
        command=reproduce.command_for(finding) if shown else "",
        finding=finding.defect.message if finding.defect else "",
        waived=finding.waived or "",
        notes=notices.notes(shown) if shown else [],
        graph_break_rise=notices.graph_break_rise(finding) if have_risen(finding) else "",
        log_file=files.get(shown.attempt.id) if files and shown else None,
        script_file=files.get(finding.diagnosis.id) if files and finding.diagnosis else None,
    )


def _failed(finding: Finding) -> str:
    outcome = finding.outcome
    if outcome is None:
        return UNKNOWN
    failures = outcome.failures
    if finding.has_failed and outcome.passed:
        # A finding that takes main's figures or a diagnosis holds for every attempt.
        with_own = sum(each.passed and bool(each.defects) for each in outcome.assessments)
        failures += with_own or outcome.passes
    return f"{failures}/{outcome.passes + outcome.failures}"


def _next_step(finding: Finding) -> str:
    if finding.unchecked:
        return finding.unchecked.next_step
    if isinstance(finding.advice, Refusal):
        return finding.advice.next_step
    is_explained = finding.diagnosis is not None and finding.diagnosis.cause == "rounding"
    if finding.suggestion:
        return "Apply the suggestion." if is_explained else "Diagnose it before you bump."
    if finding.change == "drift" or finding.waived:
        return "Check that the loss is intended." if is_explained else "Diagnose it."
    return ""


def _could_be_luck(finding: Finding) -> bool:
    """Whether it makes sense to suggest measuring again."""
    has_passed = finding.outcome is not None and finding.outcome.passes > 0
    return (has_passed or finding.change == "flaky") and not (
        finding.defect or finding.advice == BUG
    )


def _relative_error(tensor: Figures) -> str:
    if tensor.compiled_rmse is None or not tensor.reference_rms:
        return UNKNOWN
    return f"{tensor.compiled_rmse / tensor.reference_rms:.2g}"


def _growth(finding: Finding) -> str:
    if finding.growth is None:
        return ""
    tensors = wording.count(finding.growth.tensors, "tensor")
    return f"{wording.ratio(finding.growth.factor)}×, in {tensors}"


def _attempt(assessment: Assessment) -> str:
    if assessment.load is None:
        return assessment.status
    return f"{assessment.status} ({wording.percent(assessment.load)})"


def _advice(finding: Finding) -> str:
    if finding.diagnosis and finding.diagnosis.cause == "rounding" and finding.diagnosis.remedy:
        bump = f", or {_bump(finding)}" if finding.suggestion else ", diagnosed as rounding"
        return f"Set {remedy_of(finding.diagnosis)}{bump}"
    return _bump(finding)


def _bump(finding: Finding) -> str:
    advice = finding.advice
    if advice is None or finding.outcome is None:
        return UNKNOWN
    if isinstance(advice, Refusal):
        return f"No bump: {advice.reason}"
    if advice.tolerance is None:
        return f"Small-tensor multiplier, {advice.basis}"
    step = " (a large step)" if advice.large_step else ""
    current = finding.outcome.shown.limits.tolerance
    assumed = "" if finding.outcome.shown.attempt.limits else " (assumed)"
    return f"{current:g}{assumed} → {advice.tolerance:g}{step}, {advice.basis}"
