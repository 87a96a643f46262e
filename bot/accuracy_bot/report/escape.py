"""The one place where outside text is made safe for Markdown, terminals and Actions logs."""

import re
from collections.abc import Iterable
from html import escape as escape_html

MAX_INLINE = 300
# Invisible, and enough to stop GitHub from seeing a mention, a link or a command.
_BREAK = "\u200b"
_CONTROL = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_WORKFLOW_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=\[)", re.MULTILINE)
_SPECIAL = re.compile(r"[\\`*\[\]<>&~|$]|(?<![^\W_])_|_(?![^\W_])")
_AUTOLINK = re.compile(r"[@#]|:(?=\S)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)
_BLOCK_START = re.compile(r"^(?=[-+=#]|\d+[.)](\s|$))")


class Markdown(str):
    """Text that is already safe, which a template inserts as it is."""

    __slots__ = ()


def printable(value: object) -> str:
    """Text that cannot drive a terminal or issue a workflow command."""
    return _WORKFLOW_COMMAND.sub(rf"\g<0>{_BREAK}", _CONTROL.sub("", str(value)))


def one_line(value: object, limit: int = MAX_INLINE) -> str:
    line = printable(" ".join(_CONTROL.sub("", str(value)).split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def text(value: object) -> Markdown:
    """Plain words, for a paragraph or a table cell."""
    if isinstance(value, Markdown):
        return value
    line = _BLOCK_START.sub(_BREAK, one_line(value, 2000))
    return Markdown(_AUTOLINK.sub(rf"\g<0>{_BREAK}", _SPECIAL.sub(r"\\\g<0>", line)))


def joined(values: Iterable[object], separator: str) -> Markdown:
    return Markdown(separator.join(text(value) for value in values if value))


def fill(pattern: str, *values: object) -> Markdown:
    """Our own Markdown, with a value in place of each `{}`."""
    return Markdown(pattern.format(*map(text, values)))


def code(value: object) -> Markdown:
    """A code span outside a table."""
    line = one_line(value).strip() or "?"
    ticks = "`" * (_longest_run_of_ticks(line) + 1)
    padding = " " if "`" in line else ""
    return Markdown(f"{ticks}{padding}{line}{padding}{ticks}")


def cell(value: object) -> Markdown:
    """A code span in a table, where `|` ends the cell even between backticks."""
    return Markdown(code(value).replace("\\|", f"\\{_BREAK}|").replace("|", "\\|"))


def fence(value: object, language: str = "text") -> Markdown:
    """A code block. It must start a line that is not indented."""
    body = printable(value).rstrip()
    ticks = "`" * max(3, _longest_run_of_ticks(body) + 1)
    return Markdown(f"{ticks}{language}\n{body}\n{ticks}")


def html(value: object) -> Markdown:
    """Plain words inside an HTML tag such as <summary>, where Markdown is not parsed."""
    return Markdown(escape_html(_AUTOLINK.sub(rf"\g<0>{_BREAK}", one_line(value))))


def commit_line(value: object, limit: int) -> str:
    """Plain words in a commit message, where GitHub acts on `Fixes #1`, @names and `[skip ci]`."""
    line = _AUTOLINK.sub(rf"\g<0>{_BREAK}", one_line(value, limit))
    return line.replace("[", f"[{_BREAK}")


def link(label: object, url: str) -> Markdown:
    """A link to a web address. Anything else is shown without one."""
    if not re.fullmatch(r"https?://[\w.:/%?=&#~+-]+", url):
        return text(label)
    return Markdown(f"[{text(label)}]({url})")


def _longest_run_of_ticks(value: str) -> int:
    return max(map(len, re.findall("`+", value)), default=0)
