"""Time off the CPU, and the spans that it or extra work made slow."""

import enum
from typing import Any

from perfboard_analyzer.results.base import Function, Result, Stack, ThreadInfo, Time
from perfboard_analyzer.results.culprits import Culprit, RankedThread


class Cause(enum.Enum):
    """What a thread was blocked on."""

    LOCK = "lock"
    LIKELY_LOCK = "likely_lock"
    KERNEL_LOCK = "kernel_lock"
    CONDITION = "condition"
    JOIN = "join"
    FUTEX = "futex"
    SLEEP = "sleep"
    POLL = "poll"
    PIPE = "pipe"
    SOCKET = "socket"
    PAGE_FAULT = "page_fault"
    DISK = "disk"
    UNKNOWN = "unknown"


LOCKS = (Cause.LOCK, Cause.LIKELY_LOCK, Cause.KERNEL_LOCK)
NEVER_IDLE = (*LOCKS, Cause.DISK, Cause.PAGE_FAULT)  # surely not a wait for more work


class Waker(Result):
    """Who ended a wait. The thread is null for an interrupt."""

    thread: ThreadInfo | None
    stack: Stack


class Wait(Result, kw_only=True):
    """Waits with one cause and stack. The stack is empty unless off-CPU stacks were recorded."""

    cause: Cause
    stack: Stack
    total_ns: Time
    waker: Waker | None
    may_skip_caller: bool = False  # frame pointers skip the caller of a function without a frame
    may_be_runnable: bool = False  # some wake-ups are missing, so it includes the waits after them


class ThreadWait(Wait, kw_only=True):
    """`waker` ended most of the waiting."""

    thread: ThreadInfo
    count: int
    longest_ns: Time


class SpanWait(Wait, kw_only=True):
    """`waker` ended the longest wait."""

    typical_total_ns: Time


class Replacement(Result):
    """Who had a CPU that was waited for. The thread is null if it was not recorded."""

    thread: ThreadInfo | None
    total_ns: Time


class StateTimes(Result):
    running_ns: Time
    blocked_ns: Time
    runnable_ns: Time
    off_cpu_unexplained_ns: Time

    @property
    def off_ns(self) -> tuple[Time, Time, Time]:
        """In the order of `State`."""
        return self.blocked_ns, self.runnable_ns, self.off_cpu_unexplained_ns

    @property
    def total_ns(self) -> int:
        return self.running_ns + sum(self.off_ns)


class ThreadStates(StateTimes, kw_only=True):
    thread: ThreadInfo
    ran_instead: list[Replacement] | None = None


class OffCpu(Result):
    threads: list[ThreadStates]  # the busiest first
    waits: list[ThreadWait]  # the longest first
    is_system_wide: bool
    has_stacks: bool = False  # off-CPU stacks were asked for
    are_waits_sampled: bool = False  # so `waits` has only some, and its figures are too low


class SpanFunction(Function, kw_only=True):
    self_ns: Time
    total_ns: Time
    typical_self_ns: Time
    typical_total_ns: Time


class HotPath(Result):
    """The calls down which extra running time went, to the innermost of the program's own."""

    stack: Stack
    callee: Function | None
    has_most: bool  # of the extra time
    span_samples: int | None  # None where the times were measured


class WakerActivity(Result):
    """What the waker did during a wait, as far as that took a notable part of it.

    `next` is the same of the thread that ended the waker's own `wait`.
    """

    running_ns: Time
    hot_path: HotPath | None
    wait: SpanWait | None
    runnable_ns: Time | None
    ran_instead: list[Replacement]
    delayed_by: list[Culprit] | None = None
    next: "WakerActivity | None" = None


class Inversion(Result):
    """`blocked` waited for `holder`, whose CPU `intruder` took. Both are less urgent than it."""

    blocked: RankedThread
    holder: RankedThread
    intruder: Culprit


class PageFaults(Result):
    """From samples. The time needs the kernel's names, and the count the `page-faults` event."""

    stack: Stack
    total_ns: Time | None
    count: int | None


class DiskActivity(Result):
    """The requests, by whomever, that block devices completed during a wait."""

    requests: int
    read_bytes: int
    written_bytes: int
    longest_ns: Time


class ReasonKind(enum.Enum):
    NOT_SAMPLED = "not_sampled"
    OUTSIDE_RECORDING = "outside_recording"
    RUNNING = "running"
    RUNNABLE = "runnable"
    OFF_CPU = "off_cpu"  # blocked or preempted
    NO_WORK = "no_work"  # no samples, and no switches to show why
    BLOCKED = "blocked"
    INTERRUPTS = "interrupts"  # their handlers ran while the thread had the CPU


class Reason(Result):
    """`thread` is the one that was blocked, for a span that crosses threads."""

    kind: ReasonKind
    excess_ns: Time
    hot_path: HotPath | None = None
    wait: SpanWait | None = None
    thread: ThreadInfo | None = None
    waker_activity: WakerActivity | None = None
    needs_stacks: bool = False  # recording off-CPU stacks would say where
    needs_wakeups: bool = False  # recording them would name the waker
    delayed_by: list[Culprit] | None = None
    inversion: Inversion | None = None
    page_faults: PageFaults | None = None
    disk: DiskActivity | None = None


class SlowSpan(StateTimes, kw_only=True):
    """Only the worst of a group with one main cause has `same_cause`, which counts the others."""

    start_ns: Time
    duration_ns: Time
    thread: ThreadInfo | None
    finding: str
    functions: list[SpanFunction]
    waits: list[SpanWait]
    ran_instead: list[Replacement]
    reasons: list[Reason]
    same_cause: int | None = None
    args: dict[str, Any] | None = None


class SpanLatency(Result):
    """The typical figures are means of the spans nearest the median, given if any is slow."""

    name: str
    count: int
    median_ns: Time
    p99_ns: Time
    worst_ns: Time
    deadline_ns: Time | None
    misses: int | None
    slow: int
    slowest: list[SlowSpan]
    worst_start_ns: Time
    worst_args: dict[str, Any] | None = None
    category: str | None = None  # of a trace's slices or events; none for markers and user timing
    typical_ns: Time | None = None
    typical_running_ns: Time | None = None
