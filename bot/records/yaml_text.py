"""YAML as people type it, with the line of every key."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from bot.records.errors import InputError
from bot.records.validation import Place

MAX_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number and a date as text, as YAML 1.2 does."""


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
    pending, count = [root], 0
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.ScalarNode):
            continue
        count += len(node.value)
        if count > MAX_VALUES:
            raise InputError(
                f"{source}: expands to more than {MAX_VALUES:,} values. Use fewer aliases."
            )
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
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
            pending.append(value)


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
