"""A made-up thread for each CPU, with the threads that had it and, within them, its interrupts."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from heapq import merge
from itertools import compress
from operator import itemgetter

from perfboard_converters.model import NO_PRIORITY, Profile
from perfboard_converters.provenance import CPU_LANE_CATEGORY
from perfboard_converters.tables import rows_by_thread
from perfboard_converters.timeline.cpus import Turns, cpu_turns, known_turns
from perfboard_converters.writers.json_text import dumps

_BLOCK_ROWS = 1024
_FOREVER_NS = 2**63

_Stretch = tuple[int, int, bytes]  # a start, an end, and the text of all else but the lane


@dataclass(slots=True)
class _Lane:
    """Strictly nested, and each slice before those within it."""

    cpu: int
    tid: int
    heads: list[bytes] = field(default_factory=list)
    start_us: array[int] = field(default_factory=lambda: array("q"))
    duration_us: array[int] = field(default_factory=lambda: array("q"))


class CpuLanes:
    """There are none unless the scheduler was recorded on whole CPUs."""

    def __init__(self, profile: Profile, origin_ns: int, pid: int) -> None:
        self.least_us = 0  # shorter slices are left out
        self._pid = pid
        self._origin_ns = origin_ns
        self._range_ns = profile.start_ns, profile.end_ns
        self._board = profile.as_recorded
        self._lanes: list[_Lane] = []
        if not (self._board.switches.priority or (profile.run and profile.run.recorded.latency)):
            return
        interrupt_rows = rows_by_thread(self._board.interrupts.cpu)
        for tid, (cpu, turns) in enumerate(cpu_turns(self._board).items(), pid + 1):
            stretches = self._turns(turns), self._interrupts(interrupt_rows.get(cpu, ()))
            self._lanes.append(self._nest(_Lane(cpu, tid), merge(*stretches, key=itemgetter(0))))

    def _turns(self, turns: Turns) -> Iterator[_Stretch]:
        @cache
        def head(index: int, priority: int) -> bytes:
            thread = self._board.threads[index]
            args = {"kind": "thread", "process": thread.process_name, "pid": thread.pid}
            args |= {"tid": thread.tid} | (
                {} if priority == NO_PRIORITY else {"priority": priority}
            )
            # With its tid, no name is a function's, or one of Chrome's on which DevTools hangs.
            return _head(f"{thread.name} ({thread.tid})".lstrip(), args)

        for start_ns, end_ns, thread, priority in known_turns(self._board, turns, *self._range_ns):
            yield start_ns, end_ns, head(thread, priority)

    def _interrupts(self, rows: Iterable[int]) -> Iterator[_Stretch]:
        table, (first_ns, last_ns) = self._board.interrupts, self._range_ns
        heads = [
            _head(label.title, {"kind": "soft interrupt" if label.is_soft else "hard interrupt"})
            for label in table.labels
        ]
        for row in rows:
            start_ns = table.time_ns[row]
            end_ns = start_ns + table.duration_ns[row]
            if start_ns < last_ns and end_ns > first_ns:
                yield max(start_ns, first_ns), min(end_ns, last_ns), heads[table.label[row]]

    def _nest(self, lane: _Lane, stretches: Iterable[_Stretch]) -> _Lane:
        """Perfetto drops a slice that outlasts the one that it starts in."""
        open_ends_ns, origin_ns = [_FOREVER_NS], self._origin_ns
        for start_ns, own_end_ns, head in stretches:
            while open_ends_ns[-1] <= start_ns:
                open_ends_ns.pop()
            open_ends_ns.append(end_ns := min(own_end_ns, open_ends_ns[-1]))
            lane.heads.append(head)
            lane.start_us.append(start_us := (start_ns - origin_ns) // 1000)
            lane.duration_us.append((end_ns - origin_ns) // 1000 - start_us)
        return lane

    def sizes_by_duration(self) -> Counter[int]:
        """At least the bytes of the slices of each length."""
        sizes = Counter[int]()
        for lane in self._lanes:
            rest = len(self._tail(lane) % (b"", max(lane.start_us[-1:], default=0), 0))
            for (head, duration_us), count in Counter(
                zip(lane.heads, lane.duration_us, strict=True)
            ).items():
                sizes[duration_us] += count * (len(head) + rest + len(str(duration_us)))
        return sizes

    def names(self) -> Iterator[bytes]:
        named = [("process_name", self._pid, "CPUs")] if self._lanes else []
        named += (("thread_name", lane.tid, f"CPU {lane.cpu}") for lane in self._lanes)
        for kind, tid, name in named:
            place = {"cat": CPU_LANE_CATEGORY, "ph": "M", "pid": self._pid, "tid": tid, "ts": 0}
            yield dumps({"name": kind, **place, "args": {"name": name}})

    def events(self) -> Iterator[bytes]:
        for lane in self._lanes:
            text = self._tail(lane).__mod__
            for first in range(0, len(lane.heads), _BLOCK_ROWS):
                rows = slice(first, first + _BLOCK_ROWS)
                durations_us = lane.duration_us[rows]
                slices = zip(lane.heads[rows], lane.start_us[rows], durations_us, strict=True)
                kept = compress(slices, map(self.least_us.__le__, durations_us))
                if block := b",".join(map(text, kept)):
                    yield block

    def _tail(self, lane: _Lane) -> bytes:
        return b'%%b,"pid":%d,"tid":%d,"ts":%%d,"dur":%%d}' % (self._pid, lane.tid)


def _head(name: str, args: object) -> bytes:
    return dumps({"name": name, "cat": CPU_LANE_CATEGORY, "ph": "X", "args": args})[:-1]
