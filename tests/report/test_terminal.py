import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from accuracy_bot.report import escape
from accuracy_bot.report.terminal import render_terminal

GOLDEN = sorted((Path(__file__).parent / "golden").glob("*.md"))
TABLE = """\
| Model | RMSE ratio | Next step |
|---|--:|---|
| `a\\|b` | 2.4 | Run `accuracy-bot diagnose resnet18` |
| `resnet18` | 900.0 | |
"""


def plain(markdown, width=80):
    return render_terminal(markdown, width, styled=False)


@pytest.mark.parametrize("width", [80, 120])
@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
def test_a_report_fits_and_its_code_is_whole(path, width):
    markdown = path.read_text()
    shown = plain(markdown, width)
    assert not re.search(r"</?(details|summary)|\*\*|`|\\[_|*]|\|--|\u200b", shown)
    blocks = re.findall(r"^```\w+\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)
    assert all(block in shown for block in blocks)
    spans = re.findall(r"(?<!`)`([^`\n]+)`", markdown)
    assert all(span in shown for span in spans)
    code = [*spans, *"".join(blocks).splitlines()]
    for line in shown.splitlines():
        assert cell_len(line) <= width or any(len(c) > width / 2 and c in line for c in code)


def test_a_table_is_aligned_where_it_fits():
    assert plain(TABLE).splitlines() == [
        "Model     RMSE ratio  Next step",
        "────────  ──────────  ──────────────────────────────────",
        "a|b              2.4  Run accuracy-bot diagnose resnet18",
        "resnet18       900.0",
    ]


def test_a_table_that_cannot_fit_becomes_a_list():
    assert plain(TABLE, 45).splitlines() == [
        "a|b",
        "  RMSE ratio  2.4",
        "  Next step   Run",
        "              accuracy-bot diagnose resnet18",
        "",
        "resnet18",
        "  RMSE ratio  900.0",
    ]


def test_what_a_users_template_may_hold():
    markdown = (
        "<!-- hidden -->\n\n<details><summary>A &amp; B</summary>\n\n"
        "3. [log](https://example.com/a)\n   - <sub>small</sub><br>next\n\n</details>\n"
    )
    assert plain(markdown) == "A & B\n\n3. log (https://example.com/a)\n   • small\n     next\n"


def test_text_from_results_is_never_markup():
    words = "[bold red]x[/] :smile: <b>y</b> @user a_b_ *z*"
    for escaped in (escape.text(words), escape.code(words), escape.fence(words)):
        assert plain(escaped) == f"{words}\n"
    assert plain(f"<summary>{escape.html(words)}</summary>") == f"{words}\n"


FRAGMENTS = [
    *("\x1b[2J", "\x1b]0;title\x07", "\x9b", "\r", "\x08", "\u202e", "&#27;", "&#x9d;", "&#x202e;"),
    *(
        "`",
        "\n```\n",
        "\n",
        "\n\n",
        "<summary>",
        "|",
        "\n|-|\n",
        "> ",
        "- ",
        "[a](",
        ")",
        "![",
        "a",
    ),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20), st.integers(0, 100))
def test_no_markdown_can_drive_the_terminal(fragments, width):
    shown = render_terminal("".join(fragments), width)
    without_styles = re.sub(r"\x1b\[[0-9;]*m", "", shown)
    assert without_styles == plain("".join(fragments), width)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", without_styles)


def test_styles_are_used_when_wanted():
    assert render_terminal("**a**", 80) == "\x1b[1ma\x1b[0m\n"
