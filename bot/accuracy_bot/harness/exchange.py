"""Read other tools' files into results, and write results into theirs."""

from collections.abc import Sequence
from pathlib import Path

from accuracy_bot.harness.dashboard import (
    MAX_RECORDS_BYTES,
    Records,
    dashboard_records,
    holds_records,
)
from accuracy_bot.harness.expected import Updated, update_expected
from accuracy_bot.harness.importing import Imported, Stated, import_files
from accuracy_bot.harness.output import harness_csv
from accuracy_bot.harness.sheet import MAX_CSV_BYTES, find_header
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import (
    STDOUT,
    check_not_stdout,
    decode,
    read_bytes,
    write_atomically,
)
from accuracy_bot.records.results import Results
from accuracy_bot.records.results_file import check_replaceable, save_results


def import_to(out: Path, files: Sequence[Path], stated: Stated) -> Imported:
    check_replaceable(out)
    imported = import_files(files, stated)
    save_results(imported.results, out)
    return imported


def export(
    results: Results,
    expected: Path | None = None,
    out: Path | None = None,
    profile: str | None = None,
    target: str | None = None,
) -> Updated | None:
    """Update `expected` and write `out`. Neither is touched unless both have been worked out."""
    check_not_stdout("--expected", expected)
    output = harness_csv(results, str(out), profile, target) if out else ""
    if out:
        _check_holds_output(out)
    updated = None
    if expected:
        data = read_bytes(expected, MAX_CSV_BYTES)
        updated = update_expected(data, str(expected), results, profile, target)
        if updated.data != data:
            write_atomically(expected, updated.data)
    if out:
        write_atomically(out, output)
    return updated


def prepare_dashboard(
    results: Results, out: Path, profile: str | None, target: str | None
) -> Records:
    """The records to write to `out`, once it is known that they replace nothing else."""
    if not holds_records(_existing_text(out, MAX_RECORDS_BYTES)):
        raise InputError(f"{out}: exists and holds no dashboard records. Choose another file.")
    return dashboard_records(results, str(out), profile, target)


def _existing_text(path: Path, limit: int) -> str:
    is_file = path != STDOUT and path.is_file()
    return decode(read_bytes(path, limit), str(path)).strip() if is_file else ""


def _check_holds_output(path: Path) -> None:
    if text := _existing_text(path, MAX_CSV_BYTES):
        sheet = find_header(text)
        if sheet is None or "dev" not in sheet.header.columns:
            raise InputError(
                f"{path}: exists and is not the harness's output CSV. Choose another --out, "
                "or update an expected file with --expected."
            )
