"""What was done in a stretch of time: whether it was idle or busy, and with what."""

from perfboard_analyzer.results.base import in_unit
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
    if scope.can_show_load(duration_ns := (time or scope.extent).duration_ns):
        activity.load = load = activity.busy_weight / duration_ns
        activity.state = (
            "idle" if load < _IDLE_BELOW else "partly busy" if load < _BUSY_FROM else "busy"
        )
    functions = scope.tree.functions(active)[:limit]
    return in_unit(activity, scope.unit), [in_unit(each, scope.unit) for each in functions]
