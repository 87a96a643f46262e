"""The docs' links lead somewhere, and the tutorial shows what its commands print."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from accuracy_bot.report.terminal import render_terminal
from tests.command import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
TUTORIAL = ROOT / "docs/tutorial.md"
# Results that `watch` recorded of examples/train.py, for the test that cannot compile.
RECORDED = {
    "python train.py --fault": ROOT / "tests/report/fixtures/train-faulty.json",
    "python train.py": ROOT / "tests/report/fixtures/train-sound.json",
}


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them, which numbers a heading that repeats."""
    found, parsed = [], tokens(page)
    for index, token in enumerate(parsed):
        if token.type == "heading_open":
            words = "".join(child.content for child in parsed[index + 1].children)
            found.append(re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-"))
    return {f"{e}-{n}" if (n := found[:i].count(e)) else e for i, e in enumerate(found)}


def is_broken(page, target):
    path, _, anchor = target.partition("#")
    file = page.parent / path if path else page
    return not file.exists() or bool(anchor and anchor not in anchors(file))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_link_is_broken(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = {each.attrs.get("href") or each.attrs.get("src") for each in inline} - {None}
    assert [e for e in targets if not e.startswith("https://") and is_broken(page, e)] == []


def test_a_broken_link_is_noticed():
    targets = ["absent.md", "#absent", "report.md#absent", "report.md#a-rows-variables"]
    assert [is_broken(TUTORIAL, each) for each in targets] == [True, True, True, False]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [e.name for e in (ROOT / "docs").glob("*.md") if f"(docs/{e.name}" not in readme] == []


def shell(script, folder):
    """Runs a block until a command fails. Only the last may, and only if its comment says so."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"env": os.environ | {"PATH": path}, "capture_output": True, "text": True}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, timeout=900, **options)
    assert done.returncode == script.endswith("# exits with 1\n"), done.stderr
    assert "Traceback" not in done.stderr
    return done


def without_compiling(script):
    for command, results in RECORDED.items():
        replay = f"cp {results} results.json; accuracy-bot report results.json"
        script = script.replace(f"accuracy-bot watch -- {command}", replay)
    return script


def words(text):
    """Without the size of the error, whose last digit depends on the CPU."""
    return re.sub(r"off by [\d.]+%", "off", " ".join(text.split()))


@pytest.mark.parametrize(
    "prepare", [without_compiling, pytest.param(str, marks=[pytest.mark.slow, pytest.mark.torch])]
)
def test_the_tutorial_prints_what_it_shows(tmp_path, prepare):
    shutil.copy(ROOT / "examples/train.py", tmp_path)
    install, *blocks = [each for each in tokens(TUTORIAL) if each.type == "fence"]
    assert install.content == 'pip install ".[runner]"\ncd examples\n'
    for script, shown in zip(blocks[::2], blocks[1::2], strict=True):
        done = shell(prepare(script.content), tmp_path)
        report = "".join(re.findall(r"^### .*", done.stdout + done.stderr, re.S | re.M))
        printed = words(render_terminal(report, 80, styled=False))
        for paragraph in shown.content.split("\n\n"):
            assert words(paragraph) in printed


def test_the_tutorials_bug_is_still_on_its_line():
    assert "F.gelu(" in (ROOT / "examples/train.py").read_text().splitlines()[33 - 1]
