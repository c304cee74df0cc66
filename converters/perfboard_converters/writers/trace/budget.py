"""Keeping a trace small enough for the viewers."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

from perfboard_converters.model import Switches
from perfboard_converters.provenance import describe
from perfboard_converters.tables import take
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.trace.complete_events import SliceFormat
from perfboard_converters.writers.trace.cpu_lanes import CpuLanes
from perfboard_converters.writers.trace.folding import fold
from perfboard_converters.writers.trace.slicing import Timeline, Track, sampled_timeline
from perfboard_core.diagnostics import Action

WRITE_SAMPLES = Action("write the samples as they are", "--to trace-samples")
_SHORTEN = Action("choose a shorter range", "--start and --end")

_LEAST_SHARE = 10  # slices may take a tenth of the budget, whatever else the file must hold
_CPU_LANES_SHARE = 3  # the CPUs' lanes may take a third, and whatever the stacks leave
_WARNING_BYTES = 1000
_MAX_FOLDS = 100
_SLACK_BYTES = 3  # for each slice that stays: its numbers are longer than the average's

_TRIAL_STRETCHES = 8
_TRIAL_ROWS = 2000  # in each stretch
_TRIAL_FROM_SAMPLES = 200_000
_AIMED_SHARE = 0.95  # a trial is a few per cent out, and a second folding is slow


def foreseen_fold_us(job: Job, origin_ns: int) -> int:
    """From a trial on a few stretches: how much folding a large trace will need.

    Folding while the slices are made spares the memory and the time of all that would be dropped.
    """
    samples = job.samples
    if len(samples) < _TRIAL_FROM_SAMPLES:
        return 0
    step = len(samples) // _TRIAL_STRETCHES
    firsts = range((step - _TRIAL_ROWS) // 2, step * _TRIAL_STRETCHES, step)
    part = take(samples, [*chain.from_iterable(range(n, n + _TRIAL_ROWS) for n in firsts)])
    profile = dataclasses.replace(job.profile, switches=Switches())
    timeline = sampled_timeline(profile, part, origin_ns)
    text = SliceFormat(profile, timeline, describe(profile, part, "slices"))
    room = int(job.max_trace_bytes * _AIMED_SHARE * len(part) / len(samples))
    if sum(map(text.size_bound, timeline.tracks)) <= room:
        return 0
    return _shortest_that_fits(timeline, text, room)


def fit_cpu_lanes(
    lanes: CpuLanes, timeline: Timeline, text: SliceFormat, job: Job, other_bytes: int
) -> int:
    """Leave out their shortest slices until the rest fit, and warn of it. Returns their bytes."""
    sizes, name_bytes = lanes.sizes_by_duration(), sum(len(each) + 1 for each in lanes.names())
    if not sizes:
        return name_bytes
    room = job.max_trace_bytes - other_bytes - name_bytes - _WARNING_BYTES
    room = max(room - sum(map(text.size_bound, timeline.tracks)), room // _CPU_LANES_SHARE)
    lanes.least_us = _least_duration(sizes, room)
    if lanes.least_us:
        job.warn(
            "CPU lanes",
            f"to keep the trace under {job.max_trace_bytes / 1e6:g} MB, turns and interrupts "
            f"shorter than {lanes.least_us / 1000:g} ms were left out of the CPUs' lanes, so a "
            "gap there may not be idle time",
            _SHORTEN,
        )
    kept_bytes = sum(size for length_us, size in sizes.items() if length_us >= lanes.least_us)
    return name_bytes + kept_bytes + _WARNING_BYTES * bool(lanes.least_us)


def fit_budget(timeline: Timeline, text: SliceFormat, job: Job, other_bytes: int) -> None:
    """Fold the shortest slices until the rest fit, and warn of it."""
    room = max(job.max_trace_bytes - other_bytes, job.max_trace_bytes // _LEAST_SHARE)
    size = sum(map(text.size_bound, timeline.tracks))
    least_us = timeline.folded_below_us
    for _ in range(_MAX_FOLDS):
        if size <= room:
            break
        fold(timeline, max(_shortest_that_fits(timeline, text, room), least_us))
        least_us = timeline.folded_below_us * 5 // 4 + 1
        size = sum(map(text.size_bound, timeline.tracks))
    budget = f"{job.max_trace_bytes / 1e6:g} MB"
    if timeline.folded_below_us:
        job.warn(
            "folded slices",
            f"to keep the trace under {budget}, slices shorter than "
            f"{timeline.folded_below_us / 1000:g} ms were folded into their callers, which now "
            "hold their time",
            "for all the detail use the .cpuprofile",
            WRITE_SAMPLES,
            _SHORTEN,
        )
    if size + other_bytes > job.max_trace_bytes:
        job.warn(
            "trace size",
            f"the trace may still be over {budget}, since names, spans and counters are never "
            "folded",
            Action("keep fewer threads", "--thread"),
            _SHORTEN,
        )


def _shortest_that_fits(timeline: Timeline, text: SliceFormat, room: int) -> int:
    sizes: defaultdict[int, int] = defaultdict(int)  # by duration
    for track in timeline.tracks:
        _add_sizes(sizes, track, text)
    return _least_duration(sizes, room)


def _least_duration(sizes: Mapping[int, int], room: int) -> int:
    for duration_us in sorted(sizes, reverse=True):
        room -= sizes[duration_us]
        if room < 0:
            return duration_us + 1
    return 0


def _add_sizes(sizes: defaultdict[int, int], track: Track, text: SliceFormat) -> None:
    heads, rest = text.heads, text.row_bound(track) + _SLACK_BYTES
    for stack, duration_us in zip(track.stack, track.duration_us, strict=True):
        sizes[duration_us] += len(heads[stack]) + rest
    for row in track.notes:
        sizes[track.duration_us[row]] += len(text.note(track, row))
