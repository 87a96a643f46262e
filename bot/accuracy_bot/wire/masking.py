"""Takes secrets out of text: the values of secret-looking variables, and credentials in URLs."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
# So much of a token is masked by itself, since errors and reprs cut long values short.
PIECE = 12
# Output with no line break is written once it is this long, except for its end.
MAX_LINE, HELD_BACK = 2**16, 2**13

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEYS?)(?![A-Z])"
    r"|(^|_)(KEY|PASS|PAT|AUTH|AUTHORIZATION|JWT|COOKIE|WEBHOOK(_URL)?|CONNECTION_STRING)[_\d]*$"
    r"|_PWD$",
    re.IGNORECASE,
)
# A switch, a count or a short word would match all over the results.
_PLAIN_VALUE = re.compile(r".{,5}|[A-Za-z]{,7}|[\d.]{,7}|(?i:disabled)")
_TOKEN = re.compile(rf"[\w+/=-]{{{PIECE},}}")
_IN_URL = (
    re.compile(r"://([^\s/?#'\"]+)@"),
    # A password whose slashes were not escaped. After a host, the colon would start a port.
    re.compile(r"://([\w.%-]{1,100}:(?!\d+/)[^\s@'\"]{1,200})@"),
    re.compile(
        r"[?&][\w.-]{,40}(?:token|secret|password|key|sig|signature|credential|auth)=([^\s&#'\"]+)",
        re.IGNORECASE,
    ),
)
_IN_HEADER = re.compile(r"(?i)authorization['\"]?[:=] ?b?['\"]?(?:basic|bearer|token) ([^\s'\"]+)")
# Hugging Face's and GitHub's tools keep their tokens in files, so no variable may hold them.
_KNOWN_SHAPE = re.compile(r"(hf_[A-Za-z0-9]{34,}|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,})")
# Fields that the program reads, and a model does not write.
_NOT_TEXT = re.compile(r"step|kind|check|paths|toolchain|dtype|id|\w*(call|hash|hashes|fault)")


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        values = {each for each in _values(environment) if not _PLAIN_VALUE.fullmatch(each)}
        self._values = {spelling for value in values for spelling in _spellings(value)}
        self._pieces = {piece for value in values for _, piece in _pieces(value)}

    def mask(self, text: str) -> str:
        parts: list[str] = []
        done = 0
        for start, end in self._spans(text):
            if start > done or not parts:
                parts += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def mask_stream(self, chunks: Iterable[str]) -> Iterator[str]:
        """A secret may be split between chunks, so a line waits for its end."""
        held = ""
        for chunk in chunks:
            held += chunk
            cut = max(held.rfind("\n"), held.rfind("\r")) + 1
            if len(held) - cut > MAX_LINE:
                cut = len(held) - HELD_BACK
                for start, end in reversed(self._spans(held)):
                    cut = start if start < cut < end else cut
            yield self.mask(held[:cut])
            held = held[cut:]
        yield self.mask(held)

    def mask_message(self, value: Any) -> Any:
        """A copy of a message, with all its text masked."""
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return {self.mask(key): self.mask_message(item) for key, item in value.items()}
        if dataclasses.is_dataclass(value) or hasattr(value, "_asdict"):
            fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
            texts = {
                name: self.mask_message(item)
                for name, item in fields.items()
                if isinstance(item, str | tuple | dict) or dataclasses.is_dataclass(item)
                if not _NOT_TEXT.fullmatch(name)
            }
            kind: Any = type(value)
            return kind(**fields | texts)
        return tuple(map(self.mask_message, value)) if isinstance(value, tuple) else value

    def _spans(self, text: str) -> list[tuple[int, int]]:
        shapes = (*_IN_URL, _IN_HEADER, _KNOWN_SHAPE)
        spans = [found.span(1) for each in shapes for found in each.finditer(text)]
        for value in self._values:
            if value in text:
                spans += [found.span() for found in re.finditer(re.escape(value), text)]
        if self._pieces:
            spans += [(at, at + PIECE) for at, piece in _pieces(text) if piece in self._pieces]
        return sorted(spans)


def _values(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        if _SECRET_NAME.search(name) and not _is_path(value):
            yield from map(str.strip, value.splitlines())
        for pattern in _IN_URL:
            for credentials in pattern.findall(value):
                yield unquote(credentials.split(":", 1)[-1])


def _is_path(value: str) -> bool:
    """As in HF_TOKEN_PATH, which says where a secret is."""
    try:
        return value.startswith("/") and Path(value).parents[-2].exists()
    except (OSError, IndexError):
        return False


def _spellings(value: str) -> set[str]:
    raw = value.encode(errors="surrogateescape")
    escaped = (repr(value)[1:-1], json.dumps(value)[1:-1], quote(raw, safe=""), quote_plus(raw))
    return {value, *escaped}


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    for token in _TOKEN.finditer(text):
        for at in range(token.start(), token.end() - PIECE + 1):
            yield at, text[at : at + PIECE]
