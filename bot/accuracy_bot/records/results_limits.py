"""How much a results file may hold. A few bytes of JSON can cost kilobytes once validated."""

from collections import Counter
from typing import Any

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.json_text import Piece

# Of each: planned cases, diagnoses and attempts.
MAX_RECORDS = 100_000
MAX_TENSORS = 5_000_000
# Values outside the tensor tables. An attempt has about 70.
MAX_RECORD_VALUES = 20_000
MAX_FILE_VALUES = 10_000_000
MAX_FILE_KEYS = 100
MAX_KEY_CHARACTERS = 1000


class Tally:
    """Counts each piece before it is validated, since every bad value costs an error object."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._counts: Counter[str] = Counter()

    def add(self, piece: Piece) -> None:
        if piece.is_item:
            self._count(f"entries in `{piece.key}`", 1, MAX_RECORDS)
        else:
            self._count("keys at its top level", 1, MAX_FILE_KEYS)
        values = 0
        pending: list[tuple[Any, bool]] = [(piece.value, True)]
        while pending:
            value, may_hold_tables = pending.pop()
            if not isinstance(value, dict | list):
                continue
            values += len(value)
            if values > MAX_RECORD_VALUES:
                raise self.excess(MAX_RECORD_VALUES, "values besides tensors in one entry")
            if isinstance(value, list):
                pending += ((item, may_hold_tables) for item in value)
            elif max(map(len, value), default=0) > MAX_KEY_CHARACTERS:
                raise self.excess(MAX_KEY_CHARACTERS, "characters in one key")
            elif may_hold_tables and value is not piece.value and _is_table(value):
                self._count("tensors", len(value["name"]), MAX_TENSORS)
            else:
                # Inductor's options take any JSON, even some that looks like a table.
                pending += (
                    (inner, may_hold_tables and key != "inductor_options")
                    for key, inner in value.items()
                    if isinstance(inner, dict | list)
                )
        self._count("values besides tensors", values, MAX_FILE_VALUES)

    def excess(self, limit: int, what: str) -> InputError:
        return InputError(
            f"{self._source}: has more than the limit of {limit:,} {what}. "
            "Check that this is the right file, or split the run into shards."
        )

    def _count(self, what: str, more: int, limit: int) -> None:
        self._counts[what] += more
        if self._counts[what] > limit:
            raise self.excess(limit, what)


def _is_table(value: dict[str, Any]) -> bool:
    return isinstance(value.get("name"), list)
