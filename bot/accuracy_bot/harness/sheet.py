"""A CSV of statuses as people save it, with the place of each cell so that one can be edited.

The csv module reads the same cells but cannot say where they are.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, get_args

from accuracy_bot.harness.stream import plain
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB
from accuracy_bot.records.settings import Dtype

MAX_CSV_BYTES = 8 * MIB
MAX_COLUMNS = 500
DTYPES: tuple[Dtype, ...] = get_args(Dtype)
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_DELIMITERS = ",;\t|"
_SYNONYMS = {"model": "name", "model_name": "name", "device": "dev", "status": "accuracy"}
_STATUS_WORDS = {"accuracy", "acc", "status", "result", "results"}
_NEW = ("new", "target", "current", "actual", "test", "pr", "after")
_REFERENCE = (
    "reference",
    "ref",
    "baseline",
    "base",
    "expected",
    "old",
    "previous",
    "main",
    "before",
)
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_MAX_TITLE_LINES = 100
_EMPTY_OR_COMMENT = re.compile(r"[\s,;|]*|[ \t]*(?:#|```)[^\r\n]*")


class Cell(NamedTuple):
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[Cell]
    # The position of each column, by the header above this row.
    columns: dict[str, int]

    def get(self, column: str) -> str:
        index = self.columns.get(column, len(self.cells))
        return self.cells[index].text if index < len(self.cells) else ""

    @property
    def start(self) -> int:
        return self.cells[0].start

    @property
    def end(self) -> int:
        return self.cells[-1].end


class Sheet(NamedTuple):
    delimiter: str
    header: Row


def find_header(text: str) -> Sheet | None:
    """Look past any title for a row that names the model's column and a status column."""
    for number, line in zip(range(1, _MAX_TITLE_LINES), LINE.finditer(text), strict=False):
        for delimiter in _DELIMITERS:
            if delimiter in line[1] and not _EMPTY_OR_COMMENT.fullmatch(line[1]):
                cells = _cells(text[: line.end(1)], line.start(), delimiter)
                if columns := _columns(cells):
                    return Sheet(delimiter, Row(number, cells, columns))
    return None


def require_header(text: str, source: str) -> Sheet:
    if sheet := find_header(text):
        return sheet
    raise InputError(
        f"{source}: no header row has a `name` column with an `accuracy` column or one for each "
        "dtype. Give the CSV of an --accuracy run, or start with `name,accuracy,graph_breaks`."
    )


def read_rows(text: str, sheet: Sheet, source: str) -> Iterator[Row]:
    """The rows that hold data. Files joined with `cat` repeat the header, which is read again."""
    position, number, columns = sheet.header.start, sheet.header.line, sheet.header.columns
    while position < len(text) and (line := LINE.match(text, position)):
        end = line.end(1)
        if not _EMPTY_OR_COMMENT.fullmatch(line[1]):
            cells = _cells(text, position, sheet.delimiter)
            end = cells[-1].end
            if len(cells) > MAX_COLUMNS:
                raise InputError(
                    f"{source}, line {number}: has over {MAX_COLUMNS} columns. Remove the others."
                )
            first = next((cell.text for cell in cells if cell.text.strip("-:")), "#")
            if header := _columns(cells):
                _check_distinct(cells, f"{source}, line {number}")
                columns = header
            elif not first.startswith("#"):
                yield Row(number, cells, columns)
        number += 1 + len(re.findall(r"\r\n?|\n", text[position:end]))
        position = end + 1 + text.startswith("\r\n", end)


def as_text(value: str) -> str:
    """A value that no spreadsheet takes for a formula, and no reader for a comment."""
    return f"'{value}" if value.startswith((*_FORMULA_START, "#", "`")) else value


def quote(value: str, delimiter: str) -> str:
    needs_quotes = any(character in value for character in f'{delimiter}"\r\n')
    return '"' + value.replace('"', '""') + '"' if needs_quotes else value


def model_of(row: Row) -> str:
    name = row.get("name")
    return name[1:] if name.startswith("'") and as_text(name[1:]) == name else name


@cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    ends = re.escape(delimiter) + r"\r\n"
    return re.compile(rf' *"([^"]*(?:""[^"]*){{0,200}})" *(?![^{ends}])|([^{ends}]*)')


def _cells(text: str, position: int, delimiter: str) -> list[Cell]:
    cells: list[Cell] = []
    while len(cells) <= MAX_COLUMNS and (match := _cell_pattern(delimiter).match(text, position)):
        value = match[2] if match[1] is None else match[1].replace('""', '"')
        cells.append(Cell(plain(value).strip(), *match.span()))
        if not text.startswith(delimiter, match.end()):
            break
        position = match.end() + 1
    return cells


def _titles(cells: list[Cell]) -> list[str]:
    return ["_".join(cell.text.lower().replace("-", " ").split()) for cell in cells]


def _columns(cells: list[Cell]) -> dict[str, int]:
    columns = {title: index for index, title in enumerate(_titles(cells))}
    for synonym, title in _SYNONYMS.items():
        if synonym in columns:
            columns.setdefault(title, columns[synonym])
    if "name" not in columns:
        return {}
    if columns.keys().isdisjoint(DTYPES) or "accuracy" in columns:
        _find_statuses(columns)
    return {} if columns.keys().isdisjoint(["accuracy", *DTYPES]) else columns


def is_reference(title: str) -> bool:
    return _side({title: 0}, _REFERENCE) is not None


def _find_statuses(columns: dict[str, int]) -> None:
    """Call the run's status `accuracy`, and one that it is held against `reference`."""
    new, reference = _side(columns, _NEW), _side(columns, _REFERENCE)
    if reference is not None:
        columns["reference"] = reference
        # Beside these two, `status` says what changed.
        if new is not None and columns.get("accuracy") == columns.get("status"):
            columns["accuracy"] = new
    for index in (columns.get("result"), reference):
        if index is not None:
            columns.setdefault("accuracy", index)


def _side(columns: dict[str, int], names: tuple[str, ...]) -> int | None:
    """The column with a title such as `new`, `accuracy_new` or `New (nightly)`."""
    found = []
    for title, index in columns.items():
        words = set(re.findall("[a-z0-9]+", title.partition("(")[0]))
        if len(rest := words - _STATUS_WORDS) == 1 and (name := min(rest)) in names:
            found.append((words == rest, names.index(name), index))
    return min(found)[2] if found else None


def _check_distinct(cells: list[Cell], place: str) -> None:
    titles = _titles(cells)
    for title in ("name", "dev", "accuracy", "graph_breaks", "dtype", "mode", "suite", *DTYPES):
        if titles.count(title) > 1:
            raise InputError(f"{place}: two columns are called `{title}`. Remove or rename one.")
