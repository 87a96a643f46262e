"""The released templates, as a repository that copied or extended them has them."""

import re
from pathlib import Path

import pytest

from accuracy_bot.diagnose import view as diagnosis
from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import CONFIG_PATH
from accuracy_bot.records.results import Diagnosis
from accuracy_bot.records.settings import Limits
from accuracy_bot.report import markdown
from accuracy_bot.report.markdown import render_report
from accuracy_bot.report.view import Context
from tests.builders import broken, case, passing, results, rounding
from tests.github.stage import CONFIG, suite
from tests.report.test_markdown import everything

RELEASED = {p.name: p.read_text("utf-8") for p in (Path(__file__).parent / "templates").iterdir()}
# The mark shows that the copy was used, since a built-in template stands in for one that fails.
OWN = {name: f"{text}\nOwn {name.partition('.')[0]}." for name, text in RELEASED.items()}
BLOCKS = re.findall(r"{% block (\w+) %}", RELEASED["report.md.j2"])
CONTEXT = Context("@bot", "merge base", "6 h old", details_url="https://example.invalid/run")


@pytest.mark.parametrize(
    ("comparison", "words"),
    [
        (everything(), ["`levit_128`", "`drifter`", "Diagnosis: bug", "tolerance: 0.005"]),
        (compare(results(passing()), results(passing())), ["1 case passes"]),
        (compare(results(rounding())), ["`dpn107`"]),
        (compare(results()), ["Accuracy:"]),
    ],
    ids=["red", "green", "no baseline", "empty"],
)
def test_a_copy_of_the_report_renders(comparison, words):
    report = render_report(comparison, CONTEXT, OWN)
    assert [each for each in [*words, "Own report."] if each not in report] == []


def test_a_copy_of_the_report_is_cut_to_fit():
    failing = compare(results(*(rounding(f"model_{index}") for index in range(300))))
    assert "Left out to fit" in render_report(failing, CONTEXT, OWN, 20_000)


def test_every_released_block_can_be_overridden():
    marked = re.sub(r"{% block (\w+) %}", r"\g<0>Own \1.{{ super() }}", RELEASED["report.md.j2"])
    own = {"report.md.j2": '{% extends "default/report.md.j2" %}' + marked}
    report = render_report(everything(), CONTEXT, own)
    assert len(BLOCKS) == 12
    assert [name for name in BLOCKS if f"Own {name}." not in report] == []


def test_a_copy_of_the_diagnosis_renders(monkeypatch):
    monkeypatch.setattr(
        diagnosis, "render", lambda name, **values: markdown.render(name, OWN, **values)
    )
    found = Diagnosis(case=case(), cause="bug", evidence=["It is too large."], operator="aten.relu")
    text = diagnosis.render_diagnosis(found, Path("repro.py"))
    assert [each for each in ("aten.relu", "repro.py", "Own diagnosis.") if each not in text] == []


def test_the_action_uses_copies_of_all_the_others(stage, hub, monkeypatch):
    monkeypatch.setattr("accuracy_bot.judge.history.MIN_RUNS_UNNEEDED", 1)
    files = {f".github/accuracy/{name}": text for name, text in OWN.items()}
    files[CONFIG_PATH] = CONFIG + "overrides: [{model: resnet18, tolerance: 0.08}]\n"
    files["expected.csv"] = "name,accuracy\ndpn107,pass\nresnet18,pass\n"
    loose = passing("resnet18", limits=Limits(tolerance=0.08))
    stage.advance_main(loose, files=files)
    texts = [stage.summary]

    number = stage.open_pull()
    stage.check(number, suite(rounding(), loose))
    for words in ("help", "rerun accuracy absent", "bump tolerance dpn107"):
        stage.say(number, f"@bot {words}")
    granted = dict.fromkeys(["actions", "contents", "issues", "pull-requests"], "write")
    stage.advance_main(broken(), loose, expected_csv="expected.csv", permissions=granted)

    texts += [*hub.said_by_bot(number), *(issue["body"] for issue in hub.issues.values())]
    used = {f"{name}.md.j2" for name in re.findall(r"Own (\w+)\.", "".join(texts))}
    assert used == set(OWN) - {"diagnosis.md.j2"}
    assert "were not used" not in "".join(texts)
