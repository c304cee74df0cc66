"""How long threads waited for a CPU after each wake-up, and what kept them."""

from perfboard_analyzer.results.base import Result, Time
from perfboard_analyzer.results.culprits import Culprit, RankedThread
from perfboard_analyzer.results.waits import Reason


class Delay(Result):
    """One wait for a CPU. `cpu` is the one that it waited for longest, if that is known."""

    start_ns: Time
    duration_ns: Time
    cpu: int | None
    delayed_by: list[Culprit]  # the longest first
    is_unfinished: bool = False  # the recording ended first


class LongWait(Result):
    """A wait for a lock, the disk or a page, which no thread chooses to make."""

    start_ns: Time
    duration_ns: Time
    reason: Reason


class Bucket(Result):
    """The delays from the previous bucket's bound up to this one's, which is not included."""

    below_ns: Time
    count: int


class ThreadDelays(RankedThread, kw_only=True):
    """The figures are of delays from wake-up to running, and are null if there was none.

    `unmeasured` counts further waits, whose wake-up or end is not in the recording. A real-time
    thread's figures begin at `since_us`, when it was first seen with a real-time priority.
    """

    wakeups: int
    median_ns: Time | None
    p99_ns: Time | None
    worst_ns: Time | None
    total_ns: Time
    histogram: list[Bucket]
    worst: list[Delay]
    preemptions: int
    preempted_ns: Time
    worst_preemptions: list[Delay]
    longest_wait: LongWait | None = None
    unmeasured: int = 0
    since_ns: Time | None = None


class Scheduling(Result):
    threads: list[ThreadDelays]  # real-time ones first, and then by their worst wait for a CPU
    has_priorities: bool  # as with --latency, which also records every CPU
