"""Rendered Markdown as text for a terminal. It knows no template, so it serves any.

rich.markdown would cut names in a wide table, drop summaries, and wrap commands.
"""

import html
import io
import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.console import Console
from rich.text import Text

from accuracy_bot.report.escape import printable

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_TAG = re.compile(r"<!--.*?-->|</?[A-Za-z][^<>]*>", re.DOTALL)
_LINE_ENDING_TAG = re.compile(r"<br\b[^<>]*>|</(?:summary|p|div|li|tr|h\d)>", re.IGNORECASE)
_NARROWEST = 20
_GAP = "  "
# A table that needs more lines than this for a row reads better as a list.
_TALLEST_ROW = 3


def render_terminal(markdown: str, width: int, *, styled: bool = True) -> str:
    """Prose and tables fit `width`. Code is never broken, so that a command can be copied."""
    lines = _blocks(SyntaxTreeNode(_PARSER.parse(markdown)).children, width)
    written = io.StringIO()
    console = Console(file=written, color_system="standard" if styled else None)
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines), soft_wrap=True)
    return written.getvalue()


def _blocks(nodes: Sequence[SyntaxTreeNode], width: int, *, tight: bool = False) -> list[Text]:
    lines: list[Text] = []
    for node in nodes:
        if block := _block(node, max(width, _NARROWEST)):
            lines += [Text(), *block] if lines and not tight else block
    return lines


def _block(node: SyntaxTreeNode, width: int) -> list[Text]:
    match node.type:
        case "fence" | "code_block":
            return [Text(line, "cyan") for line in _safe(node.content).splitlines()]
        case "html_block":
            style = "bold" if "<summary" in node.content else ""
            plain = html.unescape(_TAG.sub("", _LINE_ENDING_TAG.sub("\n", node.content)))
            return [n for line in plain.splitlines() for n in _wrap(_words(line, style), width)]
        case "table":
            return _table(node, width)
        case "blockquote":
            return [Text("│ ") + line for line in _blocks(node.children, width - 2)]
        case "bullet_list" | "ordered_list":
            return list(_list(node, width))
        case "hr":
            return [Text("─" * width, "dim")]
    return _wrap(_inline(node, "bold underline" if node.type == "heading" else ""), width)


def _list(node: SyntaxTreeNode, width: int) -> Iterator[Text]:
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        marker = f"{number}. " if node.type == "ordered_list" else "• "
        yield from _hang(Text(marker), _blocks(item.children, width - len(marker), tight=True))


def _hang(label: Text, lines: Sequence[Text]) -> Iterator[Text]:
    for index, line in enumerate(lines):
        yield Text.assemble(" " * label.cell_len if index else label, line)


def _table(node: SyntaxTreeNode, width: int) -> list[Text]:
    head, *body = [row.children for part in node.children for row in part.children]
    rows = [[_inline(cell, "bold") for cell in head], *([*map(_inline, row)] for row in body)]
    cells = [[_unbreakable(cell) for cell in row] for row in rows]
    widths = _column_widths(cells, width)
    if widths is None:
        return _records(rows, width)
    wrapped = [[_fill(*pair) for pair in zip(row, widths, strict=True)] for row in cells]
    if any(len(cell) > _TALLEST_ROW for row in wrapped[1:] for cell in row):
        return _records(rows, width)
    to_right = ["right" in str(cell.attrs.get("style")) for cell in head]
    lines = [_table_row(row, widths, to_right) for row in wrapped]
    rule = Text(_GAP.join("─" * each for each in widths), "dim")
    return [*lines[0], rule, *(line for row in lines[1:] for line in row)]


def _column_widths(rows: Sequence[Sequence[list[Text]]], width: int) -> list[int] | None:
    """Headings wrap first, then the widest columns. None if the words cannot fit."""

    def length(words: list[Text]) -> int:
        return sum(word.cell_len + 1 for word in words) - 1

    columns = list(zip(*rows, strict=True))
    room = width - len(_GAP) * (len(columns) - 1)
    widths = [max(1, *map(length, column)) for column in columns]
    least = [max((w.cell_len for cell in column for w in cell), default=1) for column in columns]
    if sum(least) > room:
        return None
    of_values = [max([n, *map(length, c[1:])]) for n, c in zip(least, columns, strict=True)]
    widths = [min(each, room) for each in widths]
    for floors in (of_values, least):
        while sum(widths) > room and (
            spare := [index for index, floor in enumerate(floors) if widths[index] > floor]
        ):
            widths[max(spare, key=widths.__getitem__)] -= 1
    return widths


def _table_row(cells: list[list[Text]], widths: list[int], to_right: list[bool]) -> list[Text]:
    lines = []
    for index in range(max(1, *map(len, cells))):
        parts = []
        for cell, width, is_right in zip(cells, widths, to_right, strict=True):
            part = cell[index] if index < len(cell) else Text()
            padding = " " * (width - part.cell_len)
            parts.append(Text.assemble(*((padding, part) if is_right else (part, padding))))
        lines.append(Text(_GAP).join(parts))
    return lines


def _records(rows: Sequence[Sequence[list[Text]]], width: int) -> list[Text]:
    """Each row as its first cell, over a line for each other cell that has a value."""
    labels = [Text().join(cell).plain for cell in rows[0][1:]]
    margin = max((Text(label).cell_len for label in labels), default=0) + 2 * len(_GAP)
    lines: list[Text] = []
    for first, *rest in rows[1:]:
        for line in _wrap(first, width):
            line.stylize("bold")
            lines.append(line)
        for label, cell in zip(labels, rest, strict=True):
            name = Text(_GAP + label, "dim")
            name.pad_right(margin - name.cell_len)
            lines += _hang(name, _wrap(cell, max(width - margin, _NARROWEST)))
        lines.append(Text())
    return lines[:-1]


def _inline(node: SyntaxTreeNode, style: str = "") -> list[Text]:
    """Words, code spans and the spaces between them."""
    match node.type:
        case "text":
            return _words(node.content, style)
        case "code_inline":
            return [Text(_safe(node.content), f"{style} cyan")]
        case "softbreak" | "hardbreak":
            # GitHub keeps the line breaks of a comment.
            return [Text("\n")]
        case "html_inline":
            return [Text("\n")] if _LINE_ENDING_TAG.match(node.content) else []
    style = f"{style} {_STYLES.get(node.type, '')}".strip()
    parts = [part for child in node.children for part in _inline(child, style)]
    if node.type == "link" and node.markup != "autolink":
        parts += _words(f" ({node.attrs['href']})", "dim")
    return parts


def _words(text: str, style: str) -> list[Text]:
    parts = re.findall(r"\s+|\S+", text)
    return [Text(" ") if part.isspace() else Text(_safe(part), style) for part in parts]


def _safe(text: str) -> str:
    # The invisible breaks that stop GitHub's links would spoil a name that is copied.
    return printable(text.replace("\u200b", ""))


def _unbreakable(parts: Sequence[Text]) -> list[Text]:
    words: list[list[Text]] = [[]]
    for part in parts:
        if part.plain.isspace():
            words.append([])
        else:
            words[-1].append(part)
    return [Text().join(word) for word in words if word]


def _wrap(parts: Sequence[Text], width: int) -> list[Text]:
    lines: list[list[Text]] = [[]]
    for part in parts:
        if part.plain == "\n":
            lines.append([])
        else:
            lines[-1].append(part)
    return [each for line in lines for each in _fill(_unbreakable(line), width)]


def _fill(words: Sequence[Text], width: int) -> list[Text]:
    lines: list[list[Text]] = []
    used = 0
    for word in words:
        if not lines or used + word.cell_len > width:
            lines.append([])
            used = 0
        lines[-1].append(word)
        used += word.cell_len + 1
    return [Text(" ").join(line) for line in lines]
