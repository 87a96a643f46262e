"""The cases that passed on main once and fail there now."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field

from accuracy_bot.github.search import Origin
from accuracy_bot.judge.case import judge_against
from accuracy_bot.judge.status import Outcome, as_on_main
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Policy, Results
from accuracy_bot.records.settings import Case
from accuracy_bot.records.validation import Record
from accuracy_bot.store.storage import Storage
from accuracy_bot.store.store import STORE_FORMAT
from accuracy_bot.wire.policy import WORSE_FACTOR
from accuracy_bot.wire.sensitivity import Sensitivity
from accuracy_bot.wire.statuses import Status

_FILE = f"v{STORE_FORMAT}/regressions.json"


class Regression(Record):
    case: Case
    status: Status
    last_good: str
    first_bad: str
    finding: str | None = None
    ratio: float | None = None
    """For a finding that only `last_good` shows: how high the error rose, over eager's."""
    origin: Origin | None = None
    """What a search between the two commits found."""

    @property
    def key(self) -> tuple[Case, str, str]:
        return self.case, self.last_good, self.first_bad


Origins = Mapping[tuple[Case, str, str], Origin]


class Regressions(Record):
    format: Literal[1] = 1
    open: list[Regression] = Field(default_factory=list)


def find_regressions(history: Sequence[Results], known: Sequence[Regression]) -> list[Regression]:
    """`history` is oldest first. `known` remembers those that began before it."""
    found = {regression.case: regression for regression in known}
    last_good: dict[Case, tuple[str, Outcome]] = {}
    for run in history:
        cases, commit, policy = run.by_case(), run.commit or "", run.policy or Policy()
        for case, attempts in cases.items():
            if (outcome := as_on_main(attempts)) is None:
                continue
            good, earlier = last_good.pop(case, (None, None))
            now = judge_against(outcome, earlier, policy)
            is_excused = now.change in ("skipped", "accepted") or (
                outcome.passed and outcome.shown.limits.accept == "finding"
            )
            if is_excused:
                found.pop(case, None)
            elif outcome.status == "infra_error" or (
                now.change == "not_checked" and outcome.passed
            ):
                last_good |= {case: (good, earlier)} if good and earlier else {}
            elif not now.has_failed:
                if policy.rule != "strict" or not _is_still_high(outcome, found.get(case)):
                    last_good[case] = commit, outcome
                    found.pop(case, None)
            elif good and now.change != "known_failure":
                finding = now.finding.message if now.finding and outcome.passed else None
                found[case] = Regression(
                    case=case,
                    status=outcome.status,
                    last_good=good,
                    first_bad=commit,
                    finding=finding,
                    ratio=_highest_ratio(outcome) if finding and not outcome.finding else None,
                )
            elif case in found:
                finding = now.finding.message if now.finding and outcome.passed else None
                changes = {"status": outcome.status, "finding": finding}
                found[case] = found[case].model_copy(update=changes)
        if run.scope == "suite":
            targets = {case.target for case in cases}
            found = {c: each for c, each in found.items() if c in cases or c.target not in targets}
    ordered = sorted(found.values(), key=lambda each: (each.case.label, each.case.target or ""))
    return with_origins(ordered, {each.key: each.origin for each in known if each.origin})


def with_origins(regressions: Sequence[Regression], origins: Origins) -> list[Regression]:
    return [
        each.model_copy(update={"origin": origins.get(each.key, each.origin)})
        for each in regressions
    ]


def _highest_ratio(outcome: Outcome) -> float:
    attempt = outcome.shown.attempt
    tensors = attempt.close_look.tensors if attempt.close_look else ()
    limits = Sensitivity(attempt.dtype)
    return max((limits.steady_ratio(t) for t in tensors if t.envelope is not None), default=0.0)


def _is_still_high(outcome: Outcome, regression: Regression | None) -> bool:
    ratio = regression.ratio if regression else None
    return ratio is not None and _highest_ratio(outcome) * WORSE_FACTOR > ratio


def update_regressions(
    storage: Storage, history: Sequence[Results], origins: Origins | None = None
) -> list[Regression]:
    known = load_regressions(storage)
    now = with_origins(find_regressions(history, known), origins or {})
    if now != known:
        content = Regressions(open=now).model_dump_json(indent=1, exclude_none=True)
        storage.write({_FILE: content.encode()}, "Update regressions", None)
    return now


def load_regressions(storage: Storage) -> list[Regression]:
    if _FILE not in storage.names():
        return []
    try:
        return Regressions.model_validate_json(next(storage.read([_FILE]))).open
    except ValueError:
        raise InputError(f"{storage.describe(_FILE)}: damaged. Delete it.") from None
