"""Threads with their priorities, and whatever had a CPU that a thread was waiting for."""

import enum

from perfboard_analyzer.results.base import Result, Stack, ThreadInfo, Time


class Policy(enum.Enum):
    NORMAL = "normal"
    REAL_TIME = "real_time"
    DEADLINE = "deadline"


class RankedThread(Result, kw_only=True):
    """`priority` is as `chrt` has it: 1 to 99 for real time, 0 for a normal thread.

    It is 100 for a deadline thread, and null if it was not recorded.
    """

    thread: ThreadInfo
    priority: int | None
    policy: Policy | None = None
    nice: int | None = None


class CulpritKind(enum.Enum):
    THREAD = "thread"
    IRQ = "irq"
    SOFTIRQ = "softirq"
    IDLE = "idle"
    UNKNOWN = "unknown"


class Culprit(Result):
    """A thread's time is without the interrupts that it suffered. Its stack needs a sample."""

    name: str
    kind: CulpritKind
    total_ns: Time
    thread: ThreadInfo | None = None
    priority: int | None = None
    policy: Policy | None = None
    nice: int | None = None
    stack: Stack | None = None
