"""Giving minified JavaScript functions their original names and places."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from perfboard_analyzer.source_maps import scripts
from perfboard_analyzer.source_maps.declarations import Position, Script, split_name
from perfboard_analyzer.source_maps.file import Segment, SourceMap, leading_up_to
from perfboard_converters.model import NO_STACK, Frame, Profile, Slices, StackTable
from perfboard_converters.tables import gather
from perfboard_core.diagnostics import Diagnostic, merged
from perfboard_core.errors import InputError

# V8 places a function at its parameter list. These may stand between that and its name.
_GAPS = frozenset(
    len(gap) for gap in ("", "=", " = ", "=function", " = function", " = function ", ": function ")
)
_ANONYMOUS = "(anonymous)"
# The place of any other slice, such as a forced layout, is a statement within a function.
_PLACED_AT_START = ("FunctionCall", "EvaluateScript")


class Renaming:
    """What the functions and places of a profile's scripts become, as maps are added."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.maps: dict[str, SourceMap] = {}  # by the script's URL, as are the next three
        self.uncovered: dict[str, int] = {}
        self.functions: dict[str, set[Frame]] = defaultdict(set)
        self._statements: dict[str, set[Frame]] = defaultdict(set)
        self._originals: dict[tuple[Frame, bool], Frame] = {}  # by place, and whether it is a start
        for frame in profile.stacks.frames:
            self.functions[frame.file].add(frame)
        slices = profile.slices
        kinds = {_kind(slices, row): details for row, details in slices.details.items()}
        for (_, is_start), details in kinds.items():
            place = _place(details)
            (self.functions if is_start else self._statements)[place.file].add(place)

    def add(self, urls: Iterable[str], source_map: SourceMap) -> None:
        urls = list(urls)
        starts = [start for url in urls for start in self.functions[url]]
        statements = [statement for url in urls for statement in self._statements[url]]
        script = _script_of(source_map) if urls else None
        declared = script.declarations(starts, statements) if script else {}
        positions = [(place.line - 1, place.column - 1) for place in (*starts, *statements)]
        wanted = defaultdict(set)
        for line, column in (*positions, *declared.values()):
            wanted[line].add(column)
        lines = source_map.segments(wanted)
        names = dict(_declared_names(declared, lines))
        for url in urls:
            self.maps[url] = source_map
            found = {f: _original(f, lines.get(f.line - 1, [])) for f in self.functions[url]}
            found |= {f: found[f]._replace(name=names[f]) for f in found if f in names}
            if source_map.is_bundle:  # its top level runs all of its sources, and not the first
                found |= {f: f for f in found if f.name == _ANONYMOUS and _is_at_top(f)}
            self._originals |= {(frame, True): original for frame, original in found.items()}
            for place in self._statements[url]:
                moved = _moved(place, lines.get(place.line - 1, []))
                name = names.get(place) or _enclosing_name(place, moved.file, found)
                self._originals[place, False] = moved._replace(name=name)
            unmapped = (frame for frame in found if frame == found[frame])
            if count := sum(not _is_wrapper(frame, lines.get(0, [])) for frame in unmapped):
                self.uncovered[url] = count

    def remove(self, url: str) -> None:
        del self.maps[url]
        self.uncovered.pop(url, None)
        self._originals = {key: new for key, new in self._originals.items() if key[0].file != url}

    def has_generated_names(self, url: str, names: set[str]) -> bool:
        """Whether more of a mapped script's generated names are among these than original ones."""
        pairs = {(each.name, self._originals[each, True].name) for each in self.functions[url]}
        return sum((generated in names) - (original in names) for generated, original in pairs) > 0

    def apply(self, diagnostics: Iterable[Diagnostic]) -> Profile:
        profile = self._profile
        profile = dataclasses.replace(
            profile, diagnostics=merged([*profile.diagnostics, *diagnostics])
        )
        if not self.maps:
            return profile
        originals = _with_distinct_sources(self._originals)
        frames = [originals.get((frame, True), frame) for frame in profile.stacks.frames]
        slices = _with_places(profile.slices, originals)
        return dataclasses.replace(_with_frames(profile, frames), slices=slices)


def _is_at_top(frame: Frame) -> bool:
    return (frame.line, frame.column) <= (1, 1)


def _is_wrapper(frame: Frame, first_line: list[Segment]) -> bool:
    """Maps often leave out a script's top level, and the function that a bundler puts round it."""
    is_first = frame.line == 1 and not leading_up_to(frame.column - 1, first_line)
    return _is_at_top(frame) or (frame.name == _ANONYMOUS and is_first)


def _kind(slices: Slices, row: int) -> tuple[int, bool]:
    """Equal for slices whose details are renamed alike, since equal details are one object."""
    return id(slices.details[row]), slices.labels[slices.label[row]].name in _PLACED_AT_START


def _place(details: Mapping[str, Any]) -> Frame:
    line, column = (max(details.get(key, 0), 0) for key in ("line", "column"))
    return Frame(details.get("function") or _ANONYMOUS, "", details.get("url", ""), line, column)


def _moved(frame: Frame, segments: list[Segment]) -> Frame:
    for place in leading_up_to(frame.column - 1, segments)[-1:]:
        if place.source is not None:
            return frame._replace(file=place.source, line=place.line + 1, column=place.column + 1)
    return frame


def _original(frame: Frame, segments: list[Segment]) -> Frame:
    moved = _moved(frame, segments)
    if moved is frame or frame.name == _ANONYMOUS:
        return moved
    # The nearest name is often a parameter's or a neighbour's, and a wrong name is worse than a
    # short one. So take only a name that stands where the minified name must stand.
    prefix, minified = split_name(frame.name)
    column = next_column = frame.column - 1
    for segment in reversed(leading_up_to(column, segments)):
        name_end = segment.generated_column + len(minified)
        if column - name_end in _GAPS and name_end <= next_column:
            if segment.name:
                return moved._replace(name=prefix + segment.name)
            break
        if segment.name and segment.generated_column < column:
            break  # no other name stands between a function's and its parameters
        next_column = segment.generated_column
    return moved


def _script_of(source_map: SourceMap) -> Script | None:
    if source_map.script and (
        path := scripts.safe_file(source_map.script, scripts.SCRIPT_SUFFIXES)
    ):
        with suppress(InputError):  # the map does without it
            return Script(scripts.read_script(path))
    return None


def _declared_names(
    declared: Mapping[Frame, Position], lines: Mapping[int, list[Segment]]
) -> Iterator[tuple[Frame, str]]:
    for place, (line, column) in declared.items():
        for segment in leading_up_to(column, lines.get(line, []))[-1:]:
            if segment.name and segment.generated_column == column:
                yield place, split_name(place.name)[0] + segment.name


def _enclosing_name(place: Frame, source: str, originals: Mapping[Frame, Frame]) -> str:
    """The original name of the last function of this name and source known to begin before it."""
    position = place.line, place.column
    earlier = (f for f in originals if f.name == place.name and (f.line, f.column) <= position)
    earlier = (f for f in earlier if originals[f].file == source)
    enclosing = max(earlier, key=lambda frame: (frame.line, frame.column), default=None)
    return originals[enclosing].name if enclosing else place.name


def _with_distinct_sources(
    originals: dict[tuple[Frame, bool], Frame],
) -> dict[tuple[Frame, bool], Frame]:
    """Two packages may each have a `../src/index.ts`. Those get their full paths."""
    full: dict[str, dict[str, str]] = defaultdict(dict)  # by source and script
    for script, source in {(place.file, found.file) for (place, _), found in originals.items()}:
        with suppress(ValueError):  # no URL at all
            full[source][script] = urljoin(script.removeprefix("file://"), source)
    shared = {source for source, paths in full.items() if len(set(paths.values())) > 1}
    return {
        key: found._replace(file=full[found.file].get(key[0].file, found.file))
        if found.file in shared
        else found
        for key, found in originals.items()
    }


def _with_places(slices: Slices, originals: Mapping[tuple[Frame, bool], Frame]) -> Slices:
    renamed: dict[tuple[int, bool], dict[str, Any]] = {}
    details = {}
    for row, old in slices.details.items():
        kind = _kind(slices, row)
        if kind not in renamed:
            place = _place(old)
            new = originals.get((place, kind[1]), place)
            changes = {"url": new.file, "line": new.line, "column": new.column}
            changes |= {"function": new.name} if new.name != place.name else {}
            renamed[kind] = old if new == place else old | changes
        details[row] = renamed[kind]
    return dataclasses.replace(slices, details=details)


def _with_frames(profile: Profile, frames: list[Frame]) -> Profile:
    """Stacks are numbered anew, since two generated functions may be one original."""
    table = StackTable()
    new_stack = table.add_table(profile.stacks, frames)
    new_stack.append(NO_STACK)  # which NO_STACK (-1) indexes
    samples = {
        event: dataclasses.replace(samples, stack=gather(new_stack, samples.stack))
        for event, samples in profile.samples.items()
    }
    wakeups = profile.wakeups
    wakeups = dataclasses.replace(wakeups, waker_stack=gather(new_stack, wakeups.waker_stack))
    return dataclasses.replace(profile, stacks=table, samples=samples, wakeups=wakeups)
