"""Reading the spans, marks and counters that a program wrote: one trace event to a line."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Annotated, Any, BinaryIO, NamedTuple

import msgspec

from perfboard_converters.model import UNKNOWN, Counter, Mark, Profile, Span
from perfboard_converters.tables import in_time_order

MAX_LINE_BYTES = 1 << 16
_MAX_BRACKETS = 64  # in a line; keeps its arguments within what every JSON writer can nest
_MAX_OPEN_SEARCHED = 64
_MAX_US = 4e15  # a time and a duration add up within 64 bits of nanoseconds
_Microseconds = Annotated[float, msgspec.Meta(ge=0, le=_MAX_US)]
_Id = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Event(msgspec.Struct, gc=False):
    ph: str
    ts: _Microseconds | None = None
    name: str = ""
    dur: _Microseconds | None = None
    pid: _Id | None = None
    tid: _Id | None = None
    id: int | str | None = None
    id2: dict[str, int | str] | None = None
    args: dict[str, Any] | None = None


class _Edge(NamedTuple):
    time_ns: int
    is_begin: bool
    name: str
    thread: int
    args: dict[str, Any] | None


_DECODER = msgspec.json.Decoder(_Event)


def read_markers(stream: BinaryIO, profile: Profile, start_ns: int, end_ns: int) -> None:
    """Add to the profile what lies in this stretch of CLOCK_MONOTONIC, or overlaps it."""
    reader = _Reader(profile, start_ns, end_ns)
    bad_count, first_fault = 0, ""
    for number, line in enumerate(_lines(stream), 1):
        try:
            reader.add(line)
        except (msgspec.DecodeError, ValueError) as error:
            bad_count += 1
            first_fault = first_fault or f"line {number:,}: {str(error)[:100]}"
    reader.finish()
    if bad_count:
        profile.warn(
            f"Bad lines among the program's markers were skipped: {bad_count:,} (the first is "
            f"{first_fault}). Write one trace event to a line."
        )


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Each line; of one that is too long, only its beginning."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        yield line
        while len(line) > MAX_LINE_BYTES and not line.endswith(b"\n"):
            line = stream.readline(MAX_LINE_BYTES + 1)


class _Reader:
    def __init__(self, profile: Profile, start_ns: int, end_ns: int) -> None:
        self._profile = profile
        self._start_ns, self._end_ns = start_ns, end_ns
        self._threads: dict[tuple[int | None, int | None], int] = {}
        self._edges: dict[object, list[_Edge]] = defaultdict(list)
        self._counters: dict[tuple[int | None, str, str], Counter] = {}
        self._names: dict[str, str] = {}
        self._timed_count = 0
        # For events that do not say their process.
        self._pid_of_tid: dict[int | None, int] = {t.tid: t.pid for t in profile.threads}
        pids = {profile.threads[t].pid for s in profile.samples.values() for t in set(s.thread)}
        self._only_pid = pids.pop() if len(pids) == 1 else None

    def add(self, line: bytes) -> None:
        """Raises ValueError for a bad line."""
        if len(line) > MAX_LINE_BYTES or line.count(b"{") + line.count(b"[") > _MAX_BRACKETS:
            raise ValueError("it is too long, or nested too deeply")
        if not (line := line.strip(b" \t\r\n,[]")):  # it may be laid out as a JSON list
            return
        event = _DECODER.decode(line)
        if event.ph == "M":
            self._add_name(event)
        elif event.ts is None or not (event.name or event.ph == "E"):
            raise ValueError("it needs `name` and `ts`")
        else:
            self._add_timed(event, round(event.ts * 1000))
            self._timed_count += 1

    def finish(self) -> None:
        profile = self._profile
        unpaired = sum(
            self._pair(edges, isinstance(key, tuple)) for key, edges in self._edges.items()
        )
        profile.spans.sort(key=lambda span: (span.start_ns, -span.duration_ns))
        profile.marks.sort(key=attrgetter("time_ns"))
        profile.counters += map(in_time_order, self._counters.values())
        if unpaired:
            profile.warn(
                f"Spans whose start or end was not recorded are left out: {unpaired:,}. That is "
                "usual for those under way as a recording starts or stops."
            )
        elif self._timed_count and not (profile.spans or profile.marks or self._counters):
            profile.warn(
                "None of the program's markers lies within this recording. Their `ts` must be "
                "microseconds of CLOCK_MONOTONIC."
            )

    def _add_timed(self, event: _Event, time_ns: int) -> None:
        name = self._names.setdefault(event.name, event.name)
        thread, args = self._thread(event.pid, event.tid), event.args or None
        if event.ph == "X":
            if event.dur is None:
                raise ValueError("an `X` event needs `dur`")
            self._add_span(
                Span(name, time_ns, round(event.dur * 1000), thread, thread, False, args)
            )
        elif event.ph in ("B", "E"):
            self._edges[thread].append(_Edge(time_ns, event.ph == "B", name, thread, args))
        elif event.ph in ("b", "e"):
            key = (name, *self._span_id(event, thread))
            self._edges[key].append(_Edge(time_ns, event.ph == "b", name, thread, args))
        elif event.ph in ("i", "I", "n", "R"):
            if self._is_inside(time_ns):
                self._profile.marks.append(Mark(name, time_ns, thread, args))
        elif event.ph == "C":
            self._add_values(name, time_ns, self._profile.threads[thread].pid, args or {})
        else:
            raise ValueError(f"the phase '{event.ph[:8]}' is none of X, B, E, b, e, i and C")

    def _span_id(self, event: _Event, thread: int) -> tuple[str, int | None]:
        """The id, and the process if it is local to one."""
        second = event.id2 or {}
        if "local" in second:
            return str(second["local"]), self._profile.threads[thread].pid
        return str(second.get("global", event.id)), None

    def _is_inside(self, time_ns: int) -> bool:
        return self._start_ns <= time_ns <= self._end_ns

    def _add_span(self, span: Span) -> None:
        if span.start_ns <= self._end_ns and span.start_ns + span.duration_ns >= self._start_ns:
            self._profile.spans.append(span)

    def _add_values(self, group: str, time_ns: int, pid: int, values: dict[str, Any]) -> None:
        if not values or not all(map(_is_number, values.values())):
            raise ValueError("a counter's `args` must be numbers")
        for name, value in values.items() if self._is_inside(time_ns) else ():
            counter = self._counters.get((pid, group, name))
            if counter is None:
                counter = self._counters[pid, group, name] = Counter(group, name, "", pid)
            counter.time_ns.append(time_ns)
            counter.value.append(value)

    def _add_name(self, event: _Event) -> None:
        name = (event.args or {}).get("name")
        if event.name == "thread_name" and isinstance(name, str):
            self._profile.threads[self._thread(event.pid, event.tid)].name = name

    def _pair(self, edges: list[_Edge], is_asynchronous: bool) -> int:
        """Add the spans, and return how many edges within the stretch are left over."""
        opened: list[_Edge] = []
        stray: list[_Edge] = []
        for edge in sorted(edges, key=attrgetter("time_ns")):
            if edge.is_begin:
                opened.append(edge)
                continue
            # A named end passes over a begin whose own end was lost, and never takes its place.
            recent = range(len(opened) - 1, max(len(opened) - _MAX_OPEN_SEARCHED, 0) - 1, -1)
            at = next((at for at in recent if edge.name in ("", opened[at].name)), None)
            if at is None:
                stray.append(edge)
                continue
            begin = opened.pop(at)
            args = {**(begin.args or {}), **(edge.args or {})} or None
            extent = (begin.time_ns, edge.time_ns - begin.time_ns)
            self._add_span(
                Span(begin.name, *extent, begin.thread, edge.thread, is_asynchronous, args)
            )
        return sum(self._is_inside(edge.time_ns) for edge in (*opened, *stray))

    def _thread(self, pid: int | None, tid: int | None) -> int:
        index = self._threads.get((pid, tid))
        if index is None:
            index = self._threads[pid, tid] = self._find_thread(pid, tid)
        return index

    def _find_thread(self, pid: int | None, tid: int | None) -> int:
        if pid is None:
            pid = self._pid_of_tid.get(tid) or self._only_pid or tid or UNKNOWN
        return self._profile.add_thread(pid, pid if tid is None else tid)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300
