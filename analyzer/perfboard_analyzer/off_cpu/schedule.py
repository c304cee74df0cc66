"""When each thread waited and why, and who had each CPU meanwhile."""

from __future__ import annotations

import enum
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from perfboard_analyzer.off_cpu.causes import cause_of, may_skip_a_caller, place_of, was_preempted
from perfboard_analyzer.results.base import Stack, ThreadInfo, Time
from perfboard_analyzer.results.waits import Cause, Replacement, Waker
from perfboard_analyzer.scope import TimeRange
from perfboard_converters import timeline
from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, Profile, SwitchKind
from perfboard_core.events import EventRole


class State(enum.IntEnum):
    BLOCKED = 0
    RUNNABLE = 1  # waiting for a CPU: preempted, or woken and not yet run
    OFF = 2  # either of those, where the recording does not say which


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

    def add_up(self, start_ns: int, end_ns: int, times_by_thread: list[int]) -> None:
        first, last = bisect_right(self.time_ns, start_ns), bisect_left(self.time_ns, end_ns)
        holder = self.thread[first - 1] if first else UNKNOWN
        for time_ns, thread in zip(self.time_ns[first:last], self.thread[first:last], strict=True):
            times_by_thread[holder] += time_ns - start_ns
            start_ns, holder = time_ns, thread
        times_by_thread[holder] += end_ns - start_ns


_UNRECORDED = _Turns(array("q"), array("i"))
_MOST_REPLACEMENTS = 10
_FIELDS = len(Stall._fields)


class Schedule:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        # Even so, a wait that began before the recording has none.
        self.has_stacks = bool(profile.run and profile.run.recorded.off_cpu) or any(
            each.role is EventRole.SWITCH and each.is_complete for each in profile.samples.values()
        )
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

    @cached_property
    def threads(self) -> set[int]:
        """Those whose switches were recorded."""
        return self.threads_of(self.profile)

    def threads_of(self, part: Profile) -> set[int]:
        """Without the idle task (0), or the last switch of a thread that has ended (-1)."""
        return {thread for thread in set(part.switches.thread) if part.threads[thread].tid > 0}

    @cached_property
    def is_system_wide(self) -> bool:
        return any(thread.tid == 0 for thread in self.profile.threads)

    def lifetime(self, thread: int) -> TimeRange:
        """The part of the recording in which the thread existed."""
        profile, own = self.profile, self.profile.threads[thread]
        start_ns = max(profile.start_ns, own.start_ns or profile.start_ns)
        end_ns = min(profile.end_ns, own.end_ns or profile.end_ns)
        return TimeRange(start_ns, max(start_ns, end_ns))

    def stalls_during(self, thread: int, time: TimeRange) -> Iterator[Stall]:
        """Cut to the range."""
        fields = self._stalls.get(thread, array("q"))
        rows = range(0, len(fields), _FIELDS)
        first = bisect_right(rows, time.start_ns, key=lambda row: fields[row + 1])
        last = bisect_left(rows, time.end_ns, key=fields.__getitem__)
        cut = fields[first * _FIELDS : last * _FIELDS]
        if cut:
            cut[0] = max(cut[0], time.start_ns)
            cut[1 - _FIELDS] = min(cut[1 - _FIELDS], time.end_ns)
        return map(Stall._make, zip(*[iter(cut)] * _FIELDS, strict=True))

    def site(self, stall: Stall) -> Site:
        key = (stall.stack, stall.waker_stack)
        if key not in self._sites:
            path, waker_path = map(self.profile.stacks.path, key)
            cause = cause_of(path, waker_path, self._named_libraries)
            self._sites[key] = Site(cause, place_of(path, cause))
        return self._sites[key]

    @cached_property
    def _named_libraries(self) -> set[str]:
        return {frame.library for frame in self.profile.stacks.frames if frame.resolved}

    def may_skip_caller(self, site: Site) -> bool:
        """Only frame pointers can. An input that does not say how it was unwound may have."""
        events = self.profile.samples.values()
        switches = [each for each in events if each.role is EventRole.SWITCH]
        methods = {samples.call_graph for samples in switches or events}
        return methods <= {"fp", None} and may_skip_a_caller(site.place)

    def waker(self, thread: int, stack: int) -> Waker | None:
        """None where no wake-up was recorded."""
        if (thread, stack) == (UNKNOWN, NO_STACK):
            return None
        profile = self.profile
        return Waker(ThreadInfo.optional(profile, thread), Stack(profile.stacks.path(stack)))

    def replacements(self, stalls: Iterable[Stall]) -> list[Replacement]:
        """The threads that longest had a CPU that these stalls were waiting for."""
        times = [0] * (len(self.profile.threads) + 1)  # the last is what UNKNOWN (-1) indexes
        for stall in stalls:
            if stall.state == State.RUNNABLE:
                cpu = self._next_cpu(stall) if stall.cpu == UNKNOWN else stall.cpu
                own_ns = times[stall.thread]
                self._turns.get(cpu, _UNRECORDED).add_up(stall.start_ns, stall.end_ns, times)
                times[stall.thread] = own_ns
        found = Counter({thread: ns for thread, ns in enumerate(times[:-1]) if ns})
        found += Counter({UNKNOWN: times[UNKNOWN]})
        return [
            Replacement(ThreadInfo.optional(self.profile, thread), Time(total_ns))
            for thread, total_ns in found.most_common(_MOST_REPLACEMENTS)
        ]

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
