"""Milestones: the time from an X to the first Y after it, and the work in between."""

from bisect import bisect_left
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from perfboard_analyzer.patterns import Match, no_match, resolve
from perfboard_analyzer.regions import matching_rows, region_bounds
from perfboard_analyzer.report.numbers import moment
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.questions import Milestone, Pairs
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.work import measure_work
from perfboard_converters.model import FrameKind
from perfboard_core.errors import InputError

_TOP_FUNCTIONS = 20
_PAUSE_PERIODS = 3  # perf takes no sample of a sleeping thread, so a longer pause may end a call


class _Sightings(NamedTuple):
    """Each time that a pattern is seen, in order."""

    times_ns: list[int]
    names: list[str]  # of what was seen, which a loose pattern leaves open


def find_milestone(scope: Scope, from_pattern: str, to_pattern: str, bucket_ns: int) -> Milestone:
    """The first pair in full, and the statistics of all."""

    def missing(problem: str, from_match: str | None = None) -> Milestone:
        return Milestone(from_pattern, to_pattern, from_match, None, None, None, problem)

    profile = scope.profile
    scope.require_wall_clock("milestones")
    from_match, to_match = (resolve(profile, pattern) for pattern in (from_pattern, to_pattern))
    if not (from_match and to_match):
        return missing(no_match(profile, (to_match if from_match else from_match).unnumbered))
    if set(from_match.frames) & set(to_match.frames):
        from_match, to_match = from_match.narrowed(profile), to_match.narrowed(profile)
    try:
        starts = _sightings(scope, from_match, bucket_ns, leading_to=to_match)
        ends = _sightings(scope, to_match, bucket_ns)
    except InputError as error:
        return missing(str(error))
    if not starts.times_ns:
        return missing(f"no active sample has '{from_match.unnumbered}' on its stack")
    start_ns = scope.since_start(starts.times_ns[0])
    pairs = list(_pairs(starts.times_ns, ends.times_ns, _may_coincide(from_match, to_match)))
    if not pairs:
        seen = f"{starts.names[0]}, which is first seen at {moment(start_ns).text}"
        return missing(f"'{to_pattern}' is not seen after {seen}", starts.names[0])
    times = [TimeRange(starts.times_ns[start], ends.times_ns[end]) for start, end in pairs]
    worst = max(times, key=lambda time: time.duration_ns)
    unpaired = len(starts.times_ns) - len(times) - (starts == ends)
    activity, functions = measure_work(scope, times[0])
    return Milestone(
        from_pattern,
        to_pattern,
        starts.names[0],
        ends.names[pairs[0][1]],
        start_ns,
        Time(times[0].duration_ns),
        pairs=Pairs(
            len(times),
            Time(median(time.duration_ns for time in times)),
            Time(worst.duration_ns),
            scope.since_start(worst.start_ns),
            0 if to_match.number else unpaired,  # a number asks for one pair
        ),
        activity=activity,
        functions=functions[:_TOP_FUNCTIONS],
        other_functions=functions[_TOP_FUNCTIONS:],
    )


def _may_coincide(start: Match, end: Match) -> bool:
    """Two named moments may. But nothing is both ends, and a span may start as the last ends."""
    if start.frames and end.frames:
        return False
    return (start.spans, start.marks) != (end.spans, end.marks)


def _pairs(
    starts_ns: list[int], ends_ns: list[int], may_coincide: bool
) -> Iterator[tuple[int, int]]:
    """Indexes of a start and the first end after it, then of the first start after that end."""
    start = end = 0
    while start < len(starts_ns):
        end = bisect_left(ends_ns, starts_ns[start] + (not may_coincide), end)
        if end == len(ends_ns):
            return
        yield start, end
        start, end = bisect_left(starts_ns, ends_ns[end], start + 1), end + 1


def _sightings(
    scope: Scope, match: Match, bucket_ns: int, leading_to: Match | None = None
) -> _Sightings:
    if match.frames:
        return _sampled(scope, match, bucket_ns, leading_to)
    seen = [(mark.time_ns, mark.name) for mark in match.marks]
    seen += [
        (span.start_ns + span.duration_ns, f"the end of {span.name}")
        if match.at_end
        else (span.start_ns, span.name)
        for span in match.spans
    ]
    seen = match.pick(sorted(seen), "occurrences")
    return _Sightings([time_ns for time_ns, _ in seen], [name for _, name in seen])


def _sampled(scope: Scope, match: Match, bucket_ns: int, leading_to: Match | None) -> _Sightings:
    samples, table, inactive = scope.samples, scope.tree.table, scope.tree.inactive_kind
    rows = [row for row in matching_rows(scope, match.frames) if not inactive[samples.stack[row]]]
    if match.number is not None and rows:
        [region] = region_bounds(scope, [match], bucket_ns)
        rows = [row for row in rows if region.start_ns <= samples.time_ns[row] < region.end_ns][:1]
    elif leading_to is not None:
        rows = list(_entries(scope, match.frames, leading_to.frames))
    wanted = {table.frames[frame] for frame in match.frames}
    stacks = [samples.stack[row] for row in rows]
    names = {
        stack: next(frame.name for frame in table.path(stack) if frame in wanted)
        for stack in set(stacks)
    }
    return _Sightings([samples.time_ns[row] for row in rows], [names[stack] for stack in stacks])


def _entries(scope: Scope, frames: list[int], end_frames: list[int]) -> Iterator[int]:
    """The samples at which a thread enters these functions: one long call starts only one pair."""
    samples, inactive = scope.samples, scope.tree.inactive_kind
    holds, holds_end = scope.tree.holding(frames), scope.tree.holding(end_frames)
    # The caller of the end, such as `main`, is still the same call after a pause.
    calls_end = any(holds[stack] and holds_end[stack] for stack in scope.whole.weight)
    period_ns = None if scope.samples_last or calls_end else samples.period_ns
    inside_at_ns: dict[int, int] = {}  # by thread
    rows = zip(samples.time_ns, samples.thread, samples.stack, strict=True)
    for row, (time_ns, thread, stack) in enumerate(rows):
        if holds[stack] and not inactive[stack]:
            last_ns = inside_at_ns.get(thread)
            if last_ns is None or (period_ns and time_ns - last_ns > _PAUSE_PERIODS * period_ns):
                yield row
            inside_at_ns[thread] = time_ns
        elif inactive[stack] in (None, FrameKind.IDLE):  # V8's collector interrupts a call
            inside_at_ns.pop(thread, None)
