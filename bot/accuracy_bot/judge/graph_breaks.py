"""PyTorch's second gate: a model must not break into more graphs than it did."""

from accuracy_bot.judge.status import Outcome
from accuracy_bot.wire.statuses import COMPILED_AND_COMPARED


def counts(outcome: Outcome | None, baseline: Outcome | None) -> tuple[int | None, int | None]:
    """Main's and this run's. Main's is None unless the two were counted alike."""
    if outcome is None or baseline is None:
        return None, outcome.shown.attempt.graph_breaks if outcome else None
    here, main = outcome.shown.attempt, baseline.shown.attempt
    # PyTorch's harness also counts the breaks in its own training step, which differs from ours.
    is_alike = here.case.mode == "inference" or main.is_imported == here.is_imported
    # It writes 0 for a model that it never compiled.
    was_compiled = main.status in COMPILED_AND_COMPARED
    return main.graph_breaks if is_alike and was_compiled else None, here.graph_breaks


def have_risen(outcome: Outcome | None, baseline: Outcome | None) -> bool:
    before, after = counts(outcome, baseline)
    return before is not None and after is not None and after > before
