"""Which of main's figures a case may take over, if every call then gives main's bits."""

from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.runner.plan import Task


def reusable(task: Task, baseline: Results | None) -> Attempt | None:
    if baseline is None or task.settings.determinism or task.settings.runs > 1:
        return None
    attempts = [each for each in baseline.attempts if each.case == task.case]
    # If main's attempts differ, no one of them stands for the case.
    if len({each.call_hashes for each in attempts}) != 1:
        return None
    main = attempts[-1]
    look = main.close_look
    is_whole = main.complete and look and not (look.unfinished or look.error or main.no_reference)
    # A reused attempt has no hashes, so figures are never handed on twice.
    return main if is_whole and main.call_hashes and main.settings == task.settings else None


def with_figures_of(main: Attempt, attempt: Attempt) -> Attempt:
    figures = ("tensors", "first_call", "close_look", "quantization")
    return attempt.model_copy(
        update={"reused": True, **{key: getattr(main, key) for key in figures}}
    )


def suffered_from_the_order(attempt: Attempt) -> bool:
    """In the hope of reuse these runs follow the compile, which may be why they went wrong."""
    return (
        attempt.no_reference or attempt.eager_runs_differ or attempt.status.startswith("eager_2nd")
    )
