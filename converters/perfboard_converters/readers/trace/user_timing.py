"""User timing: the marks and measures that a program named itself."""

from collections import defaultdict
from typing import Any, NamedTuple

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Mark, Span
from perfboard_converters.readers.cpuprofile.times import to_ns
from perfboard_converters.readers.trace.event import (
    ANY_ARGS,
    Event,
    ThreadIndexes,
    decode_args,
    second_id_of,
)
from perfboard_core.diagnostics import skipped
from perfboard_core.markers import OpenSpans

_CATEGORIES = frozenset({"blink.user_timing", "node.perf.usertiming"})
_MAX_ARGS_BYTES = 4096
_MAX_ARGS_BRACKETS = 64  # keeps them within the nesting that every JSON writer allows


def is_user_timing(category: str | None) -> bool:
    """`rail` marks are the browser's own milestones."""
    parts = (category or "").split(",")
    return not _CATEGORIES.isdisjoint(parts) and "rail" not in parts


class _Edge(NamedTuple):
    time_ns: int
    is_begin: bool
    thread: int
    args: dict[str, Any] | None


class _Track(NamedTuple):
    name: str
    is_asynchronous: bool
    scope: object


class UserTimingReader:
    def __init__(self, builder: ProfileBuilder, threads: ThreadIndexes) -> None:
        self._builder = builder
        self._threads = threads
        self._edges: dict[_Track, list[_Edge]] = defaultdict(list)

    def add(self, event: Event, time_us: float) -> None:
        name, time_ns, args = event.name or "(unnamed)", to_ns(time_us), _small_args(event)
        thread = self._threads[event.pid, event.tid]
        if event.ph == "X":
            duration_ns = max(to_ns(event.dur or 0), 0)
            self._builder.spans.append(
                Span(name, time_ns, duration_ns, thread, thread, False, args)
            )
        elif event.ph in ("R", "I", "i", "n"):
            self._builder.marks.append(Mark(name, time_ns, thread, args))
        elif event.ph in ("b", "e", "S", "F", "B", "E"):
            is_asynchronous = event.ph not in "BE"
            track = _Track(name, is_asynchronous, _scope(event) if is_asynchronous else thread)
            self._edges[track].append(_Edge(time_ns, event.ph in "bSB", thread, args))

    def finish(self) -> None:
        unpaired = sum(self._pair(track, edges) for track, edges in self._edges.items())
        if unpaired:
            message = f"measures with no start or no end were skipped: {unpaired:,}"
            remedy = "record from before they start until after they end"
            self._builder.warn(skipped(message, remedy, subject="unpaired measures"))
        self._builder.spans.sort(key=lambda span: (span.start_ns, -span.duration_ns))
        self._builder.marks.sort(key=lambda mark: mark.time_ns)

    def _pair(self, track: _Track, edges: list[_Edge]) -> int:
        """Add the spans, and return how many edges are left over.

        At one moment ends come first, since a page uses an id again as soon as it is free.
        """
        open_spans: OpenSpans[_Edge] = OpenSpans()
        early_ends: list[_Edge] = []
        for edge in sorted(edges, key=lambda edge: (edge.time_ns, edge.is_begin)):
            # Two pages may use one id, so an end takes a begin of its own process if there is one.
            process = str(self._builder.threads[edge.thread].pid)
            if edge.is_begin and early_ends and early_ends[-1].time_ns == edge.time_ns:
                self._add_span(track, edge, early_ends.pop())
            elif edge.is_begin:
                open_spans.begin(track, process, edge)
            elif begin := open_spans.end(track, process) or open_spans.end(track, ""):
                self._add_span(track, begin, edge)
            else:
                early_ends.append(edge)
        return len(early_ends) + len(list(open_spans))

    def _add_span(self, track: _Track, begin: _Edge, end: _Edge) -> None:
        span = Span(
            track.name,
            begin.time_ns,
            end.time_ns - begin.time_ns,
            begin.thread,
            end.thread,
            track.is_asynchronous,
            {**(begin.args or {}), **(end.args or {})} or None,
        )
        self._builder.spans.append(span)


def _scope(event: Event) -> object:
    """An id may pair events of two processes, unless it says that it is local."""
    second_id = second_id_of(event)
    return (event.pid if '"local"' in second_id else None, event.id, second_id)


def _small_args(event: Event) -> dict[str, Any] | None:
    if len(event.args) > _MAX_ARGS_BYTES:
        return None
    text = bytes(event.args)
    if text.count(b"{") + text.count(b"[") > _MAX_ARGS_BRACKETS:
        return None
    return decode_args(event, ANY_ARGS) or None
