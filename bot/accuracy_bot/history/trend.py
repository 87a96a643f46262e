"""Main's runs as one series for each case, with what changed along the way."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from accuracy_bot.judge.case import judge_against
from accuracy_bot.judge.differences import Difference, environment_differences, setting_differences
from accuracy_bot.judge.pairing import CaseIndex
from accuracy_bot.judge.result import CaseResult
from accuracy_bot.judge.status import Outcome, as_on_main
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Attempt, Policy, Results
from accuracy_bot.records.settings import Case
from accuracy_bot.report import wording
from accuracy_bot.report.notices import describe
from accuracy_bot.wire.statuses import INACCURATE

Kind = Literal["pass", "near", "drift", "finding", "fail", "crash", "missing", "skip"]
NEAR_LIMIT = 0.8
RECENT = 30
MAX_CELLS = 1_000_000
_MAX_MARKS = 20
KINDS: dict[Kind, str] = {
    "pass": "passes",
    "near": f"passes, over {NEAR_LIMIT:.0%} of the limit",
    "drift": "passes, far less accurate than before",
    "finding": "has a finding",
    "fail": "inaccurate",
    "crash": "did not run to the end",
    "missing": "not measured or not checked",
    "skip": "skipped",
}
BAD: tuple[Kind, ...] = ("finding", "fail", "crash")


class Run(NamedTuple):
    """One commit's results. `name` stands in where they have no commit."""

    results: Results
    name: str = ""


class Point(NamedTuple):
    """One cell. There may be a million, so it holds no attempt."""

    kind: Kind
    status: str
    is_measured: bool = False
    load: float | None = None
    # The lines of its tooltip that tell of the attempt.
    figures: tuple[str, ...] = ()
    # Since the case's last run.
    environment_changes: tuple[Difference, ...] = ()
    config_changes: tuple[str, ...] = ()
    # The finding, the growth of the error, or why it was not checked.
    note: str = ""

    @property
    def changes(self) -> list[str]:
        return [*self.config_changes, *map(describe, self.environment_changes)]


class Column(NamedTuple):
    label: str
    date: str
    environment_changes: list[str]


@dataclass(frozen=True)
class Series:
    case: Case
    # The case's name without its model's.
    way: str
    # By column. A run that did not plan the case has no point.
    points: dict[int, Point]
    # A later run of the whole suite left it out.
    is_dropped: bool

    @property
    def latest(self) -> Point:
        return self.points[max(self.points)]

    @property
    def turns(self) -> list[int]:
        """The columns where the status is not that of the last measurement."""
        measured = [(index, point) for index, point in self.points.items() if point.is_measured]
        return [index for (_, a), (index, b) in pairwise(measured) if a.status != b.status]

    @property
    def loads(self) -> list[float]:
        return [point.load for point in self.points.values() if point.load is not None]

    @property
    def is_notable(self) -> bool:
        """Anything but a steady pass, well inside the limit."""
        loads = self.loads
        has_grown = bool(loads) and loads[-1] > max(2 * loads[0], 0.01)
        turns = self.turns
        # One failure that was fixed long ago is two turns.
        is_unsettled = len(turns) > 2 or any(turn > max(self.points) - RECENT for turn in turns)
        return self.latest.kind not in ("pass", "skip") or is_unsettled or has_grown

    @property
    def state(self) -> str:
        if self.is_dropped:
            return "dropped"
        names = {
            "finding": "failing",
            "fail": "failing",
            "crash": "failing",
            "missing": "not measured",
            "skip": "skipped",
        }
        return names.get(self.latest.kind, "passing")


@dataclass(frozen=True)
class Trend:
    columns: list[Column]
    # What needs attention comes first.
    series: list[Series]
    # Such as the version of a torch built from each commit. Marking it would hide the rest.
    unmarked: list[str]

    @property
    def unmarked_note(self) -> str:
        names = ", ".join(self.unmarked)
        return names and f"Changed more than {_MAX_MARKS} times, and not marked: {names}."

    @property
    def headline(self) -> str:
        states = Counter(series.state for series in self.series)
        return ", ".join(f"{number:,} {state}" for state, number in states.items())

    @property
    def extent(self) -> str:
        first, last = self.columns[0], self.columns[-1]
        ends = [f"{end.label} ({end.date})" if end.date else end.label for end in (first, last)]
        cases = wording.count(len(self.series), "case")
        commits = wording.count(len(self.columns), "commit")
        return f"{cases} over {commits}, {' to '.join(dict.fromkeys(ends))}"

    def story(self, series: Series) -> str:
        """When the present status began, and how settled it is."""
        last, turns = max(series.points), series.turns
        parts = [series.latest.note] if series.latest.kind == "drift" else []
        if last < len(self.columns) - 1:
            parts.append(f"last run at {self.columns[last].label}")
        elif turns and series.latest.is_measured:
            parts.append(f"since {self.columns[turns[-1]].label}")
        if len(turns) > 1:
            parts.append(f"{len(turns):,} changes")
        return ", ".join(parts)


def build_trend(runs: Sequence[Run]) -> Trend:
    """`runs` are oldest first. Statuses are the recorded ones, whatever today's limits are.

    Each run is asked for twice and is not kept, so `runs` may read them on demand.
    """
    rows, shared_rows = _find_rows(runs)
    tracks: dict[Case, _Track] = defaultdict(_Track)
    last_full_run: dict[str | None, int] = {}
    headings = []
    for index, run in enumerate(runs):
        headings.append(_heading(index, run))
        for case, attempts in run.results.by_case().items():
            tracks[shared_rows[index].get(case, case)].add(index, attempts, run.results.policy)
            if run.results.scope == "suite":
                last_full_run[case.target] = index
    show_target = len({case.target or case.device for case in rows}) > 1
    series = [
        Series(
            case,
            _way(case, show_target),
            tracks[case].points,
            is_dropped=max(tracks[case].points) < last_full_run.get(case.target, 0),
        )
        for case in rows
    ]
    changed = {
        (change.name, index)
        for each in series
        for index, point in each.points.items()
        for change in point.environment_changes
    }
    times_changed = Counter(name for name, _ in changed)
    unmarked = sorted(name for name, times in times_changed.items() if times > _MAX_MARKS)
    columns = [Column(*each, _changes_at(i, series, unmarked)) for i, each in enumerate(headings)]
    return Trend(columns, sorted(series, key=_urgency), unmarked)


def _find_rows(runs: Sequence[Run]) -> tuple[list[Case], list[dict[Case, Case]]]:
    """The rows, and for each run the cases that go in another's row.

    An import knows less about a case than a run, so it shares the row that it compares with.
    """
    rows: dict[Case, Case] = {}
    shared: list[dict[Case, Case]] = []
    for run in reversed(runs):
        cases = run.results.by_case()
        here, later = CaseIndex(cases), CaseIndex(case for case in rows if case not in cases)
        shared.append({})
        for case in cases:
            match = None if case in rows else later.match(case)
            if match and here.match(match) == case:
                shared[-1][case] = match
            else:
                rows.setdefault(case, case)
        if len(rows) * len(runs) > MAX_CELLS:
            raise InputError(
                f"{len(rows):,} cases over {len(runs):,} commits is over the limit of "
                f"{MAX_CELLS:,} cells. Lower --limit."
            )
    if not rows:
        raise InputError("This history holds no cases yet. Record a run of main first.")
    return list(rows), shared[::-1]


def _way(case: Case, show_target: bool) -> str:
    return " on ".join(
        filter(None, [case.way, (case.target or case.device) if show_target else None])
    )


class _Track:
    """A row's points so far, and what the next is compared with."""

    def __init__(self) -> None:
        self.points: dict[int, Point] = {}
        self._known: Attempt | None = None
        # The latest clean run, against which a raised error shows for as long as it lasts.
        self._clean: Outcome | None = None

    def add(self, index: int, attempts: list[Attempt], policy: Policy | None) -> None:
        outcome, known = as_on_main(attempts), self._known
        if outcome is None:
            self.points[index] = Point("missing", "not measured")
            return
        attempt = outcome.shown.attempt
        kind, status, note = _standing(judge_against(outcome, self._clean, policy), outcome)
        environment, config = [], []
        if known:
            environment = environment_differences(known, attempt)
            config = [*map(describe, setting_differences(known, attempt)), *_limits(known, attempt)]
        load = None if kind == "skip" else outcome.shown.load
        figures = tuple(map(sys.intern, filter(None, _figures(outcome))))
        self.points[index] = Point(
            kind, status, True, load, figures, tuple(environment), tuple(config), sys.intern(note)
        )
        self._clean = outcome if kind in ("pass", "near") else self._clean
        self._known = _remember(known, attempt)


def _figures(outcome: Outcome) -> Iterator[str]:
    shown = outcome.shown
    if outcome.passes and outcome.failures:
        yield f"{outcome.failures} of {outcome.passes + outcome.failures} attempts failed"
    if worst := shown.worst:
        if worst.ratio is not None:
            compiled, eager = wording.error(worst.compiled_rmse), wording.error(worst.eager_rmse)
            yield f"RMSE {compiled}, eager {eager}, ratio {wording.ratio(worst.ratio)}"
        yield worst.name and f"Worst tensor: {worst.name}"
    if shown.attempt.graph_breaks:
        yield wording.count(shown.attempt.graph_breaks, "graph break")
    if shown.attempt.limits:
        yield f"Tolerance {shown.limits.tolerance:g}"
    yield (shown.attempt.error or "").strip().partition("\n")[0][:1000]


def _remember(known: Attempt | None, attempt: Attempt) -> Attempt:
    """A crash records little, and must not hide a change between the runs on either side."""
    if known is None:
        return attempt
    kept = ("weights_hash", "inputs_hash", "settings", "limits")
    values = {name: getattr(attempt, name) or getattr(known, name) for name in kept}
    values["environment"] = known.environment | attempt.environment
    return attempt.model_copy(update=values)


def _limits(before: Attempt, after: Attempt) -> list[str]:
    if before.limits is None or after.limits is None or before.limits == after.limits:
        return []
    old, new = before.limits.model_dump(), after.limits.model_dump()
    return [f"{name} {old[name]} → {new[name]}" for name in new if old[name] != new[name]]


def _standing(judged: CaseResult, outcome: Outcome) -> tuple[Kind, str, str]:
    """A point's kind, status and note."""
    if outcome.passed and judged.finding:
        return "finding", "finding", judged.finding.message
    if judged.unchecked:
        return "missing", "not checked", judged.unchecked.reason
    if judged.change == "drift" and judged.growth:
        return "drift", "drift", f"error up {wording.ratio(judged.growth.factor)}×"
    return _kind(outcome), outcome.status, ""


def _kind(outcome: Outcome) -> Kind:
    if outcome.status == "pass_due_to_skip":
        return "skip"
    if outcome.passed:
        return "near" if (outcome.shown.load or 0) > NEAR_LIMIT else "pass"
    return "fail" if outcome.status in INACCURATE else "crash"


def _changes_at(index: int, series: Sequence[Series], unmarked: list[str]) -> list[str]:
    points = [each.points[index] for each in series if index in each.points]
    measured = sum(point.is_measured for point in points)
    tally = Counter(change for point in points for change in point.environment_changes)
    return [
        describe(change) + (f" ({wording.count(cases, 'case')})" if cases * 2 <= measured else "")
        for change, cases in tally.most_common()
        if change.name not in unmarked
    ]


def _heading(index: int, run: Run) -> tuple[str, str]:
    times = [attempt.created for attempt in run.results.attempts if attempt.created]
    date = min(times).date().isoformat() if times else ""
    return (run.results.commit or "")[:7] or run.name or f"run {index + 1}", date


def _urgency(series: Series) -> tuple[object, ...]:
    state = ["failing", "not measured", "passing", "skipped", "dropped"].index(series.state)
    newest_turn = max(series.turns, default=-1) if series.is_notable else -2
    return state, -newest_turn, series.case.model, series.way
