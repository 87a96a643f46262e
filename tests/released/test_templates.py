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
from tests.builders import broken, case, flawed, passing, results, rounding, sound
from tests.github.stage import CONFIG, suite
from tests.report.test_markdown import everything
from tests.report.test_template_names import documented

FOLDERS = sorted((Path(__file__).parent / "templates").iterdir())
CONTEXT = Context("@bot", "merge base", "6 h old", details_url="https://example.invalid/run")


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def released(request):
    return {path.name: path.read_text("utf-8") for path in request.param.iterdir()}


@pytest.fixture
def own(released):
    """The mark shows that the copy was used, since a built-in one stands in for one that fails."""
    return {name: f"{text}\nOwn {name.partition('.')[0]}." for name, text in released.items()}


@pytest.mark.parametrize(
    ("comparison", "words"),
    [
        (everything(), ["`levit_128`", "`drifter`", "Diagnosis: bug", "tolerance: 0.005"]),
        (compare(results(flawed()), results(sound())), ["❌", "`dpn107`", "wrong within"]),
        (compare(results(passing()), results(passing())), ["✅", "1 case passes"]),
        (compare(results(rounding())), ["`dpn107`"]),
        (compare(results()), ["nothing was checked"]),
    ],
    ids=["red", "finding", "green", "no baseline", "empty"],
)
def test_a_copy_of_the_report_gives_the_same_verdict(own, comparison, words):
    report = render_report(comparison, CONTEXT, own)
    assert [each for each in [*words, "Own report."] if each not in report] == []
    assert report.splitlines()[0] == render_report(comparison, CONTEXT).splitlines()[0]


def test_a_copy_of_the_report_is_cut_to_fit(own):
    failing = compare(results(*(rounding(f"model_{index}") for index in range(300))))
    assert "Left out to fit" in render_report(failing, CONTEXT, own, 20_000)


def test_every_released_block_can_be_overridden(released):
    block, copy = r"{% block (\w+) %}", released["report.md.j2"]
    marked = re.sub(block, r"\g<0>Own \1.{{ super() }}", copy)
    own = {"report.md.j2": '{% extends "default/report.md.j2" %}' + marked}
    report = render_report(everything(), CONTEXT, own)
    assert re.findall(r"Own (\w+)\.", report) == re.findall(block, copy) != []
    assert render_report(everything(), CONTEXT).splitlines()[0] in report


def test_every_name_that_a_released_report_reads_is_still_documented(released):
    for owner, section in (("report", "The report's variables"), ("row", "A row's variables")):
        used = set(re.findall(rf"(?<![\w/]){owner}\.(\w+)", released["report.md.j2"]))
        assert set() < used <= documented(section)


def test_a_copy_of_the_diagnosis_renders(own, monkeypatch):
    monkeypatch.setattr(
        diagnosis, "render", lambda name, **values: markdown.render(name, own, **values)
    )
    found = Diagnosis(case=case(), cause="bug", evidence=["It is too large."], operator="aten.relu")
    text = diagnosis.render_diagnosis(found, Path("repro.py"))
    assert [each for each in ("aten.relu", "repro.py", "Own diagnosis.") if each not in text] == []


def test_the_action_uses_copies_of_all_the_others(own, stage, hub, monkeypatch):
    monkeypatch.setattr("accuracy_bot.judge.history.MIN_RUNS_UNNEEDED", 1)
    files = {f".github/accuracy/{name}": text for name, text in own.items()}
    files[CONFIG_PATH] = CONFIG + "overrides: [{model: resnet18, tolerance: 0.08}]\n"
    files[CONFIG_PATH] += "when: {paths_ignore: ['*.md']}\n"
    files["expected.csv"] = "name,accuracy\ndpn107,pass\nresnet18,pass\n"
    loose = passing("resnet18", limits=Limits(tolerance=0.08))
    stage.advance_main(loose, files=files)
    texts = [stage.summary]

    number = stage.open_pull()
    stage.check(number, suite(rounding(), loose))
    for words in ("help", "rerun accuracy absent", "bump tolerance dpn107"):
        stage.say(number, f"@bot {words}")
    stage.happen(stage.open_pull("docs", {"README.md": "Words.\n"}), "opened")
    texts.append(stage.summary)
    granted = dict.fromkeys(["actions", "contents", "issues", "pull-requests"], "write")
    stage.advance_main(broken(), loose, expected_csv="expected.csv", permissions=granted)

    texts += [*hub.said_by_bot(number), *(issue["body"] for issue in hub.issues.values())]
    used = {f"{name}.md.j2" for name in re.findall(r"Own (\w+)\.", "".join(texts))}
    assert used == set(own) - {"diagnosis.md.j2"}
    assert "were not used" not in "".join(texts)
