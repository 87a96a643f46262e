"""Reads the YAML file of one of the harness's suites, and turns its lists into overrides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from accuracy_bot.harness.lists import ITS_NUMBER, MEANINGS, TELLTALES, WHY_NOT, Meanings, Values
from accuracy_bot.harness.suites import likely_suite
from accuracy_bot.records.errors import InputError, nearest
from accuracy_bot.records.validation import locate
from accuracy_bot.records.yaml_text import Document, parse_yaml
from accuracy_bot.wire.sources import HUGGING_FACE, TIMM, Source, bare_name, source_of

# By its dotted key, each list's names, with the number that it gives them, if any.
Lists = dict[str, dict[str, float | None]]
_MAX_DEPTH = 6
_SMALL_TENSORS = "require_larger_multiplier_for_smaller_tensor"
_HUGGING_FACE_SMALL_TENSORS = ("BertForMaskedLM", "GPT2ForSequenceClassification")


class Section(NamedTuple):
    """The overrides that one list gives."""

    key: str
    overrides: list[Values]


@dataclass
class Carried:
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_lists(text: str, source: str, otherwise: Source | None) -> tuple[Source, Lists]:
    """The suite is told by the file's keys, its name or its models, and is last `otherwise`."""
    document = parse_yaml(text, source)
    loosely = dict(_lists(document, document.data, (), source, {}))
    told = [suite for suite, keys in TELLTALES.items() if keys & loosely.keys()]
    models = (name for names in loosely.values() for name in names)
    suite = told[0] if len(told) == 1 else likely_suite(source, models) or otherwise or TIMM
    lists = dict(_lists(document, document.data, (), source, MEANINGS[suite]))
    if not any(key in MEANINGS[suite] or key in WHY_NOT for key in lists):
        raise InputError(
            f"{source}: has none of the harness's lists, such as `skip.all` or `tolerance`. Give "
            "timm_models.yaml, huggingface.yaml or torchbench.yaml."
        )
    if suite is HUGGING_FACE:
        lists.setdefault(_SMALL_TENSORS, dict.fromkeys(_HUGGING_FACE_SMALL_TENSORS))
    return suite, lists


def carry(suite: Source, lists: Lists, source: str, models: Sequence[str]) -> Carried:
    own = (each for each in models if source_of(each) is suite or source_of(each).is_users)
    spelling = {bare_name(model).casefold(): model for model in own}
    carried = Carried()
    strangers: dict[str, None] = {}
    for key, meanings in MEANINGS[suite].items():
        names = lists.get(key, {})
        strangers |= dict.fromkeys(name for name in names if name.casefold() not in spelling)
        overrides = [
            {"model": model} | {k: number if v is ITS_NUMBER else v for k, v in values.items()}
            for name, number in names.items()
            if (model := spelling.get(name.casefold()))
            for values in meanings
        ]
        if overrides:
            carried.sections.append(Section(key, overrides))
    for key, names in lists.items():
        if names and key not in MEANINGS[suite]:
            close = nearest(key, MEANINGS[suite])
            unknown = "it is not a list that we know" + (f" (is it {close[0]}?)" if close else "")
            carried.notes.append(
                f"{source}: {key} ({', '.join(names)}) was not carried over: "
                f"{WHY_NOT.get(key, unknown)}."
            )
    if strangers:
        carried.notes.append(
            f"{source}: settings were left out for models that are not in the suite: "
            f"{', '.join(strangers)}."
        )
    return carried


def _lists(
    document: Document, value: object, place: tuple[str, ...], source: str, known: Meanings
) -> Iterator[tuple[str, dict[str, float | None]]]:
    """A list that is `known` has to have the form that its meaning needs."""
    key = ".".join(part.strip().lower() for part in place)
    has_numbers = isinstance(value, Mapping) and {*map(type, value.values())} <= {int, float}
    needs_numbers = any(ITS_NUMBER in values.values() for values in known.get(key, ()))
    if needs_numbers and value and not has_numbers:
        where = locate(source, place, document.line_of(place))
        raise InputError(f"{where}: expected a number for each model. Write each as `sam: 5`.")
    if isinstance(value, dict) and len(place) < _MAX_DEPTH:
        if value and has_numbers and (needs_numbers or key not in known):
            yield key, {str(name): number for name, number in value.items()}
        elif key not in known or not value:
            for name, inner in value.items():
                yield from _lists(document, inner, (*place, str(name)), source, known)
        else:
            raise _not_names(document, place, source)
        return
    # A YAML anchor puts one list inside another.
    names, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif item is not None:
            if not isinstance(item, str) and key in known:
                raise _not_names(document, place, source)
            names.append(item.strip()[:200] if isinstance(item, str) else type(item).__name__)
    yield key, dict.fromkeys(names)


def _not_names(document: Document, place: tuple[str, ...], source: str) -> InputError:
    where = locate(source, place, document.line_of(place))
    return InputError(f"{where}: expected a list of model names. Write each as `- resnet18`.")
