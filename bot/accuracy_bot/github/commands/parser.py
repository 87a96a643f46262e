"""A comment's text as a command, with no I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from accuracy_bot.records.errors import nearest

Verb = Literal["rerun", "diagnose", "bisect", "bump", "accept", "help"]
MAX_COMMENT_CHARACTERS = 65_536
MAX_MODELS = 200
MAX_REASON_CHARACTERS = 500
_VERBS: dict[str, tuple[Verb, tuple[str, ...]]] = {
    "rerun": ("rerun", ("accuracy",)),
    "re-run": ("rerun", ("accuracy",)),
    "diagnose": ("diagnose", ("accuracy",)),
    "bisect": ("bisect", ("accuracy",)),
    "bump": ("bump", ("tolerance", "tolerances")),
    "accept": ("accept", ("accuracy",)),
    "help": ("help", ()),
}
_FILLERS = {"please", "and", "for", "at", "thanks"}
_SEPARATOR = re.compile(r"[\s,;]+")
_COMMIT = re.compile("[0-9a-fA-F]{40}")
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code|q|tt|kbd|samp)(?=[\s>])", re.IGNORECASE)
# Without emphasis, a name such as pkg/__init__.py:build stays as it was typed.
_PARSER = MarkdownIt("commonmark").enable("table").disable("emphasis")


@dataclass(frozen=True)
class Command:
    verb: Verb
    models: tuple[str, ...] = ()
    only_failed: bool = False
    # The full SHA that the comment names.
    commit: str | None = None
    # For `accept`.
    reason: str = ""


@dataclass(frozen=True)
class Mistake:
    """A comment that addresses us, and is not a command."""

    message: str


class _Line(NamedTuple):
    # As GitHub shows it, and with its Markdown.
    shown: str
    typed: str


def parse_comment(body: str, mention: str) -> Command | Mistake | None:
    """None unless a line that is neither quoted nor code starts with the mention."""
    if len(body) > MAX_COMMENT_CHARACTERS or mention.casefold() not in body.casefold():
        return None
    found: dict[Command | Mistake, None] = {}
    for line in _spoken_lines(body):
        # A name copied from one of our replies has the invisible breaks that escaping adds.
        shown, typed = (each.replace("\u200b", "").strip() for each in line)
        if _SEPARATOR.split(shown)[0].rstrip(":").casefold() == mention.casefold():
            found[_parse_line(_Line(shown, typed))] = None
    if len(found) > 1:
        return Mistake("A comment can hold only one command. One command can name many models.")
    return next(iter(found), None)


def _parse_line(line: _Line) -> Command | Mistake:
    trimmed = [word.rstrip(".!?").strip("\"'“”‘’") for word in _SEPARATOR.split(line.shown)]  # noqa: RUF001
    places = [n for n, word in enumerate(trimmed) if n and word and word.casefold() not in _FILLERS]
    words = [trimmed[place] for place in places]
    if not words:
        return Command("help")
    if words[0].casefold() not in _VERBS:
        guesses = nearest(words[0], _VERBS.keys() - {"re-run"})
        hint = f" Did you mean {guesses[0]}?" if guesses else ""
        return Mistake(f"{words[0][:80]!r} is not a command.{hint}")
    verb, nouns = _VERBS[words.pop(0).casefold()]
    if verb == "help":
        return Command("help")
    if words and words[0].casefold() in nouns:
        del words[0]
    if verb == "accept":
        return _parse_accept(line, words, places[len(places) - len(words) :])
    commits = {word.lower() for word in words if _COMMIT.fullmatch(word)}
    models = tuple(dict.fromkeys(word for word in words if word.lower() not in commits))
    commit = min(commits, default=None)
    if len(commits) > 1 or len(models) > MAX_MODELS:
        return Mistake(f"Name at most one commit and {MAX_MODELS} models.")
    if verb == "rerun" and [model.casefold() for model in models] in (["failed"], ["all"]):
        return Command(verb, only_failed=models[0].casefold() == "failed", commit=commit)
    if verb in ("diagnose", "bisect") and len(models) != 1:
        return Mistake(f"Name one model to {verb}.")
    if verb == "bump" and not models:
        return Mistake("Name the model whose tolerance to bump.")
    return Command(verb, models, commit=commit)


def _parse_accept(line: _Line, words: list[str], places: list[int]) -> Command | Mistake:
    """`places` has the position of each word in the line."""
    # A SHA names the head only beside the model. Further on, it is part of the reason.
    commits = [word for word in words[:2] if _COMMIT.fullmatch(word)]
    models = [word for word in words[: len(commits) + 1] if word not in commits]
    if not models:
        return Mistake("Name the model whose finding to accept, and then give the reason.")
    reason = _after(line, places[len(commits)] + 1)
    if not any(character.isalnum() for character in reason):
        return Mistake("Give a reason after the model, on the same line. It goes into the config.")
    if len(reason) > MAX_REASON_CHARACTERS:
        return Mistake(f"Shorten the reason to {MAX_REASON_CHARACTERS} characters.")
    commit = commits[0].lower() if commits else None
    return Command("accept", (models[0].rstrip(":"),), commit=commit, reason=reason)


def _after(line: _Line, words: int) -> str:
    """What follows a line's first words, with its links and backticks."""
    shown, typed = (_SEPARATOR.split(each, maxsplit=words) for each in line)
    # A tag among those words can shift the typed line against the shown one.
    is_aligned = [re.sub(r"[`\\]", "", word) for word in typed[:words]] == shown[:words]
    return "".join((typed if is_aligned else shown)[words:])


def _spoken_lines(body: str) -> Iterator[_Line]:
    quotes = tags = 0
    previous: Token | None = None
    for token in _PARSER.parse(body):
        if token.type.startswith("blockquote"):
            quotes += token.nesting
        elif token.type == "html_block":
            tags = _open_tags(tags, token.content)
        elif token.type == "inline" and previous and previous.type == "paragraph_open":
            line, lines = "", []
            for child in [*(token.children or []), Token("softbreak", "br", 0)]:
                if child.type in ("softbreak", "hardbreak"):
                    lines.append(line)
                    line = ""
                elif child.type == "html_inline":
                    tags = _open_tags(tags, child.content)
                elif quotes or tags or (child.type != "text" and not line.strip()):
                    # Whatever follows on this line does not start it.
                    line += "` "
                else:
                    line += child.content
            # A code span or a tag can hold a line break, and then the lines do not pair up.
            typed = token.content.split("\n")
            yield from map(_Line, lines, typed if len(typed) == len(lines) else lines)
        previous = token


def _open_tags(depth: int, html: str) -> int:
    for closing in _QUOTING_TAG.findall(html):
        depth = max(0, depth - 1) if closing else depth + 1
    return depth
