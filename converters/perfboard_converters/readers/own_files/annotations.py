"""Giving spans, marks and counters back to the real threads, and dropping the made-up ones."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import UNKNOWN, Samples, Slices
from perfboard_converters.provenance import Provenance
from perfboard_converters.trace_model import LooseSlice


def restore_annotations(builder: ProfileBuilder, provenance: Provenance) -> None:
    lanes = {entry.tid: entry for entry in provenance.span_tracks}
    lane_of = {i: lanes[t.tid] for i, t in enumerate(builder.threads) if t.tid in lanes}
    renumbered = _drop_threads(builder, set(lane_of))

    def real(ids: tuple[int, int] | None) -> int:
        return UNKNOWN if ids is None else builder.add_thread(*ids)

    for row, span in enumerate(builder.spans):
        if lane := lane_of.get(span.thread):
            ids = lane.thread or (UNKNOWN, UNKNOWN)
            begin, end = real(ids), real(lane.end_thread or ids)
            span = span._replace(asynchronous=lane.asynchronous)
        else:
            begin, end = renumbered[span.thread], renumbered[span.end_thread]
        builder.spans[row] = span._replace(thread=begin, end_thread=end)
    for row, mark in enumerate(builder.marks):
        lane = lane_of.get(mark.thread)
        thread = real(lane.thread) if lane else renumbered[mark.thread]
        builder.marks[row] = mark._replace(thread=thread)

    def moved(slices: Sequence[LooseSlice]) -> list[LooseSlice]:
        return [each._replace(thread=renumbered[each.thread]) for each in slices]

    trace = builder.trace
    builder.trace = replace(trace, unended=moved(trace.unended), summaries=moved(trace.summaries))

    charts = {entry.name: entry for entry in provenance.counters}
    for counter in builder.counters:
        if chart := charts.get(counter.group):
            counter.group, counter.unit = chart.group, chart.unit
        if counter.pid == provenance.board_pid:
            counter.pid = None


def _drop_threads(builder: ProfileBuilder, dropped: set[int]) -> dict[int, int]:
    """Remove those of the threads that hold no slices or samples; return the new indexes."""
    tables: list[Slices | Samples] = [builder.slices, *builder.samples.values()]
    if dropped:
        dropped = dropped.difference(*(table.thread for table in tables))
    kept = [index for index in range(len(builder.threads)) if index not in dropped]
    renumbered = {old: new for new, old in enumerate(kept)}
    if dropped:
        builder.replace_threads([builder.threads[index] for index in kept])
        for table in tables:
            table.thread = array("i", map(renumbered.__getitem__, table.thread))
    return defaultdict(lambda: UNKNOWN, renumbered)
