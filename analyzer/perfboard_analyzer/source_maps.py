"""Giving minified JavaScript functions their original names and lines."""

from __future__ import annotations

import dataclasses
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

from perfboard_analyzer.names import base_name
from perfboard_analyzer.patterns import some
from perfboard_analyzer.source_map_file import Segment, SourceMap
from perfboard_converters.model import NO_STACK, Frame, Profile, StackTable
from perfboard_core.diagnostics import merged, skipped
from perfboard_core.errors import InputError

# V8 places a function at its parameter list. These may stand between that and its name.
_GAPS = frozenset(
    len(gap) for gap in ("", "=", " = ", "=function", " = function", " = function ", ": function ")
)
_SEGMENTS_BEFORE = 4


def apply_source_maps(profile: Profile, paths: Sequence[Path]) -> Profile:
    """A copy in which the functions of each map's script carry their original names and places."""
    diagnostics = list(profile.diagnostics)
    originals: dict[Frame, Frame] = {}
    for path in paths:
        source_map = SourceMap.read(path)
        frames = _frames_of_script(profile, source_map)
        lines = source_map.segments({frame.line - 1 for frame in frames})
        found = {frame: _original(frame, lines.get(frame.line - 1, [])) for frame in frames}
        originals |= found
        unmapped = sum(  # a script's top level is placed at its start, which maps often leave out
            frame == original and (frame.line, frame.column) > (1, 1)
            for frame, original in found.items()
        )
        if unmapped:
            message = (
                f"{path.name} does not cover {unmapped} of its script's {len(frames)} functions: "
                "the bundler added them, or the map is from another build"
            )
            diagnostics.append(skipped(message, "give the map of the build that was profiled"))
    profile = dataclasses.replace(profile, diagnostics=merged(diagnostics))
    return _with_frames(profile, [originals.get(frame, frame) for frame in profile.stacks.frames])


def _frames_of_script(profile: Profile, source_map: SourceMap) -> list[Frame]:
    """Of the script that the map names; among namesakes, that whose path is most like the map's."""
    path = source_map.path
    own_name = path.name.removesuffix(".gz").removesuffix(".map")
    names = {own_name, base_name(str(source_map.content.get("file") or own_name))}
    scripts = {frame.file for frame in profile.stacks.frames if frame.file}
    likeness = {s: _shared_folders(s, path) for s in scripts if base_name(s) in names}
    if not likeness:
        known = some(sorted({base_name(script) for script in scripts}), 10) or "none"
        raise InputError(
            f"the source map {path} is for {' or '.join(sorted(names))}, which is not in this "
            f"profile: name it after its script, with .map added. The scripts are: {known}"
        )
    best = sorted(script for script in likeness if likeness[script] == max(likeness.values()))
    if len({script.partition("?")[0] for script in best}) > 1:
        raise InputError(
            f"the source map {path} could be for {some(best)}: "
            "put it in folders named like those of its script"
        )
    return [frame for frame in profile.stacks.frames if frame.file in best]


def _shared_folders(script: str, map_path: Path) -> int:
    folders = script.partition("?")[0].replace("\\", "/").split("/")[-2::-1]
    same = [a == b for a, b in zip(folders, map_path.absolute().parts[-2::-1], strict=False)]
    return [*same, False].index(False)


def _original(frame: Frame, segments: list[Segment]) -> Frame:
    column = frame.column - 1
    end = bisect_right(segments, column, key=lambda segment: segment.generated_column)
    if not end or (source := segments[end - 1].source) is None:
        return frame
    place = segments[end - 1]
    # The nearest name is often a parameter's or a neighbour's, and a wrong name is worse than a
    # short one. So take only a name that stands where the minified name must stand.
    owner, dot, minified = frame.name.rpartition(".")
    accessor, space, minified = minified.rpartition(" ")  # `get a`
    name = frame.name
    for segment in reversed(segments[max(end - _SEGMENTS_BEFORE, 0) : end]):
        if column - segment.generated_column - len(minified) in _GAPS:
            if segment.name and frame.name != "(anonymous)":
                name = f"{owner}{dot}{accessor}{space}{segment.name}"
            break
    return frame._replace(name=name, file=source, line=place.line + 1, column=place.column + 1)


def _with_frames(profile: Profile, frames: list[Frame]) -> Profile:
    """Stacks are numbered anew, since two generated functions may be one original."""
    table = StackTable()
    new_frame = [table.add_frame(frame) for frame in frames]
    new_stack = table.add_tree(profile.stacks.parent, (new_frame[f] for f in profile.stacks.frame))
    new_stack.append(NO_STACK)  # which NO_STACK (-1) indexes

    def renumbered(stacks: array[int]) -> array[int]:
        return array("i", map(new_stack.__getitem__, stacks))

    samples = {
        event: dataclasses.replace(samples, stack=renumbered(samples.stack))
        for event, samples in profile.samples.items()
    }
    wakeups = profile.wakeups
    wakeups = dataclasses.replace(wakeups, waker_stack=renumbered(wakeups.waker_stack))
    return dataclasses.replace(profile, stacks=table, samples=samples, wakeups=wakeups)
