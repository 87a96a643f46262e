"""Renders a view through Jinja, within a size budget."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from accuracy_bot.judge.result import Comparison
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import shipped
from accuracy_bot.report import escape, wording
from accuracy_bot.report.view import Context, View, shrink

REPORT_TEMPLATE = "report.md.j2"
_ESCAPES = (escape.code, escape.cell, escape.fence, escape.html, escape.link, escape.joined)
FILTERS = {"counted": wording.count} | {each.__name__: each for each in _ESCAPES}
# Entries kept in the open lists and in the folded ones. What is folded goes first.
_STEPS = ((1000, 200), (500, 50), (200, 20), (100, 10), (50, 5), (20, 3), (5, 1), (1, 0), (0, 0))


def render_report(
    comparison: Comparison,
    context: Context | None = None,
    templates: Mapping[str, str] | None = None,
    max_bytes: int | None = None,
) -> str:
    """The Markdown report. `templates` maps file names to a repository's own versions."""
    view = View(comparison, context or Context(baseline_name="the baseline"))
    for each in chain([view], (shrink(view, *step) for step in _STEPS)):
        report = render(REPORT_TEMPLATE, templates, report=each)
        if max_bytes is None or len(report.encode()) <= max_bytes:
            return report
    raise InputError(f"{REPORT_TEMPLATE}: over {max_bytes:,} bytes even with no cases. Shorten it.")


def render(name: str, templates: Mapping[str, str] | None = None, **values: Any) -> str:
    """Render any template. Every value is escaped unless a filter has made it `Markdown`."""
    built_in = jinja2.FileSystemLoader(shipped("templates"))
    environment = ImmutableSandboxedEnvironment(
        loader=jinja2.ChoiceLoader(
            [
                jinja2.DictLoader(dict(templates or {})),
                jinja2.PrefixLoader({"default": built_in}),
                built_in,
            ]
        ),
        undefined=jinja2.StrictUndefined,
        finalize=escape.text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(FILTERS)
    try:
        return environment.get_template(name).render(values).strip() + "\n"
    except jinja2.TemplateSyntaxError as error:
        raise InputError(
            f"{error.name or name}, line {error.lineno}: {error.message} Fix the template."
        ) from None
    except Exception as error:
        if not templates:
            raise
        raise InputError(f"{name}: {type(error).__name__}: {error}. Fix the template.") from None
