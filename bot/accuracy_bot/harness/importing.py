"""Other tools' files to results. Nothing is invented: what no file says stays unknown."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from accuracy_bot.harness.entry import MAX_NAME, Entry, check_count, mode_in_name
from accuracy_bot.harness.join import join
from accuracy_bot.harness.log_lines import AMP_DTYPES
from accuracy_bot.harness.model_list import ModelList
from accuracy_bot.harness.repeats import name_variants, series_of
from accuracy_bot.harness.sources import read_source
from accuracy_bot.harness.status_csv import Table
from accuracy_bot.harness.stream import source_name
from accuracy_bot.harness.suites import likely_suite, suite_of
from accuracy_bot.judge.pairing import CaseIndex
from accuracy_bot.judge.status import UNRELATED_RUNS, as_recorded
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Attempt, Planned, Results
from accuracy_bot.records.results_file import serialise_attempt
from accuracy_bot.records.settings import UNNAMED, Case, Dtype, Mode, profile_name
from accuracy_bot.records.tensors import TensorTable
from accuracy_bot.wire.events import BlindSpot
from accuracy_bot.wire.machine_faults import fault_in
from accuracy_bot.wire.masking import Secrets
from accuracy_bot.wire.statuses import BEFORE_COMPILING, PASSING, RAISED

UNFINISHED = "The log starts this model and never gives its status."
DIED = "The job died before it started its next model."
NO_GRAPH = "Dynamo captured no graph, which is right only for an export or AOTInductor."


@dataclass(frozen=True)
class Stated:
    """What the user says about files that do not say it themselves."""

    profile: str | None = None
    mode: Mode | None = None
    dtype: Dtype | None = None
    commit: str | None = None

    def __post_init__(self) -> None:
        for option, value in (("--profile", self.profile), ("--commit", self.commit)):
            if value is not None and not (0 < len(value) <= 200 and value.isprintable()):
                raise InputError(f"{option}: give 1 to 200 printable characters, or leave it out.")


class Imported(NamedTuple):
    results: Results
    notes: list[str]


def import_files(paths: Sequence[Path], stated: Stated | None = None) -> Imported:
    stated = stated or Stated()
    tables: dict[str, Table] = {}
    logs: dict[str, list[Entry]] = {}
    labels: dict[str, str] = {}
    listed: list[str] = []
    notes: list[str] = []
    # Keyed by content, so that a file given twice does not vote twice.
    for path in paths:
        found, source = read_source(path), source_name(path)
        if not isinstance(found, ModelList):
            _name_suites(found.entries if isinstance(found, Table) else found, source)
        if isinstance(found, ModelList):
            listed += found.models
            notes += found.notes
        elif isinstance(found, Table):
            key = f"{found.entries[0].origin} {mode_in_name(source)}"
            tables.setdefault(key, _choose_column(found, stated))
        elif found:
            is_distinct = sum(other.name == path.name for other in set(paths)) == 1
            labels.setdefault(found[0].origin, Path(source).name if is_distinct else source)
            logs.setdefault(found[0].origin, found)
        else:
            notes.append(f"{source}: shows no model and no failure, so it adds nothing.")
        parts = [*(table.entries for table in tables.values()), *logs.values()]
        check_count(len(listed) + sum(map(len, parts)), source)

    logged = [entry for entries in logs.values() for entry in entries]
    rows = [row for table in tables.values() for row in table.entries]
    for entry in [*logged, *rows]:
        entry.mode, entry.dtype = entry.mode or stated.mode, _dtype(entry, stated)
    unmeasured = [entry for entry in logged if entry.unmeasured]
    unmeasured += [Entry(name, None, stated.mode, stated.dtype) for name in listed]
    logged = [entry for entry in logged if not entry.unmeasured]
    blank = [row for row in rows if row.unmeasured]
    filled = [
        replace(table, entries=[row for row in table.entries if not row.unmeasured])
        for table in tables.values()
    ]
    entries = join(filled, logged)
    notes += _check_modes(list(tables.values()), entries)
    if logged or any(table.is_output for table in tables.values()):
        notes += [
            f"{table.source}: an expected file, whose rows count here as results of the job. "
            "To compare the job with it, import it by itself and use that as --baseline."
            for table in tables.values()
            if not table.is_output
        ]
    notes += _contradictions(entries, stated)
    notes += _name_fragments(entries, labels)
    _mask([*entries, *blank, *unmeasured])
    name_variants([*entries, *blank])

    repeats: Counter[str] = Counter()
    attempts = [_attempt(entry, stated, repeats) for entry in entries]
    seen = CaseIndex(attempt.case for attempt in attempts)
    absent = blank + [
        each
        for each in unmeasured
        if not seen.candidates(
            Case(model=each.model or UNNAMED, mode=each.labels.mode, dtype=each.labels.dtype)
        )
    ]
    cases = [*(attempt.case for attempt in attempts), *(_case(entry, stated) for entry in absent)]
    known = {_case(each, stated) for each in absent if each.unmeasured == "expected_to_fail"}
    plan = [
        Planned(case=case, expected_to_fail=case in known or None) for case in dict.fromkeys(cases)
    ]
    results = Results(scope="import", commit=stated.commit, plan=plan, attempts=attempts)
    return Imported(results, notes + _unrelated_runs(results))


def _mask(entries: Sequence[Entry]) -> None:
    """Any free text may repeat a secret. Labels are in lower case by now."""
    lowered = {f"lower_{name}": value.lower() for name, value in os.environ.items()}
    secrets = Secrets({**os.environ, **lowered})
    for entry in entries:
        entry.error = secrets.mask_message(entry.error)
        entry.environment = secrets.mask_message(entry.environment)
        entry.tensors = [secrets.mask_message(tensor) for tensor in entry.tensors]
        entry.labels = entry.labels._replace(other=secrets.mask_message(entry.labels.other))


def _dtype(entry: Entry, stated: Stated) -> Dtype | Literal["other"] | None:
    """An unknown dtype compares with any. One that the file names, and no run has, must not."""
    other = entry.labels.other_dtype
    if other == "amp":
        is_stated = stated.dtype in AMP_DTYPES.values()
        return (stated.dtype if is_stated else AMP_DTYPES.get(entry.device)) or "other"
    return "other" if other else entry.dtype or stated.dtype


def _unrelated_runs(results: Results) -> list[str]:
    mixed = [
        case.label
        for case, attempts in results.by_case().items()
        if len(attempts) > 1 and (outcome := as_recorded(attempts)) and outcome.is_mixed
    ]
    advice = (
        "If the file does not give each run's mode and dtype, add a line such as "
        "`# bfloat16 training` above the runs."
    )
    return [f"{', '.join(mixed)}: {UNRELATED_RUNS} {advice}"] if mixed else []


def _name_suites(entries: Sequence[Entry], source: str) -> None:
    likely = likely_suite(source, (entry.model for entry in entries if entry.model))
    for entry in entries:
        if entry.model and not entry.suite and (suite := suite_of(entry.model) or likely):
            entry.suite = suite.suite


def _choose_column(table: Table, stated: Stated) -> Table:
    if not table.has_dtype_columns:
        return table
    dtypes = {entry.dtype for entry in table.entries}
    if stated.dtype:
        chosen = [entry for entry in table.entries if entry.dtype in (None, stated.dtype)]
        if not chosen:
            raise InputError(f"{table.source}: has no statuses for {stated.dtype}. Check --dtype.")
        return replace(table, entries=chosen)
    if stated.profile and len(dtypes) > 1:
        raise InputError(
            f"{table.source}: has a column for each dtype, and a profile has one dtype. "
            "Add --dtype to choose the column."
        )
    return table


def _check_modes(tables: Sequence[Table], entries: Sequence[Entry]) -> list[str]:
    """A file's name is no proof of its mode, but is reason enough not to mix it with another."""
    unknown = {entry.origin for entry in entries if entry.mode is None}
    hinted = {
        mode: table.source
        for table in tables
        if table.entries[0].origin in unknown and (mode := mode_in_name(table.source))
    }
    if len(hinted) > 1:
        raise InputError(
            f"{' and '.join(hinted.values())}: these do not state their modes, so their rows would "
            "be one case. Import each by itself, with --mode."
        )
    return [
        f"{source}: does not state its mode, so it compares with any. To fix it, add --mode {mode}."
        for mode, source in hinted.items()
    ]


def _contradictions(entries: Sequence[Entry], stated: Stated) -> list[str]:
    return [
        f"--{field} {value} was not applied where the file says {other}."
        for field, said in (("mode", "mode"), ("dtype", "dtype_name"))
        if (value := getattr(stated, field))
        for other in sorted({getattr(entry, said) for entry in entries} - {value})
    ]


def _name_fragments(entries: Sequence[Entry], labels: dict[str, str]) -> list[str]:
    counts: Counter[str] = Counter()
    for entry in entries:
        if entry.model is None:
            label = labels[entry.origin].encode(errors="replace").decode()[-300:]
            counts[label] += 1
            number = f" ({counts[label]})" if counts[label] > 1 else ""
            entry.model = f"{UNNAMED}{label}{number}"
    if not counts:
        return []
    return [
        f"A result has no model's name in {', '.join(counts)}. To give it one, put a line such as "
        "`cuda train resnet18` above it."
    ]


def _case(entry: Entry, stated: Stated) -> Case:
    mode, dtype = entry.mode, entry.dtype
    if dtype == "other":
        # A profile of its own keeps it from being compared with a case in any dtype.
        name = entry.labels.other_dtype[:MAX_NAME].replace(" ", "_")
        profile, dtype = "-".join(filter(None, [stated.profile or mode, name])), None
    else:
        profile = stated.profile or (profile_name(mode, dtype) if mode and dtype else "")
    return Case(
        model=entry.model or UNNAMED,
        profile=profile or None,
        device=entry.device,
        mode=entry.mode,
        dtype=dtype,
        variant=entry.variant,
    )


def _attempt(entry: Entry, stated: Stated, repeats: Counter[str]) -> Attempt:
    status, tensors, error, warnings = entry.outcome, entry.tensors, entry.error, []
    has_no_graph = status == "pass" and entry.graphs == 0
    if has_no_graph and not entry.fallbacks:
        warnings.append(NO_GRAPH)
    if status in PASSING:
        if tensors:
            warnings.append("The harness passed it, although its log shows a failed comparison.")
        tensors, error = [], None
    elif status == "worker_fail" and entry.status is None:
        is_named = not (entry.model or UNNAMED).startswith(UNNAMED)
        error = "\n".join(filter(None, [error, UNFINISHED if is_named else DIED]))
    elif status == "fail_accuracy" and any(each.ratio or each.cosine for each in tensors):
        error = None
    blind_spots = (BlindSpot("not_compiled"),) * bool(has_no_graph and entry.fallbacks)
    if status in (*RAISED, *BEFORE_COMPILING) and (fault := fault_in(error or "")):
        status, blind_spots = "infra_error", (BlindSpot(fault),)
    attempt = Attempt(
        id="imported",
        case=_case(entry, stated),
        status=status,
        commit=stated.commit,
        limits=entry.limits,
        environment=entry.environment,
        error=error,
        warnings=warnings,
        no_reference=entry.no_reference,
        graph_breaks=entry.graph_breaks,
        tensors=TensorTable(tensors),
        blind_spots=blind_spots,
        expected=entry.expected,
        series=series_of(entry) or "alone",
    )
    content = hashlib.sha256(f"{entry.origin}{serialise_attempt(attempt)}".encode()).hexdigest()
    repeats[content] += 1
    # The suite can come from a file's name, and a renamed file must not vote again.
    identity = f"{content[:32]}-{repeats[content]}"
    series = series_of(entry) or identity
    return attempt.model_copy(update={"id": identity, "suite": entry.suite, "series": series})
