"""Noticing, as marker lines arrive, a span that took too long."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from perfboard_core.manifest import Trigger
from perfboard_core.markers import Marker, OpenSpans, pair_marker, parse_marker
from perfboard_core.spec import SpanRule

_MAX_OPEN = 4096  # spans that never end must not fill the board's memory
_MAX_AGE_NS = 60 * 10**9


class SpanWatcher:
    def __init__(self, rules: Sequence[SpanRule]) -> None:
        self._rules = rules
        self._open_spans: OpenSpans[Marker] = OpenSpans(_MAX_OPEN)

    def check(self, lines: bytes, now_ns: int) -> list[Trigger]:
        markers = sorted(_markers(lines), key=attrgetter("ts")) if self._rules else []
        return [
            _trigger(rule, begin, end, now_ns)
            for end in markers
            if (begin := pair_marker(self._open_spans, end))
            for rule in self._rules
            if rule.name == begin.name and end.end_ns - begin.time_ns > rule.limit_us * 1000
        ]


def _markers(lines: bytes) -> Iterator[Marker]:
    for line in lines.split(b"\n"):
        try:  # not contextlib.suppress, which costs as much as parsing the line
            marker = parse_marker(line)
        except ValueError:
            continue  # the reader counts bad lines
        if marker and marker.ph != "M":
            marker.args = None  # no rule reads them, and a span that never ends would hold them
            yield marker


def _trigger(rule: SpanRule, begin: Marker, end: Marker, now_ns: int) -> Trigger:
    detail = f"{rule.name} took {(end.end_ns - begin.time_ns) / 1e6:.1f} ms"
    # A time far from now is on another clock, and would mark the wrong moment.
    is_on_our_clock = now_ns - _MAX_AGE_NS < end.end_ns <= now_ns
    return Trigger(rule=rule.text, detail=detail, time_ns=end.end_ns if is_on_our_clock else now_ns)
