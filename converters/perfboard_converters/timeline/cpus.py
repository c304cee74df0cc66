"""Who had each CPU, and when."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from perfboard_converters.model import NO_PRIORITY, UNKNOWN, Profile, SwitchKind

_IN = int(SwitchKind.IN)
_NOBODY = (UNKNOWN, NO_PRIORITY)


class Turn(NamedTuple):
    start_ns: int
    end_ns: int
    thread: int  # UNKNOWN for one that was not recorded
    priority: int


class Turns(NamedTuple):
    """The thread that had one CPU from each moment on, and its priority as it got it."""

    time_ns: array[int]
    thread: array[int]
    priority: array[int]

    @classmethod
    def empty(cls) -> Turns:
        return cls(array("q"), array("i"), array("h"))

    def between(self, start_ns: int, end_ns: int) -> Iterator[Turn]:
        """Cut to the range, which they fill. The idle task's turns are among them."""
        first, last = bisect_right(self.time_ns, start_ns), bisect_left(self.time_ns, end_ns)
        holder = (self.thread[first - 1], self.priority[first - 1]) if first else _NOBODY
        for row in range(first, last):
            if self.time_ns[row] > start_ns:
                yield Turn(start_ns, self.time_ns[row], *holder)
            start_ns, holder = self.time_ns[row], (self.thread[row], self.priority[row])
        if end_ns > start_ns:
            yield Turn(start_ns, end_ns, *holder)

    def add_up(self, start_ns: int, end_ns: int, times_by_thread: list[int]) -> None:
        """As a sum over `between` would, at a third of the cost."""
        times_ns, threads, _ = self
        first = bisect_right(times_ns, start_ns)
        holder = threads[first - 1] if first else UNKNOWN
        if first < len(times_ns) and times_ns[first] < end_ns:
            last = bisect_left(times_ns, end_ns, first)
            for time_ns, thread in zip(times_ns[first:last], threads[first:last], strict=True):
                times_by_thread[holder] += time_ns - start_ns
                start_ns, holder = time_ns, thread
        times_by_thread[holder] += end_ns - start_ns


def cpu_turns(profile: Profile) -> dict[int, Turns]:
    """By CPU. In a recording of some processes, the time between their turns is UNKNOWN's."""
    switches = profile.switches
    by_cpu = {cpu: Turns.empty() for cpu in sorted(set(switches.cpu))}
    priorities = switches.priority or repeat(NO_PRIORITY)
    rows = zip(switches.time_ns, switches.thread, switches.kind, switches.cpu, priorities)  # noqa: B905
    for time_ns, thread, kind, cpu, priority in rows:
        times_ns, threads, turn_priorities = by_cpu[cpu]
        if kind != _IN:
            if not threads:  # it had the CPU since the recording began
                start_ns = max(profile.start_ns, profile.threads[thread].start_ns or 0)
                times_ns.append(min(start_ns, time_ns))
                threads.append(thread)
                turn_priorities.append(priority)
            elif threads[-1] != thread:
                if not switches.priority or threads[-1] == UNKNOWN:
                    continue
                threads[-1] = UNKNOWN  # the switches in between were lost
            thread, priority = _NOBODY
        if times_ns and times_ns[-1] == time_ns:
            threads[-1], turn_priorities[-1] = thread, priority
        else:
            times_ns.append(time_ns)
            threads.append(thread)
            turn_priorities.append(priority)
    by_cpu.pop(UNKNOWN, None)
    return by_cpu


def known_turns(profile: Profile, turns: Turns, start_ns: int, end_ns: int) -> Iterator[Turn]:
    """Those to draw in a CPU's lane: of a recorded thread, other than the idle task."""
    # A loss is dated from the last switch before it, so that turn's end is not known.
    unknown_from_ns = set()
    for lost_from_ns, lost_until_ns in profile.switches.lost_ns:
        row = bisect_left(turns.time_ns, lost_from_ns)
        if lost_from_ns in turns.time_ns[row : row + 1] and lost_from_ns < lost_until_ns:
            unknown_from_ns.add(max(lost_from_ns, start_ns))
    for turn in turns.between(start_ns, end_ns):
        is_thread = turn.thread != UNKNOWN and profile.threads[turn.thread].tid != 0
        if is_thread and turn.start_ns not in unknown_from_ns:
            yield turn
