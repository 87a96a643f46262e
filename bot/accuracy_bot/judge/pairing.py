"""Which of main's cases a case is compared with."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from accuracy_bot.records.settings import Case

_FIELDS = ("profile", "target", "device", "mode", "dtype", "variant")


def comparable(one: Case, other: Case) -> bool:
    """Whether two cases agree on everything that both know."""
    pairs = ((getattr(one, field), getattr(other, field)) for field in _FIELDS)
    return one.model == other.model and all(a is None or b is None or a == b for a, b in pairs)


def is_same_hardware(one: Case, other: Case) -> bool:
    pairs = ((one.target, other.target), (one.device, other.device))
    return all(a is None or b is None or a == b for a, b in pairs)


def _shared(one: Case, other: Case) -> int:
    return sum(getattr(one, field) == getattr(other, field) for field in _FIELDS)


class CaseIndex:
    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_model: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            self._by_model[case.model].append(case)

    def candidates(self, case: Case) -> list[Case]:
        return [other for other in self._by_model.get(case.model, ()) if comparable(case, other)]

    def match(self, case: Case) -> Case | None:
        """The comparable case that has the most in common, unless several tie."""
        shared = partial(_shared, case)
        ranked = sorted(self.candidates(case), key=shared, reverse=True)
        is_tied = len(ranked) > 1 and shared(ranked[0]) == shared(ranked[1])
        return ranked[0] if ranked and not is_tied else None

    def nearest(self, case: Case) -> Case | None:
        """The case of the same model that has the most in common, comparable or not."""
        return max(self._by_model.get(case.model, ()), key=partial(_shared, case), default=None)
