"""How a case compares with main: its status, its findings, and what it left unchecked."""

from dataclasses import dataclass
from typing import Literal, get_args

from accuracy_bot.judge.differences import gist
from accuracy_bot.judge.drift import Growth, find_drift, find_worsening
from accuracy_bot.judge.evidence import Evidence
from accuracy_bot.judge.findings import findings_in
from accuracy_bot.judge.findings.diagnosed import Diagnosed
from accuracy_bot.judge.findings.error import Error
from accuracy_bot.judge.findings.finding import Finding, OnMain
from accuracy_bot.judge.history import History
from accuracy_bot.judge.status import Assessment, Outcome
from accuracy_bot.judge.unchecked import Unchecked, machine_fault
from accuracy_bot.records.results import Attempt, Diagnosis
from accuracy_bot.wire.statuses import BEFORE_COMPILING, NOISY, RAISED

# `unseen` is for a finding that main's baseline never looked for, as when it was imported.
Standing = Literal["new", "known", "worse", "fixed", "unknown", "unseen"]
# Of several findings, the one that stands for the case.
_MOST_PRESSING_FIRST: tuple[OnMain, ...] = ("new", "unknown", "known", "unseen")
_NEVER_KNOWN = ("unsettled", "cut_short", "command_failed", "compiled_nothing")


@dataclass(frozen=True)
class Standings:
    """Each is None where there is nothing of the sort."""

    # Whether main got far enough to show if this status is new.
    main_can_tell: bool
    of_status: Standing | None
    # Drift, or what makes the status worse.
    growth: Growth | None
    # What main's history says of a change of status that could be luck.
    flakiness: str | None
    finding: Finding | None
    of_finding: Standing | None
    gap: Unchecked | None
    of_gap: Standing | None


def standing(
    outcome: Outcome, main: Outcome | None, diagnosis: Diagnosis | None, past: History
) -> Standings:
    if main and main.shown.limits.skip:
        main = None
    can_tell = main is not None and _can_tell(main, outcome)
    of_status, growth = _of_status(outcome, main if can_tell else None)
    attempt, flakiness = outcome.shown.attempt, None
    if growth and outcome.passed and past.has_swung_as_far(attempt, growth.tensor):
        growth = None
    is_a_change = of_status in ("new", "fixed") or (outcome.passed and outcome.failures)
    if main and can_tell and is_a_change and (main if outcome.passed else outcome).passes_needed:
        flakiness = None if growth else past.flakiness(attempt.case)
    finding, of_finding = _of_findings(outcome, main, diagnosis)
    gaps = outcome.shown.unchecked
    new = [each for each in gaps if not (main and _could_not_check(main, each, outcome))]
    gap = next(iter(new or gaps), None)
    of_gap: Standing | None = "new" if new else "known" if gaps else None
    return Standings(can_tell, of_status, growth, flakiness, finding, of_finding, gap, of_gap)


def has_other_error(outcome: Outcome, main: Outcome) -> bool:
    if outcome.status != main.status or outcome.status not in RAISED:
        return False
    here = _error_of(outcome.shown.attempt)
    there = {_error_of(each.attempt) for each in main.assessments if each.status == main.status}
    return here is not None and None not in there and here not in there


def _can_tell(main: Outcome, outcome: Outcome) -> bool:
    if main.is_mixed or _was_not_measured(main.shown.attempt):
        return False
    if main.status == "pass_due_to_skip":
        return outcome.status not in ("pass", *NOISY)
    return not main.is_superseded or outcome.passed or _is_same_failure(outcome, main)


def _was_not_measured(attempt: Attempt) -> bool:
    """An imported `infra_error` stands for a result that is missing, whatever that was."""
    is_missing = attempt.is_imported and attempt.status == "infra_error"
    return is_missing or bool(machine_fault(attempt) and not attempt.tensors)


def _of_status(outcome: Outcome, main: Outcome | None) -> tuple[Standing | None, Growth | None]:
    if main is None:
        return None if outcome.passed else "unknown", None
    if outcome.passed:
        is_fixed = not (main.passed or outcome.failures)
        return ("fixed", None) if is_fixed else (None, find_drift(outcome, main))
    if not _is_same_failure(outcome, main):
        return "new", None
    growth = find_worsening(outcome, main)
    return "worse" if growth else "known", growth


def _is_same_failure(outcome: Outcome, main: Outcome) -> bool:
    statuses = {outcome.status, main.status}
    if len(statuses) > 1:
        return "eager_fail_to_run" in statuses and statuses <= {*BEFORE_COMPILING}
    # A failure that main shows now and then does not excuse one that always happens here.
    is_occasional = main.passes > (main.failures if main.status == "fail_accuracy" else 0)
    if is_occasional and not outcome.passes:
        return False
    return not has_other_error(outcome, main)


def _error_of(attempt: Attempt) -> str | None:
    """The first line of an error, and the next where the first only introduces it."""
    lines = [line.strip() for line in (attempt.error or "").splitlines() if line.strip()]
    if attempt.is_imported or not lines:
        return None
    return gist(" ".join(lines[: 2 if lines[0].endswith(":") else 1]))


def _of_findings(
    outcome: Outcome, main: Outcome | None, diagnosis: Diagnosis | None
) -> tuple[Finding | None, Standing | None]:
    """The worst finding that is new, or else that may be, or else the worst."""
    found = [each for each in outcome.assessments if each.findings]
    judged = [pair for each in found for pair in _held_against(main, each, each.findings)]
    if main and (grown := _far_above(outcome, main)):
        judged.append((grown, "new"))
    is_bug = diagnosis and diagnosis.cause == "bug" and not outcome.shown.limits.non_deterministic
    if diagnosis and is_bug and outcome.passed and not judged:
        judged = _held_against(main, outcome.shown, (Diagnosed.by(diagnosis),))
    if not judged:
        earlier = main.finding if main else None
        return None, "fixed" if earlier and _was_looked_for(earlier, outcome) else None
    finding, on_main = min(judged, key=lambda pair: _MOST_PRESSING_FIRST.index(pair[1]))
    return finding, "worse" if on_main == "new" and main and main.finding else on_main


def _was_looked_for(finding: Finding, outcome: Outcome) -> bool:
    tensor = finding.tensor
    return any(
        here.is_finished or (here.look and tensor and here.find(tensor.call, tensor.name))
        for here in (each.evidence for each in outcome.assessments)
    )


def _held_against(
    main: Outcome | None, judged: Assessment, findings: tuple[Finding, ...]
) -> list[tuple[Finding, OnMain]]:
    if main is None:
        return [(each, "unknown") for each in findings]
    # By this run's limits, so that no longer calling a model noisy is not taken for a change in it.
    compiled = [
        Evidence(e.attempt, judged.limits) for e in main.assessments if e.attempt.has_figures
    ]
    if not compiled:
        if judged.attempt.watched:
            return [(each, "unknown") for each in findings]
        was_compared = main.passed or main.status == "fail_accuracy"
        return [(each, "unseen" if was_compared else "new") for each in findings]
    here, past = judged.evidence, [(each, findings_in(each)) for each in compiled]

    def on_main(finding: Finding) -> OnMain:
        answers = (
            finding.on_main(here, there, [each for each in theirs if each.kind == finding.kind])
            for there, theirs in past
        )
        # Of main's attempts, the one that saw the most decides.
        return min(answers, key=get_args(OnMain).index)

    return [(each, on_main(each)) for each in findings]


def _far_above(outcome: Outcome, main: Outcome) -> Finding | None:
    """It must show in every attempt that took a close look."""
    there = main.shown.evidence
    found = [
        max(Error.far_above(each.evidence, there), key=lambda each: each.size, default=None)
        for each in outcome.assessments
        if each.attempt.close_look
    ]
    return found[-1] if found and all(found) else None


def _could_not_check(main: Outcome, gap: Unchecked, here: Outcome) -> bool:
    attempt = main.shown.attempt
    # What did not finish may finish next time, so main's bad luck excuses nothing.
    if gap.kind in _NEVER_KNOWN or gap == machine_fault(here.shown.attempt):
        return False
    if any(each.kind == gap.kind for each in main.shown.unchecked):
        return True
    if gap.kind == "log_stops":
        return attempt.is_imported and attempt.status == "fail_accuracy"
    # Main looked for such gaps, as the harness does by counting graphs.
    if attempt.close_look or attempt.blind_spots or here.shown.attempt.is_imported:
        return False
    # A baseline that never looked could not tell, except that its figures show values.
    if gap.kind == "no_values" and any((each.reference_rms or 0) > 0 for each in attempt.tensors):
        return any(each.eager_nans for each in attempt.tensors)
    return main.passed or "captured no graph" in (attempt.error or "")
