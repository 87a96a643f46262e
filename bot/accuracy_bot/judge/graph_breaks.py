"""PyTorch's second gate: a model must not break into more graphs than it did."""

from dataclasses import replace

from accuracy_bot.judge.result import CaseResult
from accuracy_bot.records.results import Policy
from accuracy_bot.wire.statuses import COMPILED_AND_COMPARED


def counts(result: CaseResult) -> tuple[int | None, int | None]:
    """Main's and this run's. Main's is None unless the two were counted alike."""
    here = result.outcome.shown.attempt if result.outcome else None
    main = result.baseline.shown.attempt if result.baseline else None
    if here is None or main is None:
        return None, here.graph_breaks if here else None
    # PyTorch's harness also counts the breaks in its own training step, which differs from ours.
    is_alike = here.case.mode == "inference" or main.is_imported == here.is_imported
    # It writes 0 for a model that it never compiled.
    was_compiled = main.status in COMPILED_AND_COMPARED
    return main.graph_breaks if is_alike and was_compiled else None, here.graph_breaks


def have_risen(result: CaseResult) -> bool:
    before, after = counts(result)
    return before is not None and after is not None and after > before


def apply_policy(result: CaseResult, policy: Policy) -> CaseResult:
    if policy.graph_breaks == "fail" and result.verdict == "pass" and have_risen(result):
        return replace(result, change="more_graph_breaks", verdict="fail")
    return result
