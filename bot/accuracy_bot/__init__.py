"""Check a compiled model from Python, such as in a test. docs/owners.md has examples."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accuracy_bot.api import AccuracyError, CaseReport, Report, check
    from accuracy_bot.records.errors import InputError

__all__ = ["AccuracyError", "CaseReport", "InputError", "Report", "check"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Late, since the worker imports this package where none of our dependencies is installed.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "records.errors" if name == "InputError" else "api"
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
