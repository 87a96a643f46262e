"""Pick a baseline from a store, and keep a store in a local folder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import pairwise
from pathlib import Path

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.git import how_to_find, is_shallow, local_git, what_to_fetch
from accuracy_bot.records.results import Attempt, Planned, Results
from accuracy_bot.records.results_file import load_merged
from accuracy_bot.records.settings import Case
from accuracy_bot.store.store import Entry, Store

HISTORY = 20
# How many of a target's latest records show how often it runs.
_RHYTHM_RECORDS = 5


@dataclass(frozen=True)
class Baseline:
    results: Results
    entry: Entry
    # Main's recent summaries up to this one, oldest first.
    history: list[Results]
    # The cases that the entry did not measure, and the older commit that stands in for each.
    borrowed: dict[Case, str]


def pick_baseline(
    store: Store,
    lineage: Sequence[Entry],
    targets: Collection[str | None] = (),
    *,
    figures: bool = True,
) -> Baseline | None:
    """The first of `lineage` that ran on these targets, with its gaps filled from the next."""
    entries = [entry for entry in lineage if entry.names(targets)][:HISTORY]
    runs = store.load(entries, targets)
    while runs and not runs[0].attempts:
        del entries[0], runs[0]
    if not runs:
        return None
    chosen: dict[Case, list[Attempt]] = {}
    sources: dict[Case, str] = {}
    # Once a target's whole suite has been seen, any further case is one that main dropped.
    settled: set[str | None] = set()
    for entry, run in zip(entries, runs, strict=True):
        cases = run.by_case()
        for case, attempts in cases.items():
            is_wanted = case in chosen or case.target not in settled
            if is_wanted and not chosen.get(case):
                chosen[case] = [each for each in attempts if not each.weights_unavailable]
                if chosen[case]:
                    sources[case] = entry.commit
        if run.scope in ("suite", "import"):
            settled |= {case.target for case in cases}
    whole = store.load_figures(set(sources.values()), targets) if figures else {}
    results = Results(
        scope=runs[0].scope,
        commit=entries[0].commit,
        plan=[Planned(case=case) for case in chosen],
        attempts=[whole.get(each.id, each) for attempts in chosen.values() for each in attempts],
    )
    borrowed = {case: commit for case, commit in sources.items() if commit != results.commit}
    return Baseline(results, entries[0], runs[::-1], borrowed)


def with_other_targets(
    store: Store,
    lineage: Sequence[Entry],
    targets: Collection[str | None],
    baseline: Baseline | None,
) -> Results | None:
    """The baseline's results, and the latest summaries of the other targets that main runs."""
    own = baseline.results if baseline else None
    entries = _latest_of_other_targets(lineage, targets)
    if not entries:
        return own
    runs = store.load(entries)
    own = own or Results(scope=runs[0].scope, commit=entries[0].commit)
    plan = [Planned(case=case) for run in (own, *runs) for case in run.by_case()]
    attempts = [each for run in (own, *runs) for each in run.attempts]
    return own.model_copy(update={"plan": plan, "attempts": attempts})


def _latest_of_other_targets(
    lineage: Sequence[Entry], targets: Collection[str | None]
) -> list[Entry]:
    """An entry for each, with only its files. Their names tell this, so nothing is downloaded."""
    places: dict[str, list[int]] = {}
    for place, entry in enumerate(lineage):
        compared = set(entry.names(targets))
        for target, names in entry.files.items():
            if compared.isdisjoint(names):
                places.setdefault(target, []).append(place)
    latest = {target: lineage[seen[0]] for target, seen in places.items() if not _is_retired(seen)}
    return [replace(each, files={target: each.files[target]}) for target, each in latest.items()]


def _is_retired(places: Sequence[int]) -> bool:
    """Whether a target has missed over twice as many commits as lie between its records.

    A fixed count would retire a nightly target on a busy branch, and keep a replaced one for weeks
    on a quiet branch.
    """
    gaps = (older - newer for newer, older in pairwise(places[:_RHYTHM_RECORDS]))
    return places[0] > 2 * max(gaps, default=1)


def open_folder(folder: Path) -> tuple[Store, list[Entry]]:
    store = Store.in_folder(folder)
    if entries := store.entries():
        return store, entries
    raise InputError(
        f"{folder}: holds no baselines. Record some with `accuracy-bot baseline add`, or clone "
        "the repository's accuracy-data branch there."
    )


def add_to_folder(files: Sequence[Path], folder: Path, commit: str | None, keep: int) -> Results:
    results = load_merged(files)
    if not results.attempts:
        raise InputError(f"{files[0]}: holds no attempts, so there is nothing to record.")
    if named := commit or results.commit:
        full = local_git("rev-parse", "--verify", "--end-of-options", f"{named}^{{commit}}")
        results = results.model_copy(update={"commit": full or named})
    seconds = local_git("show", "-s", "--format=%ct", "--end-of-options", str(results.commit))
    measured = [each.created for each in results.attempts if each.created]
    committed = min(measured, default=datetime.now(timezone.utc))
    if seconds.isdigit():
        committed = datetime.fromtimestamp(int(seconds), timezone.utc)
    Store.in_folder(folder).add(results, committed, keep)
    return results


def get_from_folder(folder: Path, revision: str | None, target: str | None) -> Baseline:
    """The baseline at a revision or its nearest recorded ancestor; with none, the latest."""
    store, entries = open_folder(folder)
    targets, fix = [target] if target else [], ""
    if revision:
        by_commit = {entry.commit: entry for entry in entries}
        ancestors = local_git("rev-list", "--topo-order", "--end-of-options", revision).split()
        if ancestors:
            lineage = [by_commit[commit] for commit in ancestors if commit in by_commit]
            if is_shallow() and _cut_hides_cases(store, lineage, entries, targets):
                raise InputError(
                    f"{folder}: the results for {revision} may be at commits that git cannot "
                    f"see. {what_to_fetch()}"
                )
            entries = lineage
        else:
            places = [n for n, entry in enumerate(entries) if entry.commit.startswith(revision)]
            entries = entries[places[0] :] if len(places) == 1 else []
            fix = "" if entries else how_to_find(revision)
    if baseline := pick_baseline(store, entries, targets):
        return baseline
    wanted = f"{revision} or an ancestor of it" if revision else "any commit"
    raise InputError(
        f"{folder}: has no results for {wanted}{f' on {target}' if target else ''}. "
        + (fix or "See what it has with `accuracy-bot baseline list`.")
    )


def _cut_hides_cases(
    store: Store, lineage: list[Entry], entries: list[Entry], targets: Collection[str | None]
) -> bool:
    """Whether the records that are older than a shallow clone's would add to its baseline."""

    def measured(among: list[Entry]) -> set[Case]:
        baseline = pick_baseline(store, among, targets, figures=False)
        return {each.case for each in baseline.results.attempts} if baseline else set()

    older = entries[max(map(entries.index, lineage), default=-1) + 1 :]
    return bool(measured(lineage + older) - measured(lineage))
