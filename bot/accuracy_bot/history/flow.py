"""Gather main's runs, and draw their history. Only one commit's results are in memory at a time."""

import pickle
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from accuracy_bot.history.page import render_page
from accuracy_bot.history.trend import Run, Trend, build_trend
from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import STDOUT, write_atomically
from accuracy_bot.records.results import merge
from accuracy_bot.records.results_file import load_merged
from accuracy_bot.store.baseline import open_folder


class _OnDemand(Sequence[Run]):
    def __init__(self, keys: Sequence[Any], read: Callable[[Any], Run]) -> None:
        self._keys, self._read = keys, read

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self._keys[index])


@dataclass
class _Spooled:
    """One commit's files."""

    name: str
    offsets: list[int] = field(default_factory=list)
    times: list[datetime] = field(default_factory=list)


def trend_of_files(files: Sequence[Path], limit: int) -> Trend:
    """One run for each commit: by time if every one has a time, and otherwise as given."""
    try:
        # The order is known only after the last file, so the summaries wait in a nameless one.
        with tempfile.TemporaryFile() as spool:

            def read(commit: _Spooled) -> Run:
                parts = []
                for offset in commit.offsets:
                    spool.seek(offset)
                    parts.append(pickle.load(spool))
                return Run(merge(parts), commit.name)

            return build_trend(_OnDemand(_spool(files, spool)[-limit:], read))
    except OSError as error:
        raise InputError(
            f"A temporary file cannot be written: {error.strerror}. Free some space, or set TMPDIR."
        ) from None


def _spool(files: Sequence[Path], spool: IO[bytes]) -> list[_Spooled]:
    by_commit: dict[str | Path, _Spooled] = {}
    for path in files:
        results = load_merged([path])
        summaries = [summarise(each) if each.complete else each for each in results.attempts]
        results = results.model_copy(update={"attempts": summaries})
        commit = by_commit.setdefault(results.commit or path.resolve(), _Spooled(path.stem))
        commit.offsets.append(spool.tell())
        commit.times += sorted(each.created for each in summaries if each.created)[:1]
        pickle.dump(results, spool)
    commits = list(by_commit.values())
    if all(each.times for each in commits):
        commits.sort(key=lambda each: min(each.times))
    return commits


def trend_of_store(folder: Path, limit: int) -> Trend:
    store, entries = open_folder(folder)
    return build_trend(_OnDemand(entries[:limit][::-1], lambda each: Run(store.load([each])[0])))


def write_page(trend: Trend, path: Path) -> None:
    # With `--html *.json`, the shell would hand over a results file to be overwritten.
    if path != STDOUT and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: not the name of a page. Give --html one such as history.html.")
    write_atomically(path, render_page(trend))
