"""When each thread waited and why, and who had each CPU meanwhile."""

from __future__ import annotations

import enum
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import compress, count
from operator import add
from typing import NamedTuple

from perfboard_analyzer.off_cpu.causes import cause_of, may_skip_a_caller, place_of, was_preempted
from perfboard_analyzer.off_cpu.handlers import Handlers
from perfboard_analyzer.results.base import Stack, ThreadInfo, Time
from perfboard_analyzer.results.waits import Cause, Replacement, Waker
from perfboard_analyzer.scope import TimeRange
from perfboard_converters import timeline
from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, Profile, SwitchKind
from perfboard_converters.tables import gather, rows_by_thread
from perfboard_converters.timeline.cpus import Turns, cpu_turns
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
    cpu: int  # the one that it left, or after a wake-up the one that it got
    waker: int  # UNKNOWN for an interrupt, or where wake-ups were not recorded
    waker_stack: int
    is_woken: bool = False  # it lasts from a wake-up, or the thread's creation, until it runs
    may_be_runnable: bool = False  # it is BLOCKED, and ended with no wake-up on record

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


class Site(NamedTuple):
    """Where and on what threads block."""

    cause: Cause
    place: tuple[Frame, ...]  # outermost first; empty without off-CPU stacks


_Kind = tuple[int, ...]  # a stall's fields after its times


class _Stalls(NamedTuple):
    """One thread's, in time order. There may be millions, but they are of few kinds."""

    times_ns: array[int]  # the start and the end of each
    kinds: array[int]

    @classmethod
    def empty(cls) -> _Stalls:
        return cls(array("q"), array("i"))

    def reaching(self, time: TimeRange) -> tuple[int, int]:
        """The first that reaches into the range, and the one after the last."""
        first = bisect_right(self.times_ns, time.start_ns) // 2
        return first, (bisect_left(self.times_ns, time.end_ns) + 1) // 2


_UNRECORDED = Turns.empty()
_MOST_REPLACEMENTS = 10
_NOBODY = (UNKNOWN, NO_STACK)
_BLOCKED, _RUNNABLE = int(State.BLOCKED), int(State.RUNNABLE)
_new_stall = partial(tuple.__new__, Stall)  # at half the cost of calling the class


class Schedule:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        # Even so, a wait that began before the recording has none.
        self.has_stacks = bool(profile.run and profile.run.recorded.off_cpu) or any(
            each.role is EventRole.SWITCH
            and each.is_complete
            and (each.call_graph or not profile.switches.priority)
            for each in profile.samples.values()
        )
        self._sites: dict[tuple[int, int], Site] = {}
        self._states: dict[int, State] = {}

    @cached_property
    def _stalls(self) -> tuple[dict[int, _Stalls], list[_Kind]]:
        stalls: dict[int, _Stalls] = defaultdict(_Stalls.empty)
        index: dict[_Kind, int] = defaultdict(count().__next__)
        for first in self._before_first_turns():
            stalls[first.thread].times_ns.extend(first[:2])
            stalls[first.thread].kinds.append(index[first[2:]])
        for wait in timeline.waits(self.profile):
            thread, start_ns, end_ns, _, cpu, stack, woken_ns, waker, waker_stack, ended, got = wait
            times_ns, kinds = stalls[thread]
            if woken_ns is None:
                state = self._state(wait)
                is_unsure = ended and state is State.BLOCKED
                times_ns.fromlist([start_ns, end_ns])
                kinds.append(index[thread, state, stack, cpu, UNKNOWN, NO_STACK, False, is_unsure])
            else:
                got = got if ended else cpu
                times_ns.fromlist([start_ns, woken_ns, woken_ns, end_ns])
                kinds.append(index[thread, _BLOCKED, stack, cpu, waker, waker_stack, False, False])
                kinds.append(index[thread, _RUNNABLE, stack, got, UNKNOWN, NO_STACK, True, False])
        return dict(stalls), list(index)

    def _before_first_turns(self) -> Iterator[Stall]:
        """A thread whose first record puts it on a CPU was off it until then."""
        switches, wakeups = self.profile.switches, self.profile.wakeups
        first_wakeups = _first_rows(wakeups.woken_tid)
        for thread, row in _first_rows(switches.thread).items():
            start_ns, end_ns = self.lifetime(thread).start_ns, switches.time_ns[row]
            if switches.kind[row] != SwitchKind.IN or start_ns >= end_ns:
                continue
            own, cpu = self.profile.threads[thread], switches.cpu[row]
            waiting = Stall(start_ns, end_ns, thread, State.RUNNABLE, NO_STACK, cpu, *_NOBODY)
            wakeup = first_wakeups.get(own.tid)
            if own.start_ns == start_ns:
                yield waiting._replace(is_woken=True)
            elif wakeup is None or not start_ns <= (woken_ns := wakeups.time_ns[wakeup]) <= end_ns:
                yield waiting._replace(state=State.OFF)
            else:
                waker = wakeups.waker[wakeup], wakeups.waker_stack[wakeup]
                yield Stall(start_ns, woken_ns, thread, _BLOCKED, NO_STACK, UNKNOWN, *waker)
                yield waiting._replace(start_ns=woken_ns, is_woken=True)

    def _state(self, wait: timeline.Wait) -> State:
        if wait.kind == SwitchKind.PREEMPTED:
            return State.RUNNABLE
        if wait.kind == SwitchKind.BLOCKED:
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
        has_idle_task = any(thread.tid == 0 for thread in self.profile.threads)
        return has_idle_task or bool(self.profile.switches.priority)

    def lifetime(self, thread: int) -> TimeRange:
        """The part of the recording in which the thread existed."""
        profile, own = self.profile, self.profile.threads[thread]
        start_ns = max(profile.start_ns, own.start_ns or self._releases_ns.get(thread, 0))
        end_ns = min(profile.end_ns, own.end_ns or profile.end_ns)
        return TimeRange(start_ns, max(start_ns, end_ns))

    @cached_property
    def _releases_ns(self) -> dict[int, int]:
        """A launched command is held until perf is ready, which is no wait of its own."""
        profile, switches = self.profile, self.profile.switches
        pid = profile.run and profile.run.recorded.launched_pid
        main = next((at for at, each in enumerate(profile.threads) if each.tid == pid), None)
        row = None if main is None else self.next_switch(main, profile.start_ns)
        if row is None or switches.kind[row] != SwitchKind.IN:
            return {}
        return {switches.thread[row]: switches.time_ns[row]}

    def stalls_during(self, thread: int, time: TimeRange) -> Iterator[Stall]:
        """Cut to the range."""
        return self._read(*self._cut(thread, time))

    def whole_stalls(self, thread: int, time: TimeRange) -> Iterator[Stall]:
        """Those that reach into the range, uncut."""
        times_ns, kinds = stalls = self._stalls[0].get(thread) or _Stalls.empty()
        first, last = stalls.reaching(time)
        return self._read(memoryview(times_ns)[2 * first : 2 * last], kinds[first:last])

    def lengths_during(self, thread: int, time: TimeRange) -> Iterator[tuple[Stall, array[int]]]:
        """Of the stalls that differ only in their times: one with no times, and their lengths."""
        times_ns, kinds = self._cut(thread, time)
        by_kind: dict[int, array[int]] = defaultdict(partial(array, "q"))
        edges_ns = iter(times_ns)
        for start_ns, end_ns, kind in zip(edges_ns, edges_ns, kinds, strict=True):
            by_kind[kind].append(end_ns - start_ns)
        return ((_new_stall((0, 0, *self._stalls[1][k])), each) for k, each in by_kind.items())

    def _cut(self, thread: int, time: TimeRange) -> _Stalls:
        times_ns, kinds = stalls = self._stalls[0].get(thread) or _Stalls.empty()
        first, last = stalls.reaching(time)
        cut_ns = times_ns[2 * first : 2 * last]
        if cut_ns:
            cut_ns[0], cut_ns[-1] = max(cut_ns[0], time.start_ns), min(cut_ns[-1], time.end_ns)
        return _Stalls(cut_ns, kinds[first:last])

    def _read(self, times_ns: Iterable[int], kinds: Iterable[int]) -> Iterator[Stall]:
        edges_ns, others = iter(times_ns), map(self._stalls[1].__getitem__, kinds)
        return map(_new_stall, map(add, zip(edges_ns, edges_ns, strict=True), others))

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
        turns = self.turns
        for stall in stalls:
            if stall.state == _RUNNABLE:
                own_ns = times[stall.thread]
                for cpu, start_ns, end_ns in self.queued_on(stall):
                    turns.get(cpu, _UNRECORDED).add_up(start_ns, end_ns, times)
                times[stall.thread] = own_ns
        found = Counter({thread: times[thread] for thread in compress(count(), times[:-1])})
        found += Counter({UNKNOWN: times[UNKNOWN]})
        return [
            Replacement(ThreadInfo.optional(self.profile, thread), Time(total_ns))
            for thread, total_ns in found.most_common(_MOST_REPLACEMENTS)
        ]

    def queued_on(self, stall: Stall) -> list[tuple[int, int, int]]:
        """Each CPU that a runnable thread waited for, with the start and the end of that."""
        start_ns, end_ns, thread = stall[:3]
        if thread not in self._migrations:
            return [(stall.cpu, start_ns, end_ns)]
        times_ns, from_cpus = self._migrations[thread]
        parts, cpu = [], stall.cpu
        row = bisect_right(times_ns, start_ns)
        while row < len(times_ns) and times_ns[row] < end_ns:
            parts.append((from_cpus[row], start_ns, times_ns[row]))
            start_ns, row = times_ns[row], row + 1
        if parts and (not stall.is_woken or end_ns == self.profile.end_ns):
            next_row = self.next_switch(thread, end_ns)
            cpu = UNKNOWN if next_row is None else self.profile.switches.cpu[next_row]
        return [*parts, (cpu, start_ns, end_ns)]

    def next_switch(self, thread: int, time_ns: int) -> int | None:
        """The row of the thread's first switch from that time on."""
        switches = self.profile.switches
        try:
            return switches.thread.index(thread, bisect_left(switches.time_ns, time_ns))
        except ValueError:
            return None

    @cached_property
    def _migrations(self) -> dict[int, tuple[array[int], array[int]]]:
        moves = self.profile.migrations
        return {
            thread: (gather(moves.time_ns, rows), gather(moves.from_cpu, rows))
            for thread, rows in rows_by_thread(moves.thread).items()
        }

    @cached_property
    def turns(self) -> dict[int, Turns]:
        return cpu_turns(self.profile)

    @cached_property
    def handlers(self) -> Handlers:
        return Handlers(self.profile.interrupts)


def _first_rows(column: array[int]) -> dict[int, int]:
    return dict(zip(reversed(column), reversed(range(len(column))), strict=True))
