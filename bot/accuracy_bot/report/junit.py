"""The report as JUnit XML, which other CI systems show as tests."""

import re
from xml.etree import ElementTree

from accuracy_bot.judge.result import CaseResult, Comparison
from accuracy_bot.report import unchecked
from accuracy_bot.report.rows import Row

_NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {"fail": "failure", "incomplete": "error"}


def render_junit(comparison: Comparison) -> str:
    suite = ElementTree.Element("testsuite", name="accuracy-bot")
    show_target = len({each.case.target for each in comparison.cases}) > 1
    for result in comparison.cases:
        _add_case(suite, result, Row(result, show_target, {}))
    is_explained = any(each.verdict != "pass" for each in comparison.cases)
    if comparison.problems or (comparison.verdict != "pass" and not is_explained):
        whole = _add(suite, "testcase", classname="accuracy-bot", name="the run as a whole")
        _add(whole, "error", message=" ".join(comparison.problems) or "Nothing was checked.")
    counts = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for name, child in counts.items():
        suite.set(name, str(len(suite.findall(f"testcase{child}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_case(suite: ElementTree.Element, result: CaseResult, row: Row) -> None:
    assessments = result.outcome.assessments if result.outcome else ()
    seconds = f"{sum(each.attempt.seconds or 0 for each in assessments):.3f}"
    case = _add(suite, "testcase", classname=row.profile, name=row.model, time=seconds)
    message = row.finding or row.reason or row.status
    if tag := _TAGS.get(result.verdict):
        ratio = row.tensor and (
            f"RMSE ratio {row.ratios} in {row.tensor}. Suggested tolerance: {row.suggestion}."
        )
        lines = [message, ratio, row.error, row.next_step, row.command]
        _add(case, tag, "\n".join(filter(None, lines)), message=message, type=result.change)
    elif result.has_failed or not result.was_checked:
        _add(case, "skipped", message=f"{result.change.replace('_', ' ')}: {message}")
    if result.outcome and (said := [*row.warnings, *unchecked.sentences(result.outcome.shown)]):
        _add(case, "system-out", "\n".join(dict.fromkeys(said)))


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", **words: str
) -> ElementTree.Element:
    attributes = {name: _NOT_XML.sub("\ufffd", value) for name, value in words.items()}
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = _NOT_XML.sub("\ufffd", text) or None
    return child
