"""Writes the CSV that PyTorch's harness writes, for the scripts that read it."""

import csv
import io
from collections import defaultdict

from accuracy_bot.harness.selection import (
    Chosen,
    batch_size_of,
    choose,
    harness_graph_breaks,
    only_one,
)
from accuracy_bot.harness.sheet import as_text
from accuracy_bot.records.results import Results

COLUMNS = ("dev", "name", "batch_size", "accuracy", "graph_breaks")


def harness_csv(
    results: Results, source: str, profile: str | None = None, target: str | None = None
) -> str:
    """One row for each case, with the status that its attempts vote for."""
    groups: dict[tuple[str | None, str], list[Chosen]] = defaultdict(list)
    for chosen in choose(results, source, profile, target):
        groups[chosen.case.device, chosen.case.model].append(chosen)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for group in groups.values():
        case, _, outcome = only_one(group, source)
        # PyTorch's checker looks only at the rows present, so a missing row would pass.
        figures: tuple[object, ...] = (None, "infra_error", None)
        if outcome:
            attempt = outcome.shown.attempt
            figures = (batch_size_of(attempt), outcome.status, harness_graph_breaks(attempt))
        values = (case.device, case.model, *figures)
        writer.writerow("" if value is None else as_text(str(value)) for value in values)
    return text.getvalue()
