"""What reports remember of a commit's runs, since GitHub drops runs and artifacts with no trace.

The same text goes after the # of a status's link and into a hidden line of our comment. Statuses
expire, and a comment can be deleted, so each stands in for the other.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Literal, cast

# Only that it exists, that it had nothing to measure, or whether its results held a failure that
# blocked.
Outcome = Literal["seen", "idle", "clean", "failed"]
MAX_HIDDEN = 200
# Later releases read these back, so they must not be reworded.
_NOTE = re.compile(r"(\d{1,18})\.(\d{1,6})-(seen|idle|clean|failed)(?:-(\d{1,4})-(\d{1,10}))?")


@dataclass(frozen=True)
class Note:
    """What is known of one attempt of a run."""

    outcome: Outcome = "seen"
    # How many artifacts of results it had, and when the last was made, in Unix time.
    artifacts: int = 0
    uploaded: int = 0

    def after(self, older: "Note") -> "Note":
        return Note(
            older.outcome if self.outcome == "seen" else self.outcome,
            max(self.artifacts, older.artifacts),
            max(self.uploaded, older.uploaded),
        )


# By run and attempt.
Notes = Mapping[tuple[int, int], Note]


def join(*newest_first: Notes) -> Notes:
    joined: dict[tuple[int, int], Note] = {}
    for notes in newest_first:
        joined |= {key: joined.get(key, Note()).after(note) for key, note in notes.items()}
    return joined


def has_failure(notes: Iterable[Note]) -> bool:
    return any(note.outcome == "failed" for note in notes)


def last_upload(notes: Iterable[Note]) -> datetime:
    return datetime.fromtimestamp(max((note.uploaded for note in notes), default=0), timezone.utc)


def spell(notes: Notes, limit: int) -> str:
    """Of too many, failures and then the latest are kept."""
    words = []
    for run, attempt in sorted(notes, key=lambda key: (has_failure([notes[key]]), key))[-limit:]:
        note = notes[run, attempt]
        uploads = f"-{note.artifacts}-{note.uploaded}" if note.artifacts else ""
        words.append(f"{run}.{attempt}-{note.outcome}{uploads}")
    return "+".join(words)


def parse(text: str) -> Notes:
    return {
        (int(run), int(attempt)): Note(cast(Outcome, outcome), int(count or 0), int(time or 0))
        for run, attempt, outcome, count, time in _NOTE.findall(text)
    }


def hide(commit: str, notes: Notes) -> str:
    """The first line of a report. A run that had nothing to measure does not change it."""
    notes = {key: note for key, note in notes.items() if note.outcome != "idle"}
    return f"<!-- runs of {commit}: {spell(notes, MAX_HIDDEN)} -->\n"


def reveal(commit: str, report: str) -> Notes:
    line = report.partition("\n")[0]
    return parse(line) if line.startswith(f"<!-- runs of {commit}: ") else {}
