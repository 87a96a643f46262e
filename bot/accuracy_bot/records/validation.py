"""The base of every record, and validation errors in plain words."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from accuracy_bot.records.errors import InputError, did_you_mean

Place = Sequence[str | int]
MAX_PROBLEMS_SHOWN = 5


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


AnyRecord = TypeVar("AnyRecord", bound=Record)


def validate(
    kind: type[AnyRecord],
    data: object,
    source: str,
    line_of: Callable[[Place], int | None] = lambda _: None,
) -> AnyRecord:
    """Build a record from untrusted data, or say what is wrong and where."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    lines = [
        f"{locate(source, problem['loc'], line_of(problem['loc']))}: {_explain(kind, problem)}"
        for problem in problems[:MAX_PROBLEMS_SHOWN]
    ]
    if len(problems) > MAX_PROBLEMS_SHOWN:
        lines.append(f"... and {len(problems) - MAX_PROBLEMS_SHOWN} more.")
    raise InputError("\n".join(lines))


def locate(source: str, place: Place, line: int | None) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in place)
    return ", ".join(filter(None, [source, f"line {line}" if line else "", path.lstrip(".")]))


def _explain(root: type[Record], problem: ErrorDetails) -> str:
    value = problem["input"]
    shown = "nothing" if value is None else f"a {type(value).__name__}"
    if isinstance(value, str | bool | float):
        shown = repr(value)[:80]
    elif isinstance(value, int):
        shown = str(value) if abs(value) < 10**20 else "a huge number"
    match problem["type"]:
        case "extra_forbidden":
            *parents, key = problem["loc"]
            return f"unknown key. {did_you_mean(str(key), _keys_at(root, parents))}"
        case "missing":
            return "this key is required. Add it."
        case "literal_error" if isinstance(value, str) and "'" in problem["ctx"]["expected"]:
            choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
            return f"{shown} is not allowed. {did_you_mean(value, choices)}"
        case "value_error":
            return str(problem["ctx"]["error"])
        case "model_type" | "dict_type":
            return f"expected `key: value` pairs, found {shown}."
        case "tuple_type" | "list_type":
            return f"expected a list such as [a, b], found {shown}."
    return f"{problem['msg'].replace('Input should', 'should')}; found {shown}."


def _keys_at(kind: type[Record], place: Place) -> list[str]:
    parts = iter(place)
    for part in parts:
        annotation = kind.model_fields[str(part)].annotation
        kind = next(_records_in(annotation))
        if getattr(annotation, "__origin__", None) in (list, tuple, dict):
            next(parts, None)
    return list(kind.model_fields)


def _records_in(annotation: Any) -> Iterator[type[Record]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _records_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, Record):
        yield annotation
