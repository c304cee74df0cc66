"""Each thread's delays from wake-up to running, its preemptions and its longest forced wait."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import heappush, heappushpop, nlargest
from itertools import accumulate, chain

from perfboard_analyzer.off_cpu.schedule import Schedule, Stall, State
from perfboard_analyzer.off_cpu.summary import selected_extents
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.scheduling import Bucket, Delay, LongWait, Scheduling, ThreadDelays
from perfboard_analyzer.results.waits import NEVER_IDLE
from perfboard_analyzer.scheduling.culprits import find_culprits
from perfboard_analyzer.scheduling.priorities import Usual, is_real_time, rank, usual_priorities
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.spans.statistics import median_ranks, p99_rank
from perfboard_analyzer.spans.wakers import explain_stall
from perfboard_converters.model import NO_PRIORITY, UNKNOWN, Profile

_DETAILED_THREADS = 50
_WORST_LISTED = 10  # of a detailed thread; any other has only its worst
_LEAST_MEASURED_SHARE = 0.95  # below it, the wake-ups that were recorded are a biased few
_NOTABLE_WAIT_NS = 1_000_000
_BLOCKED, _RUNNABLE, _OFF = map(int, State)


class _Losses:
    """The stretches in which records were lost, so that two waits may look like one."""

    def __init__(self, lost_ns: Sequence[tuple[int, int]]) -> None:
        self._starts_ns = [start_ns for start_ns, _ in lost_ns]
        self._reaches_ns = list(accumulate((end_ns for _, end_ns in lost_ns), max))

    def touch(self, stall: Stall) -> bool:
        begun = bisect_left(self._starts_ns, stall.end_ns)
        return begun > 0 and self._reaches_ns[begun - 1] > stall.start_ns


class _Series:
    """Waits of one kind: all their lengths, and the longest."""

    def __init__(self) -> None:
        self.lengths_ns = array("q")
        self._longest: list[tuple[int, Stall]] = []

    def add(self, length_ns: int, stall: Stall) -> None:
        self.lengths_ns.append(length_ns)
        if len(self._longest) < _WORST_LISTED:
            heappush(self._longest, (length_ns, stall))
        elif length_ns > self._longest[0][0]:
            heappushpop(self._longest, (length_ns, stall))

    def longest(self) -> list[Stall]:
        return [stall for _, stall in sorted(self._longest, reverse=True)]


class _ThreadWaits:
    def __init__(self, schedule: Schedule, thread: int, usual: Usual) -> None:
        self.schedule, self.thread, self.usual = schedule, thread, usual
        self.delays, self.preemptions = _Series(), _Series()
        self.unmeasured = 0
        self.longest_forced: Stall | None = None

    def add(self, stalls: Iterable[Stall], losses: _Losses | None) -> None:
        schedule, forced = self.schedule, self.longest_forced
        forced_ns = forced.duration_ns if forced else _NOTABLE_WAIT_NS
        for stall in stalls:
            start_ns, end_ns, _, state, _, cpu, _, _, is_woken, lacks_wakeup = stall
            self.unmeasured += lacks_wakeup
            if state == _OFF:
                self.unmeasured += cpu == UNKNOWN  # one of its switches is missing
                continue
            if losses and losses.touch(stall):
                self.unmeasured += state == _RUNNABLE
            elif state == _RUNNABLE:
                (self.delays if is_woken else self.preemptions).add(end_ns - start_ns, stall)
            elif end_ns - start_ns > forced_ns and schedule.site(stall).cause in NEVER_IDLE:
                self.longest_forced, forced_ns = stall, end_ns - start_ns

    def is_measured(self, has_every_wakeup: bool) -> bool:
        count = len(self.delays.lengths_ns)
        if has_every_wakeup:
            return bool(count or self.preemptions.lengths_ns or self.unmeasured)
        return count > 0 and count >= _LEAST_MEASURED_SHARE * (count + self.unmeasured)

    def urgency(self) -> tuple[bool, int]:
        lengths_ns = chain(self.delays.lengths_ns, self.preemptions.lengths_ns)
        return is_real_time(self.usual.priority), max(lengths_ns, default=0)

    def forced_urgency(self) -> tuple[bool, int]:
        forced = self.longest_forced
        return (is_real_time(self.usual.priority), forced.duration_ns) if forced else (False, 0)


def summarize_delays(selected: Profile, scope: Scope, schedule: Schedule) -> Scheduling | None:
    """Filters choose the threads and the time. `scope` and `schedule` hold all the causes."""
    switches = schedule.profile.switches
    priorities = usual_priorities(switches)
    losses = _Losses(switches.lost_ns) if switches.lost_ns else None
    threads = []
    for thread in sorted(schedule.threads_of(selected)):
        waits = _ThreadWaits(schedule, thread, priorities.get(thread, Usual(NO_PRIORITY)))
        for start_ns, end_ns in selected_extents(selected, schedule, thread):
            time = TimeRange(max(start_ns, waits.usual.real_time_from_ns or start_ns), end_ns)
            if time.duration_ns > 0:
                waits.add(schedule.whole_stalls(thread, time), losses)
        if waits.is_measured(has_every_wakeup=bool(priorities)):
            threads.append(waits)
    threads.sort(key=_ThreadWaits.urgency, reverse=True)
    followed = set(nlargest(_DETAILED_THREADS, threads, key=_ThreadWaits.forced_urgency))
    described = []
    for place, waits in enumerate(threads):
        listed = _WORST_LISTED if place < _DETAILED_THREADS else 1
        described.append(_describe(selected, scope, waits, listed, waits in followed))
    return Scheduling(described, bool(priorities)) if described else None


def _describe(
    selected: Profile, scope: Scope, waits: _ThreadWaits, listed: int, follows_wakers: bool
) -> ThreadDelays:
    schedule, ordered_ns = waits.schedule, sorted(waits.delays.lengths_ns)
    ranked, count = rank(selected, waits.thread, waits.usual.priority), len(ordered_ns)
    described = ThreadDelays(
        thread=ranked.thread,
        priority=ranked.priority,
        policy=ranked.policy,
        nice=ranked.nice,
        wakeups=count,
        median_ns=Time(sum(ordered_ns[at] for at in median_ranks(count)) // 2) if count else None,
        p99_ns=Time(ordered_ns[p99_rank(count)]) if count else None,
        worst_ns=Time(ordered_ns[-1]) if count else None,
        total_ns=Time(sum(ordered_ns)),
        histogram=_histogram(ordered_ns),
        worst=[_delay(scope, schedule, each) for each in waits.delays.longest()[:listed]],
        preemptions=len(waits.preemptions.lengths_ns),
        preempted_ns=Time(sum(waits.preemptions.lengths_ns)),
        worst_preemptions=[
            _delay(scope, schedule, each) for each in waits.preemptions.longest()[:listed]
        ],
        unmeasured=waits.unmeasured,
    )
    if stall := waits.longest_forced:
        reason = explain_stall(scope, schedule, stall, follows_wakers)
        start_ns = scope.since_start(stall.start_ns)
        described.longest_wait = LongWait(start_ns, Time(stall.duration_ns), reason)
    if (since_ns := waits.usual.real_time_from_ns) is not None:
        described.since_ns = scope.since_start(since_ns)
    return described


def _histogram(ordered_ns: list[int]) -> list[Bucket]:
    """The bounds are 1 µs and its doubles, up to the first that holds the worst."""
    buckets, bound_ns, passed = [], 1000, 0
    while passed < len(ordered_ns):
        below = bisect_left(ordered_ns, bound_ns)
        buckets.append(Bucket(Time(bound_ns), below - passed))
        bound_ns, passed = 2 * bound_ns, below
    return buckets


def _delay(scope: Scope, schedule: Schedule, stall: Stall) -> Delay:
    by_cpu: Counter[int] = Counter()
    for cpu, start_ns, end_ns in schedule.queued_on(stall):
        by_cpu[cpu] += end_ns - start_ns
    ((cpu, _),) = by_cpu.most_common(1)
    return Delay(
        scope.since_start(stall.start_ns),
        Time(stall.duration_ns),
        None if cpu == UNKNOWN else cpu,
        find_culprits(scope, schedule, [stall]),
        is_unfinished=stall.end_ns == schedule.profile.end_ns
        and schedule.next_switch(stall.thread, stall.end_ns) is None,
    )
