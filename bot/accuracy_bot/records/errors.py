"""The errors that reach users, and help with wording them."""

import difflib
from collections.abc import Iterable


class BotError(Exception):
    """Its message says what to do, so the command prints it without a traceback."""


class InputError(BotError):
    """Bad input or set-up. Its message names the file, the place and the fix."""


def nearest(word: str, choices: Iterable[str]) -> list[str]:
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold()[:200], by_folded, n=3)
    return [by_folded[match] for match in matches]


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choices, or with all of them when they are few."""
    choices = list(choices)
    if matches := nearest(word, choices):
        return f"Did you mean {' or '.join(map(repr, matches))}?"
    if 0 < len(choices) <= 40:
        return f"Choose from {', '.join(choices)}."
    return "Check the spelling."
