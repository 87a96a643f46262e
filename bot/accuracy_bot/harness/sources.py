"""Tells what kind of file `import` was given by its content, and reads it."""

import re
from pathlib import Path

from accuracy_bot.harness.entry import Entry
from accuracy_bot.harness.log import has_results, read_log
from accuracy_bot.harness.model_list import MAX_LIST_BYTES, ModelList, read_model_list
from accuracy_bot.harness.sheet import MAX_CSV_BYTES, find_header
from accuracy_bot.harness.status_csv import Table, read_table
from accuracy_bot.harness.stream import opened, plain_lines, source_name
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import check_size, decode, encoding_of


def read_source(path: Path) -> Table | ModelList | list[Entry]:
    source = source_name(path)
    suffix = path.suffix.lower()
    with opened(path) as (head, file):

        def whole(limit: int) -> str:
            data = file.read(limit + 1)
            check_size(len(data), limit, source)
            return decode(data, source)

        text = head.decode(encoding_of(head), errors="replace")
        if not text.strip():
            raise InputError(f"{source}: the file is empty. Check that the job wrote it.")
        if re.match(r'\s*\{\s*"(format|attempts)"', text):
            raise InputError(f"{source}: already holds results. Give it to `accuracy-bot report`.")
        if suffix in (".yaml", ".yml"):
            raise InputError(f"{source}: holds settings, not results. Convert it with `init`.")
        sheet = find_header(text)
        # A log may print a CSV, but only after the lines that show it to be a log.
        if not has_results(text[: sheet.header.start if sheet else None].splitlines()):
            if sheet is None and _is_model_list(text, suffix):
                return read_model_list(whole(MAX_LIST_BYTES), source)
            if suffix in (".csv", ".tsv") or (sheet and suffix != ".log"):
                return read_table(whole(MAX_CSV_BYTES), source)
        return read_log(plain_lines(file, encoding_of(head)), source)


def _is_model_list(text: str, suffix: str) -> bool:
    try:
        found = read_model_list(text, "")
    except InputError:
        return False
    # Bare words could be anything, such as the few lines of a job that never started.
    if suffix == ".txt" and len(found.models) > 1 and not found.notes:
        return True
    return found.with_batch_size >= len(found.models) > len(found.notes)
