"""Each thread's time on and off the CPU, and the places where it blocked."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from perfboard_analyzer import names
from perfboard_analyzer.off_cpu import wording
from perfboard_analyzer.off_cpu.causes import LOCKS
from perfboard_analyzer.off_cpu.schedule import Schedule, Site, Stall, State
from perfboard_analyzer.report.document import Cell, Section, Table
from perfboard_analyzer.report.numbers import count, duration, microseconds, plural, share
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.scope import TimeRange
from perfboard_converters.model import NO_STACK, UNKNOWN, Profile

_NOTABLE_SHARE = 0.1  # of a thread's life
_NOTABLE_LOCK_SHARE = 0.01
_THREADS_WITH_REPLACEMENTS = 50


@dataclass
class ThreadTime:
    thread: int
    alive_ns: int
    by_state: list[int] = field(default_factory=lambda: [0] * len(State))

    @property
    def off_ns(self) -> int:
        return sum(self.by_state)

    @property
    def running_ns(self) -> int:
        return max(self.alive_ns - self.off_ns, 0)


@dataclass
class Blocking:
    """All of one thread's waits at one site."""

    thread: int
    site: Site
    total_ns: int = 0
    count: int = 0
    longest_ns: int = 0
    wakers: Counter[tuple[int, int]] = field(default_factory=Counter)  # time, by thread and stack

    def add(self, stall: Stall) -> None:
        self.total_ns += stall.duration_ns
        self.count += 1
        self.longest_ns = max(self.longest_ns, stall.duration_ns)
        self.wakers[stall.waker, stall.waker_stack] += stall.duration_ns

    @property
    def waker(self) -> tuple[int, int]:
        """The thread that ended most of the waiting, and the stack from which it most did so."""
        by_thread: Counter[tuple[int, bool]] = Counter()
        for (waker, stack), time_ns in self.wakers.items():
            by_thread[waker, stack == NO_STACK and waker == UNKNOWN] += time_ns
        main, unrecorded = by_thread.most_common(1)[0][0]
        if unrecorded:
            return UNKNOWN, NO_STACK
        known = (key for key, _ in self.wakers.most_common() if key != (UNKNOWN, NO_STACK))
        return next(key for key in known if key[0] == main)


class OffCpu:
    def __init__(self, selected: Profile, schedule: Schedule) -> None:
        """Filters choose the threads and the time. The schedule also knows the other threads."""
        self._schedule = schedule
        self._profile = selected
        self._extent = TimeRange(selected.start_ns, selected.end_ns)
        self.blockings: list[Blocking] = []
        times = map(self._add_up, sorted(schedule.threads_of(selected)))
        self.times = [time for time in times if time.alive_ns]
        self.times.sort(key=lambda time: -time.running_ns)
        self.blockings.sort(key=lambda blocking: -blocking.total_ns)
        self._replacements: dict[int, Counter[int]] = {}

    def _add_up(self, thread: int) -> ThreadTime:
        time = ThreadTime(thread, self._schedule.lifetime(thread).overlap_ns(self._extent))
        by_stacks: dict[tuple[int, int], Blocking] = {}
        by_site: dict[Site, Blocking] = {}
        for stall in self._schedule.stalls_during(thread, self._extent):
            time.by_state[stall.state] += stall.duration_ns
            if stall.state != State.RUNNABLE and stall.stack != NO_STACK:
                key = (stall.stack, stall.waker_stack)
                if key not in by_stacks:
                    site = self._schedule.site(stall)
                    by_stacks[key] = by_site.setdefault(site, Blocking(thread, site))
                by_stacks[key].add(stall)
        self.blockings += by_site.values()
        return time

    def replacements(self, thread: int) -> Counter[int]:
        if thread not in self._replacements:
            stalls = self._schedule.stalls_during(thread, self._extent)
            self._replacements[thread] = self._schedule.replacements(stalls)
        return self._replacements[thread]

    def to_json(self) -> dict[str, Any]:
        profile = self._profile
        threads: list[dict[str, Any]] = [
            {
                "thread": names.thread_json(profile, time.thread),
                "running_us": microseconds(time.running_ns),
                **{f"{state.key}_us": microseconds(time.by_state[state]) for state in State},
            }
            for time in self.times
        ]
        for entry, time in zip(threads, self.times[:_THREADS_WITH_REPLACEMENTS], strict=False):
            entry["ran_instead"] = wording.replacements_json(
                profile, self.replacements(time.thread)
            )
        waits = [
            {
                "thread": names.thread_json(profile, blocking.thread),
                **wording.site_json(blocking.site),
                "total_us": microseconds(blocking.total_ns),
                "count": blocking.count,
                "longest_us": microseconds(blocking.longest_ns),
                "waker": wording.waker_json(profile, *blocking.waker),
            }
            for blocking in self.blockings
        ]
        return {"off_cpu": {"threads": threads, "waits": waits}}

    def findings(self) -> list[str]:
        if not self.times:
            return []
        busiest = self.times[0]
        findings = []
        if busiest.off_ns > _NOTABLE_SHARE * busiest.alive_ns:
            findings.append(self._describe_thread(busiest))
        alive_ns = {time.thread: time.alive_ns for time in self.times}
        told = self._main_blocking(busiest.thread) if findings else None
        lock = next((each for each in self.blockings if each.site.cause in LOCKS), None)
        if (
            lock
            and lock is not told
            and lock.total_ns > _NOTABLE_LOCK_SHARE * alive_ns[lock.thread]
        ):
            findings.append(
                f"{names.thread_name(self._profile, lock.thread)} is blocked for "
                f"{self._describe_blocking(lock)}."
            )
        return findings

    def _main_blocking(self, thread: int) -> Blocking | None:
        return next((each for each in self.blockings if each.thread == thread), None)

    def _describe_thread(self, time: ThreadTime) -> str:
        name = names.thread_name(self._profile, time.thread)
        parts = [
            f"{state.phrase} {share(time.by_state[state], time.alive_ns).text}"
            for state in State
            if time.by_state[state] * 100 >= time.alive_ns
        ]
        text = (
            f"{f'The busiest thread, {name},' if len(self.times) > 1 else name} is off the CPU "
            f"{share(time.off_ns, time.alive_ns).text} of the time ({', '.join(parts)})."
        )
        if time.by_state[State.RUNNABLE] > _NOTABLE_SHARE * time.alive_ns:
            text += wording.instead_sentence(self._profile, self.replacements(time.thread))
        if time.off_ns - time.by_state[State.RUNNABLE] > _NOTABLE_SHARE * time.alive_ns:
            blocking = self._main_blocking(time.thread)
            if blocking:
                text += f" Its main wait is {self._describe_blocking(blocking)}."
            elif not self.blockings:
                text += " Record with --off-cpu to see where it blocks."
        return text

    def _describe_blocking(self, blocking: Blocking) -> str:
        text = (
            f"{duration(blocking.total_ns).text}{wording.site_phrase(blocking.site)} "
            f"({plural(blocking.count, 'wait')}"
        )
        if blocking.waker[0] != UNKNOWN:
            text += f", ended by {names.thread_name(self._profile, blocking.waker[0])}"
        return text + ")"

    def sections(self, rows: int) -> list[Section]:
        if not any(time.off_ns for time in self.times):
            return []
        columns = ["Running", "Blocked", "Waiting for a CPU", "Off, cause unknown", "Thread"]
        threads = top_table([*columns, "In its place ran"], self.times, rows, self._thread_row)
        section = Section("Off the CPU", [threads])
        blockings = self.blockings
        if self._schedule.is_system_wide and len(self.times) > rows:
            # A board's many dormant threads would fill the table.
            shown = {time.thread for time in self.times[:rows]}
            blockings = [b for b in blockings if b.thread in shown or b.site.cause in LOCKS]
        if blockings:
            section.blocks += self._blocking_tables(blockings, rows)
            sites = (blocking.site for blocking in blockings[:rows])
            section.blocks += wording.skipped_caller_note(self._profile, sites)
        return [section]

    def _thread_row(self, time: ThreadTime) -> list[Cell]:
        others = ""
        if time.by_state[State.RUNNABLE] * 100 >= time.alive_ns:
            times = self.replacements(time.thread)
            if wording.are_known(times):
                named = Counter({thread: ns for thread, ns in times.items() if thread != UNKNOWN})
                others = wording.replacements_phrase(self._profile, named, 1)
        return [
            duration(time.running_ns),
            *(duration(time_ns) if time_ns else "" for time_ns in time.by_state),
            names.thread_name(self._profile, time.thread),
            others,
        ]

    def _blocking_tables(self, blockings: list[Blocking], rows: int) -> list[Table]:
        profile = self._profile
        places = top_table(
            ["Blocked", "Waits", "Longest", "Thread", "On", "Where"],
            blockings,
            rows,
            lambda blocking: [
                duration(blocking.total_ns),
                count(blocking.count),
                duration(blocking.longest_ns),
                names.thread_name(profile, blocking.thread),
                wording.cause_name(blocking.site.cause),
                names.call_chain(blocking.site.place),
            ],
        )
        places.omitted_rows = len(self.blockings) - len(places.rows)
        listed = [b for at, b in enumerate(blockings) if at < rows or b.site.cause in LOCKS]
        woken = [blocking for blocking in listed if blocking.waker[0] != UNKNOWN]
        wakers = top_table(
            ["Blocked", "Thread", "On", "Woken mostly by", "From"],
            woken,
            rows,
            lambda blocking: [
                duration(blocking.total_ns),
                names.thread_name(profile, blocking.thread),
                wording.cause_name(blocking.site.cause),
                names.thread_name(profile, blocking.waker[0]),
                wording.waker_chain(profile, blocking.waker[1]),
            ],
        )
        return [places, wakers] if woken else [places]
