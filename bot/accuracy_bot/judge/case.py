"""One measured case: from its outcome and main's, to the facts that count, to its result."""

from accuracy_bot.judge import graph_breaks, suggest
from accuracy_bot.judge.findings import diagnoses_in
from accuracy_bot.judge.history import History
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.standing import Standing, Standings, has_other_error, standing
from accuracy_bot.judge.status import UNRELATED_RUNS, Outcome
from accuracy_bot.judge.verdict import Facts, decide
from accuracy_bot.records.results import Diagnosis, Policy

MAIN_IS_UNKNOWN = (
    "Main's checks did not finish, so it is not known whether main has this finding. "
    "Measure main again."
)
# A later diagnosis replaces an earlier one unless it says less. Nothing takes back a bug.
_CERTAINTY = {"not_reproduced": 0, "undetermined": 1, "rounding": 1, "bug": 2}


def judge_case(
    outcome: Outcome,
    main: Outcome | None,
    policy: Policy,
    accept_reason: str | None,
    diagnoses: list[Diagnosis],
    past: History,
    stands_alone: bool = False,
) -> CaseResult:
    shown, case = outcome.shown, outcome.shown.attempt.case
    diagnosis = _best_diagnosis(outcome, diagnoses)
    breaks_fail = policy.graph_breaks == "fail" and graph_breaks.have_risen(outcome, main)
    if outcome.status in ("pass_due_to_skip", shown.limits.accept):
        is_skipped = outcome.status == "pass_due_to_skip"
        facts = Facts(
            is_skipped=is_skipped, is_accepted=not is_skipped, graph_breaks_fail=breaks_fail
        )
        reason = None if is_skipped else accept_reason
        return CaseResult(case, *decide(facts), outcome, main, diagnosis=diagnosis, reason=reason)

    seen = standing(outcome, main, diagnosis, past)
    # A run that captured no graph has a failing status, though nothing in it was seen to fail.
    saw_nothing = bool(seen.gap and not shown.attempt.has_figures)
    waived = _why_waived(seen, policy) if outcome.passed else None
    counts = policy.rule == "strict" and not (waived or saw_nothing)
    is_accepted = counts and _is_accepted(seen, outcome, main, accept_reason)
    facts = Facts(
        status=None if saw_nothing else seen.of_status,
        finding=_blame(seen, outcome, main) if counts and not is_accepted else None,
        gap=seen.of_gap if outcome.passed or saw_nothing else None,
        drifts=bool(seen.growth and outcome.passed and not (counts and seen.finding)),
        is_flaky=bool(seen.flakiness) or _is_split(outcome),
        has_baseline=seen.main_can_tell,
        # Such a status says that there is no result.
        stands_alone=stands_alone and outcome.status != "infra_error",
        is_accepted=is_accepted,
        drift_fails=policy.drift == "fail",
        graph_breaks_fail=breaks_fail,
    )
    change, verdict = decide(facts)

    gap = seen.gap if facts.gap and change in ("not_checked", "more_graph_breaks") else None
    if gap or is_accepted:
        reason, advice = gap.reason if gap else accept_reason, None
    else:
        reason = _why(seen, facts, outcome, main)
        advice = suggest.advise(outcome, diagnosis, None if waived else seen.finding)
    return CaseResult(
        case,
        change,
        verdict,
        outcome,
        main,
        advice=advice,
        diagnosis=diagnosis,
        reason=reason,
        growth=None if facts.finding == "known" and outcome.passed else seen.growth,
        finding=seen.finding,
        waived=waived,
        unchecked=gap,
    )


def judge_against(outcome: Outcome, earlier: Outcome | None, policy: Policy | None) -> CaseResult:
    """One of main's recorded outcomes against an earlier one, for its accuracy alone."""
    policy = (policy or Policy()).model_copy(update={"graph_breaks": "warn"})
    reason = outcome.shown.attempt.accept_reason
    return judge_case(outcome, earlier, policy, reason, [], History(()))


def _best_diagnosis(outcome: Outcome, made: list[Diagnosis]) -> Diagnosis | None:
    suspects = (each.evidence for each in outcome.assessments if each.findings or not each.passed)
    shown = [found for each in suspects for found in diagnoses_in(each)]
    return max([*reversed(made), *shown], key=lambda each: _CERTAINTY[each.cause], default=None)


def _why_waived(seen: Standings, policy: Policy) -> str | None:
    if seen.finding and policy.rule == "pytorch":
        return "the config has `rule: pytorch`"
    if seen.of_finding == "unseen":
        return "main's baseline could not have seen it, so it may not be new"
    return None


def _is_accepted(
    seen: Standings, outcome: Outcome, main: Outcome | None, reason: str | None
) -> bool:
    """What main accepted covers no more than main had. A new reason accepts the growth too."""
    if not (seen.finding and outcome.passed and outcome.shown.limits.accept == "finding"):
        return False
    if main is None or not _had_accepted(main) or seen.of_finding == "known":
        return True
    return main.shown.attempt.accept_reason not in (None, reason)


def _had_accepted(main: Outcome | None) -> bool:
    return main is not None and main.shown.limits.accept == "finding" and not main.shown.limits.skip


def _blame(seen: Standings, outcome: Outcome, main: Outcome | None) -> Standing | None:
    """A finding's standing, beside the status."""
    is_new = seen.of_finding in ("new", "worse")
    if not outcome.passed:
        return "worse" if is_new else seen.of_finding
    if is_new and outcome.shown.limits.accept == "finding" and _had_accepted(main):
        return "worse"
    if seen.finding and (not seen.main_can_tell or (main and main.is_superseded)):
        return "unknown"
    return seen.of_finding


def _is_split(outcome: Outcome) -> bool:
    """Whether its attempts disagree, and more of them could change the vote."""
    return bool(outcome.failures if outcome.passed else outcome.passes and outcome.passes_needed)


def _why(seen: Standings, facts: Facts, outcome: Outcome, main: Outcome | None) -> str | None:
    """What the statuses leave unexplained."""
    has_main = main is not None and not main.shown.limits.skip
    is_up_to_finding = facts.finding == "unknown" and facts.status in (None, "fixed", "known")
    if has_main and is_up_to_finding and seen.of_finding == "unknown":
        return MAIN_IS_UNKNOWN
    if seen.flakiness or outcome.is_mixed:
        return seen.flakiness or UNRELATED_RUNS
    if main and main.is_mixed:
        return "Main both passed and failed, and nothing shows which of its runs this repeats."
    if main is None or facts.status != "new" or facts.is_flaky or main.status != outcome.status:
        return None
    if has_other_error(outcome, main):
        return "Main fails with a different error."
    return f"Main passed {main.passes} of its {main.passes + main.failures} attempts."
