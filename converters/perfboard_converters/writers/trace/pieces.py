"""Cutting a thread's time into pieces, each with one stack: what is true of every moment."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from perfboard_converters.model import (
    NO_STACK,
    OFF_CPU_FRAME,
    PROGRAM_FRAME,
    TIME_UNIT,
    Samples,
    StackTable,
    SwitchKind,
)
from perfboard_converters.timeline.series import Series, sampling_period_ns
from perfboard_converters.timeline.waiting import Wait

GAP_PERIODS = 3  # a sample says nothing of what the thread did this much later
NO_SAMPLE = -1
OFF_CPU = -2

Piece = tuple[int, int, int]
"""A start, a stack, and a sample's weight or NO_SAMPLE or OFF_CPU. It lasts until the next."""


class Cutter:
    """Adds the stacks of `(off-cpu)` and `(program)` pieces to the table that it is given."""

    def __init__(self, stacks: StackTable, samples: Samples) -> None:
        self._stacks = stacks
        self._period_ns = sampling_period_ns(samples)
        self._is_time = samples.unit == TIME_UNIT

    def pieces(self, series: Series, waits: Sequence[Wait]) -> Iterator[Piece]:
        """There is one OFF_CPU piece for each wait, and the last piece has no stack."""
        return chain.from_iterable(self._groups(series, waits))

    def _groups(self, series: Series, waits: Sequence[Wait]) -> Iterator[Iterable[Piece]]:
        times = series.time_ns
        first, since_ns = 0, None
        for wait in waits:
            start_ns, end_ns = _unsampled_part(wait, times, first)
            after = bisect_right(times, start_ns, first)
            yield from self._on_cpu(series, first, after, since_ns, start_ns)
            yield [(start_ns, self._off_cpu_stack(series, after, wait), OFF_CPU)]
            first, since_ns = after, end_ns
        yield from self._on_cpu(series, first, len(times), since_ns, None)
        if first < len(times):
            yield [(times[-1] + self._length_ns(series, -1), NO_STACK, NO_SAMPLE)]
        elif since_ns is not None:
            yield [(since_ns, NO_STACK, NO_SAMPLE)]

    def _on_cpu(
        self, series: Series, first: int, after: int, since_ns: int | None, until_ns: int | None
    ) -> Iterator[Iterable[Piece]]:
        """The samples between two waits, which reach out to those waits if they are near."""
        times, stacks = series.time_ns, series.stack
        reach_ns = GAP_PERIODS * self._period_ns
        if first == after:
            if since_ns is not None and until_ns is not None:
                yield [(since_ns, self._unsampled_stack(series, first), NO_SAMPLE)]
            return
        if since_ns is not None and times[first] - since_ns <= reach_ns:
            yield [(since_ns, stacks[first], NO_SAMPLE)]
        elif since_ns is not None:
            yield [(since_ns, self._unsampled_stack(series, first), NO_SAMPLE)]
        is_running = since_ns is not None or until_ns is not None
        ends = chain(memoryview(times)[first + 1 : after], [] if until_ns is None else [until_ns])
        steps = zip(range(first, after), memoryview(times)[first:after], ends, strict=False)
        for row in [row for row, start, end in steps if end - start > reach_ns]:
            end_ns = times[row] + self._length_ns(series, row)
            next_ns = times[row + 1] if row + 1 < after else until_ns
            if next_ns is not None and next_ns - end_ns > self._period_ns:
                yield _sampled(series, first, row + 1)
                stack = self._unsampled_stack(series, row + 1) if is_running else NO_STACK
                yield [(end_ns, stack, NO_SAMPLE)]
                first = row + 1
        yield _sampled(series, first, after)

    def _length_ns(self, series: Series, row: int) -> int:
        return series.weight[row] if self._is_time else self._period_ns

    def _off_cpu_stack(self, series: Series, after: int, wait: Wait) -> int:
        stack = wait.stack
        if stack == NO_STACK:
            # A preempted thread goes on where it was. One that blocked had left its function.
            stack = self._shared_callers(series, after, wait.kind == SwitchKind.PREEMPTED)
        return self._stacks.add_path([OFF_CPU_FRAME], stack)

    def _unsampled_stack(self, series: Series, after: int) -> int:
        return self._stacks.add_path([PROGRAM_FRAME], self._shared_callers(series, after, False))

    def _shared_callers(self, series: Series, after: int, with_leaves: bool) -> int:
        """The deepest stack that this sample and the one before it have in common."""
        if not 0 < after < len(series.stack):
            return NO_STACK
        parent = self._stacks.parent
        one, other = series.stack[after - 1], series.stack[after]
        if not with_leaves:
            one, other = parent[one], parent[other]
        while one != other:  # a parent's index is below its child's
            one, other = (parent[one], other) if one > other else (one, parent[other])
        return one


def _sampled(series: Series, first: int, after: int) -> Iterable[Piece]:
    times, stacks, weights = (memoryview(column)[first:after] for column in series[1:])
    return zip(times, stacks, weights, strict=True)


def _unsampled_part(wait: Wait, times: Sequence[int], first: int) -> tuple[int, int]:
    """A sample proves that the thread ran: it can race with a switch, or a switch was lost."""
    inside = bisect_right(times, wait.start_ns, first)
    after = bisect_left(times, wait.end_ns, inside)
    if inside == after:
        return wait.start_ns, wait.end_ns
    edges = [wait.start_ns, *times[inside:after], wait.end_ns]
    return max(pairwise(edges), key=lambda gap: gap[1] - gap[0])
