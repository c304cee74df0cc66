"""Noticing, as marker lines arrive, a span that took too long."""

from collections import deque
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec

from perfboard_controller.watch.totals import Totals
from perfboard_core.manifest import Trigger
from perfboard_core.markers import Marker, OpenSpans, parse_marker
from perfboard_core.spec import SpanRule

_MAX_OPEN = 4096  # spans that never end must not fill the board's memory
_MAX_KEPT = 2048
_MAX_KEPT_LINE_BYTES = 512  # with its arguments
_MAX_AGE_NS = 60 * 10**9


class Edge(NamedTuple):
    marker: Marker
    arrived_ns: int


class WatchedSpan(NamedTuple):
    """One that a rule names. It is kept apart from the history, which may lose its lines."""

    begin: Edge
    end: Edge

    def missing_lines(self, first_ns: int, last_ns: int) -> bytes:
        """What makes it whole again, given the lines that arrived in this stretch."""
        begin, end = self.begin.marker, self.end.marker
        lost = [edge.marker for edge in self if not first_ns <= edge.arrived_ns <= last_ns]
        if lost and begin.ph != "b":
            # As one event, since an end that has lost its own begin might be paired with this one.
            args = {**(begin.args or {}), **(end.args or {})} or None
            duration_us = (end.end_ns - begin.time_ns) / 1000
            lost = [msgspec.structs.replace(begin, ph="X", dur=duration_us, args=args)]
        return b"".join(map(_line_of, lost))


def _line_of(marker: Marker) -> bytes:
    fields = msgspec.structs.asdict(marker).items()
    return msgspec.json.encode({key: value for key, value in fields if value is not None}) + b"\n"


class SpanWatcher:
    def __init__(self, rules: Sequence[SpanRule], totals: Totals | None = None) -> None:
        self._totals = totals or Totals(rules)
        self.recent: deque[WatchedSpan] = deque(maxlen=_MAX_KEPT)
        self.causes: list[WatchedSpan] = []  # of the triggers of the last `check`, in their order
        self._rules = list(dict.fromkeys(rules))  # one that is given twice counts once
        self._names = {rule.name for rule in rules}
        self._open_spans: OpenSpans[Edge] = OpenSpans(_MAX_OPEN)

    def check(self, lines: bytes, now_ns: int) -> list[Trigger]:
        triggers, self.causes = [], []
        is_needed = self._rules or self._totals.is_wanted
        for span in self._watched_spans(lines, now_ns) if is_needed else ():
            self.recent.append(span)
            begin, end = span.begin.marker, span.end.marker
            for rule in self._rules:
                if rule.name == begin.name and end.end_ns - begin.time_ns > rule.limit_us * 1000:
                    triggers.append(_trigger(rule, begin, end, now_ns))
                    self.causes.append(span)
                    self._totals.late_spans[rule.text] += 1
        return triggers

    def _watched_spans(self, lines: bytes, now_ns: int) -> Iterator[WatchedSpan]:
        for marker in sorted(self._markers(lines), key=attrgetter("ts")):
            edge = Edge(marker, now_ns)
            begin = self._open_spans.pair(marker, edge)
            if begin and self._totals.is_wanted:
                self._totals.add_span(begin.marker.name, marker.end_ns - begin.marker.time_ns)
            if begin and begin.marker.name in self._names:
                yield WatchedSpan(begin, edge)

    def _markers(self, lines: bytes) -> Iterator[Marker]:
        phases = ("B", "E", "b", "e", "X") if self._totals.is_wanted else ("B", "E", "b", "e")
        for line in lines.split(b"\n"):
            try:  # not contextlib.suppress, which costs as much as parsing the line
                marker = parse_marker(line)
            except ValueError:
                continue  # the reader counts bad lines
            if marker and (marker.ph in phases or marker.name in self._names):
                is_needed = marker.name in self._names or not marker.name
                if not is_needed or len(line) > _MAX_KEPT_LINE_BYTES:
                    marker.args = None  # a span that never ends would hold them
                if marker.ph != "M":
                    yield marker


def _trigger(rule: SpanRule, begin: Marker, end: Marker, now_ns: int) -> Trigger:
    detail = f"{rule.name} took {(end.end_ns - begin.time_ns) / 1e6:.1f} ms"
    # A time far from now is on another clock, and would mark the wrong moment.
    is_on_our_clock = now_ns - _MAX_AGE_NS < end.end_ns <= now_ns
    return Trigger(rule=rule.text, detail=detail, time_ns=end.end_ns if is_on_our_clock else now_ns)
