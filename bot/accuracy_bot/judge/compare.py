"""A run against main's baseline: what changed for each case, and the verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from accuracy_bot.judge import graph_breaks
from accuracy_bot.judge.blame import has_other_error, is_same_failure
from accuracy_bot.judge.differences import loosened_limits
from accuracy_bot.judge.drift import find_drift, find_worsening
from accuracy_bot.judge.gate import apply_gate
from accuracy_bot.judge.history import History
from accuracy_bot.judge.names import known_names, with_full_names
from accuracy_bot.judge.pairing import CaseIndex, is_same_hardware
from accuracy_bot.judge.result import CaseResult as CaseResult
from accuracy_bot.judge.result import Change as Change
from accuracy_bot.judge.result import Comparison as Comparison
from accuracy_bot.judge.result import Verdict as Verdict
from accuracy_bot.judge.status import (
    UNRELATED_RUNS,
    Outcome,
    as_on_main,
    as_recorded,
    assess,
    recorded_limits,
    vote,
)
from accuracy_bot.judge.suggest import suggest
from accuracy_bot.records.config import Config
from accuracy_bot.records.results import Attempt, Diagnosis, Policy, Results
from accuracy_bot.records.settings import Case, Limits
from accuracy_bot.wire.statuses import NOISY, SUPERSEDED

# A later diagnosis replaces an earlier one unless it says less. Nothing takes back a bug.
_CERTAINTY = {"not_reproduced": 0, "undetermined": 1, "rounding": 1, "bug": 2}
_NO_HISTORY = History(())
NOT_IMPORTED = "not in the import"


def compare(
    results: Results,
    baseline: Results | None = None,
    config: Config | None = None,
    history: Sequence[Results] = (),
) -> Comparison:
    """Judge `results`. Without a config, the limits and policy that the run recorded apply.

    `history` is main's recent runs, oldest first; summaries are enough.
    """
    known = known_names([results, baseline or Results()], config)
    results, history = with_full_names(results, known), [with_full_names(h, known) for h in history]
    baseline = with_full_names(baseline, known) if baseline else _as_expected(results)
    cases = results.by_case()
    expected_to_fail = {planned.case for planned in results.plan if planned.expected_to_fail}
    main_cases = baseline.by_case() if baseline else {}
    main_index = CaseIndex(main_cases)
    shards = {planned.case: planned.shard for planned in results.plan}
    ranked = sorted(results.diagnoses, key=lambda each: _CERTAINTY[each.cause])
    diagnoses = {diagnosis.case: diagnosis for diagnosis in ranked}
    policy = policy_of(config) if config else results.policy or Policy()
    past = History(history)
    case_results = []
    for case, attempts in cases.items():
        match = main_index.match(case)
        main = as_on_main(main_cases[match]) if match else None
        result = _judge_case(case, attempts, main, config, diagnoses.get(case))
        if not attempts and result.change == "not_measured" and shards.get(case):
            result = replace(result, reason=f"shard {shards[case]} did not report it")
        if result.change == "not_measured" and case in expected_to_fail:
            result = _failed_as_expected(result)
        if main is None and (relative := main_index.nearest(case)):
            result = replace(result, relative=as_recorded(main_cases[relative]))
        recorded_reason = attempts[-1].accept_reason if attempts else None
        accept_reason = reason_for(case, config, "accept") if config else recorded_reason
        result = apply_gate(_look_closer(result, past, policy), policy, accept_reason)
        case_results.append(graph_breaks.apply_policy(result, policy))
    case_results += _absent_cases(results, cases, main_cases, config)
    return Comparison(
        tuple(case_results),
        results.commit,
        baseline.commit if baseline else None,
        bool(baseline),
        tuple(_problems(case_results, cases, main_cases)),
        _dropped_targets(cases, main_cases) if results.scope in ("suite", "profiles") else (),
    )


def judge_against(outcome: Outcome, earlier: Outcome | None, policy: Policy | None) -> CaseResult:
    """One of main's recorded outcomes against an earlier one, as a pull request would be."""
    attempt, policy = outcome.shown.attempt, policy or Policy()
    result = CaseResult(attempt.case, *_classify(outcome, earlier), outcome, earlier)
    return apply_gate(_look_closer(result, _NO_HISTORY, policy), policy, attempt.accept_reason)


def policy_of(config: Config) -> Policy:
    return Policy(**config.model_dump(include=set(Policy.model_fields)))


def reason_for(case: Case, config: Config | None, key: str) -> str | None:
    """The reason given by the override that sets `key`."""
    overrides = config.overrides_for(case) if config else []
    return next((each.reason for each in reversed(overrides) if getattr(each, key)), None)


def _as_expected(results: Results) -> Results | None:
    """The baseline that an imported checker's lines or reference column state."""
    # Runs that are held against different statuses are not repeats.
    attempts = {
        (each.case, each.expected.status): Attempt(
            case=each.case, series=each.expected.status, **each.expected.model_dump()
        )
        for each in results.attempts
        if each.expected
    }
    return Results(scope="import", attempts=list(attempts.values())) if attempts else None


def _failed_as_expected(result: CaseResult) -> CaseResult:
    reason = "the job's checker expects it to fail, and gives no status"
    if result.baseline and result.baseline.status == "pass":
        return replace(result, reason=reason)
    return replace(result, change="known_failure", verdict="pass", reason=reason)


def _problems(
    case_results: Sequence[CaseResult], cases: Iterable[Case], main_cases: Iterable[Case]
) -> Iterator[str]:
    if any(f.was_checked for f in case_results) and not any(f.was_compared for f in case_results):
        yield "No case ran far enough to be compared. Read the errors, and check the runner."
    here, there = _hardware(cases), _hardware(main_cases)
    if here and there and not any(is_same_hardware(a, b) for a in here for b in there):
        ours, theirs = (
            ", ".join(f"{each.target or 'a runner'} ({each.device or 'any'})" for each in side[:3])
            for side in (here, there)
        )
        yield (
            f"This ran on {ours}, and main on {theirs}. Check the runner and its driver. If the "
            "hardware has changed, record a baseline on it."
        )


def _dropped_targets(cases: Iterable[Case], main_cases: Iterable[Case]) -> tuple[str, ...]:
    here, there = ({case.target for case in side} for side in (cases, main_cases))
    return tuple(sorted(filter(None, there - here))) if here & there else ()


def _hardware(cases: Iterable[Case]) -> list[Case]:
    return list({(case.target, case.device): case for case in cases}.values())


def _judge_case(
    case: Case,
    attempts: Sequence[Attempt],
    main: Outcome | None,
    config: Config | None,
    diagnosis: Diagnosis | None,
) -> CaseResult:
    limits = _limits(case, attempts[-1] if attempts else None, config)
    earlier = main.shown.attempt.limits if main else None
    if earlier is None and attempts:
        earlier = recorded_limits(attempts[-1])
    loosened = tuple(loosened_limits(earlier, limits)) if earlier else ()
    if limits.skip:
        reason = reason_for(case, config, "skip")
        return CaseResult(case, "skipped", "pass", None, main, reason=reason, loosened=loosened)
    usable = [a for a in attempts if not a.weights_unavailable and not recorded_limits(a).skip]
    if not usable:
        no_weights = any(attempt.weights_unavailable for attempt in attempts)
        reason = "its weights did not download" if no_weights else "the run did not reach it"
        return CaseResult(case, "not_measured", "incomplete", None, main, reason=reason)

    outcome = vote([assess(each, _limits(case, each, config)) for each in usable])
    shown = outcome.shown.attempt
    if outcome.passed and shown.eager_runs_differ and not (shown.tensors or shown.is_imported):
        reason = "it stopped before compiling, under other limits. Measure it again"
        return CaseResult(case, "not_measured", "incomplete", None, main, reason=reason)
    change, verdict = _classify(outcome, main)
    needs_loosening = False
    if earlier and loosened and (outcome.passed or change == "accepted"):
        needs_loosening = not vote([assess(each, earlier) for each in usable]).passed
    return CaseResult(
        case,
        change,
        verdict,
        outcome,
        main,
        advice=None if outcome.passed or change == "accepted" else suggest(outcome, diagnosis),
        diagnosis=diagnosis,
        reason=reason_for(case, config, "accept")
        if change == "accepted"
        else _why(change, outcome, main),
        loosened=loosened,
        needs_loosening=needs_loosening,
    )


def _look_closer(result: CaseResult, past: History, policy: Policy) -> CaseResult:
    """Use main's figures and history, where the statuses alone say too little."""
    outcome, main = result.outcome, result.baseline
    if outcome is None or main is None:
        return result
    if result.change == "known_failure" and (growth := find_worsening(outcome, main)):
        return replace(result, change="worse", verdict="fail", growth=growth)
    if result.change in ("unchanged", "flaky") and outcome.passed:
        growth = find_drift(outcome, main)
        if growth and not past.has_swung_as_far(outcome.shown.attempt, growth.tensor):
            verdict: Verdict = "fail" if policy.drift == "fail" else "pass"
            return replace(result, change="drift", verdict=verdict, growth=growth)
    could_be_luck = outcome.passes_needed or (outcome.passed and main.passes_needed)
    is_a_change = result.change in ("new_failure", "fixed", "flaky")
    if is_a_change and could_be_luck and (evidence := past.flakiness(result.case)):
        return replace(result, change="flaky", reason=evidence)
    return result


def _classify(outcome: Outcome, main: Outcome | None) -> tuple[Change, Verdict]:
    if outcome.status == "pass_due_to_skip":
        return "skipped", "pass"
    if outcome.status == outcome.shown.limits.accept:
        return "accepted", "pass"
    if main is None or not _main_can_tell(outcome, main):
        return "no_baseline", "pass" if outcome.passed else "incomplete"
    if outcome.passed:
        if outcome.failures:
            return "flaky", "pass"
        return "unchanged" if main.passed else "fixed", "pass"
    if is_same_failure(outcome, main):
        return "known_failure", "pass"
    if outcome.passes and outcome.passes_needed:
        return "flaky", "fail"
    return "new_failure", "fail"


def _why(change: Change, outcome: Outcome, main: Outcome | None) -> str | None:
    """What the statuses leave unexplained."""
    if outcome.is_mixed:
        return UNRELATED_RUNS
    if change == "no_baseline" and main and main.is_mixed:
        return "Main both passed and failed, and nothing shows which of its runs this repeats."
    if change != "new_failure" or main is None or main.status != outcome.status:
        return None
    if has_other_error(outcome, main):
        return "Main fails with a different error."
    return f"Main passed {main.passes} of its {main.passes + main.failures} attempts."


def _main_can_tell(outcome: Outcome, main: Outcome) -> bool:
    """Whether main got far enough to show if this outcome is new."""
    if main.shown.limits.skip or main.is_mixed:
        return False
    if main.status == "pass_due_to_skip":
        return outcome.status not in ("pass", *NOISY)
    return main.status not in SUPERSEDED or outcome.passed or is_same_failure(outcome, main)


def _limits(case: Case, attempt: Attempt | None, config: Config | None) -> Limits:
    if config is None:
        return recorded_limits(attempt) if attempt else Limits()
    # An imported attempt was judged by another tool, whose limits stand unless overridden.
    imported = attempt is not None and attempt.is_imported
    return config.limits_for(case, start=attempt.limits if attempt and imported else None)


def _absent_cases(
    results: Results,
    cases: Iterable[Case],
    main_cases: dict[Case, list[Attempt]],
    config: Config | None,
) -> Iterator[CaseResult]:
    """Main's cases that this run should have covered, and left out."""
    cases = list(cases)
    index = CaseIndex(cases)
    targets = {case.target for case in cases}
    profiles = {case.profile for case in cases}
    # An import has no plan, so it answers for all that main ran in the same way.
    ways = CaseIndex({case.model_copy(update={"model": "any"}) for case in cases})
    for case, attempts in main_cases.items():
        if index.candidates(case):
            continue
        if results.scope == "import":
            if ways.candidates(case.model_copy(update={"model": "any"})):
                main = as_recorded(attempts)
                if main and main.shown.limits.skip:
                    continue
                result = _judge_case(case, [], main, config, None)
                is_missing = result.change == "not_measured"
                yield replace(result, reason=NOT_IMPORTED) if is_missing else result
        elif (case.target is None or case.target in targets) and (
            results.scope == "suite" or (results.scope == "profiles" and case.profile in profiles)
        ):
            yield CaseResult(case, "dropped", "pass", None, as_recorded(attempts))
