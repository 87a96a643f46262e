"""One case as the templates see it: every field is finished text."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from accuracy_bot.judge.calls import Calls
from accuracy_bot.judge.compare import CaseResult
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


def figures_here(result: CaseResult) -> Figures | None:
    """The tensor that stands for a case: a finding's, the one that grew most, or the worst."""
    if result.finding and result.outcome and result.outcome.passed:
        return result.finding.tensor
    if result.growth:
        return result.growth.tensor
    return result.outcome.shown.worst if result.outcome else None


def figures_on_main(result: CaseResult) -> Figures | None:
    """Main's figures for the same tensor, if it kept them."""
    worst = figures_here(result)
    if result.baseline is None or worst is None:
        return None
    main = result.baseline.shown.attempt
    return Calls(main).find(worst.call, worst.name) if worst.call else main.tensors.find(worst.name)


def remedy_of(diagnosis: Diagnosis) -> str:
    return ", ".join(f"{key}: {str(value).lower()}" for key, value in diagnosis.remedy.items())


def build_row(
    result: CaseResult, show_target: bool, files: Mapping[str, File] | None = None
) -> Row:
    case, outcome = result.case, result.outcome
    shown = outcome.shown if outcome else None
    here = figures_here(result) or Figures("")
    main = figures_on_main(result) or Figures("")

    def change(before: str, after: str) -> str:
        return (
            after
            if result.baseline is None or before == after == UNKNOWN
            else (f"{before} → {after}")
        )

    statuses = [side.status for side in (result.baseline, outcome) if side]
    statuses += ["pass_due_to_skip"] * (result.change == "skipped")
    assessments = outcome.assessments if outcome else ()
    needed = outcome.passes_needed if outcome else None
    return Row(
        model=case.model,
        profile=" on ".join(
            filter(None, [case.way or UNKNOWN, case.target if show_target else ""])
        ),
        status=" → ".join(dict.fromkeys(statuses))
        + ", with a finding" * bool(result.finding and outcome and outcome.passed)
        + _REMARKS.get(result.change, ""),
        ratios=change(wording.ratio(main.ratio), wording.ratio(here.ratio)),
        load=wording.percent(shown.load if shown else None),
        tensor=here.name,
        failed=_failed(result),
        suggestion=_advice(result),
        next_step=_next_step(result),
        compiled_errors=change(*(wording.error(side.compiled_rmse) for side in (main, here))),
        eager_errors=change(*(wording.error(side.eager_rmse) for side in (main, here))),
        attempts=", ".join(map(_attempt, assessments)),
        vote=wording.count(needed, "more pass", "more passes")
        if needed and _could_be_luck(result)
        else "",
        error=((shown and shown.attempt.error) or here.mismatch or "")[:MAX_ERROR_CHARACTERS],
        log=(shown and shown.attempt.log) or "",
        reason=result.reason or "",
        loosened=", ".join(map(notices.describe, result.loosened)),
        needs_loosening=result.needs_loosening,
        relative_errors=change(*map(_relative_error, (main, here))),
        growth=_growth(result),
        cause=result.diagnosis.cause if result.diagnosis else "",
        evidence=result.diagnosis.evidence[:MAX_EVIDENCE] if result.diagnosis else [],
        warnings=notices.warnings(result),
        command=reproduce.command_for(result) if shown else "",
        finding=result.finding.message if result.finding else "",
        waived=result.waived or "",
        notes=notices.notes(shown) if shown else [],
        graph_break_rise=notices.graph_break_rise(result) if have_risen(result) else "",
        log_file=files.get(shown.attempt.id) if files and shown else None,
        script_file=files.get(result.diagnosis.id) if files and result.diagnosis else None,
    )


def _failed(result: CaseResult) -> str:
    outcome = result.outcome
    if outcome is None:
        return UNKNOWN
    failures = outcome.failures
    if result.has_failed and outcome.passed:
        # A finding that takes main's figures or a diagnosis holds for every attempt.
        with_own = sum(each.passed and bool(each.findings) for each in outcome.assessments)
        failures += with_own or outcome.passes
    return f"{failures}/{outcome.passes + outcome.failures}"


def _next_step(result: CaseResult) -> str:
    if result.unchecked:
        return result.unchecked.next_step
    if isinstance(result.advice, Refusal):
        return result.advice.next_step
    is_explained = result.diagnosis is not None and result.diagnosis.cause == "rounding"
    if result.suggestion:
        return "Apply the suggestion." if is_explained else "Diagnose it before you bump."
    if result.change == "drift" or result.waived:
        return "Check that the loss is intended." if is_explained else "Diagnose it."
    return ""


def _could_be_luck(result: CaseResult) -> bool:
    """Whether it makes sense to suggest measuring again."""
    has_passed = result.outcome is not None and result.outcome.passes > 0
    return (has_passed or result.change == "flaky") and not (result.finding or result.advice == BUG)


def _relative_error(tensor: Figures) -> str:
    if tensor.compiled_rmse is None or not tensor.reference_rms:
        return UNKNOWN
    return f"{tensor.compiled_rmse / tensor.reference_rms:.2g}"


def _growth(result: CaseResult) -> str:
    if result.growth is None:
        return ""
    tensors = wording.count(result.growth.tensors, "tensor")
    return f"{wording.ratio(result.growth.factor)}×, in {tensors}"


def _attempt(assessment: Assessment) -> str:
    if assessment.load is None:
        return assessment.status
    return f"{assessment.status} ({wording.percent(assessment.load)})"


def _advice(result: CaseResult) -> str:
    if result.diagnosis and result.diagnosis.cause == "rounding" and result.diagnosis.remedy:
        bump = f", or {_bump(result)}" if result.suggestion else ", diagnosed as rounding"
        return f"Set {remedy_of(result.diagnosis)}{bump}"
    return _bump(result)


def _bump(result: CaseResult) -> str:
    advice = result.advice
    if advice is None or result.outcome is None:
        return UNKNOWN
    if isinstance(advice, Refusal):
        return f"No bump: {advice.reason}"
    if advice.tolerance is None:
        return f"Small-tensor multiplier, {advice.basis}"
    step = " (a large step)" if advice.large_step else ""
    current = result.outcome.shown.limits.tolerance
    assumed = "" if result.outcome.shown.attempt.limits else " (assumed)"
    return f"{current:g}{assumed} → {advice.tolerance:g}{step}, {advice.basis}"
