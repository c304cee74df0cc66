"""The `args` of slices, spans and marks, as a few lines of text each."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from perfboard_analyzer.report.cells import value_text
from perfboard_converters.json_values import shown_args
from perfboard_core.text import printable

MAX_LINES = 12
MAX_LINE_LENGTH = 200
MAX_CHARACTERS = 4_000_000  # of all the different ones together
_MAX_DEPTH = 6
_NONE, _LEFT_OUT = "", "(args left out of this page)"


class PageArgs:
    """Each method gives an index in `texts`. Once the room is used up, new ones are left out."""

    def __init__(self) -> None:
        self.left_out = 0
        self._indexes = {_NONE: 0, _LEFT_OUT: 1}
        self._by_json = {b"": 0}
        self._room = MAX_CHARACTERS

    @property
    def texts(self) -> list[str]:
        return list(self._indexes)

    def add(self, args: Any) -> int:
        if not args:
            return 0
        if self._room <= 0:
            self.left_out += 1
            return self._indexes[_LEFT_OUT]
        lines = list(islice(_lines("", args, 0), MAX_LINES + 1))
        if len(lines) > MAX_LINES:
            lines[MAX_LINES - 1 :] = ["and more"]
        text = "\n".join(lines)
        self._room -= len(text) if text not in self._indexes else 0
        return self._indexes.setdefault(text, len(self._indexes))

    def add_json(self, text: bytes) -> int:
        if text in self._by_json:
            return self._by_json[text]
        if self._room <= 0:
            return self.add(text)
        index = self._by_json[text] = self.add(shown_args(text))
        return index


def _lines(path: str, value: Any, depth: int) -> Iterator[str]:
    """`data.url: https://example.org`, for each value that holds no others."""
    is_nested = isinstance(value, list) and any(isinstance(each, dict | list) for each in value)
    if not (is_nested or (isinstance(value, dict) and value)):
        yield _line(path, _plain(value))
    elif depth == _MAX_DEPTH:
        yield _line(path, "…")
    else:
        for key, inner in enumerate(value) if is_nested else value.items():
            yield from _lines(f"{path}.{key}" if path else str(key), inner, depth + 1)


def _plain(value: Any) -> str:
    return value_text(value[:MAX_LINE_LENGTH] if isinstance(value, list) else value)


def _line(path: str, text: str) -> str:
    line = printable((f"{path}: {text}" if path else text)[: MAX_LINE_LENGTH + 1])
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[: MAX_LINE_LENGTH - 1]}…"
