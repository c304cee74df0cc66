"""Reading a JavaScript source map (ECMA-426), plain or indexed."""

from __future__ import annotations

import re
import string
from bisect import bisect_right
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from perfboard_converters.readers.source import open_input
from perfboard_core.errors import InputError

MAX_BYTES = 512 * 2**20
_LONGEST_SEGMENT = 5 * 7  # five 32-bit numbers
_KEPT_SEGMENTS = 4  # before a function's place, among which its name may be
_SPARE_SEGMENTS = 10_000
_COLUMN = attrgetter("generated_column")
_LINE, _SEGMENT = re.compile("([^;]*);?"), re.compile("[^,]+")
_DIGITS = {
    digit: value
    for value, digit in enumerate(f"{string.ascii_uppercase}{string.ascii_lowercase}0123456789+/")
}


class Segment(NamedTuple):
    """From this column of a generated line on, the code came from there. Positions are from 0."""

    generated_column: int
    source: str | None = None  # None for code that the bundler added
    line: int = 0
    column: int = 0
    name: str | None = None


@dataclass(eq=False)
class SourceMap:
    origin: Path | str  # for messages
    content: dict[str, Any]
    script: Path | None = None  # where the generated script may be

    @classmethod
    def read(cls, path: Path) -> SourceMap:
        with open_input(path) as stream:
            text = b"".join(_limited(iter(lambda: stream.read(2**20), b""), path))
        return replace(cls.parse(path, text), script=path.parent / script_name(path))

    @classmethod
    def parse(cls, origin: Path | str, text: bytes) -> SourceMap:
        if text.startswith(b")]}"):  # some servers guard JSON with such a first line
            text = text.partition(b"\n")[2]
        try:
            content = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            raise _malformed(origin, f"it is not JSON ({error})") from None
        if not isinstance(content, dict) or not content.keys() & {"mappings", "sections"}:
            raise _malformed(origin, "it has no `mappings`")
        content.pop("sourcesContent", None)  # most of a map, and never used
        return cls(origin, content)

    @property
    def is_bundle(self) -> bool:
        parts = self.content.get("sections") or self.content.get("sources")
        return isinstance(parts, list) and len(parts) > 1

    def segments(self, wanted: Mapping[int, Collection[int]]) -> dict[int, list[Segment]]:
        """By generated line, in column order: those that lead up to the wanted columns in it."""
        lines: dict[int, list[Segment]] = {}
        whole = [{"offset": {"line": 0, "column": 0}, "map": self.content}]
        try:
            for section in self.content.get("sections", whole):
                for line, segment in _decode(section["map"], section["offset"], wanted):
                    segments = lines.setdefault(line, [])
                    segments.append(segment)
                    # A minified line may have millions.
                    if len(segments) > _SPARE_SEGMENTS + 2 * _KEPT_SEGMENTS * len(wanted[line]):
                        lines[line] = _needed(segments, wanted[line])
        except (AttributeError, LookupError, TypeError, ValueError):
            raise _malformed(self.origin, "its mappings are damaged") from None
        return {line: _needed(segments, wanted[line]) for line, segments in lines.items()}


def script_name(map_path: Path) -> str:
    return map_path.name.removesuffix(".gz").removesuffix(".map")


def leading_up_to(column: int, segments: list[Segment]) -> list[Segment]:
    """The last few of these sorted segments, of which the very last holds the column."""
    end = bisect_right(segments, column, key=_COLUMN)
    return segments[max(end - _KEPT_SEGMENTS, 0) : end]


def _needed(segments: list[Segment], columns: Collection[int]) -> list[Segment]:
    segments.sort(key=_COLUMN)
    needed = (each for column in sorted(columns) for each in leading_up_to(column, segments))
    return sorted(dict.fromkeys(needed), key=_COLUMN)


def _limited(blocks: Iterator[bytes], path: Path) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        size += len(block)
        if size > MAX_BYTES:
            raise _malformed(path, f"it is over {MAX_BYTES // 2**20} MiB")
        yield block


def _malformed(origin: Path | str, reason: str) -> InputError:
    return InputError(
        f"{origin} cannot be used as a source map: {reason}. "
        "Give the .map file that the build wrote"
    )


def _decode(
    content: dict[str, Any], offset: dict[str, int], wanted_lines: Container[int]
) -> Iterator[tuple[int, Segment]]:
    root = content.get("sourceRoot") or ""
    prefix = root if not root or root.endswith("/") else root + "/"
    sources = [None if source is None else prefix + source for source in content["sources"]]
    names = [str(name) for name in content.get("names", ())]
    numbers = lru_cache(maxsize=2**16)(_numbers)
    source = line = column = name = 0
    texts = map(itemgetter(1), _LINE.finditer(content["mappings"]))
    for generated_line, text in enumerate(texts, offset["line"]):
        generated_column = offset["column"] if generated_line == offset["line"] else 0
        wanted = generated_line in wanted_lines
        for deltas in map(numbers, map(itemgetter(0), _SEGMENT.finditer(text))):
            generated_column += deltas[0]
            if len(deltas) > 1:
                source, line, column = source + deltas[1], line + deltas[2], column + deltas[3]
                name += deltas[4] if len(deltas) > 4 else 0
            if min(source, line, column, name) < 0:
                raise ValueError("a position is negative")
            if wanted and len(deltas) == 1:
                yield generated_line, Segment(generated_column)
            elif wanted:
                given = names[name] if len(deltas) > 4 else None
                yield (
                    generated_line,
                    Segment(generated_column, sources[source], line, column, given),
                )


def _numbers(segment: str) -> tuple[int, ...]:
    """Base64 VLQ: five bits to a digit, lowest first, with the sign in the very lowest."""
    if len(segment) > _LONGEST_SEGMENT:
        raise ValueError("a segment is too long")
    numbers = []
    value = shift = 0
    for digit in map(_DIGITS.__getitem__, segment):
        value |= (digit & 31) << shift
        shift += 5
        if not digit & 32:
            numbers.append(-(value >> 1) if value & 1 else value >> 1)
            value = shift = 0
    if shift:
        raise ValueError("a number is cut off")
    return tuple(numbers)
