"""The verdict table. The first row that holds decides, and nothing changes its answer later."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from accuracy_bot.judge.standing import Standing

Verdict = Literal["pass", "incomplete", "fail"]
Change = Literal[
    "new_failure",
    "worse",
    "not_measured",
    "not_checked",
    "no_baseline",
    "skipped",
    "accepted",
    "dropped",
    "drift",
    "more_graph_breaks",
    "flaky",
    "known_failure",
    "fixed",
    "unchanged",
]


@dataclass(frozen=True)
class Facts:
    """What counts in a case, under the user's limits. A standing is None if nothing does."""

    status: Standing | None = None
    finding: Standing | None = None
    gap: Standing | None = None
    drifts: bool = False
    is_flaky: bool = False
    has_baseline: bool = True
    # There is neither a baseline nor a pull request, and so nobody to blame wrongly.
    stands_alone: bool = False
    is_missing: bool = False
    is_dropped: bool = False
    # What the config says.
    is_skipped: bool = False
    is_accepted: bool = False
    drift_fails: bool = False
    graph_breaks_fail: bool = False

    @property
    def fails_unblamed(self) -> bool:
        return "unknown" in (self.status, self.finding)


TABLE: tuple[tuple[Verdict, Change, Callable[[Facts], bool]], ...] = (
    ("incomplete", "not_measured", lambda case: case.is_missing),
    ("fail", "flaky", lambda case: case.status == "new" and case.is_flaky),
    ("fail", "new_failure", lambda case: case.status == "new"),
    ("fail", "worse", lambda case: case.status == "worse"),
    ("fail", "no_baseline", lambda case: case.fails_unblamed and case.stands_alone),
    ("incomplete", "no_baseline", lambda case: case.fails_unblamed),
    ("fail", "new_failure", lambda case: case.finding == "new"),
    ("fail", "worse", lambda case: case.finding == "worse"),
    ("fail", "drift", lambda case: case.drifts and case.drift_fails),
    ("incomplete", "not_checked", lambda case: case.gap == "new"),
    ("fail", "more_graph_breaks", lambda case: case.graph_breaks_fail),
    ("pass", "dropped", lambda case: case.is_dropped),
    ("pass", "skipped", lambda case: case.is_skipped),
    ("pass", "not_checked", lambda case: case.gap == "known"),
    ("pass", "accepted", lambda case: case.is_accepted),
    ("pass", "known_failure", lambda case: "known" in (case.status, case.finding)),
    ("pass", "no_baseline", lambda case: not case.has_baseline),
    ("pass", "drift", lambda case: case.drifts),
    ("pass", "flaky", lambda case: case.is_flaky),
    ("pass", "fixed", lambda case: "fixed" in (case.status, case.finding)),
    ("pass", "unchanged", lambda case: True),
)


def decide(facts: Facts) -> tuple[Change, Verdict]:
    return next((change, verdict) for verdict, change, holds in TABLE if holds(facts))
