"""Whatever the bot posts, as GitHub's own renderer sees it."""

import re
from collections import Counter
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from accuracy_bot.github.commands.bump import Bump
from accuracy_bot.github.tracking.issue import Span
from accuracy_bot.github.tracking.regressions import Regression
from accuracy_bot.judge.compare import compare
from accuracy_bot.judge.history import Unneeded
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.report.markdown import render, render_report
from accuracy_bot.report.view import Context
from tests.builders import attempt, case, crashed, results, tensor

ATTACKS = [
    "a|b\\|c\\\\|d",
    "@maintainer @acme/everyone #1 GH-2",
    "<img src=x onerror=alert(1)></details></table><script>",
    "`` ` ```\n```\n# heading\n\n| a |\n|---|",
    "[x](http://evil.invalid) ![x](y) www.evil.invalid a@evil.invalid",
    "<!-- accuracy-bot:report -->\r\n\r\n    indented\n- item",
    "**bold** _it_ ~~gone~~ &#64;maintainer &lt;b&gt; $x$ \\",
    "\n::error::x\n\u202e\x1b[31m\0`",
]


class Page(HTMLParser):
    """The tags of a rendered document, and the text in which GitHub looks for mentions."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self._in_code = Counter(), "", 0
        options = Options.CMARK_OPT_UNSAFE
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options=options))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self._in_code += tag == "code"

    def handle_endtag(self, tag):
        self.tags[f"/{tag}"] += 1
        self._in_code -= tag == "code"

    def handle_comment(self, data):
        self.tags["comment"] += 1

    def handle_data(self, data):
        self.prose += "" if self._in_code else data


def documents(text):
    """Every template, with the text in every place that outsiders can reach."""
    here = case(f"m{text}", f"p{text}", target=f"t{text}")
    other = here.model_copy(update={"model": f"n{text}"})
    absent = here.model_copy(update={"model": f"o{text}"})
    fields = {"of": here, "warnings": [f"w{text}"]}
    main = results(attempt(tensor(name=f"k{text}"), **fields))
    head = results(
        attempt(tensor(0.0024, name=f"k{text}"), environment={"torch": f"v{text}"}, **fields),
        crashed(error=f"e{text}", log=f"l{text}").model_copy(update={"case": other}),
        missing=[absent],
        diagnoses=[
            Diagnosis(
                case=here,
                cause="undetermined",
                operator=f"o{text}",
                evidence=[f"e{text}"],
                script=f"s{text}",
            )
        ],
    )
    context = Context("@bot", notices=[f"n{text}"], problems=[f"p{text}"])
    regression = Regression(case=here, status="OOM", last_good="a", first_bad="b")
    spans = [Span("a", "b", "https://example.invalid", [regression])]
    return [
        render_report(compare(head, main), context),
        render("reply.md.j2", message=f"{text}.", mention="@bot"),
        render("bump.md.j2", bump=Bump(f"+{text}", obstacle=f"{text}.")),
        render("regressions.md.j2", spans=spans, left_out=0),
        render("unneeded.md.j2", rows=[Unneeded(here, "a", "b", 10)]),
        render("expected.md.j2", commit="a", changes=[f"c{text}"], left_out=0),
    ]


HARMLESS = [Page(document).tags for document in documents("plain")]


def check(text):
    for document, tags in zip(documents(text), HARMLESS, strict=True):
        page = Page(document)
        assert page.tags == tags, document
        assert not re.search(r"@[A-Za-z0-9]|#\d|GH-\d", page.prose), document


@pytest.mark.parametrize("text", ATTACKS)
def test_hostile_text_changes_no_structure_and_mentions_nobody(text):
    check(text)


PIECES = sorted({piece for text in ATTACKS for piece in re.findall(r"\w+|\W", text)})


@settings(max_examples=30)
@given(st.lists(st.sampled_from([*ATTACKS, *PIECES]), max_size=6).map("".join))
def test_nor_does_any_mixture_of_it(text):
    check(text)
