"""What a trace shows beside the stacks: names, spans, marks and counters."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from perfboard_converters.model import UNKNOWN, Counter, Profile
from perfboard_converters.provenance import CounterEntry, Provenance, SpanTrackEntry
from perfboard_converters.writers.json_text import dumps
from perfboard_converters.writers.trace.lanes import Lanes
from perfboard_converters.writers.trace.own_events import own_events, own_threads

USER_TIMING = "blink.user_timing"
_LINUX_MAX_ID = 2**22  # made-up processes and threads are numbered above any real one


class Annotations:
    """Also lists the made-up threads and the counters in the provenance."""

    def __init__(self, profile: Profile, threads: Iterable[int], provenance: Provenance) -> None:
        self._profile = profile
        self._origin_ns = provenance.origin_ns
        self._board_pid = max([_LINUX_MAX_ID, *(max(t.pid, t.tid) for t in profile.threads)]) + 1
        self._lanes = Lanes(profile, self._board_pid + 1)
        self.unused_id = self._board_pid + 1 + len(self._lanes.all)  # and so are all above it
        self._charts = _charts(profile.counters)
        owners = (t for lane in self._lanes.all for t in (lane.thread, lane.end_thread))
        self._is_copy = profile.source_format == "trace"
        threads = [*threads, *owners, *(own_threads(profile) if self._is_copy else ())]
        self._threads = [t for t in dict.fromkeys(threads) if t != UNKNOWN]
        self._has_board = any(lane.thread == UNKNOWN for lane in self._lanes.all) or any(
            pid is None for pid, _ in self._charts
        )
        provenance.board_pid = self._board_pid if self._has_board else None
        provenance.span_tracks = [
            SpanTrackEntry(
                lane.tid, self._ids(lane.thread), self._ids(lane.end_thread), lane.asynchronous
            )
            for lane in self._lanes.all
        ]
        provenance.counters = [
            CounterEntry(name, series[0].group, series[0].unit)
            for (_, name), series in self._charts.items()
        ]

    def events(self) -> Iterator[bytes]:
        yield from map(dumps, self._names())
        yield from map(dumps, self._lane_events())
        if self._is_copy:
            yield from map(dumps, own_events(self._profile, self._origin_ns))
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

    def _lane_events(self) -> Iterator[dict[str, Any]]:
        pids = {}
        for lane in self._lanes.all:
            pids[lane.thread], _ = self._ids(lane.thread) or (self._board_pid, 0)
            yield _name("thread_name", pids[lane.thread], lane.tid, lane.name)
        # DevTools never finishes loading user timing that has no `args`.
        for lane, span in self._lanes.spans():
            place = {"cat": USER_TIMING, "pid": pids[lane.thread], "tid": lane.tid}
            start_us = self._time_us(span.start_ns)
            duration_us = self._time_us(span.start_ns + span.duration_ns) - start_us
            extent = {"ts": start_us, "dur": duration_us}
            yield {"name": span.name, "ph": "X", **place, **extent, "args": span.args or {}}
        for lane, mark in self._lanes.marks():
            place = {"cat": USER_TIMING, "pid": pids[lane.thread], "tid": lane.tid}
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
