"""The numbers recorded for each tensor, kept in columns so that large suites fit in memory."""

import math
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, core_schema

from accuracy_bot.wire.figures import Figures

Count = Annotated[int, Field(ge=0, lt=2**63)]
_BOUNDED: dict[object, object] = {
    int: Count,
    tuple[int, ...] | None: Annotated[tuple[Count, ...], Field(max_length=64)] | None,
}
_HINTS = {name: _BOUNDED.get(hint, hint) for name, hint in get_type_hints(Figures).items()}
_FLOAT_COLUMNS = {name for name, hint in _HINTS.items() if hint == float | None}
_ADAPTERS: dict[str, TypeAdapter[list[Any]]] = {
    name: TypeAdapter(Annotated[list[hint], Field(fail_fast=True)])  # type: ignore[valid-type,arg-type]
    for name, hint in _HINTS.items()
}


class TensorTable:
    """An immutable sequence of `Figures`. In JSON, an object with a list for each field."""

    def __init__(self, rows: Iterable[Figures] = ()) -> None:
        columns = zip(Figures._fields, zip(*rows, strict=True), strict=False)
        self._columns = _pack({name: list(values) for name, values in columns})

    @classmethod
    def from_columns(cls, data: object) -> "TensorTable":
        if isinstance(data, cls):
            return data
        if not isinstance(data, dict):
            raise ValueError("expected an object with one list for each figure.")
        columns = {name: _validate_column(name, values) for name, values in data.items()}
        if any(len(values) != len(columns.get("name", ())) for values in columns.values()):
            raise ValueError("every list must be as long as `name`.")
        table = cls()
        table._columns = _pack(columns)
        return table

    def to_columns(self) -> dict[str, list[Any]]:
        """Strict JSON has no NaN or infinity, so those are written as text."""
        return {
            name: [v if v is None or math.isfinite(v) else str(v) for v in values]
            if name in _FLOAT_COLUMNS
            else list(values)
            for name, values in self._columns.items()
        }

    def find(self, name: str) -> Figures | None:
        try:
            index = self._columns.get("name", ()).index(name)
        except ValueError:
            return None
        return Figures(**{key: values[index] for key, values in self._columns.items()})

    def __len__(self) -> int:
        return len(self._columns.get("name", ()))

    def __iter__(self) -> Iterator[Figures]:
        columns = [
            self._columns.get(name) or repeat(Figures._field_defaults.get(name), len(self))
            for name in Figures._fields
        ]
        # Figures._make does the same, at twice the cost.
        return map(tuple.__new__, repeat(Figures), zip(*columns, strict=True))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorTable) and self.to_columns() == other.to_columns()

    def __hash__(self) -> int:
        return len(self)

    def __repr__(self) -> str:
        return f"<TensorTable of {len(self)}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, _handler: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls.from_columns,
            serialization=core_schema.plain_serializer_function_ser_schema(cls.to_columns),
        )


def _validate_column(name: str, values: object) -> list[Any]:
    if name not in _ADAPTERS:
        raise ValueError(f"unknown figure {name[:80]!r}.")
    try:
        return _ADAPTERS[name].validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{name}{list(problem['loc'][:1]) or ''}: {problem['msg']}.") from None


def _pack(columns: dict[str, list[Any]]) -> dict[str, Sequence[Any]]:
    """Drop columns of defaults, unbox floats, and share names and shapes between tables."""
    packed: dict[str, Sequence[Any]] = {}
    for name, values in columns.items():
        default = Figures._field_defaults.get(name)
        if not values or (values[0] == default and values.count(default) == len(values)):
            continue
        if name in _FLOAT_COLUMNS:
            packed[name] = _Floats(values)
        elif name == "shape":
            packed[name] = [None if shape is None else _shared(tuple(shape)) for shape in values]
        elif name in ("name", "dtype", "role"):
            packed[name] = [value and sys.intern(value) for value in values]
        else:
            packed[name] = values
    return packed


@lru_cache(maxsize=65536)
def _shared(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape


class _Floats(Sequence[float | None]):
    """Floats at eight bytes each, with the places of the unknown ones."""

    def __init__(self, values: list[Any]) -> None:
        try:
            self._unknown, self._values = array("L"), array("d", values)
        except TypeError:
            self._unknown = array("L", [index for index, v in enumerate(values) if v is None])
            self._values = array("d", [0 if v is None else v for v in values])

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return None if index in self._unknown else self._values[index]

    def __iter__(self) -> Iterator[float | None]:
        values: list[float | None] = list(self._values)
        for index in self._unknown:
            values[index] = None
        return iter(values)
