"""What samples show: functions, threads and stacks, and the work in a stretch of time."""

from typing import Literal

from msgspec import field

from perfboard_analyzer.results.base import Function, Result, Stack, Time
from perfboard_converters.model import FrameKind


class FunctionTime(Function, kw_only=True):
    """The total is with its callees, and counts a recursive call once."""

    self_weight: int
    total_weight: int
    self_samples: int


class LibraryTime(Result):
    """A binary, or for JavaScript a script."""

    name: str
    self_weight: int
    total_weight: int


class ThreadTime(Result):
    pid: int
    tid: int
    name: str
    process: str
    active_weight: int


class StackTime(Result):
    stack: Stack = field(name="frames")
    self_weight: int


class Activity(Result):
    """`load` is how many threads ran on average. It is null where the input cannot show that.

    `not_sampled_us` lies in gaps between samples. `before_tracing_us` precedes the start of
    tracing, and is left out of the load. `is_partly_unknown` says why a load is null: the work
    that was recorded may not be all.
    """

    state: Literal["idle", "partly busy", "busy"] | None
    load: float | None
    active_weight: int
    idle_weight: int
    program_weight: int
    gc_weight: int
    off_cpu_weight: int
    not_sampled_ns: Time | None = None
    before_tracing_ns: Time | None = None
    is_partly_unknown: bool = False

    @property
    def inactive(self) -> dict[FrameKind, int]:
        return {
            FrameKind.IDLE: self.idle_weight,
            FrameKind.PROGRAM: self.program_weight,
            FrameKind.GC: self.gc_weight,
            FrameKind.OFF_CPU: self.off_cpu_weight,
        }

    @property
    def busy_weight(self) -> int:
        """Collecting garbage and running the engine's own code are not idleness."""
        return self.active_weight + self.gc_weight + self.program_weight
