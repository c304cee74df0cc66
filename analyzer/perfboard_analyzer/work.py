"""What was done in a stretch of time: whether it was idle or busy, and with what."""

import math
from typing import Literal

from perfboard_analyzer.results.base import Time, in_unit
from perfboard_analyzer.results.samples import Activity, FunctionTime
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.model import FrameKind

_IDLE_BELOW = 0.1  # of one thread's time
_BUSY_FROM = 0.7


def measure_work(
    scope: Scope, time: TimeRange | None = None, limit: int | None = None
) -> tuple[Activity, list[FunctionTime]]:
    """The activity and the top functions of this stretch, or of the whole scope."""
    folded = scope.during(time) if time else scope.whole
    active = scope.tree.active(folded) if time else scope.active
    inactive = scope.tree.inactive(folded)
    activity = Activity(
        state=None,
        load=None,
        active_weight=active.total,
        idle_weight=inactive[FrameKind.IDLE],
        program_weight=inactive[FrameKind.PROGRAM],
        gc_weight=inactive[FrameKind.GC],
        off_cpu_weight=inactive[FrameKind.OFF_CPU],
    )
    time = time or scope.extent
    activity.not_sampled_ns = Time.optional(scope.not_sampled_ns(time) or None)
    if scope.can_show_load(time.duration_ns):
        _judge_load(activity, scope, time)
    functions = scope.tree.functions(active)[:limit]
    return in_unit(activity, scope.unit), [in_unit(each, scope.unit) for each in functions]


def _judge_load(activity: Activity, scope: Scope, time: TimeRange) -> None:
    """Time that was not recorded may have been idle or busy, and a state must hold for both."""
    busy_ns = activity.busy_weight
    untraced, started_ns = scope.untraced, scope.profile.trace.started_ns
    if started_ns is not None and time.start_ns < started_ns < time.end_ns:
        early = scope.during(TimeRange(time.start_ns, started_ns))
        inactive = scope.tree.inactive(early)
        busy_ns -= early.total - inactive[FrameKind.IDLE] - inactive[FrameKind.OFF_CPU]
        activity.before_tracing_ns = Time(started_ns - time.start_ns)
        time = TimeRange(started_ns, time.end_ns)
    elif started_ns is not None and time.end_ns <= started_ns:
        untraced = None
    unknown_ns = math.inf if untraced is None else sum(map(time.overlap_ns, untraced))
    unknown_ns += activity.not_sampled_ns or 0
    load = busy_ns / time.duration_ns
    if _state(load) == _state(load + unknown_ns / time.duration_ns):
        activity.load, activity.state = load, _state(load)
    else:
        activity.is_partly_unknown = True


def _state(load: float) -> Literal["idle", "partly busy", "busy"]:
    return "idle" if load < _IDLE_BELOW else "partly busy" if load < _BUSY_FROM else "busy"
