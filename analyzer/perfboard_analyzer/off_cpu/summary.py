"""Each thread's time on and off the CPU, and the places where it blocked."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from perfboard_analyzer.off_cpu.schedule import Schedule, Site, Stall, State
from perfboard_analyzer.results.base import Stack, ThreadInfo, Time
from perfboard_analyzer.results.waits import OffCpu, ThreadStates, ThreadWait
from perfboard_analyzer.scope import TimeRange
from perfboard_converters.model import NO_STACK, UNKNOWN, Profile
from perfboard_converters.thread_names import kept_stretches
from perfboard_converters.timeline.waiting import sampled_switches

_BUSIEST_THREADS = 50
_NOTABLE_SHARE = 0.05
_NO_WAKER = (UNKNOWN, NO_STACK)


@dataclass
class _WaitSums:
    """Running sums, since a thread may wait millions of times."""

    count: int = 0
    longest_ns: int = 0
    unsure_ns: int = 0  # in waits that ended with no wake-up on record
    by_waker: Counter[tuple[int, int]] = field(default_factory=Counter)  # by thread and stack

    def add(self, stall: Stall, lengths_ns: Sequence[int]) -> None:
        self.count += len(lengths_ns)
        self.longest_ns = max(self.longest_ns, max(lengths_ns))
        self.unsure_ns += sum(lengths_ns) if stall.may_be_runnable else 0
        self.by_waker[stall.waker, stall.waker_stack] += sum(lengths_ns)

    def main_waker(self) -> tuple[int, int]:
        """The thread that ended most of the waiting, and the stack from which it most did so."""
        by_thread: Counter[int | None] = Counter()
        for key, time_ns in self.by_waker.items():
            by_thread[None if key == _NO_WAKER else key[0]] += time_ns
        main = by_thread.most_common(1)[0][0]
        known = (key for key, _ in self.by_waker.most_common() if key != _NO_WAKER)
        return next((key for key in known if key[0] == main), _NO_WAKER)


def summarize_off_cpu(selected: Profile, schedule: Schedule) -> OffCpu:
    """Filters choose the threads and the time. The schedule also knows the other threads."""
    times: dict[int, ThreadStates] = {}
    waits: list[ThreadWait] = []
    for thread in sorted(schedule.threads_of(selected)):
        info = ThreadInfo.of(selected, thread)
        extents = selected_extents(selected, schedule, thread)
        off_ns, by_site = _add_up(schedule, thread, extents)
        waits += (_wait(schedule, info, site, sums) for site, sums in by_site.items())
        if alive_ns := sum(map(schedule.lifetime(thread).overlap_ns, extents)):
            running_ns = max(alive_ns - sum(off_ns), 0)
            times[thread] = ThreadStates(*map(Time, (running_ns, *off_ns)), thread=info)
    ranked = sorted(times.items(), key=lambda item: -item[1].running_ns)
    for rank, (thread, time) in enumerate(ranked):
        if rank < _BUSIEST_THREADS or time.runnable_ns * 100 >= time.total_ns:
            stalls = _stalls(schedule, thread, selected_extents(selected, schedule, thread))
            time.ran_instead = schedule.replacements(stalls)
    waits.sort(key=lambda wait: -wait.total_ns)
    threads, is_sampled = [time for _, time in ranked], bool(sampled_switches(schedule.profile))
    return OffCpu(threads, waits, schedule.is_system_wide, schedule.has_stacks, is_sampled)


def selected_extents(selected: Profile, schedule: Schedule, thread: int) -> list[TimeRange]:
    """A filter by name keeps a renamed thread only while it had that name, which may come back."""
    whole = schedule.profile.threads[thread]
    extents: list[TimeRange] = []
    for each in kept_stretches(selected.threads[thread], whole):
        start_ns, end_ns = selected.start_ns, selected.end_ns
        if each.start_ns != whole.start_ns:
            start_ns = max(start_ns, each.start_ns or start_ns)
        if each.end_ns != whole.end_ns:
            end_ns = min(end_ns, each.end_ns or end_ns)
        if start_ns <= end_ns:
            if extents and extents[-1].end_ns == start_ns:  # so that a wait is not cut in two
                start_ns = extents.pop().start_ns
            extents.append(TimeRange(start_ns, end_ns))
    return extents


def _stalls(schedule: Schedule, thread: int, extents: list[TimeRange]) -> Iterator[Stall]:
    return chain.from_iterable(schedule.stalls_during(thread, extent) for extent in extents)


def _add_up(
    schedule: Schedule, thread: int, extents: list[TimeRange]
) -> tuple[list[int], dict[Site, _WaitSums]]:
    off_ns = [0] * len(State)
    by_site: dict[Site, _WaitSums] = defaultdict(_WaitSums)
    for extent in extents:
        for stall, lengths_ns in schedule.lengths_during(thread, extent):
            off_ns[stall.state] += sum(lengths_ns)
            if stall.state != State.RUNNABLE and stall.stack != NO_STACK:
                by_site[schedule.site(stall)].add(stall, lengths_ns)
    return off_ns, by_site


def _wait(schedule: Schedule, thread: ThreadInfo, site: Site, sums: _WaitSums) -> ThreadWait:
    return ThreadWait(
        thread=thread,
        cause=site.cause,
        stack=Stack(site.place),
        total_ns=Time(sums.by_waker.total()),
        count=sums.count,
        longest_ns=Time(sums.longest_ns),
        waker=schedule.waker(*sums.main_waker()),
        may_skip_caller=schedule.may_skip_caller(site),
        may_be_runnable=sums.unsure_ns > _NOTABLE_SHARE * sums.by_waker.total(),
    )
