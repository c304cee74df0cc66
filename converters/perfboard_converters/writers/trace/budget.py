"""Keeping a trace small enough for the viewers."""

from collections import defaultdict

from perfboard_converters.timeline.folding import fold
from perfboard_converters.timeline.slicing import Timeline, Track
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.trace.slices import SliceFormat

_LEAST_SHARE = 10  # slices may take a tenth of the budget, whatever else the file must hold
_MAX_FOLDS = 40


def fit_budget(timeline: Timeline, text: SliceFormat, job: Job, other_bytes: int) -> int | None:
    """Fold the shortest slices until the rest fit, and return the duration below which it did."""
    room = max(job.max_trace_bytes - other_bytes, job.max_trace_bytes // _LEAST_SHARE)
    slice_count = sum(map(len, timeline.tracks))
    size = sum(text.size_bound(track) for track in timeline.tracks)
    shortest_us = 0
    for _ in range(_MAX_FOLDS):
        if size <= room:
            break
        shortest_us = max(_shortest_that_fits(timeline, text, room), 2 * shortest_us, 1)
        fold(timeline, shortest_us)
        size = sum(text.size_bound(track) for track in timeline.tracks)
    budget = f"{job.max_trace_bytes / 1e6:g} MB"
    if shortest_us:
        job.warnings.append(
            f"To keep the trace under {budget}, slices shorter than {shortest_us / 1000:g} ms "
            f"({slice_count - sum(map(len, timeline.tracks)):,} of {slice_count:,}) were folded "
            "into their callers, which now hold their time. For all the detail use the "
            ".cpuprofile, --to trace-samples, or a shorter range with --start and --end."
        )
    if size + other_bytes > job.max_trace_bytes:
        job.warnings.append(
            f"The trace may still be over {budget}, since names, spans and counters are never "
            "folded. Narrow it with --thread, --start or --end."
        )
    return shortest_us or None


def _shortest_that_fits(timeline: Timeline, text: SliceFormat, room: int) -> int:
    sizes: defaultdict[int, int] = defaultdict(int)  # by duration
    for track in timeline.tracks:
        _add_sizes(sizes, track, text)
    for duration_us in sorted(sizes, reverse=True):
        room -= sizes[duration_us]
        if room < 0:
            return duration_us + 1
    return 0


def _add_sizes(sizes: defaultdict[int, int], track: Track, text: SliceFormat) -> None:
    heads, rest = text.heads, text.row_bound(track)
    for stack, duration_us in zip(track.stack, track.duration_us, strict=True):
        sizes[duration_us] += len(heads[stack]) + rest
    for row in track.notes:
        sizes[track.duration_us[row]] += len(text.note(track, row))
