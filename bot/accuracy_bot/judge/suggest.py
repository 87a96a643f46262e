"""The smallest change of limits that makes a failure pass, or why there should be none."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from accuracy_bot.judge.findings.finding import Finding
from accuracy_bot.judge.findings.raises import Raises
from accuracy_bot.judge.rule import Rule
from accuracy_bot.judge.status import Assessment, Outcome
from accuracy_bot.records.results import Attempt, Diagnosis
from accuracy_bot.records.settings import Case
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.policy import LARGE_STEP, LOG_ROUNDING, MAX_SUGGESTED_RATIO, RUNGS
from accuracy_bot.wire.statuses import NOT_REPEATABLE as NOT_REPEATABLE_STATUSES
from accuracy_bot.wire.statuses import SUPERSEDED, VOTING

_BROKEN_RULE_OF_CUDA_GRAPHS = re.compile(
    "output of CUDAGraphs that has been overwritten|when stream is capturing"
    "|previous error during capture|during CUDA graph capture"
)


@dataclass(frozen=True)
class Suggestion:
    """A new tolerance, or with None the small-tensor multiplier."""

    tolerance: float | None
    large_step: bool = False
    # Only the tensors that an imported log shows are known to pass.
    partial: bool = False
    # A diagnosis found the cause to be rounding.
    backed: bool = False

    @property
    def limits(self) -> dict[str, Any]:
        if self.tolerance is None:
            return {"small_tensor_multiplier": True}
        return {"tolerance": self.tolerance}

    @property
    def basis(self) -> str:
        cause = "diagnosed as rounding" if self.backed else "cause not checked"
        return f"{cause}, covers only the logged tensor" if self.partial else cause


@dataclass(frozen=True)
class Refusal:
    reason: str
    next_step: str


_FIND_CAUSE = "Find the cause before changing any limit."
_KEEP_ROUNDINGS = (
    "The compile is right, and a near-tie such as a router's top-k can move a result this far. "
    "Set emulate_precision_casts: true to round as eager does, or give it accept: fail_accuracy."
)
BUG = Refusal("diagnosed as a bug", "Fix the compiler; a looser limit would hide the bug.")
FINDING = Refusal("a finding", "Fix the compiler, or accept the finding with a reason.")
CUSTOM_OPERATOR = Refusal(
    "a bug in a custom operator", "Fix the operator or its declaration, until opcheck passes it."
)
PARALLEL_PLAN = Refusal(
    "a bug in the parallel plan",
    "Fix how the model is sharded, or how its gradients are reduced. If the plan casts on purpose, "
    "as mixed precision does, set --dtype to what it casts to.",
)
CRASH = Refusal("it did not run to the end", "Read the error and the case's log.")
CUDA_GRAPHS = Refusal(
    "CUDA graphs cannot run it",
    "Eager runs it, but it keeps a tensor from one call to the next, or waits for the GPU in one. "
    "Set cudagraphs: false for it in an override, or take CUDA graphs out of its own compile.",
)
NOT_REPEATABLE = Refusal("two runs differ", "Look for an operation that is not deterministic.")
NO_FIGURES = Refusal("no figures", "Import the job's log too, or measure with accuracy-bot run.")
MISMATCH = Refusal("the output has another form", "Compare its dtype, shape and structure.")
OTHER_DTYPE = Refusal("the dtypes differ", "Find the cast that the compiler adds or drops.")
NOT_FINITE = Refusal("NaN or inf", "Find the first operation that produces it.")
NO_REFERENCE = Refusal("no float64 reference shows this to be rounding", _FIND_CAUSE)
FAR_BEYOND = Refusal("far beyond the limit", _FIND_CAUSE)
NO_RUNG = Refusal(f"no tolerance up to {RUNGS[-1]} passes", _FIND_CAUSE)
OTHER_LIMITS = Refusal("the log does not give its limits", "Measure with accuracy-bot run.")
BLIND = Refusal("zeros would pass at that limit", _FIND_CAUSE)


def advise(
    outcome: Outcome, diagnosis: Diagnosis | None, finding: Finding | None
) -> Suggestion | Refusal | None:
    """A finding never gets a bump."""
    if diagnosis and diagnosis.stage == "custom operator":
        return CUSTOM_OPERATOR
    if diagnosis and diagnosis.stage == "parallel plan":
        return PARALLEL_PLAN
    if not outcome.passed:
        advice = suggest(outcome, diagnosis)
        is_rounding = diagnosis and diagnosis.cause == "rounding" and not finding
        if is_rounding and isinstance(advice, Refusal) and advice.next_step == _FIND_CAUSE:
            return Refusal(f"diagnosed as rounding, but {advice.reason}", _KEEP_ROUNDINGS)
        return FINDING if finding and isinstance(advice, Suggestion) else advice
    if finding is None:
        return None
    if isinstance(finding, Raises) and _breaks_cuda_graphs(outcome.shown.attempt):
        return CUDA_GRAPHS
    is_noisy = outcome.shown.limits.non_deterministic and not finding.is_seen_inside
    return BUG if diagnosis and diagnosis.cause == "bug" and not is_noisy else FINDING


def suggest(outcome: Outcome, diagnosis: Diagnosis | None = None) -> Suggestion | Refusal:
    """Advise on a case that fails."""
    cause = diagnosis.cause if diagnosis else None
    attempts = [_unrounded(each) for each in outcome.assessments if each.status not in SUPERSEDED]
    if refusal := BUG if cause == "bug" else _rule_out(attempts):
        return refusal
    current = outcome.shown.limits.tolerance
    rung = next(
        (r for r in RUNGS if r > current and _all_pass(attempts, {"tolerance": r})),
        None,
    )
    large_step = rung is None or rung > current * LARGE_STEP * (1 + 1e-9)
    if large_step and _all_pass(attempts, {"small_tensor_multiplier": True}):
        rung, large_step = None, False
    elif rung is None:
        return NO_RUNG
    partial = not all(each.attempt.complete for each in attempts if each.failing)
    suggestion = Suggestion(rung, large_step, partial, backed=cause == "rounding")
    for each in attempts:
        if any(map(_changed_rule(each, suggestion.limits).passes_zeros, each.failing)):
            return BLIND
    return suggestion


def override_for(case: Case, outcome: Outcome, suggestion: Suggestion) -> dict[str, Any]:
    """The config override that applies a suggestion, with the evidence as its reason."""
    way = {"profile"} if case.profile else {"mode", "dtype"}
    scope = case.model_dump(include={"model", "device", *way}, exclude_none=True)
    worst = outcome.shown.worst
    assert worst is not None
    reason = (
        f"RMSE {worst.compiled_rmse:.4g} against eager's {worst.eager_rmse:.4g} "
        f"in {worst.name[:200] or 'the logged tensor'}; {suggestion.basis}"
    )
    return scope | suggestion.limits | {"reason": reason}


def _breaks_cuda_graphs(attempt: Attempt) -> bool:
    """That is the model's doing, and not the compiler's."""
    error = attempt.close_look.error if attempt.close_look else attempt.error
    return bool(_BROKEN_RULE_OF_CUDA_GRAPHS.search(error or ""))


def _unrounded(judged: Assessment) -> Assessment:
    """A logged failure whose printed figures pass is taken at the worst that they could hide."""
    worst, attempt = judged.worst, judged.attempt
    if judged.passed or judged.failing or not (attempt.is_imported and attempt.limits and worst):
        return judged
    if worst.compiled_rmse is None or worst.eager_rmse is None:
        return judged
    hidden = worst._replace(
        compiled_rmse=worst.compiled_rmse + LOG_ROUNDING,
        eager_rmse=max(worst.eager_rmse - LOG_ROUNDING, 0),
    )
    return judged if judged.rule.check(hidden).passed else replace(judged, failing=(hidden,))


def _rule_out(attempts: Sequence[Assessment]) -> Refusal | None:
    statuses = {each.status for each in attempts}
    if statuses.intersection(NOT_REPEATABLE_STATUSES):
        return NOT_REPEATABLE
    if any(_breaks_cuda_graphs(each.attempt) for each in attempts):
        return CUDA_GRAPHS
    if not statuses or statuses - set(VOTING):
        return CRASH
    for each in attempts:
        if not each.passed and each.load is None:
            return NO_REFERENCE if each.attempt.no_reference else NO_FIGURES
        if not each.passed and not each.failing:
            return OTHER_LIMITS
        for tensor in each.failing:
            if refusal := _rule_out_tensor(tensor, each.rule):
                return refusal
    return None


def _rule_out_tensor(tensor: Figures, rule: Rule) -> Refusal | None:
    errors = [error for error in (tensor.compiled_rmse, tensor.eager_rmse) if error is not None]
    if tensor.mismatch is not None:
        return OTHER_DTYPE if tensor.mismatch.lower().startswith("dtype") else MISMATCH
    if tensor.compiled_nans or tensor.compiled_infs or not all(map(math.isfinite, errors)):
        return NOT_FINITE
    if rule.cosine or tensor.ratio is None:
        return NO_REFERENCE
    return FAR_BEYOND if tensor.ratio > MAX_SUGGESTED_RATIO else None


def _changed_rule(assessment: Assessment, change: dict[str, Any]) -> Rule:
    return Rule.for_attempt(assessment.attempt, assessment.limits.model_copy(update=change))


def _all_pass(attempts: Sequence[Assessment], change: dict[str, Any]) -> bool:
    # A looser limit never fails a tensor that passes now, so only the failing ones are tried.
    return all(
        check.passed
        for each in attempts
        for check in map(_changed_rule(each, change).check, each.failing)
    )
