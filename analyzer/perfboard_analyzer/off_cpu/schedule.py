"""When each thread waited and why, and who had each CPU meanwhile."""

from __future__ import annotations

import enum
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from perfboard_analyzer.off_cpu.causes import Cause, cause_of, place_of, was_preempted
from perfboard_analyzer.scope import TimeRange
from perfboard_converters import timeline
from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, Profile, SwitchKind


class State(enum.IntEnum):
    BLOCKED = 0
    RUNNABLE = 1  # waiting for a CPU: preempted, or woken and not yet run
    OFF = 2  # either of those, where the recording does not say which

    @property
    def key(self) -> str:
        return ("blocked", "runnable", "off_cpu_unexplained")[self]

    @property
    def phrase(self) -> str:
        return ("blocked", "waiting for a CPU", "blocked or preempted")[self]


class Stall(NamedTuple):
    """One state of one wait. A wait that was ended by a wake-up has two."""

    start_ns: int
    end_ns: int
    thread: int
    state: int
    stack: int
    cpu: int  # the one that it left; UNKNOWN after a wake-up, which may move it
    waker: int  # UNKNOWN for an interrupt, or where wake-ups were not recorded
    waker_stack: int

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


class Site(NamedTuple):
    """Where and on what threads block."""

    cause: Cause
    place: tuple[Frame, ...]  # outermost first; empty without off-CPU stacks


class _Turns(NamedTuple):
    """Who had one CPU from each moment on; UNKNOWN for a thread that was not recorded."""

    time_ns: array[int]
    thread: array[int]


_FIELDS = len(Stall._fields)


class Schedule:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._sites: dict[tuple[int, int], Site] = {}
        self._states: dict[int, State] = {}

    @cached_property
    def _stalls(self) -> dict[int, array[int]]:
        """By thread, in time order, with fields laid end to end: there may be millions."""
        stalls: dict[int, array[int]] = defaultdict(partial(array, "q"))
        for first in self._before_first_turns():
            stalls[first.thread].extend(first)
        for wait in timeline.waits(self.profile):
            for stall in self._split(wait):
                stalls[wait.thread].extend(stall)
        return dict(stalls)

    def _before_first_turns(self) -> Iterator[Stall]:
        """A thread whose first record puts it on a CPU was off it until then."""
        switches = self.profile.switches
        rows = reversed(range(len(switches)))
        for thread, row in dict(zip(reversed(switches.thread), rows, strict=True)).items():
            start_ns, end_ns = self.lifetime(thread).start_ns, switches.time_ns[row]
            if switches.kind[row] == SwitchKind.IN and start_ns < end_ns:
                is_new = self.profile.threads[thread].start_ns == start_ns
                state = State.RUNNABLE if is_new else State.OFF
                yield Stall(start_ns, end_ns, thread, state, NO_STACK, UNKNOWN, UNKNOWN, NO_STACK)

    def _split(self, wait: timeline.Wait) -> Iterator[tuple[int, ...]]:
        start_ns, end_ns, thread, stack = wait.start_ns, wait.end_ns, wait.thread, wait.stack
        state = self._state(wait)
        if state is not State.BLOCKED or wait.woken_ns is None:
            yield start_ns, end_ns, thread, state, stack, wait.cpu, UNKNOWN, NO_STACK
            return
        yield start_ns, wait.woken_ns, thread, state, stack, wait.cpu, wait.waker, wait.waker_stack
        yield wait.woken_ns, end_ns, thread, State.RUNNABLE, stack, UNKNOWN, UNKNOWN, NO_STACK

    def _state(self, wait: timeline.Wait) -> State:
        if wait.kind == SwitchKind.PREEMPTED:
            return State.RUNNABLE
        if wait.kind == SwitchKind.BLOCKED or wait.woken_ns is not None:
            return State.BLOCKED
        # Kernels before 4.17 do not say why a thread left the CPU, but its stack may.
        if wait.stack not in self._states:
            preempted = was_preempted(self.profile.stacks.path(wait.stack))
            states = {None: State.OFF, True: State.RUNNABLE, False: State.BLOCKED}
            self._states[wait.stack] = states[preempted]
        return self._states[wait.stack]

    def is_idle(self, thread: int) -> bool:
        return self.profile.threads[thread].tid == 0

    @cached_property
    def threads(self) -> set[int]:
        """Those whose switches were recorded."""
        return self.threads_of(self.profile)

    def threads_of(self, part: Profile) -> set[int]:
        return {thread for thread in set(part.switches.thread) if not self.is_idle(thread)}

    @cached_property
    def is_system_wide(self) -> bool:
        return any(map(self.is_idle, set(self.profile.switches.thread)))

    def lifetime(self, thread: int) -> TimeRange:
        """The part of the recording in which the thread existed."""
        profile, own = self.profile, self.profile.threads[thread]
        start_ns = max(profile.start_ns, own.start_ns or profile.start_ns)
        end_ns = min(profile.end_ns, own.end_ns or profile.end_ns)
        return TimeRange(start_ns, max(start_ns, end_ns))

    def stalls(self, thread: int) -> Iterator[Stall]:
        return self.stalls_during(thread, TimeRange(self.profile.start_ns, self.profile.end_ns))

    def stalls_during(self, thread: int, time: TimeRange) -> Iterator[Stall]:
        """Cut to the range."""
        fields = self._stalls.get(thread, array("q"))
        rows = range(0, len(fields), _FIELDS)
        first = bisect_right(rows, time.start_ns, key=lambda row: fields[row + 1])
        for row in rows[first:]:
            start_ns, end_ns, *rest = fields[row : row + _FIELDS]
            if start_ns >= time.end_ns:
                return
            yield Stall(max(start_ns, time.start_ns), min(end_ns, time.end_ns), *rest)

    def site(self, stall: Stall) -> Site:
        key = (stall.stack, stall.waker_stack)
        if key not in self._sites:
            path, waker_path = map(self.profile.stacks.path, key)
            cause = cause_of(path, waker_path)
            self._sites[key] = Site(cause, place_of(path, cause))
        return self._sites[key]

    def replacements(self, stall: Stall) -> Counter[int]:
        """For how long each thread had the CPU that this runnable one was waiting for."""
        turns = self._turns.get(self._next_cpu(stall) if stall.cpu == UNKNOWN else stall.cpu)
        if turns is None:
            return Counter({UNKNOWN: stall.duration_ns})
        times: Counter[int] = Counter()
        now_ns, row = stall.start_ns, bisect_right(turns.time_ns, stall.start_ns)
        while now_ns < stall.end_ns:
            until_ns = min([*turns.time_ns[row : row + 1], stall.end_ns])
            times[turns.thread[row - 1] if row else UNKNOWN] += until_ns - now_ns
            now_ns, row = until_ns, row + 1
        times.pop(stall.thread, None)
        return +times

    def _next_cpu(self, stall: Stall) -> int:
        switches = self.profile.switches
        first = bisect_left(switches.time_ns, stall.end_ns)
        for row in range(first, bisect_right(switches.time_ns, stall.end_ns)):
            if switches.thread[row] == stall.thread:
                return switches.cpu[row]
        return UNKNOWN

    @cached_property
    def _turns(self) -> dict[int, _Turns]:
        turns: dict[int, _Turns] = defaultdict(lambda: _Turns(array("q"), array("i")))
        switches = self.profile.switches
        columns = (switches.time_ns, switches.thread, switches.kind, switches.cpu)
        for time_ns, thread, kind, cpu in zip(*columns, strict=True):
            of_cpu = turns[cpu]
            if kind == SwitchKind.IN:
                of_cpu.time_ns.append(time_ns)
                of_cpu.thread.append(thread)
            elif of_cpu.thread and of_cpu.thread[-1] == thread:
                of_cpu.time_ns.append(time_ns)
                of_cpu.thread.append(UNKNOWN)
        return {cpu: of_cpu for cpu, of_cpu in turns.items() if cpu != UNKNOWN}
