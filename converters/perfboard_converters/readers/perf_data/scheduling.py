"""Context switches, and the tracepoints that say who woke whom."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from heapq import merge
from itertools import compress, count, repeat
from operator import itemgetter

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import extend, sort_by_time
from perfboard_converters.model import (
    NO_STACK,
    UNKNOWN,
    FrameKind,
    Samples,
    Switches,
    SwitchKind,
    Wakeups,
)
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_converters.tables import in_time_order, take
from perfboard_core.diagnostics import skipped
from perfboard_core.events import QUEUED, WAKEUPS

# By the high byte of `misc`, which has a bit for going out and one for being preempted.
SWITCH_KINDS = bytes(
    (SwitchKind.PREEMPTED if high & 0x40 else SwitchKind.BLOCKED) if high & 0x20 else SwitchKind.IN
    for high in range(256)
)
_FIRST_KERNEL_THAT_SAYS_WHY = (4, 17)
_WAKEUP_FIELDS = ("common_type", "common_flags", "pid")
_IN_INTERRUPT = 0x58  # a tracepoint's flags for a hard, a soft and a non-maskable one


class SwitchLog:
    def __init__(self, profile: ProfileBuilder, tasks: Tasks) -> None:
        self._switches = profile.switches
        self._tasks = tasks
        self.pending: list[tuple[int, int, int, int]] = []  # time, task, CPU and kind
        self.losses: list[tuple[int, int]] = []  # when a CPU's buffer had room again, and the CPU

    def flush(self, until_ns: int) -> None:
        self.pending.sort(key=itemgetter(0))
        count = bisect_right(self.pending, until_ns, key=itemgetter(0))
        if not count:
            return
        times, tasks, cpus, kinds = zip(*self.pending[:count], strict=True)
        del self.pending[:count]
        switches = self._switches
        switches.time_ns.extend(times)
        extend(switches.thread, self._tasks.thread_indexes(tasks))
        switches.cpu.extend(cpus)
        switches.kind.extend(kinds)

    def finish(self, header: Header) -> None:
        switches = self._switches
        sort_by_time(switches.time_ns, switches.thread, switches.kind, switches.cpu)
        # On an old kernel a preemption looks like blocking, so neither is claimed.
        kinds = switches.kind.tobytes()
        if SwitchKind.PREEMPTED not in kinds and not _says_why(header):
            unsure = kinds.replace(bytes([SwitchKind.BLOCKED]), bytes([SwitchKind.OUT]))
            switches.kind = array("b", unsure)

    def mark_losses(self, switches: Switches) -> None:
        """A loss may have begun at any time since the last switch on its CPU."""
        lost_ns = []
        reached: dict[int, int] = {}  # by CPU: the row up to which it has been searched
        last_ns: dict[int, int] = {}
        for end_ns, cpu in sorted(self.losses):
            row = bisect_left(switches.time_ns, end_ns)
            earlier = range(row - 1, reached.get(cpu, 0) - 1, -1)
            found = (switches.time_ns[at] for at in earlier if switches.cpu[at] == cpu)
            last_ns[cpu], reached[cpu] = next(found, last_ns.get(cpu, 0)), row
            lost_ns.append((last_ns[cpu], end_ns))
        switches.lost_ns = sorted(lost_ns)


def _says_why(header: Header) -> bool:
    major, _, rest = header.facts.get("kernel", "").partition(".")
    minor = rest.partition(".")[0].partition("-")[0]
    if major.isdecimal() and minor.isdecimal() and len(major + minor) < 9:
        return (int(major), int(minor)) >= _FIRST_KERNEL_THAT_SAYS_WHY
    return any(event.flags & layout.KSYMBOL for event in header.events)  # a flag from 5.1


def _wakeup_log(logs: dict[str, Samples], name: str) -> Samples | None:
    log = logs.get(name)
    fields = log.payload.items() if log else ()
    integers = {name: each.column for name, each in fields if each.values is None}
    is_sound = integers.keys() >= set(_WAKEUP_FIELDS) and integers["pid"].typecode == "i"
    return log if is_sound else None


def _main_wakeup_log(logs: dict[str, Samples]) -> Samples | None:
    """The first runs in the waker, and the second may. With both, each would count twice."""
    return _wakeup_log(logs, WAKEUPS) or _wakeup_log(logs, QUEUED)


def woken_tids(logs: dict[str, Samples], header: Header) -> Sequence[int]:
    if "-G" in header.command:  # perf named the whole board's threads, but recorded a cgroup's
        return ()
    log = _main_wakeup_log(logs)
    return log.payload["pid"].column if log else ()


def add_wakeups(
    profile: ProfileBuilder, logs: dict[str, Samples], threads_by_id: dict[int, int]
) -> None:
    """From the payloads and the named stacks of the scheduler's samples."""
    log = _main_wakeup_log(logs)
    if log is None:
        return
    if not log.is_complete:
        message = f"only some wakeups were recorded, as {log.event} was sampled at a rate"
        remedy = "give -F or -c to the other events alone, as in `-e cpu-clock/freq=999/`"
        profile.warn(skipped(message, remedy))
    if log.stack:
        _add_wakers(profile, log)
    queued = _wakeup_log(logs, QUEUED)
    if queued and not queued.stack:
        _add_from_outside(profile, queued)
    tids = {known: profile.threads[thread].tid for known, thread in threads_by_id.items()}
    if any(known != tid for known, tid in tids.items()):
        woken = profile.wakeups.woken_tid
        woken[:] = array("i", map(tids.get, woken, repeat(UNKNOWN)))


def _add_wakers(profile: ProfileBuilder, log: Samples) -> None:
    @cache
    def kernel_part(stack: int) -> int:
        frames = profile.stacks.path(stack)
        return profile.stacks.add_path(each for each in frames if each.kind is FrameKind.KERNEL)

    event_ids, flags, woken = (log.payload[name].column for name in _WAKEUP_FIELDS)
    wakeups = Wakeups(log.time_ns[:], log.thread[:], log.stack[:], woken[:], log.cpu[:])
    # The thread that happened to be running had no part in a wake-up by an interrupt.
    for row in compress(count(), map(_IN_INTERRUPT.__and__, flags)):
        wakeups.waker[row], wakeups.waker_stack[row] = UNKNOWN, kernel_part(log.stack[row])
    if 0 in event_ids:
        message = "some wakeups were left out, as their records are damaged"
        profile.warn(skipped(message, "copy or record it again"))
        wakeups = take(wakeups, list(compress(count(), event_ids)))
    profile.wakeups = wakeups


def _add_from_outside(profile: ProfileBuilder, queued: Samples) -> None:
    """Wake-ups of the recorded threads by a timer or another process, which have only a time."""
    wakeups, recorded = profile.wakeups, {thread.tid for thread in profile.threads}
    known = zip(wakeups.time_ns[:], repeat(False), wakeups.woken_tid[:], strict=False)
    every = zip(queued.time_ns, repeat(True), queued.payload["pid"].column, strict=False)
    waking: set[int] = set()  # those that a recorded thread has begun to wake
    for time_ns, is_queued, tid in merge(known, (row for row in every if row[2] in recorded)):
        if not is_queued:
            waking.add(tid)
        elif tid in waking:
            waking.remove(tid)
        else:
            wakeups.time_ns.append(time_ns)
            wakeups.waker.append(UNKNOWN)
            wakeups.waker_stack.append(NO_STACK)
            wakeups.woken_tid.append(tid)
            wakeups.cpu.append(UNKNOWN)
    profile.wakeups = in_time_order(wakeups)
