"""Evaluates the few kinds of expression that the shipped workflows' conditions use."""

import json
import re

_STRING_OR_NAME = re.compile(r"'[^']*'|\b(?:github|needs|steps|matrix)(?:\.\w+)+|&&|\|\||!(?!=)")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}


def _contains(whole, part):
    return part in whole if isinstance(whole, list) else part.lower() in (whole or "").lower()


def evaluate(expression, **contexts):
    def translate(match):
        if match[0][0] == "'" or match[0] in _OPERATORS:
            return _OPERATORS.get(match[0], match[0])
        value = contexts
        for key in match[0].split("."):
            value = (value or {}).get(key)
        # GitHub compares what is missing as equal to the empty string.
        return repr("" if value is None else value)

    functions = {"contains": _contains, "fromJSON": json.loads, "format": str.format}
    functions |= {"always": lambda: True, "cancelled": lambda: False}
    return eval(f"({_STRING_OR_NAME.sub(translate, expression)})", functions)


def interpolate(text, **contexts):
    return re.sub(r"\$\{\{(.+?)\}\}", lambda found: str(evaluate(found[1], **contexts)), text)
