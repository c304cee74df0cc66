"""Making a timeline smaller by folding its shortest slices into their callers."""

from __future__ import annotations

from array import array

from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, FrameKind
from perfboard_converters.tables import replace_frames
from perfboard_converters.timeline.slicing import Timeline, Track

FOLDED_FRAME = Frame("(short calls)", kind=FrameKind.PROGRAM)


def fold(timeline: Timeline, shortest_us: int) -> None:
    """Drop shorter slices. Their samples go to their callers, or else to `(short calls)`."""
    stacks = timeline.stacks
    if FOLDED_FRAME not in stacks.frames:
        stacks = timeline.stacks = replace_frames(stacks, stacks.frames)  # it may be a profile's
    folded_stack = stacks.add_path([FOLDED_FRAME])
    for track in timeline.tracks:
        _fold_track(track, stacks.parent, shortest_us, folded_stack)


def _fold_track(track: Track, parent: array[int], shortest_us: int, folded_stack: int) -> None:
    """Move the rows that stay to the front, in place."""
    stacks, starts, durations, cpu = track.stack, track.start_us, track.duration_us, track.cpu_us
    counts, weights, old_notes = track.samples, track.weight, track.notes
    columns, track.notes = track.columns(), {}
    heir: dict[int, int] = {}  # by stack: the row that takes the samples of its latest slice
    used = 0
    for row, (stack, start_us, duration_us, cpu_us, count, weight) in enumerate(track.rows()):
        caller = parent[stack]
        is_short = duration_us < shortest_us or stack == folded_stack
        if is_short and caller != NO_STACK:
            into = heir[caller]
        elif (
            is_short
            and used
            and stacks[into := used - 1] == folded_stack
            and start_us - starts[into] - durations[into] < shortest_us
        ):
            durations[into] = start_us + duration_us - starts[into]
            if cpu is not None:
                cpu[into] = UNKNOWN if UNKNOWN in (cpu_us, cpu[into]) else cpu[into] + cpu_us
        else:
            for column in columns:
                column[used] = column[row]
            if is_short:
                stacks[used] = folded_stack
            elif row in old_notes:
                track.notes[used] = old_notes[row]
            heir[stack] = used
            used += 1
            continue
        heir[stack] = into
        if count:
            counts[into] += count
            if weights is not None:
                weights[into] += weight
    for column in columns:
        del column[used:]
