"""Sharing spans and marks out among made-up threads, on each of which they nest or follow in turn.

DevTools shows no other kind of track in a trace that is not Chrome's, and Perfetto drops events
that overlap without nesting. Only a lane's number is kept for each span, as there may be a million.
"""

from __future__ import annotations

import heapq
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

from perfboard_converters.model import UNKNOWN, Mark, Profile, Span
from perfboard_converters.packed_rows import in_order

MAX_NAMED_LANES = 1000


@dataclass(slots=True)
class Lane:
    name: str
    thread: int
    end_thread: int
    asynchronous: bool
    tid: int = 0


@dataclass(slots=True)
class _Group:
    """The lanes of one thread's spans, or of the asynchronous ones of one name."""

    lanes: list[int] = field(default_factory=list)  # a thread's first is for those that nest
    open_ends_ns: list[int] = field(default_factory=list)  # of those that nest
    free_from: list[tuple[int, int]] = field(default_factory=list)  # a heap of times and lanes


class Lanes:
    """Those with a category are a trace's own events, which stay on their real threads."""

    def __init__(self, profile: Profile, first_tid: int) -> None:
        self._profile = profile
        self._spans = in_order(profile.spans, lambda span: (span.start_ns, -span.duration_ns))
        self._marks = in_order(profile.marks, lambda mark: mark.time_ns)
        self._lanes: list[Lane] = []
        self._groups: dict[tuple[int, int, str | None], _Group] = {}
        self._names: set[str] = set()  # of asynchronous spans that have their own lanes
        self._span_lanes = array("I", map(self._place, self._timed_spans()))
        self._mark_lanes = {
            thread: Lane("Marks" + self._owner(thread), thread, thread, False)
            for thread in dict.fromkeys(m.thread for m in self._marks if m.category is None)
        }
        self.all = [self._lanes[each] for group in self._groups.values() for each in group.lanes]
        self.all += self._mark_lanes.values()
        self._groups.clear()
        for tid, lane in enumerate(self.all, first_tid):
            lane.tid = tid

    def spans(self) -> Iterator[tuple[Lane, Span]]:
        """In time order, and each before those that it holds."""
        lanes = map(self._lanes.__getitem__, self._span_lanes)
        return zip(lanes, self._timed_spans(), strict=True)

    def marks(self) -> Iterator[tuple[Lane, Mark]]:
        return ((self._mark_lanes[m.thread], m) for m in self._marks if m.category is None)

    def _timed_spans(self) -> Iterator[Span]:
        return (span for span in self._spans if span.category is None)

    def _place(self, span: Span) -> int:
        key = span.thread, span.end_thread, self._lane_name(span) if span.asynchronous else None
        group = self._groups.get(key) or self._groups.setdefault(key, _Group())
        end_ns = span.start_ns + span.duration_ns
        if not span.asynchronous:
            open_ends_ns = group.open_ends_ns
            while open_ends_ns and open_ends_ns[-1] <= span.start_ns:
                open_ends_ns.pop()
            if not open_ends_ns or end_ns <= open_ends_ns[-1]:
                open_ends_ns.append(end_ns)
                return group.lanes[0] if group.lanes else self._add_lane(group, span)
        # The rest lie side by side, in as few lanes as will hold them.
        if group.free_from and group.free_from[0][0] <= span.start_ns:
            _, lane = heapq.heappop(group.free_from)
        else:
            lane = self._add_lane(group, span)
        heapq.heappush(group.free_from, (end_ns, lane))
        return lane

    def _lane_name(self, span: Span) -> str:
        """Names that hold an id, such as `request 17`, would each get a lane."""
        if len(self._names) < MAX_NAMED_LANES:
            self._names.add(span.name)
        return f": {span.name}" if span.name in self._names else " of other names"

    def _add_lane(self, group: _Group, span: Span) -> int:
        name = "Spans" + (self._lane_name(span) if span.asynchronous else self._owner(span.thread))
        group.lanes.append(len(self._lanes))
        self._lanes.append(Lane(name, span.thread, span.end_thread, span.asynchronous))
        return group.lanes[-1]

    def _owner(self, thread: int) -> str:
        named = None if thread == UNKNOWN else self._profile.threads[thread]
        return f": {named.name or named.tid}" if named else ""
