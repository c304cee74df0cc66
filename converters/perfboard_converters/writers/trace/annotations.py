"""What a trace shows beside the stacks: names, spans, marks and counters."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from perfboard_converters.model import UNKNOWN, Counter, Mark, Profile, Span
from perfboard_converters.provenance import CounterEntry, Provenance, SpanTrackEntry
from perfboard_converters.writers.json_text import dumps

USER_TIMING = "blink.user_timing"
_LINUX_MAX_ID = 2**22  # made-up processes and threads are numbered above any real one


@dataclass(slots=True)
class _Lane:
    """A made-up thread. DevTools shows no other kind of track in a trace that is not Chrome's."""

    name: str
    thread: int
    end_thread: int
    asynchronous: bool
    spans: list[Span] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)


class Annotations:
    """Also lists the made-up threads and the counters in the provenance."""

    def __init__(self, profile: Profile, threads: Iterable[int], provenance: Provenance) -> None:
        self._profile = profile
        self._origin_ns = provenance.origin_ns
        self._board_pid = max([_LINUX_MAX_ID, *(max(t.pid, t.tid) for t in profile.threads)]) + 1
        self._lanes = dict(enumerate(_lanes(profile), self._board_pid + 1))
        self._charts = _charts(profile.counters)
        owners = (t for lane in self._lanes.values() for t in (lane.thread, lane.end_thread))
        self._threads = [t for t in dict.fromkeys([*threads, *owners]) if t != UNKNOWN]
        self._has_board = any(lane.thread == UNKNOWN for lane in self._lanes.values()) or any(
            pid is None for pid, _ in self._charts
        )
        provenance.board_pid = self._board_pid if self._has_board else None
        provenance.span_tracks = [
            SpanTrackEntry(
                tid, self._ids(lane.thread), self._ids(lane.end_thread), lane.asynchronous
            )
            for tid, lane in self._lanes.items()
        ]
        provenance.counters = [
            CounterEntry(name, series[0].group, series[0].unit)
            for (_, name), series in self._charts.items()
        ]

    def events(self) -> Iterator[bytes]:
        yield from map(dumps, self._names())
        for tid, lane in self._lanes.items():
            yield from map(dumps, self._lane_events(tid, lane))
        for (pid, name), series in self._charts.items():
            yield from map(dumps, self._counter_events(pid, name, series))

    def _ids(self, index: int) -> tuple[int, int] | None:
        thread = None if index == UNKNOWN else self._profile.threads[index]
        return (thread.pid, thread.tid) if thread else None

    def _time_us(self, time_ns: int) -> int:
        return (time_ns - self._origin_ns) // 1000

    def _names(self) -> Iterator[dict[str, Any]]:
        threads = [self._profile.threads[index] for index in self._threads]
        processes = {thread.pid: thread for thread in reversed(threads)}
        if self._has_board:
            yield _name("process_name", self._board_pid, self._board_pid, "Board")
        for pid, thread in sorted(processes.items()):
            yield _name("process_name", pid, thread.tid, thread.process_name or thread.name)
        for thread in threads:
            yield _name("thread_name", thread.pid, thread.tid, thread.name)

    def _lane_events(self, tid: int, lane: _Lane) -> Iterator[dict[str, Any]]:
        pid, _ = self._ids(lane.thread) or (self._board_pid, 0)
        yield _name("thread_name", pid, tid, lane.name)
        # DevTools never finishes loading user timing that has no `args`.
        place = {"cat": USER_TIMING, "pid": pid, "tid": tid}
        for span in lane.spans:
            start_us = self._time_us(span.start_ns)
            duration_us = self._time_us(span.start_ns + span.duration_ns) - start_us
            extent = {"ts": start_us, "dur": duration_us}
            yield {"name": span.name, "ph": "X", **place, **extent, "args": span.args or {}}
        for mark in lane.marks:
            # DevTools drops the newer spelling, `i`.
            moment = {"ph": "I", "s": "t", "ts": self._time_us(mark.time_ns)}
            yield {"name": mark.name, **place, **moment, "args": mark.args or {}}

    def _counter_events(
        self, pid: int | None, name: str, series: Sequence[Counter]
    ) -> Iterator[dict[str, Any]]:
        pid = self._board_pid if pid is None else pid
        head = {"name": name, "cat": "counter", "ph": "C", "pid": pid, "tid": pid}
        for row, time_ns in enumerate(series[0].time_ns):
            values = {c.name: c.value[row] for c in series if math.isfinite(c.value[row])}
            if values:
                yield {**head, "ts": self._time_us(time_ns), "args": values}


def _name(kind: str, pid: int, tid: int, name: str) -> dict[str, Any]:
    name = name or (f"Process {pid}" if kind == "process_name" else f"Thread {tid}")
    head = {"name": kind, "cat": "__metadata", "ph": "M", "pid": pid, "tid": tid, "ts": 0}
    return {**head, "args": {"name": name}}


def _lanes(profile: Profile) -> Iterator[_Lane]:
    def owner(thread: int) -> str:
        named = None if thread == UNKNOWN else profile.threads[thread]
        return f": {named.name or named.tid}" if named else ""

    groups: dict[tuple[int, int, str | None], list[Span]] = defaultdict(list)
    for span in sorted(profile.spans, key=lambda span: (span.start_ns, -span.duration_ns)):
        groups[span.thread, span.end_thread, span.name if span.asynchronous else None].append(span)
    for (thread, end_thread, name), spans in groups.items():
        nested, overlapping = ([], spans) if name is not None else _part_nested(spans)
        title = "Spans" + (owner(thread) if name is None else f": {name}")
        for members in filter(None, [nested, *_side_by_side(overlapping)]):
            yield _Lane(title, thread, end_thread, name is not None, members)
    marks: dict[int, list[Mark]] = defaultdict(list)
    for mark in sorted(profile.marks, key=lambda mark: mark.time_ns):
        marks[mark.thread].append(mark)
    for thread, own_marks in marks.items():
        yield _Lane("Marks" + owner(thread), thread, thread, False, marks=own_marks)


def _part_nested(spans: Iterable[Span]) -> tuple[list[Span], list[Span]]:
    """Those that nest, and those that Perfetto would drop because they only overlap."""
    nested, overlapping = [], []
    open_ends_ns: list[int] = []
    for span in spans:
        end_ns = span.start_ns + span.duration_ns
        while open_ends_ns and open_ends_ns[-1] <= span.start_ns:
            open_ends_ns.pop()
        if open_ends_ns and end_ns > open_ends_ns[-1]:
            overlapping.append(span)
        else:
            nested.append(span)
            open_ends_ns.append(end_ns)
    return nested, overlapping


def _side_by_side(spans: Iterable[Span]) -> list[list[Span]]:
    """As few lists as will hold the spans without any overlap."""
    lanes: list[list[Span]] = []
    free_from: list[tuple[int, int]] = []
    for span in spans:
        if free_from and free_from[0][0] <= span.start_ns:
            _, lane = heapq.heappop(free_from)
        else:
            lane = len(lanes)
            lanes.append([])
        lanes[lane].append(span)
        heapq.heappush(free_from, (span.start_ns + span.duration_ns, lane))
    return lanes


def _charts(counters: Iterable[Counter]) -> dict[tuple[int | None, str], list[Counter]]:
    """Series by process and event name. Only those sampled together may share their events."""
    charts: dict[tuple[int | None, str], list[Counter]] = {}
    for counter in counters:
        name = f"{counter.group} ({counter.unit})" if counter.unit else counter.group
        chart = charts.get((counter.pid, name))
        if chart and chart[0].time_ns != counter.time_ns:
            name = f"{name}: {counter.name}"
        if counter.time_ns:
            charts.setdefault((counter.pid, name), []).append(counter)
    return charts
