"""Messages as JSON. A message's class name travels with it, so a union needs no other tag."""

import dataclasses
import functools
import json
import types
import typing
from typing import Any

_TAG = "is"


def encode(message: object) -> str:
    return json.dumps(to_plain(message))


def decode(expected: Any, text: str | bytes) -> Any:
    """Raises ValueError unless `text` holds a whole message of the `expected` class or union."""
    try:
        data = json.loads(text)
        if not isinstance(data, dict):
            raise TypeError(f"found {type(data).__name__}")
        return from_plain(expected, data)
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a {expected}: {error}") from error


def to_plain(value: Any) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_field_defaults"):
        defaults = value._field_defaults
        pairs = zip(value._fields, value, strict=True)  # type: ignore[attr-defined]
        stated = {name: item for name, item in pairs if item != defaults.get(name, ...)}
        return {_TAG: type(value).__name__, **stated}
    if dataclasses.is_dataclass(value):
        fields = {name: to_plain(item) for name, item in vars(value).items()}
        return {_TAG: type(value).__name__, **fields}
    return [to_plain(item) for item in value] if isinstance(value, list | tuple) else value


def from_plain(expected: Any, data: Any) -> Any:
    if not isinstance(data, list | dict):
        return data
    is_union = typing.get_origin(expected) in (types.UnionType, typing.Union)
    choices = typing.get_args(expected) if is_union else (expected,)
    by_origin = {typing.get_origin(each): each for each in choices}
    if isinstance(data, list):
        item_type = typing.get_args(by_origin[tuple])[0]
        return tuple(from_plain(item_type, item) for item in data)
    if dict in by_origin:
        return data
    kind = {each.__name__: each for each in choices}[data[_TAG]]
    hints = _hints(kind)
    return kind(**{key: from_plain(hints[key], item) for key, item in data.items() if key != _TAG})


@functools.cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)
