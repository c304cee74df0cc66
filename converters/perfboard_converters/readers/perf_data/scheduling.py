"""Context switches, and the tracepoints that say who woke whom."""

import struct
from array import array
from bisect import bisect_right
from operator import itemgetter

from perfboard_converters.columns import sort_by_time
from perfboard_converters.model import NO_STACK, UNKNOWN, FrameKind, Profile, SwitchKind
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.samples import SampleDecoder
from perfboard_converters.readers.perf_data.tasks import Tasks

# By the high byte of `misc`, which has a bit for going out and one for being preempted.
SWITCH_KINDS = bytes(
    (SwitchKind.PREEMPTED if high & 0x40 else SwitchKind.BLOCKED) if high & 0x20 else SwitchKind.IN
    for high in range(256)
)
_FIRST_KERNEL_THAT_SAYS_WHY = (4, 17)
_WAKEUP_EVENTS = ("sched_waking", "sched_wakeup")  # the first runs in the waker; so may the second
_IN_INTERRUPT = 0x58  # a tracepoint's flags for a hard, a soft and a non-maskable one


class SwitchLog:
    def __init__(self, profile: Profile, tasks: Tasks) -> None:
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
        switches.thread.extend(map(self._tasks.thread_indexes.__getitem__, tasks))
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


def wakeup_event(header: Header) -> layout.Event | None:
    """The one event to take wakeups from: with both, each would count twice."""
    for name in _WAKEUP_EVENTS:
        for event in header.events:
            named = event.type == layout.TRACEPOINT and header.tracepoint_names.get(event.config)
            if named == name and event.sample_type & layout.RAW:
                return event if event.config in header.pid_offsets else None
    return None


class WakeupLog:
    def __init__(self, profile: Profile, decoder: SampleDecoder, pid_offset: int) -> None:
        self._profile = profile
        self._decoder = decoder
        self._payload = struct.Struct(f"<6xB{max(pid_offset - 3, 0)}xi").unpack_from
        self._kernel_parts: dict[int, int] = {}
        event = decoder.event
        if event.flags & layout.FREQUENCY or event.rate > 1:
            profile.warn(
                f"Only some wakeups were recorded, as {event.name} was sampled at a rate: "
                "give -F or -c to the other events alone, as in `-e cpu-clock/freq=999/`."
            )

    def add(self, batch: list[bytes], first_row: int) -> None:
        event, samples, wakeups = self._decoder.event, self._decoder.samples, self._profile.wakeups
        for row, record in enumerate(batch, first_row):
            position = event.chain_offset(record)
            if event.sample_type & layout.CALLCHAIN:
                position += 8 + 8 * int.from_bytes(record[position : position + 8], "little")
            try:
                flags, woken_tid = self._payload(record, position)
            except (struct.error, OverflowError):
                self._profile.warn("Some wakeups were left out, as their records are damaged.")
                continue
            waker, stack = samples.thread[row], samples.stack[row]
            if flags & _IN_INTERRUPT:  # the thread that happened to be running had no part in it
                waker, stack = UNKNOWN, self._kernel_part(stack)
            wakeups.time_ns.append(samples.time_ns[row])
            wakeups.waker.append(waker)
            wakeups.waker_stack.append(stack)
            wakeups.woken_tid.append(woken_tid)

    def _kernel_part(self, stack: int) -> int:
        if stack not in self._kernel_parts:
            table = self._profile.stacks
            frames = [frame for frame in table.path(stack) if frame.kind is FrameKind.KERNEL]
            self._kernel_parts[stack] = table.add_path(frames, NO_STACK)
        return self._kernel_parts[stack]
