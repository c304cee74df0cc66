"""What a run has beyond its samples: how it ended, its counters and the ratios of its events."""

from msgspec import field

from perfboard_analyzer.results.base import Result, Time
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.manifest import Board, EventTotal, FunctionShare, Target

SAMPLED_SCOPE = "sampled"  # of an event whose total is the sum of its samples' periods
_FULLY_COUNTED = 0.995


def is_scaled(event: EventTotal) -> bool:
    """Whether the event shared a counter, and was counted for only part of the time."""
    return event.counted_share is not None and event.counted_share < _FULLY_COUNTED


class TriggerDelay(Result):
    """The wait for a CPU that fired a `wakeup:` rule."""

    tid: int
    start_ns: Time
    duration_ns: Time


class SnapshotTrigger(Result):
    rule: str
    detail: str
    at_ns: Time
    delay: TriggerDelay | None = None


class RunSummary(Result):
    """`verdict` has the diagnostics of every pass."""

    id: str
    status: str
    board: Board
    target: Target
    pass_name: str = field(name="pass")
    ended_by: str | None
    trigger: SnapshotTrigger | None
    verdict: list[Diagnostic]
    error: str | None = None


class CoreKindShare(Result):
    """One kind of core's part of an event. `event` is the name that perf recorded for it."""

    name: str
    event: str
    samples: int
    active_weight: int
    share: float
    top_functions: list[FunctionShare]


class Ratio(Result):
    """It is estimated if it rests on samples, or on a counter that was shared."""

    name: str
    scope: str
    value: float
    estimated: bool
    is_share: bool


class Series(Result):
    """A counter. `over_time` has its peak in each of some equal parts of the profile."""

    group: str
    name: str
    unit: str
    pid: int | None
    min: float
    mean: float
    max: float
    max_at_ns: Time
    over_time: list[float | None]
