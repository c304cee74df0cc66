"""Merging a thread's consecutive samples into nested slices."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from perfboard_converters.model import NO_STACK, Profile, Samples, StackTable
from perfboard_converters.options import Progress
from perfboard_converters.timeline.series import (
    Series,
    thread_series,
    uniform_weight,
    waits_by_thread,
)
from perfboard_converters.timeline.waiting import Wait
from perfboard_converters.writers.trace.pieces import OFF_CPU, Cutter, Piece

_GROWTH_ROWS = 1 << 12
_NARROW_SPAN_NS = 2**30 * 1000  # half of what 32 bits of microseconds hold, to leave slack


@dataclass(slots=True)
class Track:
    """One thread's slices: strictly nested, in order of their starts, each before its callees.

    A track never leaves the trace writer, which may hold millions of slices. So times start at 32
    bits and counts at 16: with 64 and 32, converting took a quarter more memory.
    """

    thread: int
    stack: array[int]
    start_us: array[int]  # from the timeline's origin
    duration_us: array[int]
    cpu_us: array[int] | None  # None, or UNKNOWN in a row, where it was not recorded
    samples: array[int]  # those taken in the slice itself, and in none of its callees
    weight: array[int] | None  # of those samples; None where every sample weighs the same
    notes: dict[int, Wait | dict[str, Any] | bytes] = field(default_factory=dict)  # by row

    def __len__(self) -> int:
        return len(self.stack)

    def columns(self) -> list[array[int]]:
        every = (self.stack, self.start_us, self.duration_us, self.cpu_us, self.samples)
        return [column for column in (*every, self.weight) if column is not None]

    def widen(self) -> None:
        """Make room for any sum of samples."""
        self.samples = array("I", self.samples)


@dataclass(slots=True)
class Timeline:
    stacks: StackTable  # the profile's, with the same indexes, and more
    origin_ns: int
    tracks: list[Track]
    folded_below_us: int = 0  # shorter slices have been folded into their callers


def sampled_timeline(
    profile: Profile,
    samples: Samples,
    origin_ns: int,
    *,
    fold_below_us: int = 0,
    progress: Progress | None = None,
) -> Timeline:
    """A track for each thread that was sampled, or whose waits have stacks or lie in spans."""
    waits = waits_by_thread(profile)
    stacks = profile.stacks.copy() if waits else profile.stacks  # waits add stacks
    cutter = Cutter(stacks, samples)
    weight = uniform_weight(samples)
    heaviest = max(samples.weight, default=0) if weight is None else weight
    last_ns = max(profile.end_ns, *samples.time_ns[-1:], 0) + heaviest
    time_code = "I" if last_ns - origin_ns + 1000 * len(samples) < _NARROW_SPAN_NS else "q"
    switched = set(profile.switches.thread)
    is_uniform = weight is not None
    timeline, done = Timeline(stacks, origin_ns, [], fold_below_us), 0
    for series in _shown_series(profile, samples, waits):
        thread = series.thread
        has_cpu_time = thread in switched and profile.threads[thread].tid > 0
        own_waits = waits.pop(thread, [])
        track = _narrow_track(thread, time_code, has_cpu_time, is_uniform)
        try:
            _merge(cutter.pieces(series, own_waits), iter(own_waits), track, timeline)
        except OverflowError:  # one slice holds seconds of samples, which is rare
            track = _narrow_track(thread, time_code, has_cpu_time, is_uniform)
            track.widen()
            _merge(cutter.pieces(series, own_waits), iter(own_waits), track, timeline)
        timeline.tracks.append(track)
        done += len(series.time_ns)
        del series  # or it would still be held while the next thread's is copied out
        if progress:
            progress("Merging samples", done, len(samples))
    return timeline


def _narrow_track(thread: int, time_code: str, has_cpu_time: bool, is_uniform: bool) -> Track:
    """An unsigned array stores a number faster. Only a CPU time can be UNKNOWN."""
    times = array(time_code), array(time_code), array(time_code.lower()) if has_cpu_time else None
    return Track(thread, array("I"), *times, array("H"), None if is_uniform else array("q"))


def _shown_series(
    profile: Profile, samples: Samples, waits: dict[int, list[Wait]]
) -> Iterator[Series]:
    yield from thread_series(samples)
    with_spans = {span.thread for span in profile.spans}
    for thread in list(waits):  # those that have had no track yet
        if thread in with_spans or any(wait.stack != NO_STACK for wait in waits[thread]):
            yield Series(thread, array("q"), array("i"), array("q"))


def _merge(
    pieces: Iterable[Piece], waits: Iterator[Wait], track: Track, timeline: Timeline
) -> None:
    """Open and close slices as the stack changes. This runs for every sample, so it is flat."""
    parent, origin_ns = timeline.stacks.parent, timeline.origin_ns
    shortest_us = timeline.folded_below_us
    stacks, starts, durations, cpu = track.stack, track.start_us, track.duration_us, track.cpu_us
    counts, weights, notes = track.samples, track.weight, track.notes
    open_rows = {NO_STACK: -1}
    top, row = NO_STACK, -1
    used = room = 0
    now_us, off_cpu_us, is_off_cpu = -1, 0, False
    for time_ns, stack, weight in pieces:
        if stack != top or weight == OFF_CPU:
            time_us = (time_ns - origin_ns) // 1000
            if time_us <= now_us:
                time_us = now_us + 1  # viewers drop a slice of no length
            if is_off_cpu:
                off_cpu_us += time_us - now_us
            now_us, is_off_cpu = time_us, weight == OFF_CPU
            shared, entered = (parent[stack], [stack]) if is_off_cpu else (stack, [])
            while shared not in open_rows:
                entered.append(shared)
                shared = parent[shared]
            while top != shared:
                row = open_rows.pop(top)
                top = parent[top]
                duration_us = time_us - starts[row]
                if duration_us < shortest_us and top != NO_STACK:
                    used = row  # its callees were shorter still, so it is the last row
                    if count := counts[row]:
                        counts[row] = 0
                        counts[open_rows[top]] += count
                        if weights is not None:
                            weights[open_rows[top]] += weights[row]
                            weights[row] = 0
                    elif notes:
                        notes.pop(row, None)
                    continue
                durations[row] = duration_us
                if cpu is not None:
                    cpu[row] = time_us - off_cpu_us - cpu[row]
            if used + len(entered) > room:
                room = _grow(track, len(entered))
            for top in reversed(entered):
                open_rows[top] = used
                stacks[used] = top
                starts[used] = time_us
                if cpu is not None:
                    cpu[used] = time_us - off_cpu_us
                used += 1
            row = open_rows[top]
            if is_off_cpu:
                notes[row] = next(waits)
        if weight >= 0:
            counts[row] += 1
            if weights is not None:
                weights[row] += weight
    for column in track.columns():
        del column[used:]


def _grow(track: Track, rows: int) -> int:
    rows += min(len(track), _GROWTH_ROWS)
    for column in track.columns():
        column.frombytes(bytes(column.itemsize * rows))
    return len(track)
