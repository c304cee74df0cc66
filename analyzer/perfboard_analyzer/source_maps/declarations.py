"""Finding, in a generated script, where the function or class around a place is given its name.

A map tells what a name was, but not which name is a function's. That is enough for a place just
after the name. A statement, or a constructor, may lie anywhere behind it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable

from perfboard_converters.model import Frame

_REACH, _AHEAD = 20_000, 2000  # the characters that are searched before a place, and after it
_MOST_TRIED = 8  # namesakes, for one place
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
LINE_END = re.compile("\r\n|[\n\r\u2028\u2029]")
_NAME = re.compile(r"[\w$#]+")
_NAMED_ELSEWHERE = re.compile(r"(?:\bconstructor|\bfunction\s*\*?)\s*\Z")
_TOKEN = re.compile(
    r"""[][(){},;]|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`|//.*|/\*[\s\S]*?\*/"""
    r"|(?<=[(,=:&|!?])/(?:\\.|\[(?:\\.|[^]\\\n])*]|[^/\\\n[])+/"  # a regular expression
)
# What follows the name of a function, a method or a class, or a name that is given one.
_DECLARES = (
    r"(?:\s*\((?:[^()]|\([^()]*\))*\)\s*\{"
    r"|\s*[=:]\s*(?:async\b\s*)?(?:(?:function|class)\b|(?:[\w$]+|\((?:[^()]|\([^()]*\))*\))\s*=>))"
)

Position = tuple[int, int]  # line and column, from 0


class Script:
    def __init__(self, source: bytes) -> None:
        # Columns count UTF-16 units.
        self._text = _ASTRAL.sub("__", source.decode("utf-8-sig", errors="replace"))
        self._line_starts = [0, *(end.end() for end in LINE_END.finditer(self._text))]

    def declarations(
        self, starts: Iterable[Frame], statements: Iterable[Frame]
    ) -> dict[Frame, Position]:
        """For the statements, and those starts of functions that do not follow their name."""
        places = [start for start in starts if self._is_named_elsewhere(start)]
        found = ((place, self._declaration(place)) for place in (*places, *statements))
        return {place: self._position(offset) for place, offset in found if offset is not None}

    def _offset(self, place: Frame) -> int:
        is_known = place.column and 0 < place.line <= len(self._line_starts)
        return self._line_starts[place.line - 1] + place.column - 1 if is_known else 0

    def _position(self, offset: int) -> Position:
        line = bisect_right(self._line_starts, offset) - 1
        return line, offset - self._line_starts[line]

    def _is_named_elsewhere(self, start: Frame) -> bool:
        offset = self._offset(start)
        return bool(_NAMED_ELSEWHERE.search(self._text, max(offset - 20, 0), offset))

    def _declaration(self, place: Frame) -> int | None:
        name, offset = split_name(place.name)[1], self._offset(place)
        if not _NAME.fullmatch(name):
            return None
        pattern = re.compile(
            rf"(?<![\w$#])(?:class\s+(?={re.escape(name)}(?![\w$]))"
            rf"|(?={re.escape(name)}{_DECLARES}))"
        )
        found = pattern.finditer(self._text, max(offset - _REACH, 0), offset + _AHEAD)
        nearest = [each.end() for each in found if each.end() < offset][-_MOST_TRIED:]
        # Minifiers give one name to many functions, so it must be one that has not ended.
        return next((at for at in reversed(nearest) if self._is_open(at, offset)), None)

    def _is_open(self, start: int, offset: int) -> bool:
        depth = 0
        for token in _TOKEN.finditer(self._text, start, offset + _AHEAD):
            if token.start() >= offset:
                break
            text = token[0]
            depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
            if depth < 0 or (depth == 0 and text in ("}", ",", ";")):
                return False
        return True


def split_name(name: str) -> tuple[str, str]:
    """What V8 puts before the name in the script, as in `Owner.a` and `get a`, and that name."""
    at = max(name.rfind("."), name.rfind(" ")) + 1
    return name[:at], name[at:]
