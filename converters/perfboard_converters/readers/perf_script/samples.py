"""Adding the samples and records of perf script text to a profile."""

import re
import statistics
from array import array
from itertools import pairwise

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.core_kinds import join_core_kinds
from perfboard_converters.model import (
    COUNT_UNIT,
    TIME_UNIT,
    Samples,
    StackTable,
    SwitchKind,
)
from perfboard_converters.off_cpu_totals import place_totals
from perfboard_converters.readers.idle import idle_or_work
from perfboard_converters.readers.perf_script import lines
from perfboard_converters.readers.perf_script.chains import Chains
from perfboard_converters.readers.perf_script.comments import Comments
from perfboard_converters.readers.perf_script.delta_times import undo_delta_times
from perfboard_converters.readers.perf_script.names import settle_names
from perfboard_converters.tables import in_time_order, rows_by_thread
from perfboard_converters.thread_names import Renaming
from perfboard_core import events
from perfboard_core.diagnostics import skipped

UNNAMED_EVENT = "samples"
_UNTIMED_STEP_NS = 1_000_000
_NO_PERIOD = -1
_METRIC = "metric"  # `-F +metric` repeats a sample's header, with this in place of its event
_MAX_REMEMBERED = 10_000

_RECORD = re.compile(r"\s*PERF_RECORD_([A-Z_0-9]+)(.*)")
_FAMILY = re.compile(r"\((-?\d{1,9}):(-?\d{1,9})\):\((-?\d{1,9}):(-?\d{1,9})\)")
_NEW_NAME = re.compile(r"(?: exec)?: (.*):(-?\d{1,9})/(-?\d{1,9})\s*")
_LOST = re.compile(r"lost (?:samples :)?(\d{1,18})")
_WOKEN = re.compile(r" pid=(\d{1,9}) prio=|:(\d{1,9}) \[-?\d+\]")
_ADD_PERIOD = "add `period` to perf script's -F"


class SampleReader:
    def __init__(self) -> None:
        self.builder = ProfileBuilder("perf-script")
        self.chains = Chains(self.builder.stacks)
        self.records = 0
        self._places: dict[str, tuple[int, int, str]] = {}
        self._whats: dict[str, lines.What] = {}
        self._lone_frames: dict[lines.FrameLine, int] = {}
        self._lone_chains: dict[str, list[int]] = {}
        self._idle_stacks: dict[int, int] = {}
        self._pid_of_tid: dict[int, int] = {}
        self._tid_of_name: dict[str, int] = {}
        self._renamings: dict[int, list[Renaming]] = {}  # by tid
        self.comments = Comments(self.builder.metadata)
        self._has_chains = False
        self._time_ns = 0

    def add(self, header: lines.Header, chain: list[int]) -> None:
        """One sample or record, with the numbers of the lines that were printed under it."""
        if record := _RECORD.match(header.what):
            self.records += 1
            self._add_record(header, record[1], record[2])
            return
        time_ns = self._time(header)
        thread, cpu = self._place(header.who)
        period, event, rest = self._what(header.what)
        event = event or UNNAMED_EVENT
        samples = self.builder.samples.get(event)
        if samples is None:
            if event == _METRIC and period is None:
                return
            samples = self.builder.samples[event] = Samples(event, COUNT_UNIT)
        self._has_chains |= len(chain) > 0
        if rest and not (chain and isinstance(self.chains.lines[chain[0]], lines.FrameLine)):
            chain = [*self._lone_frame(rest), *chain]
        stack = self.chains.stack(tuple(chain))
        if self.builder.threads[thread].tid == 0:
            if stack not in self._idle_stacks:
                self._idle_stacks[stack] = idle_or_work(self.builder.stacks, stack)
            stack = self._idle_stacks[stack]
        samples.append(time_ns, thread, stack, _NO_PERIOD if period is None else period, cpu)
        is_wakeup = rest and events.role_of(event) is events.EventRole.WAKEUP
        if is_wakeup and (woken := _WOKEN.search(rest)):
            wakeups = self.builder.wakeups
            wakeups.time_ns.append(time_ns)
            wakeups.waker.append(thread)
            wakeups.waker_stack.append(stack)
            wakeups.woken_tid.append(int(woken[1] or woken[2]))

    def finish(self) -> ProfileBuilder:
        builder = self.builder
        lacked_times = not builder.has_wall_clock
        if undo_delta_times(builder):
            self._renamings.clear()
        for event, samples in builder.samples.items():
            builder.samples[event] = in_time_order(samples)
            self._declare(builder.samples[event])
            self._weigh(builder.samples[event])
        builder.samples = {s.event: s for s in join_core_kinds(list(builder.samples.values()))}
        builder.switches = in_time_order(builder.switches)
        builder.wakeups = in_time_order(builder.wakeups)
        place_totals(builder)
        settle_names(builder, self._renamings)
        if frames := self.chains.frames_with_sources():
            plain, builder.stacks = builder.stacks, StackTable()
            builder.stacks.add_table(plain, frames)  # the frames still differ, so no index moves
        if lacked_times:
            message = (
                "the text has no timestamps, so the samples are in order but their times are "
                "made up"
            )
            builder.warn(skipped(message, "add `time` to perf script's -F"))
        return builder

    def _time(self, header: lines.Header) -> int:
        if header.time_ns is None:
            self.builder.has_wall_clock = False
            self._time_ns += self.comments.period_ns or _UNTIMED_STEP_NS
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
            thread = self.builder.add_thread(
                self._pid_of_tid.get(tid, tid) if pid is None else pid, tid
            )
            place = self._places[text] = (thread, cpu, "" if comm == f":{tid}" else comm)
        thread, cpu, name = place
        if name != self.builder.threads[thread].name:
            self._rename(thread, name)
        return thread, cpu

    def _rename(self, index: int, name: str) -> None:
        thread = self.builder.threads[index]
        if name and thread.name and name != thread.name and thread.tid > 0:
            self._renamings.setdefault(thread.tid, []).append((self._time_ns, thread.name))
        thread.name = name or thread.name

    def _what(self, text: str) -> lines.What:
        what = self._whats.get(text)
        if what is None:
            if len(self._whats) >= _MAX_REMEMBERED:
                self._whats.clear()
            what = self._whats[text] = lines.parse_what(text.rstrip())
        return what

    def _lone_frame(self, rest: str) -> list[int]:
        chain = self._lone_chains.get(rest)
        if chain is None:
            if len(self._lone_chains) >= _MAX_REMEMBERED:
                self._lone_chains.clear()
            frame = lines.parse_lone_frame(rest)
            if frame and frame not in self._lone_frames:
                self._lone_frames[frame] = self.chains.add_line(frame)
            chain = self._lone_chains[rest] = [self._lone_frames[frame]] if frame else []
        return chain

    def _add_record(self, header: lines.Header, kind: str, text: str) -> None:
        builder = self.builder
        self._time_ns = header.time_ns or self._time_ns
        if kind.startswith("SWITCH") and header.time_ns is not None:
            self._add_switch(header.time_ns, *self._place(header.who), text.split()[:2])
        elif kind in ("FORK", "EXIT") and (family := _FAMILY.match(text)):
            pid, tid, parent_pid, _ = map(int, family.groups())
            self._pid_of_tid[tid] = pid
            thread = builder.threads[builder.add_thread(pid, tid)]
            if kind == "EXIT":
                thread.end_ns = header.time_ns
            else:
                thread.start_ns, thread.end_ns = header.time_ns or None, None
                thread.name = thread.name or lines.parse_who(header.who).comm
                thread.parent_pid = parent_pid if parent_pid != pid else None
        elif kind == "COMM" and (named := _NEW_NAME.fullmatch(text)):
            pid, tid = int(named[2]), int(named[3])
            self._pid_of_tid[tid] = pid
            self._rename(builder.add_thread(pid, tid), named[1].strip())
        elif kind.startswith("LOST") and (lost := _LOST.search(text)):
            builder.lost_samples += int(lost[1])
        elif kind == "THROTTLE":
            builder.throttle_count += 1

    def _add_switch(self, time_ns: int, thread: int, cpu: int, words: list[str]) -> None:
        if "IN" in words:
            kind = SwitchKind.IN
        else:
            kind = SwitchKind.PREEMPTED if "preempt" in words else SwitchKind.BLOCKED
        switches = self.builder.switches
        switches.time_ns.append(time_ns)
        switches.thread.append(thread)
        switches.kind.append(kind)
        switches.cpu.append(cpu)

    def _declare(self, samples: Samples) -> None:
        """How the event was recorded, as far as its name, its periods and the comments show."""
        event, weights = samples.event, samples.weight
        samples.user_only = self.comments.is_user_only(event)
        samples.call_graph = self.comments.call_graph(event) if self._has_chains else None
        # perf prints no period for a tracepoint, and by default records every hit.
        seems_complete = weights.count(1) == len(weights) or (
            weights[0] == _NO_PERIOD and _is_tracepoint(event)
        )
        samples.is_complete = self.comments.is_complete(event, seems_complete)

    def _weigh(self, samples: Samples) -> None:
        """Settle the unit, and the weight of samples that were printed without a period."""
        known = [weight for weight in samples.weight[:1000] if weight != _NO_PERIOD]
        usual = statistics.median_low(known) if known else None
        if events.is_clock(samples.event):
            usual = usual or self.comments.period_ns or self._estimate_period_ns(samples)
            if usual:
                samples.unit, samples.period_ns = TIME_UNIT, usual
        elif usual and samples.event == events.OFF_CPU_TIME:
            samples.unit = TIME_UNIT
        if _NO_PERIOD in samples.weight:
            if samples.unit != TIME_UNIT and not _is_tracepoint(samples.event):
                message = (
                    f"the text has no periods for {samples.event}, so its weights are numbers "
                    "of samples"
                )
                self.builder.warn(skipped(message, _ADD_PERIOD))
            filled = (usual or 1 if w == _NO_PERIOD else w for w in samples.weight)
            samples.weight = array("q", filled)

    def _estimate_period_ns(self, samples: Samples) -> int | None:
        if not self.builder.has_wall_clock:
            return None
        timers = samples.cpu if min(samples.cpu) >= 0 else samples.thread
        steps = [
            samples.time_ns[after] - samples.time_ns[before]
            for rows in rows_by_thread(timers).values()
            for before, after in pairwise(rows[:1000])
        ]
        period_ns = statistics.median_low(steps) if steps else None
        if period_ns:
            message = (
                f"the text has no periods for {samples.event}, so each sample counts as the "
                f"{period_ns / 1e6:.3g} ms that usually lie between two"
            )
            self.builder.warn(skipped(message, _ADD_PERIOD, subject=f"periods of {samples.event}"))
        return period_ns


def _is_tracepoint(event: str) -> bool:
    return ":" in events.plain_name(event)
