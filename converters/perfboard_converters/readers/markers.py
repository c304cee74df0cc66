"""Reading the spans, marks and counters that a program wrote into a profile."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, BinaryIO

from msgspec.structs import astuple

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import sort_by_time
from perfboard_converters.model import UNKNOWN, Counter, Mark, Span
from perfboard_converters.packed_rows import PackedRows
from perfboard_core.diagnostics import skipped
from perfboard_core.markers import MAX_LINE_BYTES, Marker, OpenSpans, pair_marker, parse_marker

_MAX_DEPTH = 10_000  # of spans open on one track; older begins count as never ended


def read_markers(
    stream: BinaryIO,
    builder: ProfileBuilder,
    start_ns: int,
    end_ns: int,
    *,
    is_growing: bool = False,
) -> None:
    """Add to the profile what lies in this stretch of CLOCK_MONOTONIC, or overlaps it."""
    reader = _MarkerReader(builder, start_ns, end_ns)
    bad_count, first_fault = 0, ""
    for number, line in enumerate(_lines(stream), 1):
        if is_growing and not line.endswith(b"\n") and len(line) <= MAX_LINE_BYTES:
            break  # a later pass is writing it
        try:
            if marker := parse_marker(line):
                reader.add(marker)
        except ValueError as error:
            bad_count += 1
            first_fault = first_fault or f"line {number:,}: {str(error)[:100]}"
    reader.finish()
    if bad_count:
        message = (
            f"bad lines among the program's markers were skipped: {bad_count:,} (the first is "
            f"{first_fault})"
        )
        builder.warn(skipped(message, "write one trace event to a line", subject="bad markers"))


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Each line; of one that is too long, only its beginning."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        yield line
        while len(line) > MAX_LINE_BYTES and not line.endswith(b"\n"):
            line = stream.readline(MAX_LINE_BYTES + 1)


class _MarkerReader:
    def __init__(self, builder: ProfileBuilder, start_ns: int, end_ns: int) -> None:
        self._builder = builder
        self._start_ns, self._end_ns = start_ns, end_ns
        self._spans = PackedRows(Span._make, builder.spans)
        self._marks = PackedRows(Mark._make, builder.marks)
        # Begins and ends, which may come in any order: a track, a time and a marker's fields.
        self._edges: PackedRows[tuple[Any, ...]] = PackedRows(tuple)
        self._counters: dict[tuple[int | None, str, str], Counter] = {}
        self._timed_count = 0
        # For events that do not say their process.
        self._pid_of_tid: dict[int | None, int] = {t.tid: t.pid for t in builder.threads}
        pids = {builder.threads[t].pid for s in builder.samples.values() for t in set(s.thread)}
        self._only_pid = pids.pop() if len(pids) == 1 else None

    def add(self, marker: Marker) -> None:
        """Raises ValueError for a bad one."""
        if marker.ph == "M":
            self._add_name(marker)
            return
        thread = self._thread(marker)
        if marker.ph == "X":
            self._add_span(marker, marker)
        elif marker.ph in ("B", "E", "b", "e"):
            self._edges.append((repr(marker.track), marker.ts, astuple(marker)))
        elif marker.ph == "C":
            self._add_values(marker)
        elif self._is_inside(marker):
            self._marks.append(Mark(marker.name, marker.time_ns, thread, marker.args or None))
        self._timed_count += 1

    def finish(self) -> None:
        builder = self._builder
        unpaired = self._pair_edges()
        self._spans.sort(key=lambda span: (span.start_ns, -span.duration_ns))
        self._marks.sort(key=attrgetter("time_ns"))
        builder.spans, builder.marks = self._spans.unpacked_if_few(), self._marks.unpacked_if_few()
        for counter in self._counters.values():
            sort_by_time(counter.time_ns, counter.value)
            builder.counters.append(counter)
        if unpaired:
            message = f"spans whose start or end was not recorded are left out: {unpaired:,}"
            remedy = "expect that of those under way as a recording starts or stops"
            builder.warn(skipped(message, remedy, subject="unpaired markers"))
        elif self._timed_count and not (builder.spans or builder.marks or self._counters):
            message = "none of the program's markers lies within this recording"
            builder.warn(skipped(message, "write `ts` in microseconds of CLOCK_MONOTONIC"))

    def _pair_edges(self) -> int:
        """Add the spans, and return how many edges within the stretch are left over."""
        left_count = 0
        # One track at a time, so that few begins are held however many never end.
        self._edges.sort(key=itemgetter(0, 1))
        for _, rows in groupby(self._edges.drain(), itemgetter(0)):
            open_spans: OpenSpans[Marker] = OpenSpans(_MAX_DEPTH, _MAX_DEPTH)
            for _, _, fields in rows:
                edge = Marker(*fields)
                left_count += self._is_inside(edge)
                if begin := pair_marker(open_spans, edge):
                    self._add_span(begin, edge)
                    left_count -= self._is_inside(begin) + self._is_inside(edge)
        return left_count

    def _is_inside(self, marker: Marker) -> bool:
        return self._start_ns <= marker.time_ns <= self._end_ns

    def _add_span(self, begin: Marker, end: Marker) -> None:
        start_ns, end_ns = begin.time_ns, end.end_ns
        if start_ns <= self._end_ns and end_ns >= self._start_ns:
            threads = self._thread(begin), self._thread(end)
            args = {**(begin.args or {}), **(end.args or {})} or None
            self._spans.append(
                Span(begin.name, start_ns, end_ns - start_ns, *threads, begin.ph == "b", args)
            )

    def _add_values(self, marker: Marker) -> None:
        values: dict[str, Any] = marker.args or {}
        if not values or not all(map(_is_number, values.values())):
            raise ValueError("a counter's `args` must be numbers")
        for name, value in values.items() if self._is_inside(marker) else ():
            key = (marker.pid, marker.name, name)
            if key not in self._counters:
                self._counters[key] = Counter(marker.name, name, "", marker.pid)
            self._counters[key].time_ns.append(marker.time_ns)
            self._counters[key].value.append(value)

    def _add_name(self, marker: Marker) -> None:
        name = (marker.args or {}).get("name")
        if marker.name == "thread_name" and isinstance(name, str):
            self._builder.threads[self._thread(marker)].name = name

    def _thread(self, marker: Marker) -> int:
        """Also gives the marker the ids that it left out."""
        if marker.pid is None:
            marker.pid = self._pid_of_tid.get(marker.tid) or self._only_pid or marker.tid or UNKNOWN
        if marker.tid is None:
            marker.tid = marker.pid
        return self._builder.add_thread(marker.pid, marker.tid)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300
