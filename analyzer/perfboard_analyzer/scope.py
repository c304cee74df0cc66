"""One event's samples, ready to be summed over any stretch of time."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, compress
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
        self._known_reaches_ns: list[int] = []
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
        samples, (start_ns, end_ns) = self.samples, time
        times, stacks, weights = samples.time_ns, samples.stack, samples.weight

        def cut(rows: Iterable[int]) -> Iterator[tuple[int, int]]:
            for row in rows:
                if threads is None or samples.thread[row] in threads:
                    from_ns = times[row]
                    yield stacks[row], min(from_ns + weights[row], end_ns) - max(from_ns, start_ns)

        first, after = bisect_left(times, start_ns), bisect_left(times, end_ns)
        uncut = self._first_to_outlast(first, after, end_ns) if self.samples_last else after
        # Views, since a copy of a long range would take as much memory as the samples.
        stacks_in, weights_in, threads_in = (
            memoryview(column)[first:uncut] for column in (stacks, weights, samples.thread)
        )
        within: Iterable[tuple[int, int]] = zip(stacks_in, weights_in, strict=True)
        if threads is not None:
            within = compress(within, map(threads.__contains__, threads_in))
        return fold_pairs(chain(cut(self._lasting_into(time)), within, cut(range(uncut, after))))

    def _first_to_outlast(self, first: int, after: int, end_ns: int) -> int:
        """The rows from `first` up to this one all end in time."""
        reaches_ns = self._reaches_ns(after)
        for block in range(first // _BLOCK, -(-after // _BLOCK)):
            if reaches_ns[block] > end_ns:
                return max(block * _BLOCK, first)
        return after

    def rows(self, time: TimeRange) -> Iterator[int]:
        """The samples that lie in the range, or last into it."""
        yield from self._lasting_into(time)
        yield from range(*(bisect_left(self.samples.time_ns, each_ns) for each_ns in time))

    def _lasting_into(self, time: TimeRange) -> Iterator[int]:
        times, weights = self.samples.time_ns, self.samples.weight
        first = bisect_left(times, time.start_ns)
        if self.samples_last and time.duration_ns:
            for block, reach_ns in zip(
                range(0, first, _BLOCK), self._reaches_ns(first), strict=False
            ):
                if reach_ns > time.start_ns:
                    earlier = range(block, min(block + _BLOCK, first))
                    yield from (row for row in earlier if times[row] + weights[row] > time.start_ns)

    def _reaches_ns(self, rows: int) -> list[int]:
        """For each block of samples, at least as far as these rows, the latest end of any."""
        times, weights, known = self.samples.time_ns, self.samples.weight, self._known_reaches_ns
        for first in range(len(known) * _BLOCK, rows, _BLOCK):
            block = slice(first, first + _BLOCK)
            known.append(max(map(add, times[block], weights[block])))
        return known

    def not_sampled_ns(self, time: TimeRange) -> int:
        """Summed over the threads. There may be a gap for each sample, and as many ranges."""
        return self._gaps_until_ns(time.end_ns) - self._gaps_until_ns(time.start_ns)

    def _gaps_until_ns(self, time_ns: int) -> int:
        def since_ns(edges_ns: list[int], sums_ns: list[int]) -> int:
            passed = bisect_left(edges_ns, time_ns)
            return passed * time_ns - sums_ns[passed]

        starts, ends = self._gap_edges
        return since_ns(*starts) - since_ns(*ends)

    @cached_property
    def _gap_edges(self) -> list[tuple[list[int], list[int]]]:
        """The gaps' starts in order, with their running sums; and the same of their ends."""
        gaps = self.profile.gaps
        edges_ns = sorted(gap.start_ns for gap in gaps), sorted(gap.end_ns for gap in gaps)
        return [(each, list(accumulate(each, initial=0))) for each in edges_ns]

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
