"""A run against main's baseline: each case is paired with main's, and judged if it was measured."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from accuracy_bot.judge.case import judge_case
from accuracy_bot.judge.differences import Difference, loosened_limits
from accuracy_bot.judge.evidence import recorded_limits
from accuracy_bot.judge.history import History
from accuracy_bot.judge.names import known_names, suites_of, with_full_names
from accuracy_bot.judge.pairing import CaseIndex, is_same_hardware
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.judge.status import Outcome, as_on_main, as_recorded, assess, vote
from accuracy_bot.judge.verdict import Facts, decide
from accuracy_bot.records.config import Config
from accuracy_bot.records.results import Attempt, Diagnosis, Planned, Policy, Results
from accuracy_bot.records.settings import Case, Limits

NOT_IMPORTED = "not in the import"
WHICH_VARIANT = "Main has one failing run of this model, and nothing shows which variant it is."


def compare(
    results: Results,
    baseline: Results | None = None,
    config: Config | None = None,
    history: Sequence[Results] = (),
    on_pull_request: bool = False,
) -> Comparison:
    """Judge `results`. Without a config, the limits and policy that the run recorded apply.

    `history` is main's recent runs, oldest first; summaries are enough.
    """
    known = known_names([results, baseline or Results()], config)
    results, history = with_full_names(results, known), [with_full_names(h, known) for h in history]
    baseline = with_full_names(baseline, known) if baseline else _as_expected(results)
    cases, main_cases = results.by_case(), baseline.by_case() if baseline else {}
    suites, main_suites = suites_of(results), suites_of(baseline or Results())
    main_index, past = CaseIndex(main_cases, main_suites), History(history)
    plan = {planned.case: planned for planned in results.plan}
    policy = policy_of(config) if config else results.policy or Policy()
    diagnoses: dict[Case, list[Diagnosis]] = defaultdict(list)
    for diagnosis in results.diagnoses:
        diagnoses[diagnosis.case].append(diagnosis)

    def judged(case: Case, attempts: Sequence[Attempt], main: Outcome | None) -> CaseResult:
        limits = _limits(case, attempts[-1] if attempts else None, config)
        earlier = main.shown.attempt.limits if main else None
        earlier = earlier or (recorded_limits(attempts[-1]) if attempts else None)
        loosened = tuple(loosened_limits(earlier, limits)) if earlier else ()
        if limits.skip:
            return _skipped(case, main, config, loosened)
        usable = [a for a in attempts if not a.weights_unavailable and not recorded_limits(a).skip]
        outcome = vote([assess(a, _limits(case, a, config)) for a in usable]) if usable else None
        if outcome is None or _stopped_early(outcome):
            return _missing(plan.get(case) or Planned(case=case), attempts, outcome, main)
        reason = reason_for(case, config, "accept") if config else attempts[-1].accept_reason
        is_alone = baseline is None and not on_pull_request
        result = judge_case(outcome, main, policy, reason, diagnoses[case], past, is_alone)
        needs_loosening = False
        if earlier and loosened and (result.change == "accepted" or not result.has_failed):
            before = vote([assess(each, earlier) for each in usable])
            needs_loosening = judge_case(
                before, main, policy, None, diagnoses[case], past
            ).has_failed
        return replace(result, loosened=loosened, needs_loosening=needs_loosening)

    case_results = []
    for case, attempts in cases.items():
        match = main_index.match(case, suites.get(case))
        main = as_on_main(main_cases[match]) if match else None
        is_doubtful = (
            match and main and not main.passed and main_index.may_be_a_sibling(case, match)
        )
        result = judged(case, attempts, None if is_doubtful else main)
        if is_doubtful:
            result = replace(result, reason=result.reason or WHICH_VARIANT)
        elif result.baseline is None and (relative := main_index.nearest(case)):
            result = replace(result, relative=as_recorded(main_cases[relative]))
        case_results.append(result)
    index = CaseIndex(cases, suites)
    absent = {
        case: attempts
        for case, attempts in main_cases.items()
        if not index.candidates(case, main_suites.get(case))
    }
    case_results += _absent_cases(results, cases, absent, config)
    return Comparison(
        tuple(case_results),
        results.commit,
        baseline.commit if baseline else None,
        bool(baseline),
        tuple(_problems(case_results, cases, main_cases)),
        _dropped_targets(cases, main_cases) if results.scope in ("suite", "profiles") else (),
    )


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


def _problems(
    case_results: Sequence[CaseResult], cases: Iterable[Case], main_cases: Iterable[Case]
) -> Iterator[str]:
    if any(f.was_checked for f in case_results) and not any(f.was_compared for f in case_results):
        yield "No case ran far enough to be compared. Read the errors."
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


def _stopped_early(outcome: Outcome) -> bool:
    shown = outcome.shown.attempt
    return outcome.passed and shown.eager_runs_differ and not (shown.tensors or shown.is_imported)


def _skipped(
    case: Case, main: Outcome | None, config: Config | None, loosened: tuple[Difference, ...]
) -> CaseResult:
    decided, reason = decide(Facts(is_skipped=True)), reason_for(case, config, "skip")
    return CaseResult(case, *decided, None, main, reason=reason, loosened=loosened)


def _missing(
    planned: Planned, attempts: Sequence[Attempt], outcome: Outcome | None, main: Outcome | None
) -> CaseResult:
    facts, reason = Facts(is_missing=True), "the run did not reach it"
    if planned.expected_to_fail:
        reason = "the job's checker expects it to fail, and gives no status"
        facts = facts if main and main.status == "pass" else Facts(status="known")
    elif outcome:
        reason = "it stopped before compiling, under other limits. Measure it again"
    elif any(each.weights_unavailable for each in attempts):
        reason = "its weights did not download"
    elif attempts:
        reason = "the run's config skipped it, and this one does not"
    elif planned.shard:
        reason = f"shard {planned.shard} did not report it"
    return CaseResult(planned.case, *decide(facts), None, main, reason=reason)


def _limits(case: Case, attempt: Attempt | None, config: Config | None) -> Limits:
    if config is None:
        return recorded_limits(attempt) if attempt else Limits()
    # An imported attempt was judged by another tool, whose limits stand unless overridden.
    imported = attempt is not None and attempt.is_imported
    return config.limits_for(case, start=attempt.limits if attempt and imported else None)


def _absent_cases(
    results: Results,
    cases: Iterable[Case],
    absent: dict[Case, list[Attempt]],
    config: Config | None,
) -> Iterator[CaseResult]:
    """Of main's cases that this run left out, those that it should have covered."""
    cases = list(cases)
    targets = {case.target for case in cases}
    profiles = {case.profile for case in cases}
    # An import has no plan, so it answers for all that main ran in the same way.
    ways = CaseIndex({case.model_copy(update={"model": "any"}) for case in cases})
    for case, attempts in absent.items():
        if results.scope == "import":
            if ways.candidates(case.model_copy(update={"model": "any"})):
                main = as_recorded(attempts)
                if main and main.shown.limits.skip:
                    continue
                limits, earlier = _limits(case, None, config), main and main.shown.attempt.limits
                if limits.skip:
                    loosened = tuple(loosened_limits(earlier, limits)) if earlier else ()
                    yield _skipped(case, main, config, loosened)
                else:
                    missing = decide(Facts(is_missing=True))
                    yield CaseResult(case, *missing, None, main, reason=NOT_IMPORTED)
        elif (case.target is None or case.target in targets) and (
            results.scope == "suite" or (results.scope == "profiles" and case.profile in profiles)
        ):
            yield CaseResult(case, *decide(Facts(is_dropped=True)), None, as_recorded(attempts))
