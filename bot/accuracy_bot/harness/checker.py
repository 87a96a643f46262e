"""What PyTorch's and Intel's scripts say of a job when they compare it with what was expected."""

from typing import NamedTuple

from accuracy_bot.harness import log_lines
from accuracy_bot.harness.entry import Entry, parse_status
from accuracy_bot.harness.labels import Labels
from accuracy_bot.records.results import Expected


class Checked(NamedTuple):
    """A line gives a status, or a count of graph breaks."""

    model: str
    status: str = ""
    breaks: str = ""
    expected: str = ""
    # Of the heading above the line.
    labels: Labels = Labels()


def parse_checked(text: str, labels: Labels) -> list[Checked]:
    for pattern in (log_lines.CHECKED, log_lines.CHECKED_BREAKS, log_lines.AS_EXPECTED):
        if match := pattern.match(text):
            line = Checked(**match.groupdict(""), labels=labels)
            # Main fails a flaky model too at times, so its expected status says nothing.
            return [line._replace(expected="") if "_FLAKY:" in text else line]
    found = log_lines.INTEL_FAILURE.finditer(text) if log_lines.INTEL_SUMMARY.match(text) else ()
    return [Checked(**each.groupdict(), labels=labels) for each in found]


def add_checked(entries: list[Entry], checked: list[Checked]) -> list[Entry]:
    """A checker adds what was expected, and the models that the rest of the log does not show."""
    by_model: dict[str | None, list[Entry]] = {}
    for entry in entries:
        by_model.setdefault(entry.model, []).append(entry)
    added = []
    # The checker of graph breaks prints PASS too, so that word yields to any other.
    for line in sorted(checked, key=lambda each: (not each.status, each.status == "PASS")):
        runs, status = by_model.setdefault(line.model, []), parse_status(line.status)
        known = [each for each in runs if each.labels.agrees(line.labels)]
        if not known or status not in (None, "pass", *(each.outcome for each in known)):
            known.append(Entry(line.model, status=status).label(line.labels))
            runs.append(known[-1])
            if status is None:
                known[-1].unmeasured = "expected_to_fail" if line.status == "XFAIL" else "missing"
            added.append(known[-1])
        # A summary below the runs is all that says how the one that failed so was run.
        alike = [each for each in known if each.outcome == status != "pass"]
        if alike and not any(
            line.labels.known.items() <= each.labels.known.items() for each in alike
        ):
            alike[0].label(line.labels)
        # With several runs of one model, nothing says which a count is about.
        if line.breaks and len(known) == 1:
            _add_graph_breaks(known[0], line)
        for entry in known:
            entry.expected = entry.expected or _expected_of(entry, line)
    return entries + added


def add_unshown(entries: list[Entry], counted: int) -> list[Entry]:
    """A summary may count failures whose own lines were cut off or wrapped."""
    shown = sum(entry.outcome != "pass" for entry in entries)
    error = f"The log counts {counted} failed, and shows {shown}. Import the whole log."
    return entries + [Entry(status="infra_error", error=error)] * (counted > shown)


def _expected_of(entry: Entry, line: Checked) -> Expected | None:
    if line.status in ("PASS", "XFAIL"):
        is_about_it = (entry.outcome == "pass") == (line.status == "PASS")
        return Expected(status=entry.outcome) if is_about_it else None
    expected = parse_status(line.expected)
    is_about_it = entry.outcome == parse_status(line.status)
    return Expected(status=expected) if expected and is_about_it else None


def _add_graph_breaks(entry: Entry, line: Checked) -> None:
    entry.graph_breaks = int(line.breaks)
    if line.expected and (entry.expected or entry.outcome == "pass"):
        status = entry.expected.status if entry.expected else "pass"
        entry.expected = Expected(status=status, graph_breaks=int(line.expected))
