"""Milestones: the time from the first X to the first Y after it, and the work in between."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

from perfboard_analyzer.breakdown import function_table
from perfboard_analyzer.patterns import Match, no_match, resolve
from perfboard_analyzer.report.document import Section
from perfboard_analyzer.report.numbers import duration
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.work import Work

_FUNCTIONS_IN_JSON = 20


class Sighting(NamedTuple):
    time_ns: int
    name: str  # of what was seen, which a loose pattern leaves open


@dataclass
class Milestone:
    scope: Scope
    first_pattern: str
    second_pattern: str
    first: Sighting | None = None
    second: Sighting | None = None
    problem: str = ""  # why either was not found

    @property
    def time(self) -> TimeRange | None:
        if self.first is None or self.second is None:
            return None
        return TimeRange(self.first.time_ns, self.second.time_ns)

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {
            "from": self.first_pattern,
            "to": self.second_pattern,
            "from_match": self.first and self.first.name,
            "to_match": self.second and self.second.name,
        }
        if self.time is None:
            return result | {"start_us": None, "duration_us": None, "problem": self.problem}
        work = Work.during(self.scope, self.time)
        return result | self.scope.range_json(self.time) | work.to_json(_FUNCTIONS_IN_JSON)

    def findings(self) -> list[str]:
        if not (self.time and self.first and self.second):
            return [f"From '{self.first_pattern}' to '{self.second_pattern}': {self.problem}."]
        text = (
            f"From {self.first.name} (at {self.scope.moment(self.first.time_ns).text}) to "
            f"{self.second.name} takes {duration(self.time.duration_ns).text}."
        )
        work = Work.during(self.scope, self.time)
        if work.load is not None:
            text += f" That stretch was {work.describe_load()}."
        if work.busy_weight:
            text += f" The work: {work.describe_functions()}."
        return [text]

    def sections(self, rows: int) -> list[Section]:
        if self.time is None or not (work := Work.during(self.scope, self.time)).functions:
            return []
        title = f"From {self.first_pattern} to {self.second_pattern}"
        return [Section(title, [function_table(self.scope, work, rows)])]


def find_milestone(scope: Scope, first_pattern: str, second_pattern: str) -> Milestone:
    scope.require_wall_clock("milestones")
    milestone = Milestone(scope, first_pattern, second_pattern)
    first, second = (resolve(scope.profile, p) for p in (first_pattern, second_pattern))
    if not (first and second):
        milestone.problem = no_match(scope.profile, second_pattern if first else first_pattern)
        return milestone
    milestone.first = _first_sighting(scope, first, None)
    if milestone.first is None:
        milestone.problem = f"no active sample has '{first_pattern}' on its stack"
        return milestone
    # Two named moments may coincide, but one sample cannot be both ends.
    may_coincide = not (first.frames and second.frames) and first != second
    milestone.second = _first_sighting(scope, second, milestone.first.time_ns + (not may_coincide))
    if milestone.second is None:
        milestone.problem = (
            f"'{second_pattern}' is not seen after {milestone.first.name}, "
            f"which is first seen at {scope.moment(milestone.first.time_ns).text}"
        )
    return milestone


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
