"""A large JSON object, a piece at a time, so that no piece can fill the memory.

`json` and pydantic's parser can only build a whole document. Given 17 MiB of empty objects, each
takes over 400 MiB before anything can refuse them, where this takes 34 MiB.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

# Enough for one attempt with tens of thousands of tensors.
MAX_PIECE_VALUES = 2_000_000
_FIRST_WINDOW = 4096
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class PieceTooLarge(Exception):
    pass


class Piece(NamedTuple):
    key: str
    value: Any
    # It is the next item of the list under `key`, which an earlier piece opened as [].
    is_item: bool = False


def check_piece(text: str | bytes) -> None:
    """Every value follows a comma or a bracket, and counting those builds no objects."""
    if len(text) > MAX_PIECE_VALUES:
        marks = map(text.count, ",[{") if isinstance(text, str) else map(text.count, b",[{")
        if sum(marks) > MAX_PIECE_VALUES:
            raise PieceTooLarge


def read_pieces(text: str, lists: Collection[str]) -> Iterator[Piece]:
    """The object's members. Those named in `lists` come an item at a time."""
    cursor = _Cursor(text)
    for _ in cursor.elements("{", "}"):
        if not cursor.is_at('"'):
            raise cursor.error("Expecting property name enclosed in double quotes")
        key = cursor.value()
        cursor.take(":")
        if key in lists and cursor.is_at("["):
            yield Piece(key, [])
            for _ in cursor.elements("[", "]"):
                yield Piece(key, cursor.value(), is_item=True)
        else:
            yield Piece(key, cursor.value())
    if cursor.skip_space() < len(text):
        raise cursor.error("Extra data")


class _Cursor:
    def __init__(self, text: str) -> None:
        self._text, self._index = text, 0

    def skip_space(self) -> int:
        if found := _SPACE.match(self._text, self._index):
            self._index = found.end()
        return self._index

    def is_at(self, mark: str) -> bool:
        return self._text.startswith(mark, self.skip_space())

    def take(self, mark: str) -> None:
        if not self.is_at(mark):
            raise self.error(f"Expecting {mark!r}")
        self._index += 1

    def elements(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each element, for the caller to read it."""
        self.take(opening)
        if not self.is_at(closing):
            yield
            while not self.is_at(closing):
                self.take(",")
                yield
        self.take(closing)

    def value(self) -> Any:
        """Its end is unknown until it is parsed, so the parser gets ever larger windows."""
        start, size, stuck_at = self.skip_space(), _FIRST_WINDOW, None
        while True:
            window = self._text[start : start + size]
            check_piece(window)
            try:
                value, length = _DECODER.raw_decode(window)
            except json.JSONDecodeError as error:
                # An error that the window's edge causes moves with the edge, except in a string.
                is_real = error.pos == stuck_at and not error.msg.startswith("Unterminated")
                if is_real or start + size >= len(self._text):
                    raise self.error(error.msg, error.pos) from None
                size, stuck_at = size * 2, error.pos
            else:
                self._index += length
                return value

    def error(self, message: str, offset: int = 0) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self._text, self._index + offset)
