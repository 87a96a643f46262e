"""Main's results, by commit and target.

Each write adds files named after their content and changes none, so updates that are concurrent,
repeated, partial or out of order cannot lose anything. Readers merge a commit's files.

Each other branch that has baselines has a store of the same layout, in `branches/NAME`.
"""

import gzip
import hashlib
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from accuracy_bot.judge.summary import summarise
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Attempt, Results, merge
from accuracy_bot.records.results_file import MAX_RESULTS_BYTES, parse_results, serialise
from accuracy_bot.store.storage import Folder, Storage

STORE_FORMAT = 1
KEEP_FIGURES = 20
# Keeps each compressed file near 10 MB.
TENSORS_PER_FILE = 120_000
_STAMP = "%Y%m%dT%H%M%SZ"
_COMMIT = "[0-9a-f]{7,64}"
_PATH = re.compile(
    r"(?:branches/(?P<branch>.+)/)?"
    rf"v{STORE_FORMAT}/(?P<kind>summaries|figures)/\d{{4}}-\d\d/(?P<stamp>\d{{8}}T\d{{6}}Z)-"
    rf"(?P<commit>{_COMMIT})/(?P<target>[\w-]+)\.[0-9a-f]+\.json(\.gz)?"
)


@dataclass(frozen=True)
class Entry:
    """A recorded commit, and the files of one kind that it has for each target."""

    commit: str
    committed: datetime
    files: dict[str, list[str]]

    def names(self, targets: Collection[str | None] = ()) -> list[str]:
        """The files that can be compared with these targets. An unknown one matches any."""
        wanted = {_slug(target) for target in (*targets, None)}
        takes_all = not targets or None in targets
        chosen = (names for slug, names in self.files.items() if takes_all or slug in wanted)
        return [name for names in chosen for name in names]


class Store:
    def __init__(self, summaries: Storage, figures: Storage) -> None:
        self.summaries, self.figures = summaries, figures

    @classmethod
    def in_folder(cls, folder: Path) -> "Store":
        return cls(Folder(folder), Folder(folder))

    def entries(self, branch: str | None = "") -> list[Entry]:
        """The recorded commits of the default branch, another, or with None all. Newest first."""
        names = self.summaries.names()
        for name in names:
            if (found := re.match(r"v(\d+)/summaries/", name)) and int(found[1]) > STORE_FORMAT:
                raise InputError(
                    f"{self.summaries.describe(name)}: written in a newer store format than "
                    f"{STORE_FORMAT}, which this release reads. Upgrade accuracy-bot."
                )
        return _entries(self.summaries, names, "summaries", branch)

    def load(self, entries: Sequence[Entry], targets: Collection[str | None] = ()) -> list[Results]:
        """The summaries of each entry."""
        names = [entry.names(targets) for entry in entries]
        parts = _read(self.summaries, [name for each in names for name in each])
        return [_in_order(merge([next(parts) for _ in each])) for each in names]

    def load_figures(
        self, commits: Collection[str], targets: Collection[str | None] = ()
    ) -> dict[str, Attempt]:
        """The whole attempts that these commits still have, by id."""
        entries = _entries(self.figures, self.figures.names(), "figures", None)
        names = [n for entry in entries if entry.commit in commits for n in entry.names(targets)]
        return {each.id: each for part in _read(self.figures, names) for each in part.attempts}

    def load_some_figures(
        self, commits: Sequence[str], targets: Collection[str | None], max_bytes: int
    ) -> dict[str, Attempt]:
        """As `load_figures`, but the download stops at a size. The first commits come first."""
        kept = {e.commit: e for e in _entries(self.figures, self.figures.names(), "figures", None)}
        entries = [kept[commit] for commit in dict.fromkeys(commits) if commit in kept]
        attempts: dict[str, Attempt] = {}
        for name in (name for entry in entries for name in entry.names(targets)):
            ((content, source),) = _unpacked(self.figures, [name])
            if (max_bytes := max_bytes - len(content)) < 0:
                break
            attempts |= {each.id: each for each in parse_results(content, source).attempts}
        return attempts

    def add(
        self,
        results: Results,
        committed: datetime,
        keep_figures: int = KEEP_FIGURES,
        branch: str = "",
    ) -> None:
        commit = results.commit or ""
        if not re.fullmatch(_COMMIT, commit):
            raise InputError(
                f"These results name {repr(commit) if commit else 'no commit'}, and a baseline "
                "needs a commit's SHA. Give one with --commit."
            )
        known = [entry for entry in self.entries(branch) if entry.commit == commit]
        stored = {each.id for part in self.load(known) for each in part.attempts}
        # A date in the future would keep this commit the newest for good.
        moment = known[0].committed if known else min(committed, datetime.now(timezone.utc))
        moment = moment.astimezone(timezone.utc)
        folder = f"{moment:%Y-%m}/{moment:{_STAMP}}-{commit}"
        root = branch and f"branches/{branch}/"
        summaries, figures = {}, {}
        for target in dict.fromkeys(case.target for case in results.by_case()):
            attempts = [each for each in results.attempts if each.case.target == target]
            fresh = [summarise(each) for each in attempts if each.id not in stored]
            if fresh or not known:
                plan = [each for each in results.plan if each.case.target == target]
                summary = Results(
                    scope=results.scope,
                    commit=commit,
                    policy=results.policy,
                    plan=plan,
                    attempts=fresh,
                )
                name, content = _file(f"summaries/{folder}", target, summary)
                summaries[root + name] = content
            for chunk in _chunks(each for each in attempts if each.complete):
                whole = Results(commit=commit, attempts=chunk)
                name, content = _file(f"figures/{folder}", target, whole)
                figures[f"{root}{name}.gz"] = gzip.compress(content, compresslevel=4, mtime=0)

        def prune(names: list[str]) -> list[str]:
            entries = _entries(self.figures, names, "figures", branch)
            return [name for old in entries[keep_figures:] for name in old.names()]

        self.summaries.write(summaries, f"Record {commit}", None)
        self.figures.write(figures, f"Keep the figures of {keep_figures} commits", prune)


def _slug(target: str | None) -> str:
    return re.sub("[^a-z0-9]+", "-", target.lower())[:60] if target else "_unknown"


def _file(folder: str, target: str | None, results: Results) -> tuple[str, bytes]:
    content = "".join(serialise(results)).encode()
    digest = hashlib.sha256(content).hexdigest()[:16]
    return f"v{STORE_FORMAT}/{folder}/{_slug(target)}.{digest}.json", content


def _chunks(attempts: Iterable[Attempt]) -> Iterator[list[Attempt]]:
    chunk: list[Attempt] = []
    size = 0
    for attempt in attempts:
        chunk.append(attempt)
        size += len(attempt.tensors) + len(attempt.first_call)
        if size >= TENSORS_PER_FILE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _entries(storage: Storage, names: Sequence[str], kind: str, branch: str | None) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for found in filter(None, map(_PATH.fullmatch, sorted(names))):
        if found["kind"] == kind and branch in (None, found["branch"] or ""):
            commit = found["commit"]
            if commit not in entries:
                entries[commit] = Entry(commit, _moment(storage, found), defaultdict(list))
            entries[commit].files[found["target"]].append(found[0])
    return list(reversed(entries.values()))


def _moment(storage: Storage, path: re.Match[str]) -> datetime:
    try:
        return datetime.strptime(path["stamp"], _STAMP).replace(tzinfo=timezone.utc)
    except ValueError:
        raise InputError(
            f"{storage.describe(path[0].rpartition('/')[0])}: {path['stamp']} is not a possible "
            "date. Rename the folder with its commit's date, or delete it."
        ) from None


def _read(storage: Storage, names: Sequence[str]) -> Iterator[Results]:
    return (parse_results(content, source) for content, source in _unpacked(storage, names))


def _unpacked(storage: Storage, names: Sequence[str]) -> Iterator[tuple[bytes, str]]:
    for name, content in zip(names, storage.read(names), strict=True):
        source = storage.describe(name)
        if name.endswith(".gz"):
            try:
                with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
                    content = file.read(MAX_RESULTS_BYTES + 1)
            except (OSError, EOFError, zlib.error):
                raise InputError(f"{source}: damaged. Delete it; its summary stays.") from None
        yield content, source


def _in_order(results: Results) -> Results:
    """Put attempts in the order that they were made, which file names do not keep."""
    attempts = sorted(results.attempts, key=lambda a: a.created.timestamp() if a.created else 0)
    return results.model_copy(update={"attempts": attempts})
