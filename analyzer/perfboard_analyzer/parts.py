"""Parts of one input, named by what happened in them, as time ranges."""

from __future__ import annotations

import re

from perfboard_analyzer.milestones import find_milestone
from perfboard_analyzer.patterns import no_match, resolve
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS, region_bounds
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.model import Profile, Samples
from perfboard_core.errors import InputError

_NUMBERED = re.compile(r"(.+)#(\d{1,9})", re.DOTALL)


def find_part(
    profile: Profile, samples: Samples | None, part: str, bucket_ns: int = DEFAULT_BUCKET_NS
) -> list[TimeRange]:
    """The stretches that `part` names, in time order and never overlapping. There is at least one.

    `PATTERN` is every region of a function, span or mark, `PATTERN#2` the second of them, and
    `X..Y` the stretch between two milestones.
    """
    scope = Scope(profile, samples)
    first, dots, second = part.partition("..")
    if dots:
        milestone = find_milestone(scope, first, second)
        if milestone.start_ns is None or milestone.duration_ns is None:
            raise InputError(milestone.problem)
        start_ns = scope.origin_ns + milestone.start_ns
        return [TimeRange(start_ns, start_ns + milestone.duration_ns)]
    numbered = _NUMBERED.fullmatch(part)
    pattern = numbered[1] if numbered else part
    match = resolve(profile, pattern)
    if not match:
        raise InputError(no_match(profile, pattern))
    regions = region_bounds(scope, [match], bucket_ns)
    if not regions:
        raise InputError(f"no sample has '{pattern}' on its stack")
    if not numbered:
        return regions
    number = int(numbered[2])
    if not 1 <= number <= len(regions):
        raise InputError(f"there is no '{part}': its regions are numbered 1 to {len(regions)}")
    return [regions[number - 1]]
