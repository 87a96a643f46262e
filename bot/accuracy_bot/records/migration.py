"""Brings attempts of older results formats up to today's. Nothing else knows of those formats.

Format 2 added the close look to format 1. Format 3 gives each tensor its role, and says which
check did not finish. What is not valid is left as it is, for validation to report.
"""

import re
from typing import Any

from accuracy_bot.records.results import CHECK_WORDS
from accuracy_bot.wire.figures import role_of, split_call

OLDER_FORMATS = (1, 2)
_CHECKS = {words: check for check, words in CHECK_WORDS.items()}


def migrate(attempt: Any) -> None:
    """Changes one attempt's JSON in place. Today's format stays as it is."""
    if not isinstance(attempt, dict) or not attempt.get("settings"):
        return
    look = attempt.get("close_look")
    look = look if isinstance(look, dict) else {}
    if isinstance(look.get("unfinished"), list):
        look["unfinished"] = [_as_check(each) for each in look["unfinished"]]
    # Training gives every parameter a gradient, but a summary may have left it out.
    names = [split_call(name)[0] for name in _names(attempt.get("tensors"))]
    parameters = {name.removesuffix(".grad") for name in names if name.endswith(".grad")}
    if not attempt.get("complete"):
        parameters = {name for name in names if role_of(name, ()) == "buffer"}
    for table in (attempt.get("tensors"), attempt.get("first_call"), look.get("tensors")):
        if table and (names := _names(table)):
            table.setdefault("role", [role_of(name, parameters) for name in names])


def _names(table: Any) -> list[str]:
    names = table.get("name") if isinstance(table, dict) else None
    return names if isinstance(names, list) and all(type(each) is str for each in names) else []


def _as_check(sentence: Any) -> Any:
    if not isinstance(sentence, str):
        return sentence
    found = re.fullmatch(r"(.{0,80}?) did not finish[:.] ?(.*)", sentence, re.DOTALL)
    words, reason = found.groups() if found else ("", sentence)
    check = _CHECKS.get(words, "judged")
    is_refused = check not in ("judged", "envelope") and "out of memory" not in reason
    return {"check": check, "reason": reason, "is_refused": is_refused}
