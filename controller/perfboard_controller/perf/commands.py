"""perf's command lines, as pure functions of what is wanted and what the board can do."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perfboard_controller.perf.selectors import ProbedEvent, with_term
from perfboard_controller.worker_messages import UNWINDER_NAME
from perfboard_core.events import (
    CLOCK,
    PAGE_FAULTS,
    QUEUED,
    SCHEDULER_SWITCHES,
    SWITCHES,
    WAKEUPS,
    as_log,
)

STAT_INTERVAL_MS = 250
_MOST_FILTERED_TIDS = 128  # a filter must fit in a page
# perf and the unwinder wait for each other at every copy, so copying their stacks would never end.
_PROFILER_NAMES = ("perf", UNWINDER_NAME)
SWITCH_RECORDS = "--switch-events"
MONOTONIC_CLOCK = "--clockid=monotonic"
CONTROL = "--control=fd:"  # a session adds the number of its pipe

# perf starts its workload once it is attached, and stops when that ends. So `cat` echoing a byte
# says "recording", and closing its input says "stop", on any perf and without touching the target.
HANDSHAKE = ("--", "cat")


@dataclass(frozen=True)
class PerfFeatures:
    """What a trial recording showed that this perf and kernel allow this user."""

    path: str
    version: str = ""
    options: tuple[str, ...] = ()  # those of our record options that work here
    user_only: bool = False
    system_wide: bool = False
    has_control: bool = False  # it can be woken through a pipe, as from 5.9


@dataclass(frozen=True)
class OwnThreads:
    """The target's threads, as far as a tracepoint's filter can tell them from the others."""

    tids: tuple[int, ...]
    newest_tid: int  # on the board, so far: any later thread may be the target's
    cgroup: str = ""  # as -G takes it, if it holds them all and no other; it then replaces filters

    def filters(self, tracepoint: str) -> tuple[str, str]:
        """For what happens in these threads, and for all the rest."""
        field = "prev_comm" if tracepoint == SCHEDULER_SWITCHES else "comm"
        is_other = " && ".join(f'{field} != "{name}"' for name in _PROFILER_NAMES)
        is_profiler = " || ".join(f'{field} == "{name}"' for name in _PROFILER_NAMES)
        tids, newest_tid = self.tids, self.newest_tid
        if len(tids) > _MOST_FILTERED_TIDS:
            tids, newest_tid = (), min(tids) - 1
        own = [f"(common_pid > {newest_tid} && {is_other})"]
        rest = [f"(common_pid <= {newest_tid} || {is_profiler})"]
        own += (f"common_pid == {tid}" for tid in tids)
        rest += (f"common_pid != {tid}" for tid in tids)
        return " || ".join(own), " && ".join(rest)


@dataclass(frozen=True)
class Sampling:
    frequency_hz: int
    call_graph: str | None
    events: tuple[ProbedEvent, ...] = ()  # besides the clock
    off_cpu: bool = False
    wakeups: bool = False
    latency: bool = False  # every CPU is recorded, whatever the target
    has_priorities: bool = False  # switches come from the scheduler's tracepoint
    own_threads: OwnThreads | None = None  # only their waits and wake-ups have copies of the stack
    logs: tuple[str, ...] = ()  # tracepoints that are recorded with no stack
    stack_bytes: int = 8192  # that are copied, for DWARF
    unwinds: bool = False  # the copies become call chains before they are stored
    most_waits_per_s: float = 0  # that the unwinder takes on; 0 is any number
    has_plain_waits: bool = False  # waits and wake-ups have frame-pointer stacks, and no copy
    ring_pages: int | None = None  # for each CPU; a power of two
    overwrite: bool = False
    spooled: bool = False  # the older part of the file is freed as perf writes it
    is_flushable: bool = False  # its buffers can be written out on request

    @property
    def is_piped(self) -> bool:
        """Whether perf writes to the unwinder. A ring is unwound only when it is saved."""
        return self.unwinds and not (self.overwrite or self.spooled)


@dataclass(frozen=True)
class CgroupScope:
    """Every CPU, while it runs a thread of this cgroup or of one below it."""

    name: str  # as -G takes it
    only_pid: int | None = None  # set if this process, with one thread, is all that it holds
    with_wakeups: bool = False  # also the times at which anything else wakes a thread


def environment() -> dict[str, str]:
    """All that perf sees: no locale to change its numbers, and no user's perfconfig."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "LC_ALL": "C", "PERF_CONFIG": os.devnull}


def with_control(command: Sequence[str], descriptor: int) -> list[str]:
    return [f"{CONTROL}{descriptor}" if word == CONTROL else word for word in command]


def scope_options(pids: Sequence[int] | None) -> list[str]:
    return ["-a"] if pids is None else ["-p", ",".join(map(str, pids))]


def thread_options(tids: Sequence[int], *, is_record: bool) -> list[str]:
    """With -t, `perf record` follows no new thread unless it is asked to."""
    return ["-t", ",".join(map(str, tids)), *(["--inherit"] if is_record else [])]


def in_cgroup(options: Sequence[str], scope: CgroupScope) -> list[str]:
    """A `perf record` or `perf stat` line, with its scope."""
    line, listed = list(options), []
    if scope.only_pid:
        # The events stay the cgroup's, but perf lists the names and maps of this process alone,
        # and not the whole board's. It would open every event once for each thread given here.
        listed = scope_options([scope.only_pid])
    elif line[1] == "record":
        # Switches and new maps come with a leading dummy event. If there is none, perf 5.8 and
        # later add their own, which is in no cgroup and so has those of the whole board.
        first = line.index("-e")
        line[first:first] = ["-e", "dummy"]
    # Before 4.17, a name applies to one event only.
    names = [scope.name] * line.count("-e")
    if scope.with_wakeups:
        line, names = [*line, "-e", as_log(QUEUED)], [*names, "/"]
    return [*line, "-a", "-G", ",".join(names), *listed]


def event_options(selectors: Sequence[str]) -> list[str]:
    return [word for selector in dict.fromkeys(selectors) for word in ("-e", selector)]


def _events_and_rates(features: PerfFeatures, sampling: Sampling) -> list[str]:
    complete = [WAKEUPS] * sampling.wakeups
    if sampling.has_priorities:
        complete.append(SCHEDULER_SWITCHES)
    elif sampling.off_cpu:
        complete.append(with_term(SWITCHES, "period=1"))
    taken = {CLOCK, *complete}
    if sampling.off_cpu and not sampling.has_priorities:
        taken |= {SWITCHES, "cs", WAKEUPS}
    events = [event for event in sampling.events if event.name not in taken]
    asked = {event.name for event in events}
    selectors = [f"{CLOCK}:u" if features.user_only else CLOCK]
    selectors += [selector for event in events for selector in event.selectors]
    if sampling.has_plain_waits:
        copy = f"call-graph=dwarf,stack-size={sampling.stack_bytes}"
        selectors = [with_term(each, copy) for each in selectors]
    if sampling.latency and PAGE_FAULTS not in asked:  # in a ring, a burst of copies would fill it
        selectors.append(PAGE_FAULTS)
    if not (sampling.wakeups or sampling.has_priorities):
        return [*event_options(selectors + complete), "-F", str(sampling.frequency_hz)]
    # -F would thin out the tracepoints too, and they take no period of their own.
    selectors = [with_term(each, f"freq={sampling.frequency_hz}") for each in selectors]
    selectors += [as_log(name) for name in sampling.logs if name not in asked]
    if not (sampling.own_threads and sampling.call_graph == "dwarf"):
        return event_options(selectors + complete)
    if cgroup := sampling.own_threads.cgroup:
        # No event can leave a cgroup out, so the unwinder drops the second record of each of these.
        in_target = [each for each in selectors if each.startswith(f"{PAGE_FAULTS}/")] + complete
        anywhere = [each for each in dict.fromkeys(selectors) if each not in in_target]
        anywhere += (f"{name}/call-graph=fp/" for name in complete)
        names = [""] * len(anywhere) + [cgroup] * len(in_target)
        return [*event_options(anywhere + in_target), "-G", ",".join(names)]
    options = event_options(selectors)
    for name in complete:
        own, rest = sampling.own_threads.filters(name)
        options += ["-e", name, "--filter", own, "-e", f"{name}/call-graph=fp/", "--filter", rest]
    return options


def record_options(features: PerfFeatures, sampling: Sampling, output: Path) -> list[str]:
    """A `perf record` line without its scope and workload."""
    options = [o for o in features.options if o != SWITCH_RECORDS or not sampling.has_priorities]
    command = [features.path, "record", "-N", *options, *_events_and_rates(features, sampling)]
    if sampling.call_graph == "dwarf" and not sampling.has_plain_waits:
        command += ["--call-graph", f"dwarf,{sampling.stack_bytes}"]
        # perf adds data addresses and every mapping of data, which only its own unwinder needs.
        command += ["--no-data"] * sampling.unwinds
    elif sampling.call_graph:
        command += ["--call-graph", "fp"]
    if sampling.ring_pages:
        command += ["-m", str(sampling.ring_pages)]
    if sampling.is_flushable:
        command.append(CONTROL)
    if sampling.overwrite:
        command.append("--overwrite")
    if sampling.spooled:
        # Names and maps come last, as with --overwrite. For build ids, perf would read all of it.
        command += ["--tail-synthesize", "-B"]
    return [*command, "-o", "-" if sampling.is_piped else str(output)]


def stat_groups(events: Sequence[ProbedEvent]) -> list[list[ProbedEvent]]:
    """The events, or their parts, for each `perf stat`: one -C applies to all of a perf's events.

    There is more than one group only while a core is offline.
    """
    groups: dict[str, list[ProbedEvent]] = {}
    for event in events:
        for cpus in dict.fromkeys(event.cpu_lists.get(each, "") for each in event.selectors):
            part = tuple(each for each in event.selectors if event.cpu_lists.get(each, "") == cpus)
            groups.setdefault(cpus, []).append(dataclasses.replace(event, selectors=part))
    return list(groups.values())


def stat_options(features: PerfFeatures, events: Sequence[ProbedEvent]) -> list[str]:
    """A `perf stat` line for one of `stat_groups`, without its scope and workload."""
    selectors = [selector for event in events for selector in event.selectors]
    cpus = events[0].cpu_lists.get(selectors[0])
    only_online = ["-C", cpus] if cpus else []
    return [features.path, "stat", "-x", ";", *event_options(selectors), *only_online]


def interval_options() -> list[str]:
    return ["-I", str(STAT_INTERVAL_MS)]
