"""What main's past runs say: which cases flip, and which overrides are no longer needed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from accuracy_bot.judge.pairing import CaseIndex
from accuracy_bot.judge.status import as_on_main, assess
from accuracy_bot.records.config import Config
from accuracy_bot.records.results import Attempt, Results
from accuracy_bot.records.settings import Case, Limits
from accuracy_bot.wire.figures import Figures
from accuracy_bot.wire.policy import MIN_FLIPS, MIN_RUNS_UNNEEDED, RUNGS
from accuracy_bot.wire.sensitivity import Sensitivity
from accuracy_bot.wire.statuses import VOTING


@dataclass(frozen=True)
class Unneeded:
    case: Case
    current: str
    tighter: str
    runs: int


class History:
    def __init__(self, runs: Sequence[Results]) -> None:
        self._runs: dict[Case, list[list[Attempt]]] = defaultdict(list)
        for results in runs:
            for case, attempts in results.by_case().items():
                if attempts:
                    self._runs[case].append(attempts)
        self._index = CaseIndex(self._runs)

    def runs_of(self, case: Case) -> list[list[Attempt]]:
        match = self._index.match(case)
        return self._runs[match] if match else []

    def flakiness(self, case: Case) -> str | None:
        """The evidence, if main's accuracy comes and goes for this case."""
        outcomes = [as_on_main(attempts) for attempts in self.runs_of(case)]
        voted = [outcome for outcome in outcomes if outcome and outcome.status in VOTING]
        flips = sum(before.passed != after.passed for before, after in pairwise(voted))
        split = sum(bool(outcome.passes and outcome.failures) for outcome in voted)
        if flips >= MIN_FLIPS:
            failed = sum(not outcome.passed for outcome in voted)
            return f"Main failed {failed} of its last {len(voted)} runs, changing {flips} times."
        if split:
            return f"Main's own attempts disagreed in {split} of its last {len(voted)} runs."
        return None

    def has_swung_as_far(self, attempt: Attempt, tensor: Figures) -> bool:
        """Whether main's error on the same input has risen this high, and fallen, repeatedly."""
        limits = Sensitivity(attempt.dtype)
        level = limits.steady_ratio(tensor) / limits.raised_ratio(tensor)
        data = (attempt.weights_hash, attempt.inputs_hash)
        was_high = [
            any(limits.steady_ratio(each) >= level for each in past.tensors)
            for attempts in self.runs_of(attempt.case)
            for past in attempts
            if past.status == "pass" and (past.weights_hash, past.inputs_hash) == data
        ]
        return sum(before != after for before, after in pairwise(was_high)) >= MIN_FLIPS


def unneeded_overrides(history: Sequence[Results], config: Config) -> list[Unneeded]:
    """Limits that every attempt in `history` would have passed without, or with less of."""
    past, found = History(history), []
    without_overrides = config.model_copy(update={"overrides": []})
    for case in history[-1].by_case() if history else ():
        runs = past.runs_of(case)
        if len(runs) < MIN_RUNS_UNNEEDED or not config.overrides_for(case):
            continue
        attempts = [attempt for each in runs for attempt in each]
        limits, usual = config.limits_for(case), without_overrides.limits_for(case)
        for name, value in _tighter(attempts, limits, usual).items():
            current, tighter = (_show(name, each) for each in (getattr(limits, name), value))
            found.append(Unneeded(case, current, tighter, len(runs)))
    return found


def _tighter(attempts: Sequence[Attempt], limits: Limits, usual: Limits) -> dict[str, object]:
    def all_pass(change: dict[str, object]) -> bool:
        tried = limits.model_copy(update=change)
        judged = (assess(attempt, tried) for attempt in attempts)
        return all(each.status == "pass" and each.worst and not each.failing for each in judged)

    # Each change is tried on top of the ones before, so they can all be made together.
    changes: dict[str, object] = {}
    for name in ("accept", "non_deterministic", "small_tensor_multiplier"):
        value = getattr(usual, name)
        if getattr(limits, name) and not value and all_pass(changes | {name: value}):
            changes[name] = value
    for tolerance in (usual.tolerance, *RUNGS):
        is_tighter = usual.tolerance <= tolerance < limits.tolerance
        if is_tighter and all_pass(changes | {"tolerance": tolerance}):
            return changes | {"tolerance": tolerance}
    return changes


def _show(name: str, value: object) -> str:
    if value is None or isinstance(value, bool):
        return name if value else f"no {name}"
    return f"{name} {value}"
