"""One case as the templates see it: every field is finished text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.status import Assessment
from accuracy_bot.judge.suggest import BUG, FINDING, Refusal
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.report import explain, notices, reproduce, wording
from accuracy_bot.report.escape import Markdown, cell, code, fill, joined, link, text
from accuracy_bot.report.wording import UNKNOWN
from accuracy_bot.wire.figures import Figures

MAX_EVIDENCE = 20
WITHIN_TOLERANCE = "wrong within tolerance"
_REMARKS = {"worse": ", worse", "flaky": ", flaky"}
_REPORT_THE_BUG = (
    "If you changed the compiler, fix that. If not, report it to PyTorch or the backend's authors."
)
_AVOID_THE_BUG = " Until it is fixed, wrap that code in torch.compiler.disable."


@dataclass(frozen=True)
class File:
    """A file in an archive that can be downloaded. The path is empty if the archive lacks it."""

    path: str
    url: str


class Row:
    """docs/report.md lists these names, which users' templates rely on."""

    def __init__(self, result: CaseResult, show_target: bool, files: Mapping[str, File]) -> None:
        case, outcome, diagnosis = result.case, result.outcome, result.diagnosis
        shown = outcome.shown if outcome else None
        here = figures_here(result) or Figures("")
        main = figures_on_main(result) or Figures("")

        def change(words: Callable[[Figures], str]) -> str:
            before, after = words(main), words(here)
            is_alone = result.baseline is None or before == after == UNKNOWN
            return after if is_alone else f"{before} → {after}"

        self.model = case.model
        target = f" on {case.target}" if show_target and case.target else ""
        self.profile = (case.way or UNKNOWN) + target
        self.status = _status(result)
        self.ratios = change(lambda side: wording.ratio(side.ratio))
        self.compiled_errors = change(lambda side: wording.error(side.compiled_rmse))
        self.eager_errors = change(lambda side: wording.error(side.eager_rmse))
        self.relative_errors = change(_relative_error)
        self.load = wording.percent(shown.load if shown else None)
        self.tensor = here.name
        self.growth = _growth(result)
        self.failed = _failed(result)
        self.attempts = ", ".join(map(_attempt, outcome.assessments if outcome else ()))
        self.vote = _vote(result)
        self.suggestion = _advice(result)
        self.next_step = _next_step(result)
        self.reason = result.reason or ""
        self.finding = result.finding.message if result.finding else ""
        self.waived = result.waived or ""
        self.error = explain.both_ends((shown and shown.attempt.error) or here.mismatch or "")
        self.problem = explain.problem(result, shows_ratio=here.ratio is not None)
        self.is_watched = bool(shown and shown.attempt.watched)
        self.loosened = ", ".join(map(notices.describe, result.loosened))
        self.needs_loosening = result.needs_loosening
        self.graph_break_rise = (
            notices.graph_break_rise(result) if result.has_more_graph_breaks else ""
        )
        self.cause = diagnosis.cause if diagnosis else ""
        self.is_located = bool(diagnosis and (diagnosis.stage or diagnosis.operator))
        self.evidence = diagnosis.evidence[:MAX_EVIDENCE] if diagnosis else []
        self.further_evidence = [line for line in self.evidence if line not in self.finding]
        self.warnings = notices.warnings(result)
        self.notes = notices.notes(shown) if shown else []
        self.command = reproduce.command_for(result) if shown else ""
        self.log = (shown and shown.attempt.log) or ""
        self.log_file = files.get(shown.attempt.id) if shown else None
        self.script_file = files.get(diagnosis.id) if diagnosis else None

        self.label = fill("{} ({})", code(self.model), self.profile)
        self.label_and_reason = fill("{} ({}: {})", code(self.model), self.profile, self.reason)
        self.tensor_cell = cell(self.tensor) if self.tensor else UNKNOWN
        self.note = " ".join(filter(None, [self.finding, self.reason]))

    @property
    def advice(self) -> Markdown:
        rerun = "If this is noise, rerun it: {} would outnumber the failures."
        step = fill(rerun, self.vote) if self.vote else self.next_step
        return fill("{} {}", self.reason, step) if self.reason else text(step)

    @property
    def downloads(self) -> Markdown:
        log, script, links = self.log_file, self.script_file, []
        if log:
            links.append(_download("log", log) if log.path else link("results", log.url))
        if script and script.path:
            links.append(_download("standalone script", script))
        return joined(links, " · ")


def figures_here(result: CaseResult) -> Figures | None:
    """The tensor that stands for a case: a finding's, the one that grew most, or the worst."""
    if result.finding and result.finding.explains_failure:
        return result.finding.tensor
    if result.finding and result.outcome and result.outcome.passed:
        if not result.finding.is_seen_inside:
            return result.finding.tensor
        # The table shows what it did to the results.
        traces = (each.tensor for each in result.outcome.shown.findings if each.tensor)
        return next(traces, result.outcome.shown.worst)
    if result.growth:
        return result.growth.tensor
    return result.outcome.shown.worst if result.outcome else None


def figures_on_main(result: CaseResult) -> Figures | None:
    """Main's figures for the same tensor, if it kept them."""
    worst = figures_here(result)
    if result.baseline is None or worst is None:
        return None
    main = result.baseline.shown.attempt
    return (
        Evidence(main).find(worst.call, worst.name) if worst.call else main.tensors.find(worst.name)
    )


def remedy_of(diagnosis: Diagnosis) -> str:
    return ", ".join(f"{key}: {str(value).lower()}" for key, value in diagnosis.remedy.items())


def _download(name: str, file: File) -> Markdown:
    return joined([link(name, file.url), code(file.path)], " ")


def _status(result: CaseResult) -> str:
    statuses: list[str] = [side.status for side in (result.baseline, result.outcome) if side]
    statuses += ["pass_due_to_skip"] * (result.change == "skipped")
    if result.finding and result.outcome and result.outcome.passed:
        wrong = "wrong" if result.outcome.shown.attempt.watched else WITHIN_TOLERANCE
        statuses = [*statuses[:-1], wrong] if result.change == "new_failure" else [wrong]
    return " → ".join(dict.fromkeys(statuses)) + _REMARKS.get(result.change, "")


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
    diagnosis = result.diagnosis
    is_explained = diagnosis is not None and diagnosis.cause == "rounding"
    has_remedy = diagnosis and diagnosis.remedy and result.has_failed and not result.finding
    if is_explained and (result.suggestion or has_remedy):
        is_placed = diagnosis and (diagnosis.operator or diagnosis.module)
        where = (
            "" if is_placed else " To find where, run accuracy-bot diagnose with the options below."
        )
        return (
            f"Only the rounding differs.{where} If this much error is acceptable, apply the "
            "suggestion. If not, undo the change that brought it."
        )
    if isinstance(result.advice, Refusal):
        if result.advice != BUG:
            return result.advice.next_step
        is_placed = diagnosis and (diagnosis.source or diagnosis.module)
        return _REPORT_THE_BUG + _AVOID_THE_BUG * bool(is_placed)
    if result.suggestion:
        return "It may be rounding or a bug, so diagnose it before you raise the tolerance."
    if result.change == "drift" or result.waived:
        return "Check that the loss is intended." if is_explained else "Diagnose it."
    return ""


def _vote(result: CaseResult) -> str:
    """The passes that would win the vote, where it makes sense to suggest measuring again."""
    outcome = result.outcome
    if not (outcome and outcome.passes_needed) or result.finding or result.advice == BUG:
        return ""
    could_be_luck = outcome.passes or result.change == "flaky"
    return wording.count(outcome.passes_needed, "more pass", "more passes") if could_be_luck else ""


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
        return f"None: {'no tolerance covers it' if advice == FINDING else advice.reason}"
    if advice.tolerance is None:
        return f"Small-tensor multiplier, {advice.basis}"
    step = " (a large step)" if advice.large_step else ""
    current = result.outcome.shown.limits.tolerance
    assumed = "" if result.outcome.shown.attempt.limits else " (assumed)"
    return f"{current:g}{assumed} → {advice.tolerance:g}{step}, {advice.basis}"
