"""The whole report as the templates see it."""

import copy
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.judge.suggest import override_for
from accuracy_bot.judge.verdict import Change, Verdict
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.report import notices, reproduce
from accuracy_bot.report.escape import Markdown, code, fill, joined, link, one_line
from accuracy_bot.report.rows import WITHIN_TOLERANCE, File, Row
from accuracy_bot.report.wording import UNKNOWN, count

ICONS: dict[Verdict, str] = {"pass": "✅", "incomplete": "⚠️", "fail": "❌"}
MIN_GROUP = 3
MAX_NAMED = 20
MAX_OPEN_ERRORS = 3
_CALM: tuple[Change, ...] = ("flaky", "accepted", "skipped", "dropped")
# What a pull request is compared with. Its author knows each of them as main.
_NAMES_OF_MAIN = ("main", "merge base", "nearest recorded ancestor")
_Entry = TypeVar("_Entry")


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

    @classmethod
    def against(cls, baseline: Path | None) -> "Context":
        """For a local report, whose baseline is a file of any origin."""
        return cls(baseline_name=baseline.name) if baseline else cls()

    @property
    def base(self) -> str:
        """The baseline's name within a sentence."""
        return "main" if self.baseline_name in _NAMES_OF_MAIN else "the baseline"


@dataclass(frozen=True)
class SharedError:
    error: str
    rows: list[Row]

    @property
    def names(self) -> Markdown:
        named, rest = self.rows[:MAX_NAMED], self.rows[MAX_NAMED:]
        names = (fill("{} ({}, {})", code(row.model), row.profile, row.status) for row in named)
        return joined([joined(names, ", "), rest and f"{len(rest)} more"], " and ")


class Open(list[_Entry]):
    """A list that is cut when the report is too long. The nouns then name what is left out."""

    def __init__(self, entries: Iterable[_Entry], *nouns: str) -> None:
        super().__init__(entries)
        self.nouns = nouns


class Folded(Open[_Entry]):
    """One that a reader must unfold, and so is cut first."""


class View:
    """docs/report.md lists these names, which users' templates rely on."""

    def __init__(self, comparison: Comparison, context: Context) -> None:
        cases = sorted(comparison.cases, key=_severity, reverse=True)
        show_target = len({each.case.target for each in cases} - {None}) > 1
        pairs = [(each, Row(each, show_target, context.files)) for each in cases]

        def rows(wanted: Callable[[CaseResult], object]) -> list[Row]:
            return [row for each, row in pairs if wanted(each)]

        def changed(*changes: Change) -> list[Row]:
            return rows(lambda c: c.change in changes)

        self.verdict = comparison.verdict_despite(context.problems)
        self.headline = headline(comparison, context)
        self.commit = (comparison.commit or "")[:7]
        self.baseline = context.baseline_name if comparison.has_baseline else ""
        self.base = context.base
        self.sides = "main → PR" if context.base == "main" else "before → now"
        self.baseline_commit = (comparison.baseline_commit or "")[:7]
        self.baseline_age = context.baseline_age or ""
        self.facts = _facts(comparison)
        self.mention = context.mention or ""
        self.details_url = context.details_url or ""
        self.runs = context.runs

        failing = rows(lambda c: _blocks(c) and c.has_failed and not c.unchecked)
        failures, groups = _group_by_error(failing)
        findings = rows(lambda c: _blocks(c) and c.finding and not c.waived)
        waived = rows(lambda c: c.waived)
        drifting = rows(lambda c: c.change == "drift" and not c.waived)
        patches = [
            override_for(c.case, c.outcome, c.suggestion)
            for c in cases
            if c.outcome and c.suggestion and _blocks(c)
        ]
        # A report that passes already says so in its headline.
        unchanged = rows(lambda c: c.change == "unchanged" and not c.waived)
        unchanged = unchanged if self.verdict != "pass" else []
        # A skip that the config makes is among the loosened limits.
        newly_skipped = rows(lambda c: c.is_newly_skipped and not c.loosened)
        unchecked = rows(lambda c: c.unchecked and c.verdict != "pass")
        never_checked = rows(lambda c: c.unchecked and c.verdict == "pass")

        self.problems = Open([*context.problems, *comparison.problems], "problem")
        self.notices = Open([*context.notices, *notices.general(comparison, self.base)], "notice")
        self.environment_changes = Open(notices.environment(comparison), "environment change")
        self.setting_changes = Open(notices.settings(comparison), "setting change")
        self.failures = Open(failures, "failure")
        self.shared_errors = Open(groups, "group of failures", "groups of failures")
        self.drifting = Open(drifting, "drifting case")
        self.diagnosed = Folded(rows(lambda c: c.diagnosis), "diagnosis", "diagnoses")
        self.not_measured = Open(changed("not_measured"), "unmeasured case")
        self.loosened = Open(rows(lambda c: c.loosened), "loosened limit")
        self.dropped = Open(changed("dropped"), "dropped case")
        self.patches = Folded(patches, "tolerance patch", "tolerance patches")
        self.details = Folded(failing + waived + drifting, "case's details", "cases' details")
        self.flaky = Folded(
            rows(lambda c: c.change == "flaky" and c.verdict == "pass"), "flaky case"
        )
        self.warned = Folded((row for _, row in pairs if row.warnings), "warning")
        self.known = Folded(changed("known_failure"), "known failure")
        self.fixed = Folded(changed("fixed"), "fixed case")
        self.excused = Folded(changed("skipped", "accepted"), "skipped or accepted case")
        self.unchanged = Folded(unchanged, "unchanged case")
        self.findings = Open(findings, "finding")
        self.waived = Open(waived, "finding that is a warning", "findings that are warnings")
        self.not_checked = Open(unchecked, "unchecked case")
        either = f"that {self.base} could not check either"
        self.never_checked = Folded(never_checked, f"case {either}", f"cases {either}")
        noted = (row for row in failing if row.notes)
        self.noted_failures = Folded(noted, "note on a failure", "notes on failures")
        self.noted = Folded((row for c, row in pairs if row.notes and c.verdict == "pass"), "note")
        breaks = changed("more_graph_breaks")
        self.more_graph_breaks = Open(breaks, "rise in graph breaks", "rises in graph breaks")
        self.newly_skipped = Open(newly_skipped, "newly skipped case")
        self.stopped = Open(_stopped(pairs), "error")

        # A tick never stands above evidence of a bug.
        self.icon = ICONS["incomplete" if self.verdict == "pass" and self.waived else self.verdict]
        self.totals = {k: len(v) for k, v in vars(self).items() if isinstance(v, Open)}
        self.cut = ""

    @property
    def is_clean(self) -> bool:
        return self.verdict == "pass" and not any(self.totals.values())

    @property
    def subtitle(self) -> Markdown:
        compared: list[object] = [self.commit and code(self.commit)]
        if self.baseline:
            compared += [
                "against",
                self.baseline,
                self.baseline_commit and code(self.baseline_commit),
            ]
            compared += [self.baseline_age and fill("({})", self.baseline_age)]
        return joined([joined(compared, " "), " · ".join(self.facts)], " · ")

    @property
    def commands(self) -> dict[str, str]:
        """The comments that would help. Only a pull request that does not pass has any."""
        if not self.mention or self.verdict == "pass":
            return {}
        words = {"rerun": "rerun accuracy failed", "help": "help"}
        for patch in self.patches[:1]:
            words["bump"] = f"bump tolerance {patch['model']}"
        for row in [*self._undiagnosed, *self.findings][:1]:
            words["diagnose"] = f"diagnose accuracy {row.model}"
        for row in [*self._acceptable, *self.findings][:1]:
            words["accept"] = f"accept accuracy {row.model} REASON"
        return {verb: code(f"{self.mention} {each}") for verb, each in words.items()}

    @property
    def table(self) -> list[Row]:
        """A watched program has no eager run, and so no ratio."""
        return [row for row in self.failures if not row.is_watched]

    @property
    def explanations(self) -> list[Markdown]:
        """What is wrong and what to do. Cases of which the same is said share a line."""
        alike: dict[Markdown, list[Row]] = {}
        for row in dict.fromkeys([*self.findings, *self.failures]):
            alike.setdefault(joined([row.problem, row.advice], " "), []).append(row)
        return [fill("{}: {}", _labels(rows), words) for words, rows in alike.items() if words]

    @property
    def about_findings(self) -> Markdown:
        commands, lines = self.commands, [*map(self._how_to_diagnose, self._undiagnosed[:1])]
        for row in self._acceptable[:1]:
            ask = commands and fill("comment {}", commands["accept"])
            entry = f'{{model: {json.dumps(row.model)}, accept: finding, reason: "WHY"}}'
            edit = fill("add {} to {} in {}", code(entry), code("overrides"), code(CONFIG_PATH))
            words = "If the bug in {} is not yours to fix, or is intended, {}. That only hides it."
            lines.append(fill(words, code(row.model), ask or edit))
        return joined(lines, " ")

    @property
    def about_drift(self) -> Markdown:
        undiagnosed = [row for row in self.drifting if not row.cause]
        return joined(map(self._how_to_diagnose, undiagnosed[:1]), "")

    def _how_to_diagnose(self, row: Row) -> Markdown:
        ask = fill("comment {}", code(f"{self.mention} diagnose accuracy {row.model}"))
        run = fill("run {} with the options below", code("accuracy-bot diagnose"))
        return fill("To find the cause, {}.", ask if self.mention else run)

    @property
    def _acceptable(self) -> list[Row]:
        """To accept a finding does not help a case that fails PyTorch's rule too."""
        return [row for row in self.findings if row.is_watched or WITHIN_TOLERANCE in row.status]

    @property
    def _undiagnosed(self) -> list[Row]:
        unplaced = [row for row in self.findings if not row.is_located]
        return unplaced + [row for row in self.table if _has_ratio(row) and not row.cause]

    @property
    def legend(self) -> str:
        """Our terms, as far as the table uses them."""
        terms = {
            "RMSE ratio: the compiled model's error divided by eager's, both measured against "
            "float64. About 1 is normal.": any(map(_has_ratio, self.table)),
            f"{WITHIN_TOLERANCE.capitalize()}: PyTorch's check of the results passes it, so the "
            "ratio may look normal, but a closer check fails it.": any(
                WITHIN_TOLERANCE in row.status for row in self.table
            ),
        }
        return " ".join(words for words, is_used in terms.items() if is_used)

    @property
    def with_evidence(self) -> list[Row]:
        return [row for row in self.diagnosed if row.further_evidence]

    @property
    def with_figures(self) -> list[Row]:
        return [row for row in self.details if not row.is_watched]

    @property
    def patch(self) -> str:
        return reproduce.overrides_snippet(self.patches)

    @property
    def with_errors(self) -> list[Row]:
        return [row for row in self.details if row.error]

    @property
    def folded_errors(self) -> list[Row]:
        return [row for row in self.with_errors if row not in self.stopped]

    @property
    def with_logs(self) -> list[Row]:
        return [row for row in self.details if row.log_file]

    @property
    def reproduction(self) -> str:
        return "\n".join(dict.fromkeys(row.command for row in self.details))

    @property
    def needs_main(self) -> bool:
        return f" --baseline {reproduce.MAINS_RESULTS} " in self.reproduction

    @property
    def folded(self) -> dict[str, list[Row]]:
        titles = {
            "flaky": count(self.totals["flaky"], "flaky case"),
            "known": count(self.totals["known"], "known failure"),
            "never_checked": f"{self.totals['never_checked']} not checked here or on {self.base}",
            "fixed": f"{self.totals['fixed']} fixed",
            "excused": f"{self.totals['excused']} skipped or accepted",
            "unchanged": f"{self.totals['unchanged']} unchanged",
        }
        return {title: rows for name, title in titles.items() if (rows := getattr(self, name))}

    @property
    def closing(self) -> list[Markdown]:
        url, lines = self.details_url, []
        if self.cut:
            rest = url and fill("{} has the rest.", link("The job summary", url))
            lines.append(joined([fill("Left out to fit: {}.", self.cut), rest], " "))
        elif url and not self.is_clean:
            lines.append(link("Job summary", url))
        if self.runs and not self.is_clean:
            logs = (link(f"run {number}", url) for number, url in self.runs.items())
            lines.append(fill("Logs: {}", joined(logs, ", ")))
        return lines


def headline(comparison: Comparison, context: Context) -> str:
    """A few words on the outcome, with no text from the results in them."""
    cases = comparison.cases
    changes = Counter(each.change for each in cases if each.verdict != "pass")
    calm = Counter(each.change for each in cases if each.verdict == "pass")

    def some(number: int, noun: str, plural: str | None = None) -> str:
        return count(number, noun, plural or noun) if number else ""

    is_unblamed = any(c.change == "no_baseline" and c.verdict == "incomplete" for c in cases)
    parts = [
        some(changes["new_failure"], "new failure", "new failures"),
        some(changes["flaky"], "flaky failure", "flaky failures"),
        some(changes["worse"], "worse"),
        some(changes["more_graph_breaks"], "with more graph breaks"),
        some(changes["no_baseline"], "failing" + " with no baseline" * is_unblamed),
        some(changes["not_measured"], "not measured"),
        some(changes["not_checked"], "not checked"),
    ]
    if comparison.verdict == "pass" or (not changes and any(c.was_checked for c in cases)):
        hung = sum(bool(c.outcome and c.outcome.passed and c.outcome.timeouts) for c in cases)
        passes = sum(c.was_checked and not c.has_failed for c in cases)
        parts += [
            "incomplete run" if context.problems or comparison.problems else "",
            count(passes, "case passes", "cases pass"),
            some(calm["known_failure"], "known failure", "known failures"),
            some(calm["not_checked"], f"not checked here or on {context.base}"),
            some(hung, "only after a timeout"),
            *(some(calm[change], change) for change in _CALM),
            some(len(comparison.dropped_targets), "runner dropped", "runners dropped"),
        ]
    waived = sum(bool(each.waived) for each in cases)
    parts.append(some(waived, "fault as a warning", "faults as a warning"))
    parts.append(some(changes["drift"] + calm["drift"], f"less accurate than {context.base}"))
    return ", ".join(filter(None, parts)) or "nothing was checked"


def shrink(view: View, open_entries: int, folded_entries: int) -> View:
    """Keep the first entries of each list, and say what is left out."""
    short, cuts = copy.copy(view), []
    for name in view.totals:
        entries = getattr(view, name)
        limit = folded_entries if isinstance(entries, Folded) else open_entries
        setattr(short, name, entries[:limit])
        if left_out := len(entries[limit:]):
            cuts.append(count(left_out, *entries.nouns))
    short.cut = ", ".join(cuts)
    return short


def _stopped(pairs: Sequence[tuple[CaseResult, Row]]) -> list[Row]:
    """The errors to show whole. A worker that died raised nothing, so only its output says why.

    Where nothing at all was compared, the cause is in an error, even one that main has too.
    """
    is_stuck = not any(each.was_compared for each, _ in pairs)
    by_error: dict[str, Row] = {}
    for each, row in pairs:
        has_died = each.outcome and each.outcome.status in ("worker_fail", "infra_error")
        is_hidden = is_stuck and (each.unchecked or not _blocks(each))
        if row.error and (is_hidden or (has_died and _blocks(each))):
            by_error.setdefault(row.error, row)
    return list(by_error.values())[:MAX_OPEN_ERRORS]


def _has_ratio(row: Row) -> bool:
    return not row.ratios.endswith(UNKNOWN)


def _labels(rows: Sequence[Row]) -> Markdown:
    named, rest = rows[:MAX_NAMED], rows[MAX_NAMED:]
    return joined(
        [joined((row.label for row in named), ", "), rest and f"{len(rest)} more"], " and "
    )


def _blocks(result: CaseResult) -> bool:
    return result.verdict != "pass" and result.change != "more_graph_breaks"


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
    cases = [f for f in comparison.cases if f.change not in ("dropped", "skipped")]
    shown = [result.outcome.shown for result in cases if result.outcome]
    attempts = [each.attempt for each in shown]
    targets = sorted({attempt.case.target or "" for attempt in attempts} - {""})
    versions = sorted({attempt.environment.get("torch", "") for attempt in attempts} - {""})
    where = [*targets[:3], *(f"torch {version}" for version in versions[:3])]
    measured = f"{len(attempts):,} of {count(len(cases), 'case')} measured"
    # A close look checks these all the same.
    blind = sum(each.blind_tensors for each in shown if not each.evidence.is_finished)
    tensors = count(sum(len(attempt.tensors) for attempt in attempts), "tensor")
    unseen = f"{blind:,} of {tensors} too small for PyTorch's tolerance to check" if blind else ""
    compared = [result.identical for result in cases if result.identical is not None]
    same = f"{sum(compared):,} of {len(compared):,} bit-identical to before" if compared else ""
    inside = sum(bool(e.evidence.state_of("kernels") and not e.attempt.watched) for e in shown)
    if seen := [each.watched for each in attempts if each.watched]:
        graphs, calls = (sum(getattr(e, key) for e in seen) for key in ("graphs", "checked_calls"))
        measured += f", with {count(calls, 'call')} of {count(graphs, 'watched graph')}"
    measured += f", {inside:,} of them at each stage of the compile" * bool(inside)
    return list(filter(None, [measured, same, one_line(", ".join(where)), unseen]))
