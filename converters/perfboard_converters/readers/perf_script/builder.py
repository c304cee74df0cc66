"""Gathering the samples and records of perf script text into a profile."""

import re
import statistics
from array import array
from itertools import pairwise

from perfboard_converters.model import (
    COUNT_UNIT,
    TIME_UNIT,
    Profile,
    Samples,
    SwitchKind,
)
from perfboard_converters.readers.idle import idle_or_work
from perfboard_converters.readers.perf_script import lines
from perfboard_converters.readers.perf_script.chains import Chains
from perfboard_converters.tables import in_time_order, replace_frames, rows_by_thread
from perfboard_core import events

UNNAMED_EVENT = "samples"
_UNTIMED_STEP_NS = 1_000_000
_NO_PERIOD = -1
_MAX_REMEMBERED = 10_000

_RECORD = re.compile(r"\s*PERF_RECORD_([A-Z_0-9]+)(.*)")
_FAMILY = re.compile(r"\((-?\d{1,9}):(-?\d{1,9})\):\((-?\d{1,9}):(-?\d{1,9})\)")
_NEW_NAME = re.compile(r"(?: exec)?: (.*):(-?\d{1,9})/(-?\d{1,9})\s*")
_LOST = re.compile(r"lost (?:samples :)?(\d{1,18})")
_WOKEN = re.compile(r" pid=(\d{1,9}) prio=|:(\d{1,9}) \[-?\d+\]")
_FACT = re.compile(r"# (hostname|arch|os release|perf version) : (.*)")
_FACT_KEYS = {"os release": "kernel", "perf version": "perf_version"}
_FREQUENCY = re.compile(r"# cmdline : .*? (?:-F ?|--freq[= ])([1-9]\d{0,6})\b")


class Builder:
    def __init__(self) -> None:
        self.profile = Profile("perf-script")
        self.chains = Chains(self.profile.stacks)
        self.records = 0
        self._places: dict[str, tuple[int, int, str]] = {}
        self._whats: dict[str, lines.What] = {}
        self._lone_frames: dict[lines.FrameLine, int] = {}
        self._idle_stacks: dict[int, int] = {}
        self._pid_of_tid: dict[int, int] = {}
        self._tid_of_name: dict[str, int] = {}
        self._period_ns: int | None = None
        self._time_ns = 0

    def add_comment(self, line: str) -> None:
        if fact := _FACT.match(line):
            self.profile.metadata[_FACT_KEYS.get(fact[1], fact[1])] = fact[2].strip()
        elif frequency := _FREQUENCY.match(line):
            self._period_ns = 10**9 // int(frequency[1])

    def add(self, header: lines.Header, chain: list[int]) -> None:
        """One sample or record, with the numbers of the lines that were printed under it."""
        if record := _RECORD.match(header.what):
            self.records += 1
            self._add_record(header, record[1], record[2])
            return
        thread, cpu = self._place(header.who)
        period, event, rest = self._what(header.what)
        if rest and not (chain and isinstance(self.chains.lines[chain[0]], lines.FrameLine)):
            chain = [*self._lone_frame(rest), *chain]
        stack = self.chains.stack(tuple(chain))
        if self.profile.threads[thread].tid == 0:
            if stack not in self._idle_stacks:
                self._idle_stacks[stack] = idle_or_work(self.profile.stacks, stack)
            stack = self._idle_stacks[stack]
        time_ns = self._time(header)
        event = event or UNNAMED_EVENT
        samples = self.profile.samples.get(event)
        if samples is None:
            samples = self.profile.samples[event] = Samples(event, COUNT_UNIT)
        samples.append(time_ns, thread, stack, _NO_PERIOD if period is None else period, cpu)
        if (
            rest
            and events.scheduling_role(event) is events.EventRole.WAKEUP
            and (woken := _WOKEN.search(rest))
        ):
            wakeups = self.profile.wakeups
            wakeups.time_ns.append(time_ns)
            wakeups.waker.append(thread)
            wakeups.waker_stack.append(stack)
            wakeups.woken_tid.append(int(woken[1] or woken[2]))

    def finish(self) -> Profile:
        profile = self.profile
        for event, samples in profile.samples.items():
            profile.samples[event] = in_time_order(samples)
            self._weigh(profile.samples[event])
        profile.switches = in_time_order(profile.switches)
        profile.wakeups = in_time_order(profile.wakeups)
        times = [samples.time_ns for samples in profile.samples.values()]
        times += [profile.switches.time_ns] if profile.switches else []
        profile.start_ns = min((column[0] for column in times), default=0)
        profile.end_ns = max((column[-1] for column in times), default=0)
        self._name_processes()
        if frames := self.chains.frames_with_sources():
            profile.stacks = replace_frames(profile.stacks, frames)
        if not profile.has_wall_clock:
            profile.warn(
                "The text has no timestamps, so the samples are in order but their times are "
                "made up. Add `time` to perf script's -F."
            )
        return profile

    def _time(self, header: lines.Header) -> int:
        if header.time_ns is None:
            self.profile.has_wall_clock = False
            self._time_ns += self._period_ns or _UNTIMED_STEP_NS
        else:
            self._time_ns = header.time_ns
        return self._time_ns

    def _place(self, text: str) -> tuple[int, int]:
        """The thread and the CPU that a line begins with."""
        place = self._places.get(text)
        if place is None:
            comm, pid, tid, cpu = lines.parse_who(text)
            if tid is None:
                tid = self._tid_of_name.setdefault(comm, len(self._tid_of_name) + 1)
            thread = self.profile.add_thread(
                self._pid_of_tid.get(tid, tid) if pid is None else pid, tid
            )
            place = self._places[text] = (thread, cpu, "" if comm == f":{tid}" else comm)
        thread, cpu, name = place
        if name:
            self.profile.threads[thread].name = name
        return thread, cpu

    def _what(self, text: str) -> lines.What:
        what = self._whats.get(text)
        if what is None:
            if len(self._whats) >= _MAX_REMEMBERED:
                self._whats.clear()
            what = self._whats[text] = lines.parse_what(text.rstrip())
        return what

    def _lone_frame(self, rest: str) -> list[int]:
        frame = lines.parse_lone_frame(rest)
        if frame and frame not in self._lone_frames:
            self._lone_frames[frame] = self.chains.add_line(frame)
        return [self._lone_frames[frame]] if frame else []

    def _add_record(self, header: lines.Header, kind: str, text: str) -> None:
        profile = self.profile
        if kind.startswith("SWITCH") and header.time_ns is not None:
            self._add_switch(header.time_ns, *self._place(header.who), text.split()[:2])
        elif kind in ("FORK", "EXIT") and (family := _FAMILY.match(text)):
            pid, tid, parent_pid, _ = map(int, family.groups())
            self._pid_of_tid[tid] = pid
            thread = profile.threads[profile.add_thread(pid, tid)]
            if kind == "EXIT":
                thread.end_ns = header.time_ns
            else:
                thread.start_ns, thread.end_ns = header.time_ns or None, None
                thread.name = thread.name or lines.parse_who(header.who).comm
                thread.parent_pid = parent_pid if parent_pid != pid else None
        elif kind == "COMM" and (named := _NEW_NAME.fullmatch(text)):
            pid, tid = int(named[2]), int(named[3])
            self._pid_of_tid[tid] = pid
            profile.threads[profile.add_thread(pid, tid)].name = named[1]
        elif kind.startswith("LOST") and (lost := _LOST.search(text)):
            profile.lost_samples += int(lost[1])
        elif kind == "THROTTLE":
            profile.throttle_count += 1

    def _add_switch(self, time_ns: int, thread: int, cpu: int, words: list[str]) -> None:
        if "IN" in words:
            kind = SwitchKind.IN
        else:
            kind = SwitchKind.PREEMPTED if "preempt" in words else SwitchKind.BLOCKED
        switches = self.profile.switches
        switches.time_ns.append(time_ns)
        switches.thread.append(thread)
        switches.kind.append(kind)
        switches.cpu.append(cpu)

    def _weigh(self, samples: Samples) -> None:
        """Settle the unit, and the weight of samples that were printed without a period."""
        known = [weight for weight in samples.weight[:1000] if weight != _NO_PERIOD]
        usual = statistics.median_low(known) if known else None
        if events.is_clock(samples.event):
            usual = usual or self._period_ns or self._estimate_period_ns(samples)
            if usual:
                samples.unit, samples.period_ns = TIME_UNIT, usual
        if _NO_PERIOD in samples.weight:
            if samples.unit != TIME_UNIT and ":" not in events.plain_name(samples.event):
                self.profile.warn(
                    f"The text has no periods for {samples.event}, so its weights are numbers "
                    "of samples. Add `period` to perf script's -F."
                )
            filled = (usual or 1 if w == _NO_PERIOD else w for w in samples.weight)
            samples.weight = array("q", filled)

    def _estimate_period_ns(self, samples: Samples) -> int | None:
        if not self.profile.has_wall_clock:
            return None
        timers = samples.cpu if min(samples.cpu) >= 0 else samples.thread
        steps = [
            samples.time_ns[after] - samples.time_ns[before]
            for rows in rows_by_thread(timers).values()
            for before, after in pairwise(rows[:1000])
        ]
        period_ns = statistics.median_low(steps) if steps else None
        if period_ns:
            self.profile.warn(
                f"The text has no periods for {samples.event}, so each sample counts as the "
                f"{period_ns / 1e6:.3g} ms that usually lie between two. Add `period` to perf "
                "script's -F."
            )
        return period_ns

    def _name_processes(self) -> None:
        names: dict[int, str] = {}
        for thread in self.profile.threads:
            if thread.name and (thread.tid == thread.pid or thread.pid not in names):
                names[thread.pid] = thread.name
        for thread in self.profile.threads:
            thread.process_name = names.get(thread.pid, "")
