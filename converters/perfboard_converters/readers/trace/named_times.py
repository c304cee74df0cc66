"""The spans and marks that a program named: user timing, timers, and async and instant events."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from perfboard_converters import json_values
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Mark, Span
from perfboard_converters.readers.cpuprofile.times import to_ns
from perfboard_converters.readers.trace.event import (
    UNNAMED,
    Event,
    ThreadIndexes,
    args_text,
    second_id_of,
)
from perfboard_converters.trace_model import LooseSlice
from perfboard_core.diagnostics import skipped
from perfboard_core.markers import OpenSpans

MARK_PHASES = frozenset("RIin")
ASYNC_PHASES = frozenset("beSF")


class _Edge(NamedTuple):
    time_ns: int
    is_begin: bool
    name: str
    thread: int
    args: dict[str, Any] | None


class _Track(NamedTuple):
    category: str | None
    is_asynchronous: bool
    scope: object


class NamedTimeReader:
    def __init__(self, builder: ProfileBuilder, threads: ThreadIndexes) -> None:
        self._builder = builder
        self._threads = threads
        self._edges: dict[_Track, list[_Edge]] = defaultdict(list)
        self._unended: list[LooseSlice] = []
        self._unpaired_count = 0
        self._lost_args_count = 0

    def add(self, event: Event, time_us: float, category: str | None) -> None:
        """The category is None for user timing."""
        name, time_ns, args = event.name or "", to_ns(time_us), self._args(event)
        thread = self._threads[event.pid, event.tid]
        if event.ph == "X" and (event.dur is None or event.dur < 0):
            self._unpaired_count += 1
        elif event.ph == "X":
            duration_ns = to_ns(event.dur or 0)
            self._builder.spans.append(
                Span(name or UNNAMED, time_ns, duration_ns, thread, thread, False, args, category)
            )
        elif event.ph in MARK_PHASES:
            self._builder.marks.append(Mark(name or UNNAMED, time_ns, thread, args, category))
        elif event.ph in ASYNC_PHASES or event.ph in ("B", "E"):
            is_asynchronous = event.ph in ASYNC_PHASES
            track = _Track(category, is_asynchronous, _scope(event) if is_asynchronous else thread)
            self._edges[track].append(_Edge(time_ns, event.ph in "bSB", name, thread, args))

    def _args(self, event: Event) -> dict[str, Any] | None:
        try:
            return json_values.decode_args(args_text(event))
        except ValueError:
            self._lost_args_count += 1
            return None

    def finish(self, is_wanted: Callable[[str], bool]) -> None:
        """Whose a category is may be known only now, once the whole trace has been seen."""
        builder = self._builder
        for track, edges in self._edges.items():
            if track.category is None or is_wanted(track.category):
                self._pair(track, edges)
        builder.marks = [m for m in builder.marks if m.category is None or is_wanted(m.category)]
        builder.spans.sort(key=lambda span: (span.start_ns, -span.duration_ns, span.name))
        builder.marks.sort(key=lambda mark: mark.time_ns)
        if self._unended:
            unended = sorted([*builder.trace.unended, *self._unended])
            builder.trace = replace(builder.trace, unended=unended)
            message = (
                f"async events that never end in the trace: {len(self._unended):,}. "
                "Their length is unknown, so they are listed apart"
            )
            builder.warn(skipped(message, "record until they end", subject="unfinished events"))
        if self._unpaired_count:
            message = f"measures with no start or no end were skipped: {self._unpaired_count:,}"
            remedy = "record from before they start until after they end"
            builder.warn(skipped(message, remedy, subject="unpaired measures"))
        if self._lost_args_count:
            message = f"`args` {json_values.LIMITS} were left out: {self._lost_args_count:,}"
            builder.warn(skipped(message, "write smaller ones", subject="large args"))

    def _pair(self, track: _Track, edges: list[_Edge]) -> None:
        """At one moment ends come first, since a page uses an id again as soon as it is free."""
        open_spans: OpenSpans[_Edge] = OpenSpans()
        open_counts: dict[str, int] = {}  # by name, the latest to begin last
        unended: dict[int, _Edge] = {}  # by identity, since two may be equal
        early_ends: dict[tuple[str, int], list[_Edge]] = defaultdict(list)
        for edge in sorted(edges, key=lambda edge: (edge.time_ns, edge.is_begin)):
            # Two pages may use one id, so an end takes a begin of its own process if there is one.
            process = str(self._builder.threads[edge.thread].pid)
            name = edge.name if edge.name or edge.is_begin else next(reversed(open_counts), "")
            if edge.is_begin and (ends := early_ends.get((name, edge.time_ns))):
                self._add_span(track, edge, ends.pop())
            elif edge.is_begin:
                open_spans.begin(name, process, edge)
                unended[id(edge)] = edge
                open_counts[name] = open_counts.pop(name, 0) + 1
            elif begin := open_spans.end(name, process) or open_spans.end(name, ""):
                self._add_span(track, begin, edge)
                del unended[id(begin)]
                open_counts[name] -= 1
                if not open_counts[name]:
                    del open_counts[name]
            else:
                early_ends[name, edge.time_ns].append(edge)
        self._unpaired_count += sum(map(len, early_ends.values()))
        if track.category is None:
            self._unpaired_count += len(unended)
        else:
            self._unended += (_loose(edge, track.category) for edge in unended.values())

    def _add_span(self, track: _Track, begin: _Edge, end: _Edge) -> None:
        span = Span(
            begin.name or UNNAMED,
            begin.time_ns,
            end.time_ns - begin.time_ns,
            begin.thread,
            end.thread,
            track.is_asynchronous,
            {**(begin.args or {}), **(end.args or {})} or None,
            track.category,
        )
        self._builder.spans.append(span)


def _loose(begin: _Edge, category: str) -> LooseSlice:
    name, args = begin.name or UNNAMED, msgspec.json.encode(begin.args) if begin.args else b""
    return LooseSlice(begin.time_ns, begin.thread, name, category, args, is_asynchronous=True)


def _scope(event: Event) -> object:
    """An id may pair events of two processes, unless it says that it is local."""
    second_id = second_id_of(event)
    return (event.pid if '"local"' in second_id else None, event.id, second_id)
