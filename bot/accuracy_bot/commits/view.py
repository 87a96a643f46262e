"""What `compare` and `bisect` add to the report."""

from collections.abc import Mapping

from accuracy_bot.judge.result import Comparison
from accuracy_bot.report.markdown import render, render_report
from accuracy_bot.report.rows import Row
from accuracy_bot.report.view import Context

_OUTPUTS = {True: "bit-identical", False: "changed", None: "not compared"}
MAX_SUSPECTS_SHOWN = 50


def render_comparison(comparison: Comparison) -> str:
    cases = [
        (_OUTPUTS[result.identical], Row(result, show_target=False, files={}))
        for result in comparison.cases
        if result.change not in ("skipped", "dropped")
    ]
    report = render_report(comparison, Context(baseline_name="the base"))
    return f"{report}\n{render('outputs.md.j2', cases=cases)}"


def render_bisection(suspects: Mapping[str, str], measurements: int, comparison: Comparison) -> str:
    head = render(
        "bisection.md.j2",
        suspects=list(suspects.items()),
        shown=MAX_SUSPECTS_SHOWN,
        measurements=measurements,
    )
    return f"{head}\n{render_report(comparison, Context(baseline_name='the good commit'))}"
