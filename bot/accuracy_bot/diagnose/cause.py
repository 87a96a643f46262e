"""Decides between a bug and rounding, from the results of experiments.

The yardstick is the rounding envelope: how far each tensor moves when the float64 run has every
weight and intermediate value disturbed by one rounding error. Passing in float32 is not enough
to show rounding, since some bugs exist only in 16 bits; the error must also fit the envelope.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from accuracy_bot.judge.evidence import is_noise
from accuracy_bot.judge.findings import link
from accuracy_bot.judge.findings.finding import times
from accuracy_bot.judge.status import Assessment
from accuracy_bot.records.results import Cause
from accuracy_bot.wire import policy
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.statuses import CRASHES


@dataclass(frozen=True)
class Excess:
    """How many times larger a tensor's error is than rounding explains."""

    tensor: str
    factor: float
    # The same on the input where it was least. What goes away was a flipped decision, and no bug.
    steady: float


def excess(
    tensors: Sequence[Figures], envelope: Mapping[str, float], judged: Assessment
) -> Excess | None:
    """The largest among `tensors`, or None where the envelope does not cover them."""
    evidence, found = judged.evidence, []
    for tensor in tensors:
        error, moved = tensor.compiled_rmse, envelope.get(tensor.name, math.nan)
        if error is None or not math.isfinite(error + moved):
            continue
        held = tensor._replace(envelope=moved)
        on_this_input = evidence.excess(held._replace(least_ratio=None))
        found.append(Excess(tensor.name, on_this_input, evidence.excess(held)))
    steadiest = max(found, key=lambda each: each.steady, default=None)
    if steadiest is None or steadiest.steady >= evidence.sensitivity.precision.bug_excess:
        return steadiest
    return max(found, key=lambda each: each.factor) if len(found) == len(tensors) else None


def raised_tensors(judged: Assessment) -> list[Figures]:
    """Tensors whose error is well above eager's on every input tried."""
    evidence = judged.evidence
    raised = filter(evidence.sensitivity.is_raised, evidence.of_main_call())
    return [each for each in raised if each.compiled_rmse and not is_noise(each)]


@dataclass(frozen=True)
class Experiments:
    """None means that an experiment did not run."""

    original: Assessment
    suspects: Sequence[Figures]
    excess: Excess | None = None
    float32: Assessment | None = None
    float32_excess: Excess | None = None
    # The setting that makes the error go away, of those that only move roundings.
    remedy: str | None = None


def shows_bug(found: Experiments) -> str | None:
    """The evidence for a bug, if there is enough."""
    if found.original.status in CRASHES:
        return "Eager runs, and the compiled model crashes."
    if mismatch := next((t for t in found.suspects if t.mismatch and t.close_at is None), None):
        return f"{mismatch.name} is {mismatch.mismatch}."
    in_float32 = found.original.attempt.dtype in ("float32", "float64")
    if found.original.findings:
        return found.original.findings[0].message
    if found.float32 and found.float32.findings:
        return f"In float32 too: {found.float32.findings[0].message}"
    precision = policy.BY_DTYPE[found.original.attempt.dtype]
    if found.excess and found.excess.steady >= precision.bug_excess:
        size = times(found.excess.factor)
        return f"The error in {found.excess.tensor} is {size} what rounding explains."
    if (wide := found.float32_excess) and wide.steady >= policy.FLOAT32.bug_excess:
        return (
            f"In float32 the error in {wide.tensor} is {times(wide.factor)} what rounding explains."
        )
    wide_failures = found.suspects if in_float32 else found.float32.failing if found.float32 else ()
    for tensor in wide_failures:
        if tensor.compiled_nans + tensor.compiled_infs > tensor.eager_nans + tensor.eager_infs:
            return f"Even in float32, {tensor.name} has NaN or inf that eager has not."
    return None


def decide(found: Experiments) -> tuple[Cause, str]:
    if evidence := shows_bug(found):
        return "bug", evidence
    if link.is_proved_rounding(found.original.evidence):
        return "rounding", link.ROUNDING
    if found.excess is None:
        return "undetermined", "The error could not be compared with what rounding explains."
    size = (
        f"The error in {found.excess.tensor} is {times(found.excess.factor)} what rounding explains"
    )
    if found.excess.factor > policy.MAX_ROUNDING_EXCESS:
        return "undetermined", f"{size}: too large to call rounding, yet no proof of a bug."
    in_float32 = found.original.attempt.dtype in ("float32", "float64")
    if not in_float32 and not (found.float32 and found.float32.passed):
        return "undetermined", f"{size}, but it was not seen to pass in float32."
    if found.remedy is None:
        return "undetermined", f"{size}, but no option that only moves roundings removes it."
    return "rounding", f"{size}, and it goes away with {found.remedy}."
