"""The whole report as the templates see it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from accuracy_bot.judge.compare import CaseResult, Comparison, Verdict
from accuracy_bot.judge.suggest import override_for
from accuracy_bot.report import notices, reproduce
from accuracy_bot.report.escape import one_line
from accuracy_bot.report.rows import File, Row, build_row
from accuracy_bot.report.wording import count

ICONS: dict[Verdict, str] = {"pass": "✅", "incomplete": "⚠️", "fail": "❌"}
MIN_GROUP = 3


@dataclass(frozen=True)
class Context:
    """What the caller knows and the results do not. All of it is shown as plain text."""

    # Set on a PR, where the report can offer comment commands.
    mention: str | None = None
    # Such as "merge base" and "6 h old".
    baseline_name: str = "main"
    baseline_age: str | None = None
    notices: Sequence[str] = ()
    # Why results may be missing, such as a cancelled job. Any of these rules out a pass.
    problems: Sequence[str] = ()
    # Where the uncut report is.
    details_url: str | None = None
    # Where the logs of each run are, by its number.
    runs: Mapping[int, str] = field(default_factory=dict)
    # Each attempt's log and each diagnosis's script, by id.
    files: Mapping[str, File] = field(default_factory=dict)


@dataclass(frozen=True)
class SharedError:
    error: str
    rows: list[Row]


@dataclass(frozen=True)
class View:
    verdict: Verdict
    icon: str
    headline: str
    commit: str
    baseline: str
    baseline_commit: str
    baseline_age: str
    facts: list[str]
    mention: str
    details_url: str
    problems: list[str]
    notices: list[str]
    environment_changes: list[str]
    setting_changes: list[str]
    failures: list[Row]
    shared_errors: list[SharedError]
    drifting: list[Row]
    diagnosed: list[Row]
    not_measured: list[Row]
    loosened: list[Row]
    dropped: list[Row]
    patches: list[dict[str, Any]]
    details: list[Row]
    flaky: list[Row]
    warned: list[Row]
    known: list[Row]
    fixed: list[Row]
    excused: list[Row]
    unchanged: list[Row]
    # How many entries each list had before the report was shrunk, and what that cut.
    totals: dict[str, int]
    cut: str = ""
    # Those of `failures` that pass PyTorch's rule, and findings that are only warnings.
    findings: list[Row] = field(default_factory=list)
    waived: list[Row] = field(default_factory=list)
    not_checked: list[Row] = field(default_factory=list)
    never_checked: list[Row] = field(default_factory=list)
    # Cases with `notes`: those that need attention, and the rest.
    noted_failures: list[Row] = field(default_factory=list)
    noted: list[Row] = field(default_factory=list)
    more_graph_breaks: list[Row] = field(default_factory=list)
    newly_skipped: list[Row] = field(default_factory=list)
    runs: Mapping[int, str] = field(default_factory=dict)

    @property
    def patch(self) -> str:
        return reproduce.overrides_snippet(self.patches)

    @property
    def is_clean(self) -> bool:
        return self.verdict == "pass" and not any(self.totals.values())


_LISTS = {
    "problems": "problem",
    "notices": "notice",
    "environment_changes": "environment change",
    "setting_changes": "setting change",
    "failures": "failure",
    "shared_errors": "group of failures",
    "findings": "finding",
    "waived": "finding that is a warning",
    "not_checked": "unchecked case",
    "never_checked": "case that main could not check either",
    "drifting": "drifting case",
    "diagnosed": "diagnosis",
    "not_measured": "unmeasured case",
    "loosened": "loosened limit",
    "dropped": "dropped case",
    "more_graph_breaks": "rise in graph breaks",
    "newly_skipped": "newly skipped case",
    "patches": "tolerance patch",
    "details": "case's details",
    "flaky": "flaky case",
    "warned": "warning",
    "noted_failures": "note on a failure",
    "noted": "note",
    "known": "known failure",
    "fixed": "fixed case",
    "excused": "skipped or accepted case",
    "unchanged": "unchanged case",
}
_PLURALS = {
    "shared_errors": "groups of failures",
    "waived": "findings that are warnings",
    "never_checked": "cases that main could not check either",
    "more_graph_breaks": "rises in graph breaks",
    "noted_failures": "notes on failures",
    "diagnosed": "diagnoses",
    "patches": "tolerance patches",
    "details": "cases' details",
}
_FOLDED = (
    "diagnosed",
    "patches",
    "details",
    "flaky",
    "warned",
    "noted",
    "known",
    "never_checked",
    "fixed",
    "excused",
    "unchanged",
)


def verdict_of(comparison: Comparison, context: Context) -> Verdict:
    return comparison.verdict_despite(context.problems)


def headline(comparison: Comparison, context: Context) -> str:
    """A few words on the outcome, with no text from the results in them."""
    case_results = comparison.cases
    changes = Counter(result.change for result in case_results if result.verdict != "pass")
    calm = Counter(result.change for result in case_results if result.verdict == "pass")
    parts = [
        (changes["new_failure"], count(changes["new_failure"], "new failure")),
        (changes["flaky"], count(changes["flaky"], "flaky failure")),
        (changes["worse"], f"{changes['worse']:,} worse"),
        (changes["more_graph_breaks"], f"{changes['more_graph_breaks']:,} with more graph breaks"),
        (changes["no_baseline"], f"{changes['no_baseline']:,} failing with no baseline"),
        (changes["not_measured"], f"{changes['not_measured']:,} not measured"),
        (changes["not_checked"], f"{changes['not_checked']:,} not checked"),
    ]
    if comparison.verdict == "pass" or (not changes and any(f.was_checked for f in case_results)):
        targets = len(comparison.dropped_targets)
        hung = sum(
            bool(f.outcome and f.outcome.passed and f.outcome.timeouts) for f in case_results
        )
        passes = sum(f.was_checked and not f.has_failed for f in case_results)
        parts += [
            (bool(context.problems or comparison.problems), "incomplete run"),
            (True, count(passes, "case passes", "cases pass")),
            (calm["known_failure"], count(calm["known_failure"], "known failure")),
            (calm["not_checked"], f"{calm['not_checked']:,} not checked here or on main"),
            (hung, f"{hung:,} only after a timeout"),
            (calm["flaky"], f"{calm['flaky']:,} flaky"),
            (calm["accepted"], f"{calm['accepted']:,} accepted"),
            (calm["skipped"], f"{calm['skipped']:,} skipped"),
            (calm["dropped"], f"{calm['dropped']:,} dropped"),
            (targets, f"{count(targets, 'target')} dropped"),
        ]
    waived = sum(bool(result.waived) for result in case_results)
    parts.append((waived, f"{count(waived, 'finding')} as a warning"))
    drifts = changes["drift"] + calm["drift"]
    parts.append((drifts, f"{drifts:,} less accurate than main"))
    return ", ".join(words for number, words in parts if number) or "nothing was checked"


def build_view(comparison: Comparison, context: Context) -> View:
    case_results = sorted(comparison.cases, key=_severity, reverse=True)
    show_target = len({result.case.target for result in case_results} - {None}) > 1
    pairs = [(result, build_row(result, show_target, context.files)) for result in case_results]

    def rows(wanted: Callable[[CaseResult], object]) -> list[Row]:
        return [row for result, row in pairs if wanted(result)]

    def is_to_blame(result: CaseResult) -> bool:
        return result.verdict != "pass" and result.change != "more_graph_breaks"

    failing = rows(lambda f: is_to_blame(f) and f.has_failed and not f.unchecked)
    waived = rows(lambda f: f.waived)
    drifting = rows(lambda f: f.change == "drift" and not f.waived)
    failures, shared_errors = _group_by_error(failing)
    verdict = verdict_of(comparison, context)
    lists: dict[str, Any] = {
        "problems": [*context.problems, *comparison.problems],
        "notices": [*context.notices, *notices.general(comparison)],
        "environment_changes": notices.environment(comparison),
        "setting_changes": notices.settings(comparison),
        "failures": failures,
        "shared_errors": shared_errors,
        "findings": rows(
            lambda f: (
                is_to_blame(f) and f.finding and f.outcome and f.outcome.passed and not f.waived
            )
        ),
        "waived": waived,
        "not_checked": rows(lambda f: f.unchecked and f.verdict != "pass"),
        "never_checked": rows(lambda f: f.unchecked and f.verdict == "pass"),
        "drifting": drifting,
        "diagnosed": rows(lambda f: f.diagnosis),
        "not_measured": rows(lambda f: f.change == "not_measured"),
        "loosened": rows(lambda f: f.loosened),
        "dropped": rows(lambda f: f.change == "dropped"),
        "more_graph_breaks": rows(lambda f: f.change == "more_graph_breaks"),
        # A skip that the config makes is among the loosened limits.
        "newly_skipped": rows(lambda f: f.is_newly_skipped and not f.loosened),
        "patches": [
            override_for(f.case, f.outcome, f.suggestion)
            for f in case_results
            if f.outcome and f.suggestion and is_to_blame(f)
        ],
        "details": failing + waived + drifting,
        "flaky": rows(lambda f: f.change == "flaky" and f.verdict == "pass"),
        "warned": [row for _, row in pairs if row.warnings],
        "noted_failures": [row for row in failing if row.notes],
        "noted": [row for row in rows(lambda f: f.verdict == "pass") if row.notes],
        "known": rows(lambda f: f.change == "known_failure"),
        "fixed": rows(lambda f: f.change == "fixed"),
        "excused": rows(lambda f: f.change in ("skipped", "accepted")),
        # A report that passes already says so in its headline.
        "unchanged": rows(lambda f: f.change == "unchanged" and verdict != "pass"),
    }
    return View(
        verdict=verdict,
        # A tick never stands above evidence of a bug.
        icon=ICONS["incomplete" if verdict == "pass" and waived else verdict],
        headline=headline(comparison, context),
        commit=(comparison.commit or "")[:7],
        baseline=context.baseline_name if comparison.has_baseline else "",
        baseline_commit=(comparison.baseline_commit or "")[:7],
        baseline_age=context.baseline_age or "",
        facts=_facts(comparison),
        mention=context.mention or "",
        details_url=context.details_url or "",
        runs=context.runs,
        totals={name: len(entries) for name, entries in lists.items()},
        **lists,
    )


def shrink(view: View, open_entries: int, folded_entries: int) -> View:
    """Keep the first entries of each list, and say what is left out."""
    kept: dict[str, Any] = {}
    cuts = []
    for name in (each.name for each in fields(view) if each.name in _LISTS):
        kept[name] = getattr(view, name)[: folded_entries if name in _FOLDED else open_entries]
        if left_out := view.totals[name] - len(kept[name]):
            cuts.append(count(left_out, _LISTS[name], _PLURALS.get(name)))
    return replace(view, cut=", ".join(cuts), **kept)


def _severity(result: CaseResult) -> tuple[bool, float]:
    shown = result.outcome.shown if result.outcome else None
    growth = result.growth.factor if result.growth else 0.0
    load = 0.0 if shown is None else math.inf if shown.load is None else shown.load
    if result.finding and shown and shown.passed:
        # Among failures, which are all at 1 or more, by how far beyond rounding it is.
        load = 1 + result.finding.size / 1000
    return result.verdict == "fail", load if result.change != "drift" else growth


def _group_by_error(rows: list[Row]) -> tuple[list[Row], list[SharedError]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row.error and not row.finding:
            groups.setdefault(one_line(row.error.strip().partition("\n")[0]), []).append(row)
    shared = [SharedError(error, each) for error, each in groups.items() if len(each) >= MIN_GROUP]
    grouped = {id(row) for group in shared for row in group.rows}
    return [row for row in rows if id(row) not in grouped], shared


def _facts(comparison: Comparison) -> list[str]:
    case_results = [f for f in comparison.cases if f.change not in ("dropped", "skipped")]
    attempts = [result.outcome.shown.attempt for result in case_results if result.outcome]
    targets = sorted({attempt.case.target or "" for attempt in attempts} - {""})
    versions = sorted({attempt.environment.get("torch", "") for attempt in attempts} - {""})
    where = [*targets[:3], *(f"torch {version}" for version in versions[:3])]
    measured = f"{len(attempts):,} of {count(len(case_results), 'case')} measured"
    shown = [result.outcome.shown for result in case_results if result.outcome]
    blind = sum(each.blind_tensors for each in shown)
    tensors = count(sum(len(attempt.tensors) for attempt in attempts), "tensor")
    unseen = f"{blind:,} of {tensors} too small for the tolerance to see" if blind else ""
    compared = [result.identical for result in case_results if result.identical is not None]
    same = f"{sum(compared):,} of {len(compared):,} bit-identical" if compared else ""
    return list(filter(None, [measured, same, one_line(", ".join(where)), unseen]))
