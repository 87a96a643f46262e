"""Reads the harness's list of models: `name batch` on each line."""

import re
from typing import NamedTuple

from accuracy_bot.harness.stream import plain
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import MIB

MAX_LIST_BYTES = 1 * MIB
MAX_MODELS = 5000
_NAME = re.compile(r"[\w.][\w./:+-]{0,199}")
_COLUMN_TITLES = ("name", "model", "models", "model_name")


class ModelList(NamedTuple):
    models: list[str]
    # How many lines give a batch size.
    with_batch_size: int
    notes: list[str]


def read_model_list(text: str, source: str) -> ModelList:
    models: dict[str, int] = {}
    notes: list[str] = []
    with_batch_size = 0
    for number, line in enumerate(text.splitlines(), 1):
        words = re.findall(r"[^\s,;|\"']+", re.split("#|```", plain(line))[0])
        if not words or words[0].lower() in _COLUMN_TITLES or words[0].lower() == "sep=":
            continue
        name, *rest = words
        place = f"{source}, line {number}"
        has_batch_size = bool(re.fullmatch(r"[0-9]+(\.0+)?", " ".join(rest)))
        if not _NAME.fullmatch(name) or name.endswith(":") or (rest and not has_batch_size):
            if models or len(notes) >= 5:
                raise InputError(
                    f"{place}: {line.strip()[:80]!r} is not a model's name with an optional batch "
                    "size. Write it as `resnet18 128`, or start the line with #."
                )
            notes.append(f"{place}: took {line.strip()[:80]!r} for a title, and left it out.")
            continue
        with_batch_size += has_batch_size
        if models.setdefault(name, number) != number:
            notes.append(f"{place}: {name} is also on line {models[name]}, and is listed once.")
        if len(models) > MAX_MODELS:
            raise InputError(f"{source}: lists over {MAX_MODELS:,} models. Split the list.")
    if not models:
        raise InputError(f"{source}: lists no model. Write one on each line, as `resnet18 128`.")
    return ModelList(list(models), with_batch_size, notes)
