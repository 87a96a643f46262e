"""Repeats what may fail for a moment."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from accuracy_bot.records.errors import BotError

T = TypeVar("T")


def retry(
    action: Callable[[], T],
    pauses: Iterable[float],
    *,
    when: Callable[[BotError], bool] = lambda _: True,
    recover: Callable[[], T | None] = lambda: None,
) -> T:
    """Try once, and again after each pause while it fails with an error that `when` accepts.

    `recover` runs before each repeat. If it finds a result, that is returned and nothing is
    repeated, which is how a write that failed only in its answer is not made twice.
    """
    for pause in pauses:
        try:
            return action()
        except BotError as error:
            if not when(error):
                raise
        time.sleep(pause)
        if found := recover():
            return found
    return action()
