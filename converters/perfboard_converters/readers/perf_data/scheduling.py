"""Context switches, and the tracepoints that say who woke whom."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from operator import itemgetter

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import extend, sort_by_time
from perfboard_converters.model import UNKNOWN, FrameKind, Samples, SwitchKind
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_core.diagnostics import skipped

# By the high byte of `misc`, which has a bit for going out and one for being preempted.
SWITCH_KINDS = bytes(
    (SwitchKind.PREEMPTED if high & 0x40 else SwitchKind.BLOCKED) if high & 0x20 else SwitchKind.IN
    for high in range(256)
)
_FIRST_KERNEL_THAT_SAYS_WHY = (4, 17)
_WAKEUP_EVENTS = ("sched_waking", "sched_wakeup")  # the first runs in the waker; so may the second
_WAKEUP_FIELDS = ("common_type", "common_flags", "pid")
_IN_INTERRUPT = 0x58  # a tracepoint's flags for a hard, a soft and a non-maskable one


class SwitchLog:
    def __init__(self, profile: ProfileBuilder, tasks: Tasks) -> None:
        self._switches = profile.switches
        self._tasks = tasks
        self.pending: list[tuple[int, int, int, int]] = []  # time, task, CPU and kind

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


def _says_why(header: Header) -> bool:
    major, _, rest = header.facts.get("kernel", "").partition(".")
    minor = rest.partition(".")[0].partition("-")[0]
    if major.isdecimal() and minor.isdecimal() and len(major + minor) < 9:
        return (int(major), int(minor)) >= _FIRST_KERNEL_THAT_SAYS_WHY
    return any(event.flags & layout.KSYMBOL for event in header.events)  # a flag from 5.1


def _wakeup_samples(profile: ProfileBuilder, header: Header) -> Samples | None:
    """The one event to take wakeups from: with both, each would count twice."""
    for name in _WAKEUP_EVENTS:
        for event in header.events:
            tracepoint, samples = header.tracepoint_of(event), profile.samples.get(event.name)
            if tracepoint and tracepoint.name == name and samples:
                return samples if _has_wakeup_fields(samples) else None
    return None


def _has_wakeup_fields(samples: Samples) -> bool:
    integers = {name: each.column for name, each in samples.payload.items() if each.values is None}
    return integers.keys() >= set(_WAKEUP_FIELDS) and integers["pid"].typecode == "i"


def woken_tids(profile: ProfileBuilder, header: Header) -> Sequence[int]:
    if "-G" in header.command:  # perf named the whole board's threads, but recorded a cgroup's
        return ()
    samples = _wakeup_samples(profile, header)
    return samples.payload["pid"].column if samples else ()


def add_wakeups(profile: ProfileBuilder, header: Header) -> None:
    """From the payloads and the named stacks of the scheduler's samples."""
    samples = _wakeup_samples(profile, header)
    if samples is None:
        return
    if not samples.is_complete:
        message = f"only some wakeups were recorded, as {samples.event} was sampled at a rate"
        remedy = "give -F or -c to the other events alone, as in `-e cpu-clock/freq=999/`"
        profile.warn(skipped(message, remedy))

    @cache
    def kernel_part(stack: int) -> int:
        frames = profile.stacks.path(stack)
        return profile.stacks.add_path(each for each in frames if each.kind is FrameKind.KERNEL)

    wakeups = profile.wakeups
    fields = (samples.payload[name].column for name in _WAKEUP_FIELDS)
    rows = zip(samples.time_ns, samples.thread, samples.stack, *fields, strict=True)
    for time_ns, waker, stack, event_id, flags, woken_tid in rows:
        if not event_id:  # the payload is damaged
            message = "some wakeups were left out, as their records are damaged"
            profile.warn(skipped(message, "copy or record it again"))
            continue
        if flags & _IN_INTERRUPT:  # the thread that happened to be running had no part in it
            waker, stack = UNKNOWN, kernel_part(stack)
        wakeups.time_ns.append(time_ns)
        wakeups.waker.append(waker)
        wakeups.waker_stack.append(stack)
        wakeups.woken_tid.append(woken_tid)
