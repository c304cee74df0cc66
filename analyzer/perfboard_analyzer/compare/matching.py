"""Finding which function of one input is which of another.

A rebuild moves lines and may rename the binary, so a function is known by its name alone wherever
that is enough.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import PureWindowsPath

from perfboard_converters.model import CUTS_BY_FRAME, Frame

UNNAMED_CODE = Frame("(code without symbols)", resolved=False)


def _exact(frame: Frame) -> Frame:
    return frame._replace(inlined=False)


def _name(frame: Frame) -> Hashable:
    is_known = frame.resolved or frame.is_named_by_offset or frame in CUTS_BY_FRAME
    return (frame.name, frame.kind) if is_known else UNNAMED_CODE


def _name_and_file(frame: Frame) -> Hashable:
    # A Windows path takes both kinds of slash.
    return frame.name, frame.kind, PureWindowsPath(frame.library or frame.file).name


def match_functions(
    before: Sequence[Collection[Frame]], after: Sequence[Collection[Frame]]
) -> dict[Frame, Frame]:
    """For the frames of every run, the frame that stands for that function on both sides."""
    shared_names: set[Hashable] = {UNNAMED_CODE}
    for run in (*before, *after):
        names = Counter(map(_name, set(map(_exact, run))))
        shared_names.update(name for name, count in names.items() if count > 1)

    def unique_name(frame: Frame) -> Hashable:
        return None if _name(frame) in shared_names else _name(frame)

    old, new = (dict.fromkeys(frame for run in side for frame in run) for side in (before, after))
    matched: dict[Frame, Frame] = {}
    for key in (unique_name, _exact, _name_and_file, _name):
        left = [[frame for frame in side if frame not in matched] for side in (old, new)]
        matched |= _match_by(key, left[0], left[1])
    return {frame: matched.get(frame, frame) for frame in old | new}


def _match_by(
    key: Callable[[Frame], Hashable], old: list[Frame], new: list[Frame]
) -> dict[Frame, Frame]:
    old_keys = set(map(key, old)) - {None}
    groups: dict[Hashable, list[Frame]] = {}
    for frame in new:
        if key(frame) in old_keys:
            groups.setdefault(key(frame), []).append(frame)
    standing = {name: _stand_in(name, frames) for name, frames in groups.items()}
    return {frame: standing[key(frame)] for frame in (*old, *new) if key(frame) in standing}


def _stand_in(key: Hashable, frames: list[Frame]) -> Frame:
    """The function as it is on the after side; of several, only what they have in common."""
    first = _exact(frames[0])
    if key == UNNAMED_CODE:
        return UNNAMED_CODE
    if all(_exact(frame) == first for frame in frames):
        return first
    if all((frame.library, frame.file) == (first.library, first.file) for frame in frames):
        return first._replace(line=0, column=0)
    return Frame(first.name, kind=first.kind)
