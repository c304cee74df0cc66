"""Activity regions: the stretches of the timeline in which given functions or spans appear."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import compress, count

from perfboard_analyzer.patterns import Match, no_match
from perfboard_analyzer.results.base import Stack, Time
from perfboard_analyzer.results.questions import Region, RegionSearch
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.work import measure_work
from perfboard_converters.model import TIME_UNIT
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
        [no_match(scope.profile, match.unnumbered) for match in matches if not match],
    )
    first = (matches[0].number or 1) if len(matches) == 1 else 1
    longest = sorted(enumerate(bounds, first), key=lambda numbered: -numbered[1].duration_ns)
    return search, [_region(scope, number, time) for number, time in sorted(longest[:limit])]


def region_bounds(scope: Scope, matches: Sequence[Match], bucket_ns: int) -> list[TimeRange]:
    """In time order, and never overlapping.

    Buckets only say which samples belong together: a region runs from the first to the last of
    them. A span keeps its own bounds, and a mark, which has no length, stands for its bucket.
    A number counts marks, as it does in a milestone, and otherwise regions.
    """
    scope.require_wall_clock("regions")
    if bucket_ns <= 0:
        raise InputError("a bucket must be longer than zero")
    matches = [match.picked_mark() for match in matches]
    ranges = _bounds(scope, [match for match in matches if match.number is None], bucket_ns)
    for match in matches:
        if match.number is not None:
            advice = "" if match.spans else "; a shorter --bucket parts those that lie close"
            ranges += match.pick(_bounds(scope, [match], bucket_ns), "regions", advice)
    return _without_overlaps(ranges)


def matching_rows(scope: Scope, frames: Iterable[int]) -> Iterator[int]:
    """The samples that have any of these functions on their stack."""
    return compress(count(), map(scope.tree.holding(frames).__getitem__, scope.samples.stack))


def _bounds(scope: Scope, matches: Sequence[Match], bucket_ns: int) -> list[TimeRange]:
    def bucket(time_ns: int) -> int:
        return (time_ns - scope.origin_ns) // bucket_ns

    def bucket_range(number: int) -> tuple[int, int]:
        start_ns = scope.origin_ns + number * bucket_ns
        return max(start_ns, scope.profile.start_ns), min(start_ns + bucket_ns, _last_ns(scope))

    marked = sorted({bucket(mark.time_ns) for match in matches for mark in match.marks})
    sampled = _sample_ranges(scope, [frame for match in matches for frame in match.frames])
    ranges: list[tuple[int, int]] = []
    for start_ns, end_ns in merge(sampled, map(bucket_range, marked)):
        if ranges and bucket(start_ns) - bucket(ranges[-1][1] - 1) <= _LONGEST_GAP + 1:
            ranges[-1] = ranges[-1][0], max(ranges[-1][1], end_ns)
        else:
            ranges.append((start_ns, end_ns))
    spans = (span for match in matches for span in match.spans)
    return _without_overlaps([*ranges, *((s.start_ns, s.start_ns + s.duration_ns) for s in spans)])


def _last_ns(scope: Scope) -> int:
    return scope.profile.end_ns + (not scope.samples_last)  # perf's last sample is at the very end


def _sample_ranges(scope: Scope, frames: list[int]) -> Iterator[tuple[int, int]]:
    """The time that each matching sample stands for."""
    samples = scope.samples
    times, weights, last_ns = samples.time_ns, samples.weight, _last_ns(scope)
    for row in matching_rows(scope, frames) if frames else ():
        start_ns = times[row]
        end_ns = start_ns + (weights[row] if scope.unit == TIME_UNIT else 1)
        if not scope.samples_last:  # a moment, whose period must not take in the next sample
            later = bisect_right(times, start_ns, row)
            end_ns = min(end_ns, times[later] if later < len(times) else last_ns)
        yield start_ns, max(end_ns, start_ns + 1)


def _without_overlaps(pairs: Iterable[tuple[int, int]]) -> list[TimeRange]:
    joined: list[TimeRange] = []
    for start_ns, end_ns in sorted(pairs):
        if joined and start_ns < joined[-1].end_ns:
            joined[-1] = TimeRange(joined[-1].start_ns, max(joined[-1].end_ns, end_ns))
        else:
            joined.append(TimeRange(start_ns, end_ns))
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
