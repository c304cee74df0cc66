"""Activity regions: the stretches of the timeline in which given functions or spans appear."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

from perfboard_analyzer.patterns import Match, no_match
from perfboard_analyzer.results.base import Stack, Time
from perfboard_analyzer.results.questions import Region, RegionSearch
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.work import measure_work
from perfboard_core.errors import InputError

DEFAULT_BUCKET_NS = 500_000_000
_LONGEST_GAP = 2  # buckets
_FIRST_STACKS = 3
_TOP_FUNCTIONS = 10


def find_regions(
    scope: Scope, matches: Sequence[Match], bucket_ns: int, limit: int | None
) -> tuple[RegionSearch, list[Region]]:
    """The longest regions in time order, and how many there are in all."""
    bounds = region_bounds(scope, matches, bucket_ns)
    search = RegionSearch(
        len(bounds),
        Time(sum(time.duration_ns for time in bounds)),
        Time(bucket_ns) if any(match.frames or match.marks for match in matches) else None,
        [no_match(scope.profile, match.pattern) for match in matches if not match],
    )
    longest = sorted(enumerate(bounds, 1), key=lambda numbered: -numbered[1].duration_ns)
    return search, [_region(scope, number, time) for number, time in sorted(longest[:limit])]


def region_bounds(scope: Scope, matches: Sequence[Match], bucket_ns: int) -> list[TimeRange]:
    """In time order. Functions and marks give whole buckets; spans keep their own bounds."""
    scope.require_wall_clock("regions")
    if bucket_ns <= 0:
        raise InputError("a bucket must be longer than zero")
    profile, origin_ns = scope.profile, scope.origin_ns
    buckets = {
        ((start_ns - origin_ns) // bucket_ns, (end_ns - origin_ns) // bucket_ns)
        for start_ns, end_ns in _sightings(scope, matches)
    }
    last_ns = profile.end_ns + (not scope.samples_last)  # perf's last sample lies at the very end
    ranges = [
        (
            max(origin_ns + first * bucket_ns, profile.start_ns),
            min(origin_ns + (last + 1) * bucket_ns, last_ns),
        )
        for first, last in _joined(buckets, _LONGEST_GAP + 1)
    ]
    ranges += [
        (span.start_ns, span.start_ns + span.duration_ns)
        for match in matches
        for span in match.spans
    ]
    return [TimeRange(*bounds) for bounds in _joined(ranges, -1)]


def _sightings(scope: Scope, matches: Sequence[Match]) -> Iterator[tuple[int, int]]:
    """The first and last nanosecond of each matching sample or mark."""
    for match in matches:
        yield from ((mark.time_ns, mark.time_ns) for mark in match.marks)
    if frames := [frame for match in matches for frame in match.frames]:
        samples = scope.samples
        holds = map(scope.tree.holding(frames).__getitem__, samples.stack)
        for time_ns, weight in compress(zip(samples.time_ns, samples.weight, strict=True), holds):
            yield time_ns, time_ns + (max(weight - 1, 0) if scope.samples_last else 0)


def _joined(pairs: Iterable[tuple[int, int]], reach: int) -> list[tuple[int, int]]:
    """Merge each pair into the one before, if it starts within `reach` of that one's end."""
    joined: list[tuple[int, int]] = []
    for first, last in sorted(pairs):
        if joined and first <= joined[-1][1] + reach:
            joined[-1] = (joined[-1][0], max(joined[-1][1], last))
        else:
            joined.append((first, last))
    return joined


def _region(scope: Scope, number: int, time: TimeRange) -> Region:
    stacks: list[int] = []
    for row in scope.rows(time):
        stack = scope.samples.stack[row]
        if stack not in stacks and not scope.tree.inactive_kind[stack]:
            stacks.append(stack)
            if len(stacks) == _FIRST_STACKS:
                break
    return Region(
        number,
        scope.since_start(time.start_ns),
        Time(time.duration_ns),
        *measure_work(scope, time, _TOP_FUNCTIONS),
        [Stack(scope.tree.table.path(stack)) for stack in stacks],
    )
