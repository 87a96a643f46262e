"""Whether a failure or a finding is this change's doing, or was on main already."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from accuracy_bot.judge.calls import Calls
from accuracy_bot.judge.differences import same_weights_and_inputs
from accuracy_bot.judge.drift import OTHER_DATA_FACTOR, WORSE_FACTOR, growth_of
from accuracy_bot.judge.findings import Finding, findings_in, is_called_noise, sentence
from accuracy_bot.judge.rounding import MAX_ROUNDING_EXCESS, is_noise, steady_excess, times
from accuracy_bot.judge.status import Assessment, Outcome
from accuracy_bot.judge.unchecked import machine_fault
from accuracy_bot.records.results import Attempt
from accuracy_bot.records.tensors import Figures
from accuracy_bot.wire.sensitivity import sensitivity
from accuracy_bot.wire.statuses import BEFORE_COMPILING, RAISED

# Main is `unknown` if its close look did not finish. `unseen` is for one that could have none.
Standing = Literal["new", "known", "unknown", "unseen"]
# Of main's attempts, the one that saw the most decides.
_BEST_INFORMED_FIRST: tuple[Standing, ...] = ("known", "new", "unknown", "unseen")
FAR_ABOVE_MAIN = 10.0
# In float32, a sound change to the order of a sum can cost a factor of ten.
FAR_ABOVE_MAIN_IN_FLOAT32 = 16.0
# Paths, addresses, generated names and sizes, which differ between two runs of one crash.
_INCIDENTAL = re.compile(r"\S*/\S*|\w*\d\w*|\btmp\w+")


def is_same_failure(outcome: Outcome, main: Outcome) -> bool:
    if machine_fault(main.shown.attempt) and not main.shown.attempt.tensors:
        return False
    statuses = {outcome.status, main.status}
    if len(statuses) > 1:
        return "eager_fail_to_run" in statuses and statuses <= {*BEFORE_COMPILING}
    # A failure that main shows now and then does not excuse one that always happens here.
    is_occasional = main.passes > (main.failures if main.status == "fail_accuracy" else 0)
    if is_occasional and not outcome.passes:
        return False
    return not has_other_error(outcome, main)


def has_other_error(outcome: Outcome, main: Outcome) -> bool:
    if outcome.status != main.status or outcome.status not in RAISED:
        return False
    here = _gist(outcome.shown.attempt)
    there = {_gist(each.attempt) for each in main.assessments if each.status == main.status}
    return here is not None and None not in there and here not in there


def regressions(outcome: Outcome, main: Outcome) -> tuple[Finding, ...]:
    """Errors that stay far above main's in every attempt, and that rounding does not explain."""
    compared = [each for each in outcome.assessments if each.attempt.close_look]
    found = [
        sorted(_far_above(each, main.shown.attempt), key=lambda finding: -finding.size)
        for each in compared
    ]
    return tuple(found[-1]) if found and all(found) else ()


def standings(found: Sequence[tuple[Assessment, Finding]], main: Outcome) -> list[Standing]:
    """Of findings that need no baseline, each with the attempt that has it."""
    compiled = [each.attempt for each in main.assessments if each.attempt.tensors]
    if not (compiled and found):
        return ["unseen" if main.passed or main.status == "fail_accuracy" else "new"] * len(found)
    # By this run's limits, so that no longer calling a model noisy is not taken for a change in it.
    past = [(each, Calls(each), findings_in(each, found[0][0].limits)) for each in compiled]
    votes = ({_standing(finding, here, *each) for each in past} for here, finding in found)
    return [min(each, key=_BEST_INFORMED_FIRST.index) for each in votes]


def _standing(
    finding: Finding, here: Assessment, main: Attempt, calls: Calls, theirs: Sequence[Finding]
) -> Standing:
    attempt, tensor = here.attempt, finding.tensor
    is_same_data = same_weights_and_inputs(main, attempt)
    is_identical = (
        is_same_data and attempt.outputs_hash and attempt.outputs_hash == main.outputs_hash
    )
    if finding.kind == "diagnosed":
        return "known" if is_identical else "new"
    look = main.close_look
    is_shown_new = tensor and is_same_data and _figures_are_clean(finding, tensor, main)
    if look is None:
        return "new" if is_shown_new else "unseen"
    alike = [each for each in theirs if each.kind == finding.kind]
    if finding.kind == "error" and tensor:
        usual = calls.usual_ratio(tensor.call, tensor.name)
        grown = sensitivity(attempt.case.dtype).steady_ratio(tensor) / usual
        if grown <= (OTHER_DATA_FACTOR if alike and not is_same_data else WORSE_FACTOR):
            return "known"
    elif _is_among(finding, alike, exactly=main.complete and is_same_data):
        return "known"
    return "new" if is_shown_new or not look.unfinished or finding.kind == "aliasing" else "unknown"


def _is_among(finding: Finding, alike: Sequence[Finding], exactly: bool) -> bool:
    if finding.kind == "aliasing":
        return any(each.message == finding.message for each in alike)
    if finding.kind == "raises":
        return _INCIDENTAL.sub("", finding.message) in {
            _INCIDENTAL.sub("", e.message) for e in alike
        }
    if (tensor := finding.tensor) is None or not exactly:
        return bool(alike)
    return any(
        each.tensor
        and each.tensor.name == tensor.name
        and _count(tensor) <= WORSE_FACTOR * _count(each.tensor)
        for each in alike
    )


def _count(tensor: Figures) -> int:
    return tensor.misplaced + tensor.unmoved


def _figures_are_clean(finding: Finding, tensor: Figures, main: Attempt) -> bool:
    """Whether main shows, without a close look, that this tensor was right."""
    table = main.first_call if tensor.call == "first" and main.first_call else main.tensors
    before = table.find(tensor.name)
    is_recorded = tensor.call == "judged" or (
        tensor.call == "first" and (main.first_call or main.case.mode == "training")
    )
    if before is None or before.mismatch or not is_recorded:
        return False
    if finding.kind == "not_finite":
        return before.close_at is not None and before.close_at < math.inf
    if finding.kind != "error":
        return before.close_at == 0 or finding.kind == "form"
    error, was = tensor.compiled_rmse or 0, before.compiled_rmse
    if was is None or not (before.eager_rmse or 0) < error:
        # Inf, noise or the lack of a reference hid main's error. Its distance from eager bounds it.
        close_at = math.inf if before.close_at is None else before.close_at
        was = close_at * (1 + (tensor.reference_rms or 0))
    # With an optimiser, main's figures are from the second step, whose sizes may differ.
    is_other_step = main.case.mode == "training" and tensor.call == "first"
    return was * WORSE_FACTOR ** (1 + is_other_step) < error


def _far_above(here: Assessment, main: Attempt) -> Iterator[Finding]:
    attempt, dtype = here.attempt, here.attempt.case.dtype
    if not attempt.close_look or here.limits.is_noisy or not same_weights_and_inputs(main, attempt):
        return
    needed = FAR_ABOVE_MAIN_IN_FLOAT32 if dtype == "float32" else FAR_ABOVE_MAIN
    suspects = [
        tensor
        for tensor in attempt.close_look.tensors
        if steady_excess(tensor, dtype) > MAX_ROUNDING_EXCESS
        and not is_noise(tensor)
        and not is_called_noise(tensor, here.limits)
    ]
    if not suspects:
        return
    ours, theirs = Calls(attempt), Calls(main)
    if (ours.main, ours.is_pytorchs) != (theirs.main, theirs.is_pytorchs):
        return
    for tensor in suspects:
        before = theirs.find(tensor.call, tensor.name)
        if before and math.isfinite(before.compiled_rmse or math.nan):
            factor = growth_of(tensor, before, sensitivity(dtype))
        elif main.close_look and not main.close_look.unfinished:
            usual = theirs.usual_ratio(tensor.call, tensor.name)
            factor = sensitivity(dtype).steady_ratio(tensor) / usual
        else:
            continue
        if factor >= needed:
            words = (
                f"the error in {tensor.name[:200]} is {times(factor)} main's, "
                "and more than rounding explains"
            )
            yield Finding("error", sentence(tensor, attempt, words), tensor, factor)


def _gist(attempt: Attempt) -> str | None:
    """The first line of an error, and the next where the first only introduces it."""
    lines = [line.strip() for line in (attempt.error or "").splitlines() if line.strip()]
    if attempt.is_imported or not lines:
        return None
    return _INCIDENTAL.sub("", " ".join(lines[: 2 if lines[0].endswith(":") else 1]))
