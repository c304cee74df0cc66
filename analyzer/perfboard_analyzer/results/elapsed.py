"""Where a launched command's elapsed time went, and short-lived processes by program."""

import enum

from msgspec import field

from perfboard_analyzer.results.base import Result, Time
from perfboard_analyzer.results.waits import Wait


class PathState(enum.Enum):
    RUNNING = "running"
    RUNNABLE = "runnable"
    BLOCKED = "blocked"
    OFF = "off"  # blocked or preempted, where the recording does not say which
    BRIEF = "brief_waits"  # too many and too short to follow


class PathPart(Result):
    """The time that one program held the command up in one way."""

    program: str
    state: PathState
    total_ns: Time
    processes: int
    waits: int = 0
    longest_ns: Time | None = None  # of those waits
    wait: Wait | None = None  # where it blocked, if off-CPU stacks were recorded
    inferred_ns: Time | None = None  # for which only timing suggests that it was waited for
    # Programs of the command that may have ended these waits, or been polled between them.
    may_wait_for: list[str] = field(default_factory=list)
    others_busy_ns: Time | None = None  # for which they ran during these waits

    @property
    def is_blocked(self) -> bool:
        return self.state in (PathState.BLOCKED, PathState.OFF)


class Elapsed(Result):
    """The parts of `critical_path` do not overlap, and add up to `total_us`."""

    total_ns: Time
    ran_to_end: bool  # if not, the total is only what was recorded
    has_lost_switches: bool
    critical_path: list[PathPart]  # the longest first

    @property
    def blocked_ns(self) -> int:
        return sum(part.total_ns for part in self.critical_path if part.is_blocked)


class Program(Result):
    """The processes of one name that began and ended in the recording. They may overlap."""

    name: str
    count: int
    cpu_ns: Time
    elapsed_ns: Time
    longest_ns: Time
