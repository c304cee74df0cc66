"""One event's samples, ready to be summed over any stretch of time."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import add
from typing import NamedTuple

from perfboard_analyzer.functions import CallTree, Fold, fold, fold_pairs
from perfboard_analyzer.results.base import Time
from perfboard_converters.model import TIME_UNIT, Profile, Samples
from perfboard_core.errors import InputError

_BLOCK = 512


class TimeRange(NamedTuple):
    """On the profile's own clock. The end is not included."""

    start_ns: int
    end_ns: int

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    def overlap_ns(self, other: TimeRange) -> int:
        return max(min(self.end_ns, other.end_ns) - max(self.start_ns, other.start_ns), 0)


class Scope:
    def __init__(
        self,
        profile: Profile,
        samples: Samples | None,
        *,
        origin_ns: int | None = None,
        sampled: bool = True,
        is_narrowed: bool = False,
        untraced: Sequence[TimeRange] | None = (),
    ) -> None:
        """Times are reported from `origin_ns`, the input's start whatever the filters.

        `sampled` is false where the weights were measured, as a trace's slices are.
        `untraced` is when a thread may have been at work unseen; None if that may be at any time.
        """
        self.sampled = sampled
        self.untraced = untraced
        self.is_narrowed = is_narrowed  # to a range of time
        self.profile = profile
        self.samples = Samples("", TIME_UNIT) if samples is None else samples
        self.origin_ns = profile.start_ns if origin_ns is None else origin_ns
        self.tree = CallTree(profile.stacks)
        self.unit = self.samples.unit
        # perf's samples are moments. Those of the JSON formats last for as long as they weigh.
        self.samples_last = self.unit == TIME_UNIT and profile.source_format in (
            "cpuprofile",
            "trace",
        )

    @property
    def extent(self) -> TimeRange:
        return TimeRange(self.profile.start_ns, self.profile.end_ns)

    @cached_property
    def whole(self) -> Fold:
        return fold(self.samples.stack, self.samples.weight)

    @cached_property
    def threads(self) -> set[int]:
        """Those that were ever sampled."""
        return set(self.samples.thread)

    @cached_property
    def active(self) -> Fold:
        return self.tree.active(self.whole)

    def during(self, time: TimeRange, threads: Container[int] | None = None) -> Fold:
        samples, rows = self.samples, self.rows(time)
        times, stacks, weights = samples.time_ns, samples.stack, samples.weight
        if threads is not None:
            rows = (row for row in rows if samples.thread[row] in threads)
        if not self.samples_last:
            return fold_pairs((stacks[row], weights[row]) for row in rows)
        start_ns, end_ns = time
        return fold_pairs(
            (stacks[row], min(times[row] + weights[row], end_ns) - max(times[row], start_ns))
            for row in rows
        )

    def rows(self, time: TimeRange) -> Iterator[int]:
        """The samples that lie in the range, or last into it."""
        times, weights = self.samples.time_ns, self.samples.weight
        first = bisect_left(times, time.start_ns)
        if self.samples_last and time.duration_ns:
            for block, reach_ns in zip(range(0, first, _BLOCK), self._reach_ns, strict=False):
                if reach_ns > time.start_ns:
                    earlier = range(block, min(block + _BLOCK, first))
                    yield from (row for row in earlier if times[row] + weights[row] > time.start_ns)
        yield from range(first, bisect_left(times, time.end_ns))

    @cached_property
    def _reach_ns(self) -> list[int]:
        """For each block of samples, the latest end of any."""
        ends = map(add, self.samples.time_ns, self.samples.weight)
        return [max(islice(ends, _BLOCK)) for _ in range(0, len(self.samples), _BLOCK)]

    def can_show_load(self, duration_ns: int) -> bool:
        """Counts of an event cannot, nor can a stretch that a busy thread's samples might miss."""
        if self.unit != TIME_UNIT or not self.profile.has_wall_clock:
            return False
        period_ns = 0 if self.samples_last else self.samples.period_ns or 0
        return duration_ns > 2 * period_ns and bool(self.samples.event or self.is_narrowed)

    def require_wall_clock(self, purpose: str) -> None:
        if not self.profile.has_wall_clock:
            raise InputError(
                f"{purpose} need a timeline, and this input has no times or lays its threads end "
                "to end: use the trace, the perf.data or one thread's .cpuprofile"
            )

    def since_start(self, time_ns: int) -> Time:
        return Time(time_ns - self.origin_ns)
