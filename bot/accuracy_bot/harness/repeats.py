"""Which imported runs of a model are different cases, and which are repeats that may vote."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence

from accuracy_bot.harness.entry import MAX_NAME, Entry

# A time or a ratio differs on every run, so it cannot name a case that a baseline has too.
_MEASUREMENT = re.compile(r"-?\d*[.,]\d+(?:e[-+]?\d+)?[a-z%]?|")


def name_variants(entries: Sequence[Entry]) -> None:
    """Make cases of the runs that only their suite, or something not understood, tells apart."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.model, entry.device, entry.mode, entry.dtype_name].append(entry)
    for group in groups.values():
        said = [
            dict(each.labels.other) | ({"suite": each.suite} if each.suite else {})
            for each in group
        ]
        values: dict[str, set[str]] = defaultdict(set)
        for labels in said:
            for key, value in labels.items():
                values[key].add(value)
        telling = [
            key
            for key, seen in sorted(values.items())
            if key and len(seen) > 1 and not all(map(_MEASUREMENT.fullmatch, seen))
        ]
        for entry, labels in zip(group, said, strict=True):
            name = ", ".join(f"{key}={labels[key]}" for key in telling if key in labels)
            if len(name) > MAX_NAME:
                name = f"{name[: MAX_NAME - 20]} {_digest(name)}"
            entry.variant = name or None


def series_of(entry: Entry) -> str | None:
    """Equal for runs that their files show to be repeats. None if the file shows too little."""
    labels = entry.labels
    return _digest(ascii(labels) + entry.section) if labels.mode and labels.dtype else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
