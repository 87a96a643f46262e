"""Adds overrides to a config's text, and leaves every other line as it was."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import yaml

from accuracy_bot.records.config import CONFIG_PATH, Override, parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import decode, encoding_of
from accuracy_bot.records.yaml_text import parse_yaml

_EMPTY_CONFIG = b"version: 1\n"


def add_overrides(
    original: bytes | None, overrides: Sequence[dict[str, Any]], name: str = CONFIG_PATH
) -> bytes:
    """They go last, where they win over any earlier override."""
    original = original or _EMPTY_CONFIG
    before = parse_config(original, name)
    text = decode(original, name)
    start, end, inserted = _edit(text, overrides)
    if "\r\n" in text:
        inserted = inserted.replace("\n", "\r\n")
    # UTF-16 becomes UTF-8, since git shows no diff of it and a reviewer must see the change.
    encoding = encoding_of(original).replace("utf-16", "utf-8")
    edited = (text[:start] + inserted + text[end:]).encode(encoding)
    wanted = [*before.overrides, *map(Override.model_validate, overrides)]
    try:
        if parse_config(edited, name) == before.model_copy(update={"overrides": wanted}):
            return edited
    except InputError:
        pass
    raise InputError(f"The layout of `overrides` in {name} cannot be edited safely.")


def _edit(text: str, overrides: Sequence[dict[str, Any]]) -> tuple[int, int, str]:
    """The span to replace, and what to put there."""
    root = parse_yaml(text, CONFIG_PATH).root
    assert isinstance(root, yaml.MappingNode)
    margin = root.start_mark.column
    key, value = next(((k, v) for k, v in root.value if k.value == "overrides"), (None, None))
    if key is None or value is None:
        last = root.end_mark.index
        lead = "" if text[:last].endswith("\n") else "\n"
        return last, last, f"{lead}{' ' * margin}overrides:{_block(overrides, margin + 2)}\n"
    if not isinstance(value, yaml.SequenceNode) or not value.value:
        # Drop `[]` or `~`, and keep a comment that follows it.
        start = text.index(":", key.end_mark.index) + 1
        stop = max(start, value.end_mark.index)
        end = _end_of_line(text, stop)
        return start, end, text[stop:end] + _block(overrides, margin + 2)
    last_item = value.value[-1]
    if value.flow_style:
        end = last_item.end_mark.index
        is_one_line = value.start_mark.line == last_item.start_mark.line
        gap = " " if is_one_line else "\n" + " " * last_item.start_mark.column
        return end, end, "".join(f",{gap}{_flow(each)}" for each in overrides)
    indent = len(re.findall(r"^( *)-\s", text[: last_item.start_mark.index], re.MULTILINE)[-1])
    end = _end_of_line(text, len(text[: _last_index(last_item)].rstrip()))
    if getattr(last_item, "flow_style", False):
        return end, end, "".join(f"\n{' ' * indent}- {_flow(each)}" for each in overrides)
    return end, end, _block(overrides, indent)


def _last_index(node: yaml.Node) -> int:
    # A block's own end mark lies past the comments that follow it.
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return max(map(_last_index, last if isinstance(last, tuple) else [last]))
    return int(node.end_mark.index)


def _end_of_line(text: str, index: int) -> int:
    found = re.compile(r"\r?\n").search(text, index)
    return found.start() if found else len(text)


def _pairs(override: dict[str, Any]) -> list[str]:
    def scalar(value: Any) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        if re.fullmatch(r"[A-Za-z][\w./-]*", value, re.ASCII) and yaml.safe_load(value) == value:
            return value
        return yaml.safe_dump(value, default_style='"', width=math.inf).strip()

    return [f"{key}: {scalar(value)}" for key, value in override.items()]


def _flow(override: dict[str, Any]) -> str:
    return "{" + ", ".join(_pairs(override)) + "}"


def _block(overrides: Sequence[dict[str, Any]], indent: int) -> str:
    margin = "\n" + " " * indent
    return "".join(f"{margin}- " + f"{margin}  ".join(_pairs(each)) for each in overrides)
