"""docs/report.md lists exactly what a template may use."""

import re
from pathlib import Path

import jinja2
from jinja2 import nodes

from accuracy_bot.report.markdown import FILTERS
from accuracy_bot.report.view import Context, View
from tests.report.test_markdown import everything

ROOT = Path(__file__).parents[2]
TEMPLATE = jinja2.Environment().parse((ROOT / "templates/report.md.j2").read_text("utf-8"))


def documented(section):
    text = (ROOT / "docs/report.md").read_text("utf-8").partition(f"### {section}\n")[2]
    first_cells = re.findall(r"^\| (`.*?) \|", text.partition("\n#")[0], re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(first_cells)))


def public(value):
    return {name for name in dir(value) if not name.startswith("_")}


def test_the_docs_and_the_view_have_the_same_names():
    view = View(everything(), Context())
    assert documented("The report's variables") == public(view)
    assert documented("A row's variables") == public(view.failures[0])
    assert documented("Blocks") == {block.name for block in TEMPLATE.find_all(nodes.Block)}
    assert documented("Filters") == set(FILTERS)


def test_the_template_only_asks_whether_there_is_something_to_show():
    assert {type(each.test) for each in TEMPLATE.find_all(nodes.If)} == {nodes.Getattr}
    assert {each.test for each in TEMPLATE.find_all(nodes.For)} == {None}
    logic = (nodes.CondExpr, nodes.Compare, nodes.BinExpr, nodes.Concat, nodes.Getitem)
    assert list(TEMPLATE.find_all(logic)) == []
