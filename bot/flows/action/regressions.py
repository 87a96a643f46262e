"""The cases that passed on main once and fail there now."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from bot.github.shelves import Shelf
from bot.github.store import STORE_FORMAT
from bot.judge.status import as_recorded
from bot.records.errors import InputError
from bot.records.results import Results
from bot.records.settings import Case, Status
from bot.records.validation import Record

_FILE = f"v{STORE_FORMAT}/regressions.json"


class Regression(Record):
    case: Case
    status: Status
    last_good: str
    first_bad: str


class Regressions(Record):
    format: Literal[1] = 1
    open: list[Regression] = Field(default_factory=list)


def find_regressions(history: Sequence[Results], known: Sequence[Regression]) -> list[Regression]:
    """`history` is oldest first. `known` remembers those that began before it."""
    found = {regression.case: regression for regression in known}
    last_good: dict[Case, str] = {}
    for run in history:
        cases, commit = run.by_case(), run.commit or ""
        for case, attempts in cases.items():
            if (outcome := as_recorded(attempts)) is None:
                continue
            if outcome.status == "pass":
                last_good[case] = commit
                found.pop(case, None)
            elif outcome.passed or outcome.status == outcome.shown.limits.accept:
                last_good.pop(case, None)
                found.pop(case, None)
            elif good := last_good.pop(case, None):
                found[case] = Regression(
                    case=case, status=outcome.status, last_good=good, first_bad=commit
                )
            elif case in found:
                found[case] = found[case].model_copy(update={"status": outcome.status})
        if run.scope == "suite":
            targets = {case.target for case in cases}
            found = {c: each for c, each in found.items() if c in cases or c.target not in targets}
    return sorted(found.values(), key=lambda each: (each.case.label, each.case.target or ""))


def update_regressions(shelf: Shelf, history: Sequence[Results]) -> list[Regression]:
    known = Regressions()
    if _FILE in shelf.names():
        try:
            known = Regressions.model_validate_json(next(shelf.read([_FILE])))
        except ValueError:
            raise InputError(f"{shelf.describe(_FILE)}: damaged. Delete it.") from None
    now = Regressions(open=find_regressions(history, known.open))
    if now != known:
        shelf.write({_FILE: now.model_dump_json(indent=1).encode()}, "Update regressions", None)
    return now.open
