"""When threads and processes lived, and for how much of that they ran."""

from collections import defaultdict
from collections.abc import Iterable

from perfboard_analyzer.off_cpu.schedule import Schedule
from perfboard_analyzer.scope import TimeRange


class Lives:
    def __init__(self, schedule: Schedule, threads: Iterable[int]) -> None:
        self.schedule = schedule
        self.threads = schedule.profile.threads
        self.by_pid: dict[int, list[int]] = defaultdict(list)
        for thread in sorted(threads):
            self.by_pid[self.threads[thread].pid].append(thread)
        switches = schedule.profile.switches
        self._last_switch_ns = dict(zip(switches.thread, switches.time_ns, strict=True))
        self._processes: dict[int, TimeRange] = {}
        self._running_ns: dict[int, int] = {}

    def of_thread(self, thread: int) -> TimeRange:
        """It goes on freeing its memory after the record of its exit."""
        start_ns, end_ns = self.schedule.lifetime(thread)
        return TimeRange(start_ns, max(end_ns, self._last_switch_ns.get(thread, end_ns)))

    def of_process(self, pid: int) -> TimeRange:
        if pid not in self._processes:
            starts_ns, ends_ns = zip(*map(self.of_thread, self.by_pid[pid]), strict=True)
            self._processes[pid] = TimeRange(min(starts_ns), max(ends_ns))
        return self._processes[pid]

    def has_ended(self, thread: int) -> bool:
        end_ns = self.threads[thread].end_ns
        return end_ns is not None and end_ns <= self.schedule.profile.end_ns

    def main_thread(self, pid: int) -> int:
        """Its first, or the last to end if that did not stay to the end."""
        own = self.by_pid[pid]
        last = max(own, key=lambda thread: self.of_thread(thread).end_ns)
        first = next((thread for thread in own if self.threads[thread].tid == pid), last)
        life = self.of_process(pid)
        return first if self.of_thread(first).duration_ns * 10 >= life.duration_ns * 9 else last

    def running_ns(self, thread: int) -> int:
        if thread not in self._running_ns:
            life = self.of_thread(thread)
            off_ns = sum(stall.duration_ns for stall in self.schedule.stalls_during(thread, life))
            self._running_ns[thread] = max(life.duration_ns - off_ns, 0)
        return self._running_ns[thread]

    def cpu_ns(self, pid: int) -> int:
        return sum(map(self.running_ns, self.by_pid[pid]))

    def program(self, thread: int, at_ns: int | None = None) -> str:
        """By default the last that its process ran."""
        own = self.threads[thread]
        earlier = (each for each in own.earlier_names if at_ns and at_ns < each.until_ns)
        return next(earlier, own).process_name or own.name or "(unnamed)"
