"""What findings, and cases that were not checked, do to a verdict that the statuses gave."""

from dataclasses import replace

from accuracy_bot.judge import blame, cuda_graphs
from accuracy_bot.judge.findings import Finding
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.status import Assessment, Outcome
from accuracy_bot.judge.suggest import BUG, CUDA_GRAPHS, FINDING
from accuracy_bot.judge.unchecked import Unchecked, machine_fault
from accuracy_bot.records.results import Policy

MAIN_IS_UNKNOWN = (
    "Main's checks did not finish, so it is not known whether main has this finding. "
    "Measure main again."
)


def apply_gate(result: CaseResult, policy: Policy, accept_reason: str | None) -> CaseResult:
    outcome, main = result.outcome, result.baseline
    if outcome is None or result.change in ("skipped", "accepted", "not_measured"):
        return result
    if main and main.shown.limits.skip:
        main = None
    found = [(each, finding) for each in outcome.assessments for finding in each.findings]
    grown = blame.regressions(outcome, main) if main else ()
    if not (found or grown) and outcome.passed and _is_diagnosed_bug(result):
        assert result.diagnosis
        evidence = " ".join(["It was diagnosed as a bug.", *result.diagnosis.evidence[:1]])
        found = [(outcome.shown, Finding("diagnosed", evidence))]
    if found or grown:
        result = _with_findings(result, main, found, grown, policy, accept_reason)
    elif main and main.finding and result.change == "unchanged" and policy.rule == "strict":
        result = replace(result, change="fixed")
    return _if_unchecked(result, outcome, main)


def _is_diagnosed_bug(result: CaseResult) -> bool:
    is_noisy = result.outcome is not None and result.outcome.shown.limits.non_deterministic
    return result.diagnosis is not None and result.diagnosis.cause == "bug" and not is_noisy


def _with_findings(
    result: CaseResult,
    main: Outcome | None,
    found: list[tuple[Assessment, Finding]],
    grown: tuple[Finding, ...],
    policy: Policy,
    accept_reason: str | None,
) -> CaseResult:
    outcome = result.outcome
    assert outcome
    standing, finding = _newest(found, grown, main)
    if not outcome.passed:
        result = replace(
            result, finding=finding, advice=result.advice if result.no_bump else FINDING
        )
        if result.change != "known_failure" or policy.rule != "strict":
            return result
        if standing == "unknown":
            return _main_is_unknown(result)
        return replace(result, change="worse", verdict="fail") if standing == "new" else result
    if policy.rule == "pytorch":
        return replace(result, finding=finding, waived="the config has `rule: pytorch`")
    if standing == "unseen":
        waived = "main's baseline could not have seen it, so it may not be new"
        return replace(result, finding=finding, waived=waived)
    result = replace(result, finding=finding, advice=BUG if _is_diagnosed_bug(result) else FINDING)
    if finding.kind == "raises" and cuda_graphs.cannot_run(outcome.shown.attempt):
        result = replace(result, advice=CUDA_GRAPHS)
    if outcome.shown.limits.accept == "finding":
        # What main accepted covers no more than main had. A new reason accepts the growth too.
        was_accepted = main is not None and main.shown.limits.accept == "finding"
        is_renewed = main is not None and main.shown.attempt.accept_reason not in (
            None,
            accept_reason,
        )
        if not (was_accepted and standing in ("new", "unknown")) or is_renewed:
            return replace(
                result, change="accepted", verdict="pass", advice=None, reason=accept_reason
            )
        if standing == "new":
            return replace(result, change="worse", verdict="fail")
    if standing == "unknown":
        return _main_is_unknown(result)
    if main is None or result.change == "no_baseline" or main.is_superseded:
        return replace(result, change="no_baseline", verdict="incomplete")
    if standing == "known":
        return replace(result, change="known_failure", verdict="pass", growth=None)
    return replace(result, change="worse" if main.finding else "new_failure", verdict="fail")


def _main_is_unknown(result: CaseResult) -> CaseResult:
    return replace(result, change="no_baseline", verdict="incomplete", reason=MAIN_IS_UNKNOWN)


def _newest(
    found: list[tuple[Assessment, Finding]], grown: tuple[Finding, ...], main: Outcome | None
) -> tuple[blame.Standing | None, Finding]:
    """The worst finding that is new, or else that may be, or else the worst."""
    if main is None:
        return None, found[0][1]
    standings = blame.standings(found, main)
    for wanted in ("new", "unknown", "known", "unseen"):
        for (_, finding), standing in zip(found, standings, strict=True):
            if standing == wanted:
                return standing, finding
        if grown:
            return "new", grown[0]
    raise AssertionError("every finding has a standing")


def _if_unchecked(result: CaseResult, outcome: Outcome, main: Outcome | None) -> CaseResult:
    # A run that captured no graph has a failing status, though nothing in it was seen to fail.
    only_unchecked = outcome.shown.unchecked and not outcome.shown.attempt.tensors
    gaps = outcome.shown.unchecked
    if not gaps or not (only_unchecked or (outcome.passed and result.verdict == "pass")):
        return result
    new = [gap for gap in gaps if not (main and _could_not_check(main, gap, outcome))]
    gap = (new or gaps)[0]
    return replace(
        result,
        change="not_checked",
        verdict="incomplete" if new else "pass",
        advice=None,
        reason=gap.reason,
        unchecked=gap,
    )


def _could_not_check(main: Outcome, gap: Unchecked, here: Outcome) -> bool:
    shown = main.shown
    # What did not finish may finish next time, so main's bad luck excuses nothing.
    if gap.kind == "unsettled" or gap == machine_fault(here.shown.attempt):
        return False
    if any(each.kind == gap.kind for each in shown.unchecked):
        return True
    # An older release or another tool could not tell, except that its figures show values.
    attempt = shown.attempt
    if attempt.close_look or attempt.blind_spots:
        return False
    # The harness counts graphs on main too.
    if here.shown.attempt.is_imported:
        return False
    if gap.kind == "no_values" and any((each.reference_rms or 0) > 0 for each in attempt.tensors):
        return any(each.eager_nans for each in attempt.tensors)
    return main.passed or "captured no graph" in (attempt.error or "")
