"""Patterns for paths and branch names, in the style of a workflow's filters."""

import re
from collections.abc import Sequence
from functools import lru_cache

_TOKEN = re.compile(r"(?<![^/])\*\*/|\*\*+|\[[A-Za-z0-9-]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*"}


def check_pattern(pattern: str) -> str:
    """Refuses what would match nothing, or something else than in a workflow."""
    body = pattern.removeprefix("!")
    if not body or body.startswith(("/", "./", "../")):
        raise ValueError("start from the repository's root, with no leading / or ./, as in src/**.")
    if odd := set(_TOKEN.findall(body)) & set("?[]{}\\"):
        raise ValueError(f"{min(odd)} is not supported here. Use *, ** or a class such as [ch].")
    try:
        _compile(body)
    except re.error:
        raise ValueError("a range in [] runs backwards. Write it as in [a-z].") from None
    return pattern


def matches(patterns: Sequence[str], path: str) -> bool:
    """The last pattern that fits decides, and one that starts with `!` says no."""
    fitting = (p for p in reversed(patterns) if _compile(p.removeprefix("!")).fullmatch(path))
    return not next(fitting, "!").startswith("!")


@lru_cache(maxsize=2048)
def _compile(pattern: str) -> re.Pattern[str]:
    def translate(token: str) -> str:
        if token in _WILDCARDS or len(token) == 1:
            return _WILDCARDS.get(token, re.escape(token))
        return token if token[0] == "[" else ".*"

    # A folder stands for all that it holds. Otherwise `src` would quietly match nothing.
    inside = "" if "*" in pattern.rpartition("/")[2] else "(?:/.*)?"
    tokens = _TOKEN.findall(pattern.rstrip("/"))
    return re.compile("".join(map(translate, tokens)) + inside, re.DOTALL)
