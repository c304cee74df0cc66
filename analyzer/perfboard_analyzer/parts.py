"""Parts of one input, named by what happened in them, as time ranges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from perfboard_analyzer.milestones import find_milestone
from perfboard_analyzer.patterns import no_match, resolve
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS, region_bounds
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.trace import SLICE_EVENT
from perfboard_converters.model import Profile, Samples
from perfboard_core.errors import InputError


class FoundPart(NamedTuple):
    ranges: list[TimeRange]  # in time order and never overlapping; there is at least one
    frames: Sequence[int] = ()  # if these are the regions of functions
    joins_marks: bool = False  # a mark's number counted regions, of which some have several marks


class TooFewRegionsError(Exception):
    """A mark's number cannot count its regions."""


def find_part(
    profile: Profile,
    samples: Samples | None,
    part: str,
    bucket_ns: int = DEFAULT_BUCKET_NS,
    *,
    counts_marks: bool = True,
) -> FoundPart:
    """The stretches that `part` names.

    `PATTERN` is every region of a function, span or mark, `PATTERN#2` the second of them, and
    `X..Y` the stretch between two milestones. A mark's number counts marks if `counts_marks`.
    """
    scope = Scope(profile, samples)
    first, dots, second = part.partition("..")
    if dots:
        milestone = find_milestone(scope, first, second, bucket_ns)
        if milestone.start_ns is None or milestone.duration_ns is None:
            raise InputError(milestone.problem)
        start_ns = scope.origin_ns + milestone.start_ns
        return FoundPart([TimeRange(start_ns, start_ns + milestone.duration_ns)])
    match = resolve(profile, part).narrowed(profile)
    if not match:
        raise InputError(no_match(profile, match.unnumbered))
    if match.number and match.marks and not (match.spans or counts_marks):
        regions = region_bounds(scope, [replace(match, number=None)], bucket_ns)
        if match.number > len(regions):
            raise TooFewRegionsError
        return FoundPart([regions[match.number - 1]], joins_marks=len(regions) < len(match.marks))
    regions = region_bounds(scope, [match], bucket_ns)
    if not regions:
        raise InputError(f"no sample has '{match.unnumbered}' on its stack")
    frames = match.frames
    if scope.samples.event == SLICE_EVENT and match.spans:  # a slice is a function too
        names = {span.name for span in match.spans} - {span.name for span in profile.spans}
        frames = [index for index, each in enumerate(profile.stacks.frames) if each.name in names]
    return FoundPart(regions, frames)
