import functools
import json
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.results import Attempt, Diagnosis
from accuracy_bot.records.results_file import save_results
from accuracy_bot.records.settings import Limits, Settings
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.view import Context
from tests.builders import attempt, broken, case, crashed, passing, results, rounding, tensor

GOLDEN = Path(__file__).parent / "golden"
MODELS = ["dpn107", "levit_128", "cait_m36_384", "a", "b", "c", "drifter", "bumped", "gone"]


def everything():
    main = results(
        *map(passing, MODELS[:6] + MODELS[7:]),
        attempt(tensor(1e-6, 1e-6), of=case("drifter")),
        broken("known"),
        broken("fixed"),
        commit="9f8e7d6c",
    )
    here = results(
        rounding(environment={"torch": "2.15.0"}),
        broken("levit_128", settings=Settings(inductor_options={"max_fusion_size": 2})),
        *map(crashed, "abc"),
        attempt(tensor(5e-5, 1e-6), of=case("drifter")),
        rounding("bumped", limits=Limits(tolerance=0.005)),
        broken("known"),
        passing("fixed", warnings=["The first compiled call and the second differ in output."]),
        missing=[case("cait_m36_384")],
        diagnoses=[Diagnosis(case=case("levit_128"), cause="bug", evidence=["It is too large."])],
        commit="a1b2c3d4",
        scope="suite",
    )
    return compare(here, main)


@pytest.mark.parametrize(
    ("name", "comparison", "context"),
    [
        ("red", everything(), Context("@bot", "merge base", "6 h old")),
        ("green", compare(results(passing(), commit="a1b2c3d4"), results(passing())), Context()),
        ("no-baseline", compare(results(rounding(), passing("a"))), Context()),
        ("empty", compare(results()), Context()),
        ("cancelled", compare(results(passing())), Context(problems=["Shard 2 was cancelled."])),
    ],
)
def test_golden(name, comparison, context):
    """Set UPDATE_GOLDEN=1 to accept a change."""
    report, path = render_report(comparison, context), GOLDEN / f"{name}.md"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(report)
    assert report == path.read_text()
    assert (report.count("\n") == 1) == (name == "green")


class Page(HTMLParser):
    """A report as GitHub renders it: its tags, and the text that is outside code."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self._code_depth = [], "", 0
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._code_depth += tag == "code"

    def handle_endtag(self, tag):
        self._code_depth -= tag == "code"

    def handle_data(self, data):
        self.prose += " " if self._code_depth else data


def report_with(text):
    def named(model):
        return case(f"{model}{text}", f"p{text}", target=f"t{text}")

    main = [attempt(of=named(model), environment={"torch": "1"}) for model in "ab"]
    here = results(
        attempt(tensor(0.0024, name=f"n{text}"), of=named("a"), environment={"torch": f"2{text}"}),
        Attempt(case=named("b"), status="fail_to_run", error=f"{text}\n{text}e", log=f"l{text}"),
        attempt(of=named("w"), warnings=[f"w{text}"]),
        missing=[named("m")],
        diagnoses=[Diagnosis(case=named("a"), cause="undetermined", evidence=[f"{text}e"])],
    )
    return render_report(compare(here, results(*main)), Context("@bot", notices=[f"{text}n"]))


@functools.cache
def harmless_tags():
    return Page(report_with("x")).tags


HOSTILE = [
    *"|`\\*_[]()<>!#&~$:-=+ \t\n\r\0",
    *("```", "~~~", "@octocat", "#1", "<img src=x>", "</details>", "<!--", "&#64;x", "\\|"),
    *("https://example.com", "www.example.com", "a@example.com", "::error::x", "##[error]x"),
    *("1. ", "    ", "---", "\x1b[31m", "\u2028", "\u202e"),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(HOSTILE), min_size=1, max_size=6).map("".join))
def test_text_from_results_stays_text(text):
    report = report_with(text)
    page = Page(report)
    assert page.tags == harmless_tags()
    assert not re.search(r"[@#]\w", page.prose)
    assert not re.search(r"^\s*::|##\[|\x1b", report, re.MULTILINE)


def test_a_thousand_failures_fit_a_comment_worst_first_and_the_cut_is_named():
    here = [attempt(tensor(0.0024 + n * 1e-6), of=case(f"model{n}")) for n in range(1000)]
    main = [passing(f"model{n}") for n in range(1000)]
    report = render_report(compare(results(*here), results(*main)), max_bytes=65_000)
    assert len(report.encode()) <= 65_000
    assert "1,000 new failures" in report
    rows = re.findall(r"^\| `(\w+)` \| infer \| pass →", report, re.MULTILINE)
    assert rows[0] == "model999"
    assert f"Left out to fit: {1000 - len(rows)} failures" in report


def test_a_rise_in_graph_breaks_is_shown():
    comparison = compare(results(passing(graph_breaks=2)), results(passing(graph_breaks=0)))
    assert "Graph breaks rose from 0 to 2." in render_report(comparison)


def test_a_template_can_replace_one_block_and_is_sandboxed():
    def render(body):
        template = (
            f'{{% extends "default/report.md.j2" %}}{{% block footer %}}{body}{{% endblock %}}'
        )
        return render_report(everything(), templates={"report.md.j2": template})

    assert render("Ask us about {{ report.failures[0].model | code }}").endswith("`levit_128`\n")
    for body in ("{{ report.__class__.__init__ }}", "{{ nothing }}", "{% if %}"):
        with pytest.raises(InputError, match="Fix the template"):
            render(body)


def test_the_command_merges_files_prints_json_and_exits_by_the_verdict(cli, tmp_path):
    plan = [case(), case("a")]
    save_results(results(rounding(), missing=plan), tmp_path / "1.json")
    save_results(results(passing("a"), missing=plan), tmp_path / "2.json")
    save_results(results(passing(), passing("a")), tmp_path / "main.json")
    done = cli("report", "1.json", "2.json", "--baseline", "main.json", "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (1, "fail")
    expected = {
        "model": "dpn107",
        "profile": "infer",
        "status": "fail_accuracy",
        "baseline_status": "pass",
        "change": "new_failure",
        "compiled_rmse": 0.0024,
        "eager_rmse": 0.001,
        "ratio": 2.4,
        "suggestion": {"tolerance": 0.005},
    }
    assert expected.items() <= report["cases"][0].items()
    (tmp_path / "c.yml").write_text("overrides: [{model: dpn107, tolerance: 5e-3}]")
    assert cli("report", "1.json", "2.json", "--config", "c.yml").returncode == 0
    assert cli("report", "1.json", "--config", "c.yml").returncode == 1


def test_a_case_that_the_config_skips_never_shows_mains_status_as_its_own():
    here = results(passing("a"), passing("b", limits=Limits(skip=True)))
    report = render_report(compare(here, results(passing("a"), passing("b"))))
    assert "| `b` | infer | pass → pass_due_to_skip |" in report.replace("\\_", "_")
