"""YAML as people type it, with the line of every key."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from accuracy_bot.records.errors import InputError
from accuracy_bot.records.validation import Place

MAX_VALUES = 200_000
MAX_CHARACTERS = 16_000_000
MAX_INTEGER_CHARACTERS = 1000
# What each level of nesting adds to the cost of a value's place.
_LEVEL_CHARACTERS = 8


class _TooManyValues(Exception):
    pass


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number and a date as text, as YAML 1.2 does."""

    _values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Parsing is the slow part, so it stops as soon as the file is sure to be refused.
        self._values += index is not None
        if self._values > MAX_VALUES:
            raise _TooManyValues
        return super().compose_node(parent, index)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+0123456789."),
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


@dataclass(frozen=True)
class Document:
    data: Any
    root: yaml.Node | None

    def line_of(self, place: Place) -> int | None:
        """The line of the deepest part of `place` that the file has."""
        node, line = self.root, None
        for part in place:
            if isinstance(node, yaml.MappingNode):
                pairs = {key.value: (key, value) for key, value in node.value}
                if str(part) not in pairs:
                    break
                key, node = pairs[str(part)]
                line = key.start_mark.line + 1
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
                item = node.value[part]
                node, line = item, item.start_mark.line + 1
        return line


def parse_yaml(text: str, source: str) -> Document:
    try:
        # Text pasted from a web page may have no-break spaces.
        loader = _Loader(text.replace("\xa0", " "))
        root = loader.get_single_node()
        if root is None:
            return Document(None, None)
        _check_keys_and_size(root, source)
        return Document(loader.construct_document(root), root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}, line {line}: {_explain(error)}") from None
    except _TooManyValues:
        raise InputError(
            f"{source}: expands to more than {MAX_VALUES:,} values. Use fewer aliases or entries."
        ) from None
    except RecursionError:
        raise InputError(f"{source}: nested too deeply. Flatten it.") from None
    except (yaml.YAMLError, ValueError, KeyError, IndexError, OverflowError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{source}: not valid YAML: {reason}. Retype that value.") from None


def parse_assignment(text: str, source: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`, reading the value as the config would."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{source} {text}: write it as KEY=VALUE.")
    data = None if value == "None" else parse_yaml(value, f"{source} {key}").data
    return key.strip(), data


def _check_keys_and_size(root: yaml.Node, source: str) -> None:
    # An alias is counted at each use, so a file that expands without bound is stopped here.
    # The keys above a value count with it, because an error about the value repeats them.
    pending, count, characters = [(root, 0)], 0, 0
    while pending:
        node, above = pending.pop()
        characters += above + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if characters > MAX_CHARACTERS:
            raise InputError(
                f"{source}: expands to more than {MAX_CHARACTERS:,} characters. "
                "Use fewer aliases, or shorter keys and values."
            )
        if isinstance(node, yaml.ScalarNode):
            # YAML reads 1:2:3 in base 60, in a time that grows with the square of its length.
            if node.tag.endswith(":int") and len(node.value) > MAX_INTEGER_CHARACTERS:
                line = node.start_mark.line + 1
                raise InputError(f"{source}, line {line}: this number is too long. Retype it.")
            continue
        above += _LEVEL_CHARACTERS
        count += len(node.value)
        if count > MAX_VALUES:
            raise _TooManyValues
        if isinstance(node, yaml.SequenceNode):
            pending += ((item, above) for item in node.value)
            continue
        first_lines: dict[str, int] = {}
        for key, value in node.value:
            place = f"{source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be a name. Remove the extra brackets.")
            if key.value in first_lines:
                raise InputError(
                    f"{place}: duplicate key {key.value!r}, first set on line "
                    f"{first_lines[key.value]}. Merge the two, or remove one."
                )
            first_lines[key.value] = key.start_mark.line + 1
            pending += [(key, 0), (value, above + len(key.value))]


def _explain(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or "not valid YAML"
    if "'@'" in problem:
        return 'YAML does not allow a value to start with @. Put it in quotes: "@bot".'
    if r"'\t'" in problem:
        return "YAML does not allow tabs here. Use spaces."
    if "mapping values are not allowed" in problem:
        return "unexpected colon. Check the indentation, and quote a value that contains ': '."
    if "single document" in (error.context or ""):
        return "a second YAML document starts here. Remove the `---`."
    opened = f" (opened on line {error.context_mark.line + 1})" if error.context_mark else ""
    return f"not valid YAML: {problem}{opened}. Check the indentation, brackets and quotes."
