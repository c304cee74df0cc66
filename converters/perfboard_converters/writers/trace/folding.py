"""Making a timeline smaller by folding its shortest slices into their callers."""

from __future__ import annotations

from array import array

from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, FrameKind
from perfboard_converters.tables import gather
from perfboard_converters.writers.trace.slicing import Timeline, Track

FOLDED_FRAME = Frame("(short calls)", kind=FrameKind.PROGRAM)


def fold(timeline: Timeline, shortest_us: int) -> None:
    """Drop shorter slices. Their samples go to their callers, or else to `(short calls)`."""
    stacks = timeline.stacks = timeline.stacks.copy()  # it may be a profile's
    folded_stack = stacks.add_path([FOLDED_FRAME])
    timeline.folded_below_us = shortest_us
    for track in timeline.tracks:
        _fold_track(track, stacks.parent, shortest_us, folded_stack)


def _fold_track(track: Track, parent: array[int], shortest_us: int, folded_stack: int) -> None:
    stacks, starts, durations, cpu = track.stack, track.start_us, track.duration_us, track.cpu_us
    track.widen()
    counts, weights = track.samples, track.weight
    heir: dict[int, int] = {}  # by stack: the row that takes the samples of its latest slice
    kept = array("i")
    for row, (stack, duration_us) in enumerate(zip(stacks, durations, strict=True)):
        if duration_us >= shortest_us and stack != folded_stack:
            into = row
        elif parent[stack] != NO_STACK:
            into = heir[parent[stack]]
        elif (
            kept
            and stacks[into := kept[-1]] == folded_stack
            and starts[row] - starts[into] - durations[into] < shortest_us
        ):
            durations[into] = starts[row] + duration_us - starts[into]
            if cpu is not None:
                cpu[into] = UNKNOWN if UNKNOWN in (cpu[row], cpu[into]) else cpu[into] + cpu[row]
        else:
            stacks[into := row] = folded_stack
            track.notes.pop(row, None)
        heir[stack] = into
        if into == row:
            kept.append(row)
        elif counts[row]:
            counts[into] += counts[row]
            if weights is not None:
                weights[into] += weights[row]
    for column in track.columns():
        column[:] = gather(column, kept)
    if notes := track.notes:
        track.notes = {new: notes[old] for new, old in enumerate(kept) if old in notes}
