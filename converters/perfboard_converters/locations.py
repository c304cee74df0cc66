"""Where in the code samples were taken: for views that are finer than a function."""

from array import array
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from perfboard_converters.model import (
    NO_STACK,
    UNKNOWN,
    Binary,
    Frame,
    LocationTable,
    Profile,
    Samples,
    SourceLine,
)


class Location(NamedTuple):
    """One instruction.

    `offset` is in the file for a program, a library or the vDSO, and from the start for a module.
    For the kernel and generated code it is the address. A caller's offset is its return address,
    or two bytes less where that was needed to keep it within the call. With no binary, it is the
    address if that is known, and else 0.
    """

    binary: Binary | None
    offset: int
    frames: tuple[Frame, ...]  # the function that holds it, then any that were inlined there
    lines: tuple[SourceLine, ...] = ()  # one for each frame, or none where they are unknown


def location_path(profile: Profile, samples: Samples, row: int) -> list[Location]:
    """One sample's locations, outermost first. An input with no addresses gives only frames."""
    stack, location = samples.stack[row], samples.location[row] if samples.location else NO_STACK
    path = []
    while stack != NO_STACK:
        innermost, stack, location = split_innermost(profile, stack, location)
        path.append(innermost)
    return path[::-1]


def self_weights(profile: Profile, samples: Samples) -> Counter[Location]:
    """The weight of the samples that were taken at each instruction."""
    rows = samples.location or [NO_STACK] * len(samples)
    by_row: Counter[tuple[int, int]] = Counter()
    for stack, row, weight in zip(samples.stack, rows, samples.weight, strict=True):
        by_row[stack, row] += weight
    weights: Counter[Location] = Counter()
    for (stack, row), weight in by_row.items():
        weights[split_innermost(profile, stack, row)[0]] += weight
    return weights


def without_locations(profile: Profile) -> Profile:
    """For work on functions alone: no sample keeps its addresses, or the CPU that it was on.

    The memory is freed once nothing holds the original.
    """
    if not profile.locations:
        return profile
    samples = {
        event: replace(each, location=array("i"), cpu=array("h"))
        for event, each in profile.samples.items()
    }
    return replace(profile, locations=LocationTable(), samples=samples)


def split_innermost(profile: Profile, stack: int, row: int) -> tuple[Location, int, int]:
    """The innermost location of a stack and its row, then the stack and the row of its caller.

    A stack has one frame that is not inlined for each of its locations. So the table of locations
    holds no names, and stays true when frames are renamed.
    """
    stacks, table = profile.stacks, profile.locations
    frames: tuple[Frame, ...] = ()
    while stack != NO_STACK and (not frames or frames[0].inlined):
        frames, stack = (stacks.leaf(stack), *frames), stacks.parent[stack]
    if row == NO_STACK:
        return Location(None, 0, frames), stack, row
    binary = None if table.binary[row] == UNKNOWN else profile.binaries[table.binary[row]]
    lines = table.lines[row] if binary and table.lines else ()
    return Location(binary, table.offset[row], frames, lines), stack, table.caller[row]
