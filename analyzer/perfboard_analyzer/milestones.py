"""Milestones: the time from the first X to the first Y after it, and the work in between."""

from bisect import bisect_left
from typing import NamedTuple

from perfboard_analyzer.patterns import Match, no_match, resolve
from perfboard_analyzer.report.numbers import moment
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.questions import Milestone
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.work import measure_work

_TOP_FUNCTIONS = 20


class Sighting(NamedTuple):
    time_ns: int
    name: str  # of what was seen, which a loose pattern leaves open


def find_milestone(scope: Scope, from_pattern: str, to_pattern: str) -> Milestone:
    def missing(problem: str, from_match: str | None = None) -> Milestone:
        return Milestone(from_pattern, to_pattern, from_match, None, None, None, problem)

    scope.require_wall_clock("milestones")
    from_match, to_match = (resolve(scope.profile, p) for p in (from_pattern, to_pattern))
    if not (from_match and to_match):
        return missing(no_match(scope.profile, to_pattern if from_match else from_pattern))
    first = _first_sighting(scope, from_match, None)
    if first is None:
        return missing(f"no active sample has '{from_pattern}' on its stack")
    start_ns = scope.since_start(first.time_ns)
    # Two named moments may coincide, but one sample cannot be both ends.
    may_coincide = not (from_match.frames and to_match.frames) and from_match != to_match
    second = _first_sighting(scope, to_match, first.time_ns + (not may_coincide))
    if second is None:
        seen = f"{first.name}, which is first seen at {moment(start_ns).text}"
        return missing(f"'{to_pattern}' is not seen after {seen}", first.name)
    time = TimeRange(first.time_ns, second.time_ns)
    activity, functions = measure_work(scope, time)
    return Milestone(
        from_pattern,
        to_pattern,
        first.name,
        second.name,
        start_ns,
        Time(time.duration_ns),
        activity=activity,
        functions=functions[:_TOP_FUNCTIONS],
        other_functions=functions[_TOP_FUNCTIONS:],
    )


def _first_sighting(scope: Scope, match: Match, from_ns: int | None) -> Sighting | None:
    if match.frames:
        return _first_sample(scope, match.frames, from_ns)
    sightings = [Sighting(mark.time_ns, mark.name) for mark in match.marks]
    sightings += [
        Sighting(span.start_ns + span.duration_ns, f"the end of {span.name}")
        if match.at_end
        else Sighting(span.start_ns, span.name)
        for span in match.spans
    ]
    return min((s for s in sightings if from_ns is None or s.time_ns >= from_ns), default=None)


def _first_sample(scope: Scope, frames: list[int], from_ns: int | None) -> Sighting | None:
    samples, table = scope.samples, scope.tree.table
    holds = scope.tree.holding(frames)
    for row in range(0 if from_ns is None else bisect_left(samples.time_ns, from_ns), len(samples)):
        stack = samples.stack[row]
        if holds[stack] and not scope.tree.inactive_kind[stack]:
            wanted = {table.frames[frame] for frame in frames}
            name = next(frame.name for frame in table.path(stack) if frame in wanted)
            return Sighting(samples.time_ns[row], name)
    return None
