"""Activity regions: the stretches of the timeline in which given functions or spans appear."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from perfboard_analyzer import names
from perfboard_analyzer.patterns import Match, no_match, resolve, some
from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import count, duration, plural
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.work import Work
from perfboard_core.errors import InputError

DEFAULT_BUCKET_NS = 500_000_000
_LONGEST_GAP = 2  # buckets
_FIRST_STACKS = 3
_FUNCTIONS_IN_JSON = 10


def find_regions(scope: Scope, matches: Sequence[Match], bucket_ns: int) -> list[TimeRange]:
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


@dataclass
class Region:
    number: int
    time: TimeRange
    work: Work
    first_stacks: list[int]


class Regions:
    def __init__(self, scope: Scope, patterns: Sequence[str], bucket_ns: int) -> None:
        self.scope = scope
        self.patterns = patterns
        self.bucket_ns = bucket_ns
        self.matches = [resolve(scope.profile, pattern) for pattern in patterns]
        self.ranges = find_regions(scope, self.matches, bucket_ns)

    def region(self, index: int) -> Region:
        time = self.ranges[index]
        return Region(index + 1, time, Work.during(self.scope, time), self._first_stacks(time))

    def _first_stacks(self, time: TimeRange) -> list[int]:
        stacks: list[int] = []
        for row in self.scope.rows(time):
            stack = self.scope.samples.stack[row]
            if stack not in stacks and not self.scope.tree.inactive_kind[stack]:
                stacks.append(stack)
                if len(stacks) == _FIRST_STACKS:
                    break
        return stacks

    def to_json(self) -> dict[str, Any]:
        profile = self.scope.profile
        return {
            "patterns": {match.pattern: match.names(profile) for match in self.matches},
            "regions": [
                self.scope.range_json(region.time)
                | region.work.to_json(_FUNCTIONS_IN_JSON)
                | {"first_stacks": [names.stack_json(profile, s) for s in region.first_stacks]}
                for region in map(self.region, range(len(self.ranges)))
            ],
        }

    def findings(self) -> list[str]:
        findings = [
            f"Regions: {no_match(self.scope.profile, match.pattern)}."
            for match in self.matches
            if not match
        ]
        wanted = " or ".join(f"'{match.pattern}'" for match in self.matches if match)
        if self.ranges:
            longest = max(self.ranges, key=lambda time: time.duration_ns)
            total = duration(sum(time.duration_ns for time in self.ranges)).text
            extent = (
                f"{total} in all; the longest is {duration(longest.duration_ns).text}"
                if len(self.ranges) > 1
                else total
            )
            findings.append(
                f"{wanted} is seen in {plural(len(self.ranges), 'region')}: {extent}, "
                f"from {self.scope.moment(longest.start_ns).text}."
            )
        elif wanted:
            findings.append(f"Regions: none of the selected samples has {wanted} on its stack.")
        return findings

    def sections(self, rows: int) -> list[Section]:
        if not self.ranges:
            return []
        longest = sorted(range(len(self.ranges)), key=lambda i: -self.ranges[i].duration_ns)
        regions = [self.region(index) for index in sorted(longest[:rows])]
        matched = sorted({name for m in self.matches for name in m.names(self.scope.profile)})
        note = f"Matched {some(matched)}."
        if any(match.frames or match.marks for match in self.matches):
            note += f" Bounds are whole buckets of {duration(self.bucket_ns).text} (--bucket)."
        table = top_table(
            ["#", "Start", "Length", "Work", "Top functions"], regions, rows, self._row
        )
        table.omitted_rows = len(self.ranges) - len(regions)
        if table.omitted_rows:
            note += " These are the longest."
        section = Section("Regions", [note, table])
        firsts = [(region, stack) for region in regions for stack in region.first_stacks]
        if firsts:
            path = self.scope.profile.stacks.path
            section.blocks.append(
                top_table(
                    ["#", "First active stacks"],
                    firsts,
                    rows,
                    lambda first: [count(first[0].number), names.call_chain(path(first[1]))],
                )
            )
        return [section]

    def _row(self, region: Region) -> list[Cell]:
        return [
            count(region.number),
            self.scope.moment(region.time.start_ns),
            duration(region.time.duration_ns),
            self.scope.amount(region.work.busy_weight),
            region.work.describe_functions(),
        ]
