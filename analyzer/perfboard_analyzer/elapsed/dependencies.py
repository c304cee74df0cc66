"""Which of a command's own threads each of its waits was for.

A recorded wake-up names that thread. A default run has none, and perf stops following a process
before its exit wakes its parent. So a wait that ends just after a child or a fellow thread has
ended is taken to be for that one. Less certain, and marked as inferred, is a wait that ends just
before such an exit, or at a sibling's: that is how the end of a pipe looks.

A shell or `make` is woken by every child that ends, whichever it is waiting for. If it then goes on
waiting for another that was there all along, the earlier wait was for that one too.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from perfboard_analyzer.elapsed.lives import Lives
from perfboard_analyzer.off_cpu.schedule import Stall, State
from perfboard_analyzer.results.waits import Cause
from perfboard_analyzer.scope import TimeRange
from perfboard_converters.model import NO_STACK, UNKNOWN

# From one thread's act to the next one's running, on a busy board.
HANDOVER_NS = 25_000_000
_NOTABLE_SHARE = 0.1
_FEEDING_WAITS = 20  # a stage that feeds a slower one blocks whenever the pipe is full
_SLEEPERS = ("sleep", "usleep")  # programs that wait only for the clock
_NEVER_FOR_A_THREAD = (Cause.DISK, Cause.PAGE_FAULT)


class Dependency(NamedTuple):
    stall: Stall
    on: int = UNKNOWN  # a thread; UNKNOWN if the wait was the thread's own
    until_ns: int = 0  # when that one was done; the rest of the stall is the handover
    is_inferred: bool = False
    is_exit: bool = False
    polled: int = UNKNOWN  # for its own wait: a child that lived then, and was later waited for


class _Exit(NamedTuple):
    end_ns: int
    start_ns: int
    thread: int  # of a process, its main one


class Dependencies:
    def __init__(self, lives: Lives, end_ns: int, shortest_ns: int) -> None:
        """Among the threads of `lives`, until `end_ns`. Shorter waits are left out."""
        self._lives, self._schedule, self._threads = lives, lives.schedule, lives.threads
        self._end_ns, self._shortest_ns = end_ns, shortest_ns
        self._family = {thread for own in lives.by_pid.values() for thread in own}
        self._known: dict[int, list[Dependency]] = {}
        # Both by pid, in order of their ends. One that never ended lasts as long as the recording.
        self._children: dict[int | None, list[_Exit]] = defaultdict(list)
        self._fellows: dict[int, list[_Exit]] = {}
        for pid, own in lives.by_pid.items():
            self._fellows[pid] = sorted(_Exit(*lives.of_thread(t)[::-1], t) for t in own)
            child = _Exit(*lives.of_process(pid)[::-1], lives.main_thread(pid))
            self._children[self._threads[child.thread].parent_pid].append(child)
        for children in self._children.values():
            children.sort()

    def during(self, thread: int, time: TimeRange) -> list[Dependency]:
        """The thread's waits that reach into the range, uncut."""
        if thread not in self._known:
            stalls = self._schedule.stalls_during(thread, self._lives.of_thread(thread))
            found = self._known[thread] = [
                self._find(stall)
                for stall in stalls
                if stall.end_ns - stall.start_ns >= self._shortest_ns
                and stall.state != State.RUNNABLE
            ]
            self._replace_bystanders(found)
            self._note_polling(found)
        known = self._known[thread]
        first = bisect_right(known, time.start_ns, key=lambda each: each.stall.end_ns)
        return known[first : bisect_left(known, time.end_ns, key=lambda each: each.stall.start_ns)]

    def is_surely_own(self, stall: Stall) -> bool:
        """Whether the recording rules out that another of the command's threads ended it."""
        if stall.waker != UNKNOWN and self._threads[stall.waker].tid > 0:
            return stall.waker not in self._family
        return (
            (stall.waker == UNKNOWN and stall.waker_stack != NO_STACK)  # an interrupt
            or self._lives.program(stall.thread, stall.start_ns) in _SLEEPERS
            or self._cause(stall) in _NEVER_FOR_A_THREAD
        )

    def _cause(self, stall: Stall) -> Cause:
        return Cause.UNKNOWN if stall.stack == NO_STACK else self._schedule.site(stall).cause

    def _find(self, stall: Stall) -> Dependency:
        if stall.waker in self._family and stall.waker != stall.thread:
            left_ns = self._lives.of_thread(stall.waker).end_ns - stall.end_ns
            is_exit = left_ns <= HANDOVER_NS and self._lives.has_ended(stall.waker)
            return Dependency(stall, stall.waker, stall.end_ns, is_exit=is_exit)
        if self.is_surely_own(stall):
            return Dependency(stall)
        if stall.end_ns >= self._end_ns:
            return self._unended(stall)
        pid = self._threads[stall.thread].pid
        own = sorted(
            (*self._near(self._children[pid], stall), *self._near(self._fellows[pid], stall))
        )
        if ended := [each for each in own if each.end_ns <= stall.end_ns]:
            return self._for_exit(stall, ended[-1])
        if self._cause(stall) is Cause.SLEEP:
            return Dependency(stall)
        for each in (*own, *self._feeders(stall)):
            if each.end_ns <= stall.end_ns or self._was_awake(each.thread, stall.end_ns):
                until_ns = min(each.end_ns, stall.end_ns)
                # A brief wait for a new child is for its exec.
                is_inferred = each not in own or stall.duration_ns > HANDOVER_NS
                return Dependency(stall, each.thread, until_ns, is_inferred, is_exit=True)
        return Dependency(stall)

    def _near(self, exits: list[_Exit], stall: Stall) -> Iterator[_Exit]:
        """Of those that were there when the wait began, the ones that ended about when it did."""
        first = bisect_left(exits, (max(stall.end_ns - HANDOVER_NS, stall.start_ns),))
        for each in exits[first : bisect_left(exits, (stall.end_ns + HANDOVER_NS,))]:
            is_other = each.thread != stall.thread
            if is_other and each.start_ns <= stall.start_ns and self._lives.has_ended(each.thread):
                yield each

    def _feeders(self, stall: Stall) -> list[_Exit]:
        """Those of its pipeline whose exits ended the wait promptly, the nearest first."""
        gaps_ns = {
            each: abs(each.end_ns - stall.end_ns)
            for each in self._pipeline(self._threads[stall.thread].pid)
            if each.start_ns <= stall.start_ns < each.end_ns
        }
        longest_ns = min(HANDOVER_NS, _NOTABLE_SHARE * stall.duration_ns)
        return sorted(
            (each for each in gaps_ns if gaps_ns[each] <= longest_ns), key=gaps_ns.__getitem__
        )

    def _pipeline(self, pid: int) -> list[_Exit]:
        """The process's siblings that began and ended with it."""
        life, thread = self._lives.of_process(pid), self._lives.by_pid[pid][0]
        siblings = self._children[self._threads[thread].parent_pid]
        first, last = (
            bisect_left(siblings, (life.end_ns + ns,)) for ns in (-HANDOVER_NS, HANDOVER_NS)
        )
        return [
            each
            for each in siblings[first:last]
            if abs(each.start_ns - life.start_ns) <= HANDOVER_NS
            and self._threads[each.thread].pid != pid
            and self._lives.has_ended(each.thread)
        ]

    def _for_exit(self, stall: Stall, ended: _Exit) -> Dependency:
        """A pipeline's stages end together, and the idle ones were held up by a busy one."""
        is_child = self._threads[ended.thread].pid != self._threads[stall.thread].pid
        if is_child and stall.duration_ns > 2 * HANDOVER_NS:
            busy = self._busy_stage(ended)
            if busy and busy.start_ns <= stall.start_ns:
                until_ns = min(busy.end_ns, stall.end_ns)
                return Dependency(stall, busy.thread, until_ns, is_inferred=True, is_exit=True)
        return Dependency(stall, ended.thread, ended.end_ns, is_exit=True)

    def _busy_stage(self, idle: _Exit) -> _Exit | None:
        life, idle_ns = TimeRange(idle.start_ns, idle.end_ns), self._cpu_ns(idle)
        stages = self._pipeline(self._threads[idle.thread].pid)
        busy = max(stages, key=self._cpu_ns, default=None)
        if busy is None or self._cpu_ns(busy) < 2 * idle_ns + life.duration_ns // 4:
            return None
        # One that ends later is a background job that was then killed, unless it was being fed.
        stalls = self._schedule.stalls_during(idle.thread, life)
        waits = sum(stall.state != State.RUNNABLE for stall in stalls)
        return busy if busy.end_ns <= idle.end_ns or waits >= _FEEDING_WAITS else None

    def _cpu_ns(self, process: _Exit) -> int:
        return self._lives.cpu_ns(self._threads[process.thread].pid)

    def _was_awake(self, thread: int, time_ns: int) -> bool:
        """One that was still blocked did not end a wait then: more likely it was then killed."""
        stalls = self._schedule.stalls_during(thread, TimeRange(time_ns - 1, time_ns))
        return all(stall.state == State.RUNNABLE for stall in stalls)

    def _unended(self, stall: Stall) -> Dependency:
        """A wait that outlasts the recording is for the child that had just been started."""
        children = self._children[self._threads[stall.thread].pid]
        living = children[bisect_left(children, (self._end_ns,)) :]
        child = max(living, key=lambda each: each.start_ns, default=None)
        cause = self._cause(stall)
        if child is None or child.start_ns > stall.start_ns:
            return Dependency(stall)
        is_new = stall.start_ns - child.start_ns <= HANDOVER_NS
        if cause is Cause.JOIN or (is_new and cause in (Cause.UNKNOWN, Cause.PIPE)):
            is_sure = cause is Cause.JOIN and len(living) == 1
            return Dependency(stall, child.thread, stall.end_ns, not is_sure, is_exit=True)
        return Dependency(stall)

    def _replace_bystanders(self, found: list[Dependency]) -> None:
        awaited: Dependency | None = None
        for index in reversed(range(len(found))):
            each = found[index]
            if not each.is_exit or (awaited and awaited.on == each.on):
                continue
            if awaited and self._outlasted(awaited, each):
                found[index] = awaited._replace(stall=each.stall, until_ns=each.stall.end_ns)
            else:
                awaited = each if self._ended_by_itself(each) else None

    def _note_polling(self, found: list[Dependency]) -> None:
        child = UNKNOWN
        for index in reversed(range(len(found))):
            each = found[index]
            if each.is_exit and self._threads[each.on].pid != self._threads[each.stall.thread].pid:
                child = each.on
            elif (
                each.on == UNKNOWN != child
                and self._lives.of_thread(child).start_ns <= each.stall.start_ns
            ):
                found[index] = each._replace(polled=child)

    def _outlasted(self, awaited: Dependency, earlier: Dependency) -> bool:
        """One that was only briefly waited for may be a helper, which ends once the work has."""
        life = self._lives.of_thread(awaited.on)
        if life.start_ns > earlier.stall.start_ns:
            return False
        waited_ns = awaited.stall.end_ns - earlier.stall.end_ns
        is_younger = life.start_ns > self._lives.of_thread(earlier.on).start_ns
        return waited_ns > (HANDOVER_NS if is_younger else _NOTABLE_SHARE * life.duration_ns)

    def _ended_by_itself(self, awaited: Dependency) -> bool:
        """Not if it was roused just as the wait for it began, as one that is told to stop is."""
        start_ns = awaited.stall.start_ns
        around = TimeRange(start_ns - 2 * HANDOVER_NS, start_ns + HANDOVER_NS)
        return not any(
            stall.state != State.RUNNABLE
            and stall.duration_ns > HANDOVER_NS
            and stall.end_ns < around.end_ns
            for stall in self._schedule.stalls_during(awaited.on, around)
        )
