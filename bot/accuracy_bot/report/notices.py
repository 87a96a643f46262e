"""What a reader should know before trusting the table."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from accuracy_bot.judge.case import MAIN_IS_UNKNOWN
from accuracy_bot.judge.compare import NOT_IMPORTED
from accuracy_bot.judge.differences import Difference, environment_differences, setting_differences
from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.judge.status import UNRELATED_RUNS, Assessment
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results import Attempt
from accuracy_bot.report import links
from accuracy_bot.report.wording import count
from accuracy_bot.wire.events import Quantization
from accuracy_bot.wire.figures import split_call
from accuracy_bot.wire.paths import PATHS
from accuracy_bot.wire.statuses import SUPERSEDED

_NO_DETERMINISTIC_KERNEL = "does not have a deterministic implementation"
_NOT_FOR_AN_OWN_COMPILE = {"backend", "fullgraph", "compile_mode"}


def environment(comparison: Comparison) -> list[str]:
    return _tally(list(_pairs(comparison)), environment_differences)


def settings(comparison: Comparison) -> list[str]:
    """A case under a new or renamed profile is held against main's nearest one."""
    relatives = [
        (result.relative.shown.attempt, result.outcome.shown.attempt)
        for result in comparison.cases
        if result.relative and result.outcome
    ]
    return _tally([*_pairs(comparison), *relatives], setting_differences)


def general(comparison: Comparison, base: str = "main") -> list[str]:
    case_results = comparison.cases
    notices = []
    if not any(result.was_checked for result in case_results):
        in_part = any(each.outcome and each.outcome.shown.evidence.links for each in case_results)
        notices.append(f"This run checked {'no case in full' if in_part else 'nothing'}.")
    if dropped := comparison.dropped_targets:
        notices.append(
            f"Dropped: {base} also runs on {', '.join(dropped[:10])}, and this run did not."
        )
    if unmatched := [result for result in case_results if result.change == "no_baseline"]:
        notices.append(
            f"{base.capitalize()} has no comparable result for {count(len(unmatched), 'case')}."
            if comparison.has_baseline
            else "There is no baseline to compare with."
        )
        if any(result.verdict == "incomplete" for result in unmatched):
            notices[-1] += " A failure without one is not known to come from this change."
    if mixed := sum(result.reason == UNRELATED_RUNS for result in case_results):
        notices.append(f"{count(mixed, 'imported case')} both passed and failed. {UNRELATED_RUNS}")
    if any(result.reason == NOT_IMPORTED for result in case_results):
        notices.append(
            "If the harness skips a model that is not in the import, convert its YAML file with "
            "'accuracy-bot init --config-only --harness-yaml FILE', and give the report "
            f"'--config {CONFIG_PATH}'."
        )
    if any(None in (main.case.target, here.case.target) for main, here in _pairs(comparison)):
        notices.append(f"This run or {base}'s does not record its hardware, which may differ.")
    if unchecked := sum(result.drift_unchecked for result in case_results):
        notices.append(
            f"Drift was not checked for {count(unchecked, 'case')}: "
            f"that needs {base}'s figures for the same weights and inputs."
        )
    summarised = [main for main, here in _pairs(comparison) if main.tensors and here.complete]
    if partial := sum(not m.complete and m.case.mode == "training" for m in summarised):
        notices.append(
            f"For {count(partial, 'training case')}, drift was checked only on the few tensors "
            f"that {base}'s summary keeps."
        )
    return notices


def warnings(result: CaseResult) -> list[str]:
    """What is worth knowing about one case, whether or not it passes."""
    if result.outcome is None:
        return []
    assessments = result.outcome.assessments
    found = [warning for each in assessments for warning in warnings_of(each.attempt)]
    if result.outcome.passed and (timeouts := result.outcome.timeouts):
        found.append(f"{timeouts} of its {len(assessments)} attempts timed out. Read their logs.")
    if result.finding and result.waived:
        found.append(f"{result.finding.message} This is only a warning, since {result.waived}.")
    if result.reason == MAIN_IS_UNKNOWN:
        found.append(MAIN_IS_UNKNOWN)
    for each in assessments:
        if each.excuse:
            found.append(each.excuse)
        if each.status in SUPERSEDED and result.outcome.passed and each.status != "timeout":
            found.append(f"One attempt ended as {each.status}, and another got further.")
        failed = sum(not each.rule.check(tensor).passed for tensor in each.attempt.first_call)
        if failed and each.status == "pass" and not (each.failing or result.finding):
            found.append(f"The first compiled call fails on {count(failed, 'tensor')}.")
        if each.status == "pass" and (each.failing or each.attempt.eager_runs_differ):
            found.append("It passes only because it is marked non_deterministic.")
    if len({repr(each.attempt.settings) for each in assessments if each.attempt.settings}) > 1:
        found.append("Its attempts were measured with different settings.")
    if result.has_more_graph_breaks and result.change != "more_graph_breaks":
        found.append(graph_break_rise(result))
    return list(dict.fromkeys(found))


def graph_break_rise(result: CaseResult) -> str:
    return "Graph breaks rose from {} to {}.".format(*result.graph_breaks)


def warnings_of(attempt: Attempt) -> list[str]:
    look, settings = attempt.close_look, attempt.settings
    found = [*attempt.warnings, *(look.warnings if look else ())]
    found += links.errors(attempt)
    if _NO_DETERMINISTIC_KERNEL in (attempt.error or "") and settings:
        found.append(
            "One of its operators has no deterministic kernel on this device. To check it all the "
            "same, set `nondeterministic_ops: true`."
        )
    if look and look.sizes == ():
        found.append(
            "No other size could run, since the model or its export takes only this one. "
            "To check dynamic shapes, give a factory `calls` of sizes that it takes."
        )
    if attempt.own_backend and settings:
        stated = settings.model_dump(include=_NOT_FOR_AN_OWN_COMPILE, exclude_defaults=True)
        if settings.compiles_autograd or settings.backend == attempt.own_backend:
            stated.pop("backend", None)
        if stated:
            found.append(f"Its own compile was used, so {' and '.join(stated)} had no effect.")
    if settings and not PATHS[settings.via].uses_dynamo and settings.backend != "inductor":
        found.append(f"`via: {settings.via}` takes no backend, so {settings.backend} did not run.")
    return found


def notes(shown: Assessment) -> list[str]:
    """How a case was compiled and called, where its settings do not say."""
    attempt, found = shown.attempt, []
    tensors = [*shown.failing, *(each.tensor for each in shown.findings if each.tensor)]
    if calls := sorted({number for each in tensors if (number := split_call(each.name)[1])}):
        others = f", followed by {len(calls) - 1} more" if calls[1:] else ""
        found.append(f"The first call that fails is call {calls[0]}{others}.")
    found += links.coverage(shown.evidence)
    found += attempt.close_look.left_out if attempt.close_look else ()
    if attempt.own_dtype not in (None, attempt.case.dtype):
        found.append(f"It ran in its own dtypes, mostly {attempt.own_dtype}.")
    if attempt.own_backend:
        found.append(f"It ran with its own compile, whose backend is {attempt.own_backend}.")
        if (used := attempt.settings) and used.compiles_autograd:
            found.append(f"Compiled autograd gave the backward pass to {used.backend}.")
    if attempt.cudagraph_skips and attempt.case.device == "cuda":
        found.append(
            f"Inductor skipped CUDA graphs {count(attempt.cudagraph_skips, 'time')}, so no replay "
            "of those parts was checked. The log says why."
        )
    if attempt.quantization:
        found += _quantization_notes(attempt.quantization)
    for size in (attempt.close_look and attempt.close_look.sizes) or ():
        how = "recompiled" if size.recompiled else "did not recompile"
        found.append(f"It also ran at {size.shapes[:200]}, and {how}.")
    return found


def _quantization_notes(done: Quantization) -> Iterator[str]:
    yield f"{done.layers:,} of its {count(done.linear_layers, 'Linear layer')} were quantised."
    if done.loss is not None:
        yield f"That moves its outputs by {done.loss:.2g} of their size, which is not judged."
    if done.compiled_to_eager is not None:
        yield f"Compiling moves them by {done.compiled_to_eager:.2g}."


def describe(difference: Difference) -> str:
    name, before, after = difference
    return f"{name} {before} → {after}" if before else f"{name} {after}"


def _pairs(comparison: Comparison) -> Iterator[tuple[Attempt, Attempt]]:
    for result in comparison.cases:
        if result.baseline and result.outcome:
            yield result.baseline.shown.attempt, result.outcome.shown.attempt


def _tally(
    pairs: list[tuple[Attempt, Attempt]],
    differences: Callable[[Attempt, Attempt], list[Difference]],
) -> list[str]:
    models: dict[Difference, list[str]] = defaultdict(list)
    for main, here in pairs:
        for found in differences(main, here):
            models[found].append(here.case.model)

    def which(names: list[str]) -> str:
        where = count(len(names), "case") + (f" of {names[0]}" if len(set(names)) == 1 else "")
        return f" ({where})" if len(names) < len(pairs) else ""

    by_count = sorted(models, key=lambda found: -len(models[found]))
    return [describe(found) + which(models[found]) for found in by_count]
