"""A launched command's elapsed time, divided among the programs that held it up.

The command's own thread accounts for all of that time. Where it waited for another of the command's
threads, that one accounts for the stretch in its place, and so on down. Each moment so belongs to
one thread, and work that nothing waited for has no part.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from perfboard_analyzer.elapsed.dependencies import Dependencies, Dependency
from perfboard_analyzer.elapsed.launch import Launch
from perfboard_analyzer.elapsed.lives import Lives
from perfboard_analyzer.off_cpu.schedule import Schedule, Site, Stall, State
from perfboard_analyzer.results.base import Stack, Time
from perfboard_analyzer.results.elapsed import Elapsed, PathPart, PathState
from perfboard_analyzer.results.waits import Cause, Wait
from perfboard_analyzer.scope import TimeRange
from perfboard_converters.model import NO_STACK, TIME_UNIT, UNKNOWN, Samples
from perfboard_converters.select import main_samples

_FEW_SWITCHES = 100_000  # with more, only waits of this share of the elapsed time are followed:
_FOLLOWED_SHARE = 1 / 10_000
_WAKING_NS = 1_000_000  # a thread that ran this shortly before a wait ended may have ended it
_MOST_SUSPECTS = 3


class _Stretch(NamedTuple):
    """Time for which a thread has to account."""

    thread: int
    time: TimeRange
    is_inferred: bool
    waiters: tuple[int, ...]


@dataclass
class _Sums:
    total_ns: int = 0
    inferred_ns: int = 0
    others_busy_ns: int = 0
    pids: set[int] = field(default_factory=set)
    waits: set[tuple[int, int]] = field(default_factory=set)  # by thread and start
    longest_ns: int = 0
    longest: Stall | None = None
    suspects: Counter[str] = field(default_factory=Counter)


def follow_critical_path(launch: Launch, schedule: Schedule) -> Elapsed:
    parts = _Walk(launch, schedule).parts()
    losses = (TimeRange(*each) for each in schedule.profile.switches.lost_ns)
    has_lost = any(map(launch.time.overlap_ns, losses))
    return Elapsed(Time(launch.time.duration_ns), launch.ran_to_end, has_lost, parts)


class _Walk:
    def __init__(self, launch: Launch, schedule: Schedule) -> None:
        profile = schedule.profile
        self._schedule, self._threads = schedule, profile.threads
        self._family = profile.family_threads([launch.pid]) & schedule.threads_of(profile)
        self._lives = Lives(schedule, self._family)
        self._shortest_ns = 1
        if len(profile.switches) > _FEW_SWITCHES:
            self._shortest_ns = round(launch.time.duration_ns * _FOLLOWED_SHARE)
        self._dependencies = Dependencies(self._lives, launch.time.end_ns, self._shortest_ns)
        samples = main_samples(profile)
        self._samples = samples if samples and samples.unit == TIME_UNIT else Samples("", TIME_UNIT)
        self._sums: dict[tuple[str, PathState, Site | None], _Sums] = defaultdict(_Sums)
        self._pending = [_Stretch(self._lives.main_thread(launch.pid), launch.time, False, ())]

    def parts(self) -> list[PathPart]:
        while self._pending:
            self._account(self._pending.pop())
        parts = [self._part(*key, sums) for key, sums in self._sums.items()]
        return sorted(parts, key=lambda part: (-part.total_ns, part.program))

    def _account(self, stretch: _Stretch) -> None:
        thread, time, _, waiters = stretch
        born_ns = min(self._lives.of_thread(thread).start_ns, time.end_ns)
        if born_ns > time.start_ns:
            unborn, time = TimeRange(time.start_ns, born_ns), TimeRange(born_ns, time.end_ns)
            creator = self._creator(thread)
            if creator is None or creator in waiters:  # what the wait was for until then is unknown
                waiter = stretch._replace(thread=(thread, *waiters)[-1])
                self._add(waiter, PathState.BLOCKED, unborn.duration_ns)
            else:
                self._pending.append(_Stretch(creator, unborn, stretch.is_inferred, waiters))
        runnable_ns = off_ns = 0
        for stall in self._schedule.stalls_during(thread, time):
            if stall.state == State.RUNNABLE:
                runnable_ns += stall.end_ns - stall.start_ns
            else:
                off_ns += stall.end_ns - stall.start_ns
        brief_ns = off_ns
        for dependency in self._dependencies.during(thread, time):
            stall = dependency.stall
            cut = TimeRange(max(stall.start_ns, time.start_ns), min(stall.end_ns, time.end_ns))
            brief_ns -= cut.duration_ns
            self._follow(stretch._replace(time=cut), dependency)
        self._add(stretch, PathState.RUNNING, time.duration_ns - runnable_ns - off_ns)
        self._add(stretch, PathState.RUNNABLE, runnable_ns)
        self._add(stretch, PathState.BRIEF, brief_ns)

    def _creator(self, thread: int) -> int | None:
        """The recording has only the process that started it."""
        own = self._threads[thread]
        pid = own.parent_pid if own.tid == own.pid else own.pid
        threads = self._lives.by_pid.get(pid or UNKNOWN, ())
        born_ns = self._lives.of_thread(thread).start_ns
        first = next((each for each in threads if self._threads[each].tid == pid), None)
        is_older = first is not None and self._lives.of_thread(first).start_ns < born_ns
        return first if is_older else None

    def _follow(self, waiting: _Stretch, dependency: Dependency) -> None:
        thread, (start_ns, end_ns), is_inferred, waiters = waiting
        if dependency.on == UNKNOWN or dependency.on in waiters:
            self._add_wait(waiting, dependency.stall, dependency.polled)
            return
        until_ns = min(max(dependency.until_ns, start_ns), end_ns)
        self._add(waiting, PathState.RUNNABLE, end_ns - until_ns)
        is_inferred |= dependency.is_inferred
        time = TimeRange(start_ns, until_ns)
        self._pending.append(_Stretch(dependency.on, time, is_inferred, (*waiters, thread)))

    def _add(self, stretch: _Stretch, state: PathState, time_ns: int) -> None:
        if time_ns > 0:
            self._count(
                self._sums[self._lives.program(stretch.thread), state, None], stretch, time_ns
            )

    def _count(self, sums: _Sums, stretch: _Stretch, time_ns: int) -> None:
        sums.total_ns += time_ns
        sums.inferred_ns += time_ns * stretch.is_inferred
        sums.pids.add(self._threads[stretch.thread].pid)

    def _add_wait(self, waiting: _Stretch, stall: Stall, polled: int) -> None:
        length_ns = waiting.time.duration_ns
        if length_ns <= 0:
            return
        site = None if stall.stack == NO_STACK else self._schedule.site(stall)
        state = PathState.OFF if stall.state == State.OFF else PathState.BLOCKED
        sums = self._sums[self._lives.program(stall.thread, stall.start_ns), state, site]
        self._count(sums, waiting, length_ns)
        sums.waits.add((stall.thread, stall.start_ns))
        if length_ns > sums.longest_ns:
            sums.longest_ns, sums.longest = length_ns, stall
        if polled != UNKNOWN:
            sums.suspects[self._lives.program(polled)] += length_ns
        has_wakers = site is not None and bool(self._schedule.profile.wakeups)
        is_sleep = site is not None and site.cause is Cause.SLEEP
        if not (has_wakers or is_sleep or self._dependencies.is_surely_own(stall)):
            self._note_suspects(sums, waiting, stall)

    def _note_suspects(self, sums: _Sums, waiting: _Stretch, stall: Stall) -> None:
        """The command's other threads that ran during a wait, or just before its end."""
        samples, switches = self._samples, self._schedule.profile.switches
        rows = slice(*(bisect_left(samples.time_ns, each_ns) for each_ns in waiting.time))
        times_ns: Counter[int] = Counter()
        for thread, weight_ns in zip(samples.thread[rows], samples.weight[rows], strict=True):
            if thread in self._family and thread != stall.thread:
                times_ns[thread] += weight_ns
        length_ns = waiting.time.duration_ns
        sums.others_busy_ns += min(times_ns.total(), length_ns)
        last = max(stall.end_ns - _WAKING_NS, stall.start_ns), stall.end_ns
        rows = slice(*(bisect_left(switches.time_ns, each_ns) for each_ns in last))
        for thread in self._family.intersection(switches.thread[rows]) - {stall.thread}:
            times_ns[thread] = length_ns
        by_program: Counter[str] = Counter()
        for thread in times_ns.keys() - set(waiting.waiters):
            by_program[self._lives.program(thread)] += times_ns[thread]
        sums.suspects += by_program

    def _part(self, program: str, state: PathState, site: Site | None, sums: _Sums) -> PathPart:
        part = PathPart(program, state, Time(sums.total_ns), len(sums.pids), len(sums.waits))
        part.longest_ns = Time.optional(sums.longest_ns or None)
        part.inferred_ns = Time.optional(sums.inferred_ns or None)
        suspects = sums.suspects.most_common(_MOST_SUSPECTS)
        part.may_wait_for = [name for name, time_ns in suspects if time_ns * 10 >= sums.total_ns]
        part.others_busy_ns = Time.optional(sums.others_busy_ns or None)
        if site and sums.longest:
            part.wait = Wait(
                cause=site.cause,
                stack=Stack(site.place),
                total_ns=part.total_ns,
                waker=self._schedule.waker(sums.longest.waker, sums.longest.waker_stack),
                may_skip_caller=self._schedule.may_skip_caller(site),
            )
        return part
