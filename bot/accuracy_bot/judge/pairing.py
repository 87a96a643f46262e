"""Which of main's cases a case is compared with."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import get_args

from accuracy_bot.records.settings import Case, Mode, profile_name

_FIELDS = ("profile", "target", "device", "mode", "dtype", "variant")


def comparable(one: Case, other: Case) -> bool:
    """Whether two cases agree on everything that both know."""
    if one.model != other.model or _may_hide_dtype(one, other) or _may_hide_dtype(other, one):
        return False
    return all(agree(getattr(one, field), getattr(other, field)) for field in _FIELDS)


def is_same_hardware(one: Case, other: Case) -> bool:
    return agree(one.target, other.target) and agree(one.device, other.device)


def agree(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def _may_hide_dtype(one: Case, other: Case) -> bool:
    """A dtype that no run has, such as int8, shows only in the name of the profile."""
    if one.dtype or other.profile or not (one.profile and other.dtype):
        return False
    return all(one.profile != profile_name(mode, other.dtype) for mode in get_args(Mode))


def _shared(one: Case, other: Case) -> int:
    return sum(getattr(one, field) == getattr(other, field) for field in _FIELDS)


class CaseIndex:
    """Two suites may each have a model of one name, so a case's suite counts where it is known."""

    def __init__(self, cases: Iterable[Case], suites: Mapping[Case, str] | None = None) -> None:
        self._suites = suites or {}
        self._by_model: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            self._by_model[case.model].append(case)

    def candidates(self, case: Case, suite: str | None = None) -> list[Case]:
        return [
            other
            for other in self._by_model.get(case.model, ())
            if comparable(case, other) and agree(suite, self._suites.get(other))
        ]

    def match(self, case: Case, suite: str | None = None) -> Case | None:
        """The comparable case that has the most in common, unless several tie."""
        shared = partial(_shared, case)
        ranked = sorted(self.candidates(case, suite), key=shared, reverse=True)
        is_tied = len(ranked) > 1 and shared(ranked[0]) == shared(ranked[1])
        return ranked[0] if ranked and not is_tied else None

    def may_be_a_sibling(self, case: Case, match: Case) -> bool:
        """A lone row has no variant, so it may be any of those that another import tells apart."""
        return case.variant not in (None, match.variant, f"suite={self._suites.get(match)}")

    def nearest(self, case: Case) -> Case | None:
        """The case of the same model that has the most in common, comparable or not."""
        return max(self._by_model.get(case.model, ()), key=partial(_shared, case), default=None)
