"""`report --format junit`, and the documented GitLab job around it."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import xmlschema
import yaml
from hypothesis import example, given, settings, strategies

from accuracy_bot.judge.compare import compare
from accuracy_bot.records.config import Config
from accuracy_bot.records.results import Results
from accuracy_bot.report.junit import render_junit
from accuracy_bot.watch.cases import Watch
from accuracy_bot.wire import codec
from accuracy_bot.wire.links import Departure, LinkFigures, Place
from accuracy_bot.wire.watching import FOLDER, GraphNews
from tests import needs
from tests.command import ROOT

WATCH = Watch("python train.py", None, Config(), None)


def news(function, wrong=None):
    departures = (Departure(100.0, 0.01, Place(wrong)),) if wrong else ()
    links = (
        LinkFigures("rewrite", 1, 1, 100.0 * bool(wrong), departures),
        LinkFigures("kernels", 1, 1),
    )
    return GraphNews(function, function, calls=1, links=links, environment={"device": "CPU"})


def outcomes(text):
    cases = ElementTree.fromstring(text).iter("testcase")
    return {
        each.get("name"): [child.tag for child in each if child.tag != "system-out"]
        for each in cases
    }


def test_each_case_is_a_test_and_the_file_is_valid():
    main = WATCH.results([news("known", "aten.exp"), news("new"), news("sound")])
    here = WATCH.results(
        [news("known", "aten.exp"), news("new", "aten.erf"), news("sound")], "died"
    )
    text = render_junit(compare(here, main))
    expected = {"known": ["skipped"], "new": ["failure"], "sound": [], "the command": ["error"]}
    assert outcomes(text) == expected
    assert ElementTree.fromstring(text)[0].attrib.items() >= {"tests": "4", "failures": "1"}.items()
    xmlschema.validate(text, needs.junit_schema())


def test_a_run_of_nothing_is_an_error():
    assert outcomes(render_junit(compare(Results()))) == {"the run as a whole": ["error"]}


@settings(max_examples=40)
@given(strategies.text(min_size=1, max_size=30))
@example('"/><testcase name="x">]]><!--&amp;')
@example("\x1b[31m\x00")
def test_any_name_stays_text(name):
    found = outcomes(render_junit(compare(WATCH.results([news(name, name)]))))
    assert list(found.values()) == [["failure"]]
    assert name in found or not name.isprintable()


def test_the_gitlab_job_on_its_first_run_and_after(tmp_path):
    job = yaml.safe_load(
        re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)[1]
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def pipeline(*said):
        lines = "".join(f"{codec.encode(each)}\n" for each in said)
        code = f"import os; open(os.environ[{FOLDER!r}] + '/news', 'w').write({lines!r})"
        (tmp_path / "train.py").write_text(code)
        script = ["sh", "-ec", "\n".join(job["accuracy"]["script"])]
        done = subprocess.run(script, cwd=tmp_path, env=os.environ | {"PATH": path}, check=False)
        return done.returncode, outcomes((tmp_path / "accuracy.xml").read_text())

    assert pipeline(news("old", "aten.exp"), news("f")) == (1, {"old": ["failure"], "f": []})
    assert pipeline(news("old", "aten.exp"), news("f")) == (0, {"old": ["skipped"], "f": []})
    assert pipeline(news("old"), news("f", "aten.erf")) == (1, {"old": [], "f": ["failure"]})


def test_the_files_of_two_machines_merge_and_either_can_fail(cli, tmp_path):
    for node, wrong in (("a", None), ("b", "aten.erf")):
        line = codec.encode(news("f", wrong)) + "\n"
        code = f"import os; open(os.environ[{FOLDER!r}] + '/news', 'w').write({line!r})"
        assert cli("watch", "--out", node, "--", sys.executable, "-c", code).returncode == bool(
            wrong
        )
    assert outcomes(cli("report", "a", "b", "--format", "junit").stdout) == {"f": ["failure"]}
