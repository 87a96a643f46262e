"""The table of model sources. Each is built by the file of its name in `worker/sources`."""

import re
from dataclasses import dataclass

NAME_FORMS = "a timm name, or a factory as FILE.py:FUNCTION or PACKAGE.MODULE:FUNCTION"


@dataclass(frozen=True)
class Source:
    name: str
    # The first source whose pattern matches a model's name builds it. A group `file` is a file
    # of the user's, and `function` is what to call in it.
    pattern: str
    # A slow import that the server makes once for all jobs.
    preload: str | None = None
    # What to install when the source's file cannot be imported.
    needs: str = "torch"
    # Building it runs code of the user's.
    is_users: bool = False


SOURCES = (
    Source("factory", r"(?=.*\.py:)(?P<file>.*):(?P<function>[^:]*)", is_users=True),
    Source("factory", r"(?!hf_hub:)\w[\w.]*:\w+", is_users=True),
    Source("timm", r".*", preload="timm.data", needs="timm and a torchvision that matches torch"),
)


def source_of(model: str) -> Source:
    return next(each for each in SOURCES if re.fullmatch(each.pattern, model, re.DOTALL))


def function_of(model: str) -> tuple[str, str] | None:
    """The user's file and function that a model's name refers to, if any."""
    found = re.fullmatch(source_of(model).pattern, model, re.DOTALL)
    return (found["file"], found["function"]) if found and found.groupdict() else None
