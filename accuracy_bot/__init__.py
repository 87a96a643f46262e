"""Check a compiled model from Python, such as in a test. docs/owners.md has examples."""

from bot.api import AccuracyError, CaseReport, Report, check
from bot.records.errors import InputError

__all__ = ["AccuracyError", "CaseReport", "InputError", "Report", "check"]
