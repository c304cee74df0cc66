"""Synchronous events: `X`, and `B` with `E`.

These pairs are not spans, and do not use `OpenSpans`. The format has `B` and `E` push and pop a
thread's stack, so an `E` closes the innermost slice whatever its name, and slices always nest. The
end of a span looks for the begin of its own name instead, and may pass over others.
"""

from __future__ import annotations

import struct
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress, count
from operator import add
from typing import Any

from perfboard_converters import columns
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import UNFINISHED, UNKNOWN, SliceLabel
from perfboard_converters.readers.cpuprofile.times import to_ns
from perfboard_converters.readers.trace.details import DETAILED_NAMES, DetailReader
from perfboard_converters.readers.trace.event import Event, ThreadIndexes
from perfboard_core.diagnostics import skipped

_NAMELESS_END = -1
_MAX_TIED = 64  # `B`s of one moment to look past, which keeps pairing linear


class _Labels:
    def __init__(self, labels: list[SliceLabel]) -> None:
        self._labels = labels
        self._indexes: dict[str | None, dict[str | None, int]] = {}  # by category, then name
        self.detailed: set[int] = set()

    def index(self, event: Event) -> int:
        by_name = self._indexes.setdefault(event.cat, {})
        if event.name not in by_name:
            by_name[event.name] = len(self._labels)
            if event.name in DETAILED_NAMES:
                self.detailed.add(len(self._labels))
            self._labels.append(SliceLabel(event.name or "(unnamed)", event.cat or ""))
        return by_name[event.name]

    def indexes(self, events: list[Event]) -> list[int]:
        known = self._indexes
        try:
            return [known[e.cat][e.name] for e in events]
        except KeyError:
            return list(map(self.index, events))


@dataclass(slots=True)
class _Edges:
    """One thread's `B` and `E` events, which can be paired only once all are known."""

    time_ns: array[int] = field(default_factory=lambda: array("q"))
    label: array[int] = field(default_factory=lambda: array("i"))  # negative for an `E`
    cpu_clock_ns: array[int] = field(default_factory=lambda: array("q"))
    detail: array[int] = field(default_factory=lambda: array("i"))


class SliceReader:
    def __init__(self, builder: ProfileBuilder, threads: ThreadIndexes) -> None:
        self._builder = builder
        self._slices = builder.slices
        self._threads = threads
        self._labels = _Labels(builder.slices.labels)
        self._details = DetailReader()
        self._edges: dict[int, _Edges] = defaultdict(_Edges)
        self._edge_details: list[dict[str, Any]] = [{}]
        self._end_labels: dict[str | None, int] = {None: _NAMELESS_END, "": _NAMELESS_END}
        self._misnamed_count = 0
        self._unfinished_count = 0
        self._stray_count = 0

    def add_complete(self, events: list[Any]) -> tuple[int, int]:
        """Add `X` events that have a `ts`, and return the earliest start and the latest end."""
        slices, threads, detailed = self._slices, self._threads, self._labels.detailed
        first_row = len(slices)
        durations_ns = [-1 if e.dur is None else e.dur * 1000 for e in events]
        if min(durations_ns) < 0:
            self._note_unfinished(events, first_row)
            durations_ns = [e.dur * 1000 for e in events]
        labels = self._labels.indexes(events)
        columns.extend(slices.label, labels)
        columns.extend(slices.thread, threads.of_each(events))
        starts_ns = _extend_ns(slices.start_ns, [e.ts * 1000 for e in events])
        durations_ns = _extend_ns(slices.duration_ns, durations_ns)
        _extend_ns(slices.cpu_ns, [UNKNOWN if e.tdur is None else e.tdur * 1000 for e in events])
        for at in compress(count(), map(detailed.__contains__, labels)):
            slices.details.setdefault(first_row + at, self._details.read(events[at]))
        return min(starts_ns), max(map(add, starts_ns, durations_ns))

    def _note_unfinished(self, events: list[Event], first_row: int) -> None:
        for row, event in enumerate(events, first_row):
            if event.dur is None or event.dur < 0:
                event.dur, event.tdur = 0, None
                self._slices.details[row] = {UNFINISHED: True}
                self._unfinished_count += 1

    def add_edge(self, event: Any) -> None:
        edges = self._edges[self._threads[event.pid, event.tid]]
        edges.time_ns.append(to_ns(event.ts))
        if event.ph == "E":
            edges.label.append(self._end_labels.setdefault(event.name, -len(self._end_labels)))
        else:
            edges.label.append(self._labels.index(event))
        edges.cpu_clock_ns.append(UNKNOWN if event.tts is None else to_ns(event.tts))
        details = self._details.read(event) if event.name in DETAILED_NAMES else None
        edges.detail.append(len(self._edge_details) if details else 0)
        if details:
            self._edge_details.append(details)

    def finish(self) -> None:
        unclosed = []
        while self._edges:
            thread, edges = self._edges.popitem()
            unclosed += [(row, edges.time_ns[-1]) for row in self._pair(thread, edges)]
        if unclosed:
            self._close(unclosed)
        self._warn_of_unpaired(self._unfinished_count + len(unclosed))

    def _warn_of_unpaired(self, unfinished_count: int) -> None:
        warn = self._builder.warn
        if unfinished_count:
            message = (
                f"events that never end in the trace: {unfinished_count:,}. Their full length is "
                "unknown, so they are left out of lists and counts by duration"
            )
            warn(skipped(message, "record until they end", subject="unfinished slices"))
        if self._stray_count:
            message = f"`E` events with no `B` were skipped: {self._stray_count:,}"
            warn(skipped(message, "start recording before they begin", subject="stray ends"))
        if self._misnamed_count:
            message = (
                f"`E` events that closed a `B` of another name: {self._misnamed_count:,}. "
                "Those slices' lengths may be wrong"
            )
            warn(skipped(message, "check that `B` and `E` nest", subject="misnamed ends"))

    def _pair(self, thread: int, edges: _Edges) -> list[int]:
        """Add a slice for each `B`, and return the rows of those that no `E` closes."""
        all_columns = edges.time_ns, edges.label, edges.cpu_clock_ns, edges.detail
        columns.sort_by_time(*all_columns)
        slices = self._slices
        opened: list[tuple[int, int]] = []
        for time_ns, label, cpu_clock_ns, detail in zip(*all_columns, strict=True):
            if label >= 0:
                row = len(slices.label)
                opened.append((row, cpu_clock_ns))
                slices.label.append(label)
                slices.thread.append(thread)
                slices.start_ns.append(time_ns)
                slices.duration_ns.append(0)
                slices.cpu_ns.append(UNKNOWN)
            elif opened:
                row, cpu_start_ns = opened.pop(self._closed_by(label, time_ns, opened))
                slices.duration_ns[row] = time_ns - slices.start_ns[row]
                if 0 <= cpu_start_ns <= cpu_clock_ns:
                    slices.cpu_ns[row] = cpu_clock_ns - cpu_start_ns
            else:
                self._stray_count += 1
                continue
            if detail:
                self._add_details(row, self._edge_details[detail])
        return [row for row, _ in opened]

    def _closed_by(self, end_label: int, time_ns: int, opened: list[tuple[int, int]]) -> int:
        """Where the slice that an `E` closes is among the open ones: as a rule, last.

        Out of order, an `E` may follow the `B`s of the same moment; then only its name tells.
        """
        if end_label == _NAMELESS_END:
            return -1
        slices = self._slices
        for at in range(len(opened) - 1, -1, -1)[:_MAX_TIED]:
            row = opened[at][0]
            if self._end_labels.get(slices.labels[slices.label[row]].name) == end_label:
                return at
            if slices.start_ns[row] < time_ns:
                break
        self._misnamed_count += 1
        return -1

    def _close(self, unclosed: list[tuple[int, int]]) -> None:
        """End each slice where its thread was last seen."""
        slices = self._slices
        last_seen_ns = {slices.thread[row]: time_ns for row, time_ns in unclosed}
        for thread, start_ns, duration_ns in zip(
            slices.thread, slices.start_ns, slices.duration_ns, strict=True
        ):
            if thread in last_seen_ns and start_ns + duration_ns > last_seen_ns[thread]:
                last_seen_ns[thread] = start_ns + duration_ns
        for row, _ in unclosed:
            slices.duration_ns[row] = last_seen_ns[slices.thread[row]] - slices.start_ns[row]
            self._add_details(row, {UNFINISHED: True})

    def _add_details(self, row: int, more: dict[str, Any]) -> None:
        known = self._slices.details.get(row)
        self._slices.details[row] = {**known, **more} if known else more


def _extend_ns(column: array[int], values_ns: list[Any]) -> list[int]:
    try:
        columns.extend(column, values_ns)
    except struct.error:  # the trace has fractions of a microsecond
        return _extend_ns(column, list(map(round, values_ns)))
    return values_ns
