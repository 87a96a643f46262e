"""Judge results files and render the report."""

from collections.abc import Sequence
from pathlib import Path

from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.result import Comparison
from accuracy_bot.records.config import load_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB, decode, read_bytes
from accuracy_bot.records.results_file import load_merged, load_results

MAX_TEMPLATE_BYTES = 1 * MIB


def judge_files(files: Sequence[Path], baseline: Path | None, config: Path | None) -> Comparison:
    loaded_config = load_config(config) if config else None
    results = load_merged(files)
    return compare(results, load_results(baseline) if baseline else None, loaded_config)


def load_templates(folder: Path) -> dict[str, str]:
    paths = sorted(folder.glob("*.j2"))
    if not paths:
        raise InputError(f"{folder}: holds no templates. Put a report.md.j2 in it.")
    return {path.name: decode(read_bytes(path, MAX_TEMPLATE_BYTES), str(path)) for path in paths}
