"""What a name given by the user stands for: functions, spans or marks."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

from perfboard_analyzer.names import base_name, is_called, spelled
from perfboard_converters.model import Mark, Profile, Span
from perfboard_core.errors import InputError

_KINDS = ("function", "span", "mark", "end")
_SEPARATORS = re.compile(r"[\s_.:-]+")
_WILDCARD = re.compile(r"[*…]|(?<=<)~(?=>)")  # a terminal without Unicode shows `<…>` as `<~>`
_NUMBERED = re.compile(r"(.+)#(\d{1,9})", re.DOTALL)
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_SUGGESTIONS = 6
_NAMES_SEARCHED_FOR_SUGGESTIONS = 20_000
_T = TypeVar("_T")


@dataclass
class Match:
    pattern: str
    frames: list[int] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    at_end: bool = False  # as a milestone, a span stands for its end rather than its start
    number: int | None = None  # from 1: of `NAME#2`, which means only that occurrence

    def __bool__(self) -> bool:
        return bool(self.frames or self.spans or self.marks)

    def names(self, profile: Profile) -> list[str]:
        found = {profile.stacks.frames[frame].name for frame in self.frames}
        return sorted(found | {span.name for span in self.spans} | {m.name for m in self.marks})

    @property
    def unnumbered(self) -> str:
        return self.pattern if self.number is None else self.pattern.rpartition("#")[0]

    def narrowed(self, profile: Profile) -> Match:
        """Only the functions of exactly this name, if there are any: `parse` without `parseNew`."""
        name = _split(self.unnumbered)[1]
        exact = [frame for frame in self.frames if is_called(profile.stacks.frames[frame], name)]
        return replace(self, frames=exact or self.frames)

    def picked_mark(self) -> Match:
        """With a number, only that one of its marks, and no number any more."""
        if self.number is None or self.spans or not self.marks:
            return self
        marks = self.pick(sorted(self.marks, key=lambda mark: mark.time_ns), "marks")
        return Match(self.unnumbered, marks=marks)

    def pick(self, occurrences: list[_T], what: str, advice: str = "") -> list[_T]:
        """All of them, or the one that the pattern's number chooses."""
        if self.number is None or not occurrences:
            return occurrences
        if not 1 <= self.number <= len(occurrences):
            raise InputError(
                f"there is no '{self.pattern}': its {what} are numbered 1 to {len(occurrences):,}"
                + advice
            )
        return [occurrences[self.number - 1]]


def loose_matcher(pattern: str) -> Callable[[str], bool]:
    """Finds the pattern anywhere, ignoring case and separators. `*` or `…` is anything.

    An offset is matched whole: `libz.so+0x4f1` has nothing to do with `libz.so+0x4f10`.
    """
    offset = _OFFSET.search(_plain(pattern))
    pieces = [piece for piece in _WILDCARD.split(_plain(pattern)) if piece] or [pattern.strip("*")]

    def matches(name: str) -> bool:
        rest = _plain(name)
        if offset and not rest.endswith(offset[0]):
            return False
        for piece in pieces:
            _, found, rest = rest.partition(piece) if piece else ("", "*", rest)
            if not found:
                return False
        return True

    return matches


def _plain(text: str) -> str:
    return _SEPARATORS.sub("", text).casefold()


def resolve(profile: Profile, pattern: str) -> Match:
    """A span or mark of exactly this name; else functions, loosely; else spans or marks, loosely.

    A prefix of `function:`, `span:`, `mark:` or `end:` (of a span) says which is meant. A suffix
    such as `#2` is a number, unless it is part of a name.
    """
    match = _resolve_name(profile, pattern)
    if numbered := _NUMBERED.fullmatch(pattern):
        in_name = re.compile(rf"#{numbered[2]}(?!\d)")  # `job#2` does not stand for `job#20`
        if not any(map(in_name.search, match.names(profile))):
            whole = _resolve_name(profile, numbered[1])
            if not match or whole.names(profile) != match.names(profile):
                return replace(whole, pattern=pattern, number=int(numbered[2]))
    return match


def _resolve_name(profile: Profile, pattern: str) -> Match:
    kind, name = _split(pattern)
    spans = profile.spans if kind in ("", "span", "end") else []
    marks = profile.marks if kind in ("", "mark") else []

    def named(test: Callable[[str], bool]) -> Match:
        wanted = set(filter(test, {span.name for span in spans} | {mark.name for mark in marks}))
        return Match(
            pattern,
            spans=[span for span in spans if span.name in wanted],
            marks=[mark for mark in marks if mark.name in wanted],
            at_end=kind == "end",
        )

    frames = loose_frames(profile, name) if kind in ("", "function") else []
    return (
        named(name.__eq__)
        or Match(pattern, spans=_slices_named(profile, kind, name), at_end=kind == "end")
        or Match(pattern, frames)
        or named(loose_matcher(name))
    )


def _slices_named(profile: Profile, kind: str, name: str) -> list[Span]:
    """The slices that a program wrote are spans. Its engine's are if a span is asked for."""
    slices = profile.slices
    is_own = not kind and any(slices.labels[label].name == name for label in slices.own_labels)
    if not (is_own or (kind in ("span", "end") and slices)):
        return []
    from perfboard_analyzer.spans.slices import slice_spans

    return list(slice_spans(slices, {name}, with_own=False).get(name, ()))


def _split(pattern: str) -> tuple[str, str]:
    kind, colon, name = pattern.partition(":")
    # `span::size` is a C++ name, not a prefix.
    if not (colon and kind in _KINDS and not name.startswith(":")):
        kind, name = "", pattern
    if not name.strip():
        raise InputError(f"the pattern '{pattern}' is empty: give a function, span or mark name")
    return kind, name


def loose_frames(profile: Profile, pattern: str) -> list[int]:
    """Functions whose name holds the pattern, or failing that whose file or library does."""
    matches = loose_matcher(pattern)
    frames = profile.stacks.frames
    by_name = [index for index, frame in enumerate(frames) if matches(frame.name)]
    by_name = by_name or [index for index, each in enumerate(frames) if is_called(each, pattern)]
    if by_name:
        return by_name
    paths = {path for frame in frames for path in (frame.file, frame.library) if path}
    paths = {path for path in paths if matches(base_name(path))}
    return [index for index, frame in enumerate(frames) if paths & {frame.file, frame.library}]


def no_match(profile: Profile, pattern: str) -> str:
    """Says that the pattern matched nothing, and what might have been meant."""
    kind, name = _split(pattern)
    candidates = {
        "function": (frame.name for frame in profile.stacks.frames),
        "span": (span.name for span in profile.spans),
        "mark": (mark.name for mark in profile.marks),
    }
    kinds = ["span" if kind == "end" else kind] if kind else list(candidates)
    known = dict.fromkeys(name for kind in kinds for name in candidates[kind])
    what = kinds[0] if kind else "function, span or mark"
    return f"no {what} matches '{name}'{suggest(name, known)}"


def suggest(name: str, known: Collection[str]) -> str:
    """The end of a sentence about a name that was not found."""
    if not known:
        return "; there are none"
    if len(known) <= _SUGGESTIONS:
        return f"; there are only: {some(known, _SUGGESTIONS)}"
    searched = dict.fromkeys(map(spelled, islice(known, _NAMES_SEARCHED_FOR_SUGGESTIONS)))
    close = difflib.get_close_matches(name, searched)
    return f"; the nearest: {some(close)}" if close else ""


def some(names: Iterable[str], limit: int = 4) -> str:
    listed = [name if len(name) <= 60 else f"{name[:59]}…" for name in names]
    rest = len(listed) - limit
    return ", ".join(listed[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
