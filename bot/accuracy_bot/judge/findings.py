"""Findings: evidence that a compiled model is wrong, whatever PyTorch's rule says."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from accuracy_bot.judge.calls import Calls
from accuracy_bot.judge.rounding import MAX_ROUNDING_EXCESS, bug_excess, steady_excess, times
from accuracy_bot.judge.rule import MIN_SIMILARITY, Rule
from accuracy_bot.records.results import Attempt
from accuracy_bot.records.settings import Limits
from accuracy_bot.records.tensors import Figures
from accuracy_bot.wire.figures import MADE_UP, OTHER_SIZES, CallName
from accuracy_bot.wire.sensitivity import sensitivity

Kind = Literal["error", "not_finite", "integers", "form", "raises", "aliasing", "diagnosed"]
# The relative error at which two vectors of one length have the least cosine that passes.
COSINE_RELATIVE_ERROR = math.sqrt(2 * (1 - MIN_SIMILARITY))
_WHEN: dict[CallName | None, str] = {
    "first": "On the first call, ",
    "second": "On the second step, ",
    "optimizer": "After the optimiser's steps, ",
    "other_values": "On a call with other values, ",
}


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    tensor: Figures | None = None
    # Of two findings, the larger is shown.
    size: float = math.inf


def findings_in(attempt: Attempt, limits: Limits) -> tuple[Finding, ...]:
    """Those that need no baseline, the worst first."""
    found = list(_aliasing(attempt))
    look = attempt.close_look
    if look and not limits.is_noisy:
        if look.error:
            error = look.error.strip().partition("\n")[0][:300]
            when = _when(look.error_call or "other_values", attempt)
            message = f"{when.removesuffix(', ')} eager runs, and the compiled model fails: {error}"
            found.append(Finding("raises", message))
        calls = Calls(attempt)
        found += filter(None, (_in_tensor(each, attempt, limits, calls) for each in look.tensors))
    # Of one fault's many traces, the plainest is on the main call.
    main = (None, look.main_call if look else None)
    return tuple(
        sorted(found, key=lambda d: (bool(d.tensor and d.tensor.call not in main), -d.size))
    )


def fails_rule(tensor: Figures, attempt: Attempt, limits: Limits) -> bool:
    """PyTorch's rule on a close look's figures, with no fall back to cosine similarity."""
    return not replace(Rule.for_attempt(attempt, limits), cosine=False).check(tensor).passed


def is_called_noise(tensor: Figures, limits: Limits) -> bool:
    """Whether the user has allowed this much with `cosine`."""
    allowed = COSINE_RELATIVE_ERROR * (tensor.reference_rms or 0)
    return limits.cosine and (tensor.compiled_rmse or 0) <= allowed


def sentence(tensor: Figures, attempt: Attempt, words: str) -> str:
    when = _when(tensor.call, attempt)
    if tensor.call == "other_values" and attempt.case.mode == "training":
        when = "With other values and a loss with random weights, "
    return f"{when}{words}." if when else f"{words[0].upper()}{words[1:]}."


def _when(call: CallName | None, attempt: Attempt) -> str:
    if call not in OTHER_SIZES:
        return _WHEN.get(call, "")
    sizes = (attempt.close_look and attempt.close_look.sizes) or ()
    shapes = "".join(f" ({each.shapes[:200]})" for each in sizes if each.call == call)
    return f"On a call at another size{shapes}, "


def _in_tensor(tensor: Figures, attempt: Attempt, limits: Limits, calls: Calls) -> Finding | None:
    def finding(kind: Kind, words: str, size: float = math.inf) -> Finding:
        return Finding(kind, sentence(tensor, attempt, words), tensor, size)

    name = tensor.name[:200]
    # On made-up inputs, rounding may decide a count or a square root's sign once.
    is_steady = tensor.call not in MADE_UP or tensor.least_ratio in (None, math.inf)
    if tensor.mismatch is not None:
        is_news = is_steady and tensor.call != "judged" and attempt.status != "fail_accuracy"
        return finding("form", f"the value of {name} is {tensor.mismatch}") if is_news else None
    if tensor.misplaced and is_steady:
        where = f"{tensor.misplaced:,} of the elements of {name}"
        return finding(
            "not_finite",
            f"{where} have a NaN or inf that eager has not, or have lost eager's inf or mask",
        )
    if tensor.differing:
        is_allowed = limits.iou and tensor.iou is not None and tensor.iou >= MIN_SIMILARITY
        # Among many near-ties, a few flips escape any finite number of disturbed runs.
        if is_allowed or 2 * tensor.unmoved <= tensor.differing:
            return None
        where = f"{tensor.unmoved:,} of the elements of {name}"
        return finding("integers", f"{where} differ from eager's, which rounding does not move")
    excess = steady_excess(tensor, attempt.case.dtype)
    if excess <= MAX_ROUNDING_EXCESS or is_called_noise(tensor, limits):
        return None
    if excess >= bug_excess(attempt.case.dtype) or _fails_unseen(tensor, attempt, limits, calls):
        words = f"the error in {name} is {times(excess)} what rounding explains"
        return finding("error", words, excess)
    return None


def _fails_unseen(tensor: Figures, attempt: Attempt, limits: Limits, calls: Calls) -> bool:
    """Whether this fails PyTorch's rule in a place where PyTorch does not look."""
    if tensor.call == "optimizer" or not fails_rule(tensor, attempt, limits):
        return False
    if tensor.call == calls.main:
        judged = attempt.tensors.find(tensor.name)
        if judged is None:
            return attempt.status == "pass"
        return Rule.for_attempt(attempt, limits).check(judged).passed
    noise = sensitivity(attempt.case.dtype)
    return noise.steady_ratio(tensor) > noise.factor * calls.usual_ratio(None, tensor.name)


def _aliasing(attempt: Attempt) -> Iterator[Finding]:
    for alias in attempt.aliases:
        has, lacks = ("eager", "compiled") if alias.in_eager else ("compiled", "eager")
        message = (
            f"The {has} model's {alias.output[:200]} shares memory with {alias.other[:200]}, and "
            f"the {lacks} model's does not."
        )
        yield Finding("aliasing", message)
