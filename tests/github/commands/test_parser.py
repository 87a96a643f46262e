import pytest
from hypothesis import given
from hypothesis import strategies as st

from accuracy_bot.github.commands.parser import Command, Mistake, parse_comment
from accuracy_bot.report.escape import text

SHA = "0123456789abcdef" * 2 + "01234567"
RERUN = "@bot rerun accuracy a"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@bot rerun accuracy dpn107", Command("rerun", ("dpn107",))),
        ("  @Bot:  RERUN   Accuracy a,b , and c.", Command("rerun", ("a", "b", "c"))),
        ("Looks flaky.\r\n@bot rerun accuracy a\r\nThanks!", Command("rerun", ("a",))),
        ("> @bot help\n\n@bot please rerun `a_b_` a_b_", Command("rerun", ("a_b_",))),
        ("@bot\u00a0rerun accuracy x/__init__.py:f", Command("rerun", ("x/__init__.py:f",))),
        (f"@bot rerun {text('m.py:f')}", Command("rerun", ("m.py:f",))),
        ("@bot rerun accuracy", Command("rerun")),
        ("@bot rerun accuracy all", Command("rerun")),
        ("@bot rerun accuracy Failed", Command("rerun", only_failed=True)),
        (f"@bot rerun accuracy a at {SHA.upper()}", Command("rerun", ("a",), commit=SHA)),
        ("@bot bump tolerance nano.in22k", Command("bump", ("nano.in22k",))),
        ("@bot diagnose accuracy a", Command("diagnose", ("a",))),
        ("@bot help me", Command("help")),
        ("@bot", Command("help")),
    ],
)
def test_commands(body, expected):
    assert parse_comment(body, "@bot") == expected


@pytest.mark.parametrize(
    "body",
    [
        f"> {RERUN}",
        f"> quoted\n{RERUN}",
        f"> - {RERUN}",
        f"```\n{RERUN}\n```",
        f"~~~sh\n{RERUN}",
        f"    {RERUN}",
        f"`{RERUN}`",
        "`@bot` rerun accuracy a",
        f"see `this\n{RERUN}\n` span",
        f"<!--\n{RERUN}\n-->",
        f"text <!-- hidden\n{RERUN}\n-->",
        f"<blockquote>\n\n{RERUN}\n\n</blockquote>",
        f"a <code>\n{RERUN}</code>",
        f"<pre>\n\n{RERUN}\n</pre>",
        f"| a |\n|---|\n| {RERUN} |",
        f"You could try {RERUN}",
        "@bottle rerun accuracy",
        RERUN + " " * 70_000,
    ],
    ids=lambda body: body[:40],
)
def test_what_is_not_addressed_to_us(body):
    assert parse_comment(body, "@bot") is None


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("@bot bmup tolerance a", "Did you mean bump?"),
        ("@bot bump tolerance", "Name the model"),
        ("@bot accept accuracy", "Name the model"),
        (f"@bot accept accuracy {SHA}", "Name the model"),
        ("@bot accept accuracy a.\nIt is fine", "Give a reason"),
        (f"@bot accept accuracy a {SHA}", "Give a reason"),
        ("@bot accept accuracy a ...", "Give a reason"),
        ("@bot accept accuracy a " + "x" * 501, "500 characters"),
        ("@bot diagnose accuracy a b", "one model"),
        (f"{RERUN}\n@bot bump tolerance a", "only one command"),
        (f"{RERUN} {SHA} {'f' * 40}", "at most one commit"),
    ],
)
def test_mistakes(body, words):
    assert words in parse_comment(body, "@bot").message


@pytest.mark.parametrize(
    "start",
    [
        "@bot accept accuracy m_1.py:f",
        "Fine.\r\n@Bot: please accept for `m_1.py:f`:",
        f"- @bot accept accuracy {text('m_1.py:f')},",
    ],
)
@pytest.mark.parametrize(
    "reason",
    [
        "and thanks, for now;  at least. Please!",
        "see [the issue](https://example.com/1), `a<b`, <b>x</b> &amp; \\*",
        f"fixed upstream in {SHA}",
        "x" * 500,
    ],
    ids=lambda reason: reason[:10],
)
def test_a_reason_is_the_rest_of_the_line_as_typed(start, reason):
    parsed = parse_comment(f"{start} {reason}\nAnother line.", "@bot")
    assert parsed == Command("accept", ("m_1.py:f",), reason=reason)


@pytest.mark.parametrize("words", [f"a {SHA}", f"a at {SHA}", f"{SHA} a"])
def test_a_sha_beside_the_model_names_the_head(words):
    parsed = parse_comment(f"@bot accept accuracy {words} for now", "@bot")
    assert parsed == Command("accept", ("a",), commit=SHA, reason="for now")


@pytest.mark.parametrize(
    "body", ['<b class="x">@bot</b> accept a it is fine', "`one\nspan`\n@bot accept a it is fine"]
)
def test_markup_before_a_reason_does_not_shift_it(body):
    assert parse_comment(body, "@bot") == Command("accept", ("a",), reason="it is fine")


PIECES = [
    *("@bot", "rerun", "bump", "diagnose", "accept", "accuracy", "tolerance", "failed", SHA, RERUN),
    *("\n", "\r", "\n\n", " ", "\t", ",", ">", "`", "```", "<!--", "-->", "<code>", "</code>"),
    *("- ", "|", "[", "](", ")", "![", "\\", "&#64;", "\0", "\ud800", "İ"),
]
BODIES = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=30).map("".join)


@given(BODIES)
def test_any_text_parses_and_quoting_it_silences_it(body):
    assert isinstance(parse_comment(body, "@bot"), Command | Mistake | None)
    lines = body.replace("\r", "\n").split("\n")
    for silenced in (
        "\n".join(f"> {line}" for line in lines),
        "\n".join(["`" * 200, *lines, "`" * 200]),
    ):
        assert parse_comment(silenced, "@bot") is None


@pytest.mark.parametrize("piece", ["[", "> ", "`a", "<a ", "![[", "- ", "@bot x\n"])
def test_the_longest_repetitive_comment_starts_nothing(piece):
    assert not isinstance(parse_comment("@bot " + piece * (60_000 // len(piece)), "@bot"), Command)
