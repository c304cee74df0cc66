"""The timeline of a trace's own slices, which come in any order and may overlap."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, Profile, Slices, StackTable
from perfboard_converters.tables import rows_by_thread
from perfboard_converters.trace_model import nests
from perfboard_converters.writers.trace.slicing import Timeline, Track

_NO_DETAILS: dict[str, Any] = {}


def traced_timeline(profile: Profile, origin_ns: int) -> tuple[Timeline, int]:
    """The slices, each with its category as its frame's library, and how many had to be cut."""
    slices = profile.slices
    timeline = Timeline(StackTable(), origin_ns, [])
    frames = [timeline.stacks.add_frame(Frame(*label)) for label in slices.labels]
    cut_count = 0
    for thread, rows in rows_by_thread(slices.thread).items():
        times = array("q"), array("q"), array("q")
        track = Track(thread, array("i"), *times, array("i", [0]) * len(rows), None)
        ordered = sorted(rows, key=lambda row: (slices.start_ns[row], -slices.duration_ns[row]))
        cut_count += _nest(slices, ordered, frames, track, timeline)
        timeline.tracks.append(track)
    return timeline, cut_count


def _nest(
    slices: Slices, rows: Sequence[int], frames: Sequence[int], track: Track, timeline: Timeline
) -> int:
    assert track.cpu_us is not None
    callers: list[tuple[int, int]] = []  # ends and stacks
    cut_count = 0
    for row in rows:
        start_ns = slices.start_ns[row] - timeline.origin_ns
        end_ns = start_ns + slices.duration_ns[row]
        while callers and not nests(start_ns, end_ns, callers[-1][0]):
            start_ns = max(start_ns, callers.pop()[0])
        limit_ns, caller = callers[-1] if callers else (end_ns, NO_STACK)
        is_cut = end_ns // 1000 > limit_ns // 1000
        cut_count += is_cut
        end_ns = min(end_ns, limit_ns)
        stack = timeline.stacks.add_stack(caller, frames[slices.label[row]])
        callers.append((end_ns, stack))
        label = slices.label[row]
        if label in slices.own_labels and slices.args and slices.args[row]:
            track.notes[len(track)] = slices.args_table[slices.args[row]]
        elif row in slices.details or label not in slices.own_labels:
            track.notes[len(track)] = slices.details.get(row, _NO_DETAILS)
        cpu_ns = slices.cpu_ns[row]
        track.stack.append(stack)
        track.start_us.append(start_ns // 1000)
        track.duration_us.append(end_ns // 1000 - start_ns // 1000)
        cpu_us = min(cpu_ns // 1000, track.duration_us[-1])  # Chrome's two clocks can disagree
        track.cpu_us.append(UNKNOWN if is_cut or cpu_ns < 0 else cpu_us)
    return cut_count
