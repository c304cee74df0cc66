"""What a trace's events show."""

from dataclasses import dataclass
from typing import Literal

from perfboard_analyzer.results.base import Function, Result, ThreadInfo, Time

RENDERER_MAIN = "CrRendererMain"


@dataclass(frozen=True)
class TraceThresholds:
    """What it takes to be listed."""

    long_task_ns: int = 50_000_000
    function_call_ns: int = 10_000_000
    input_ns: int = 50_000_000
    forced_layouts: int = 2  # in one task


class TraceEvent(Result):
    """`ts_us` is on the file's own clock, and `start_us` counts from the input's start."""

    name: str
    ts_ns: Time
    dur_ns: Time
    start_ns: Time


class Slice(TraceEvent):
    """`suspended_us` is null where the trace has no CPU time."""

    suspended_ns: Time | None
    thread: ThreadInfo
    # The keys of `Slices.details`.
    function: str | None = None
    url: str | None = None
    line: int | None = None
    column: int | None = None
    type: str | None = None
    elements: int | None = None
    state: str | None = None
    unfinished: bool = False


class SelfTime(Function, kw_only=True):
    self_ns: Time


class LongTask(Slice, kw_only=True):
    """What ran inside, by self time: from its slices, and from its thread's samples."""

    slices: list[SelfTime]
    functions: list[SelfTime]


class UserTiming(TraceEvent):
    kind: Literal["mark", "measure"]
    pid: int | None
    tid: int | None


class ProcessSlices(Result):
    pid: int
    name: str
    role: str | None
    label: str
    busy_ns: Time


class ThreadSlices(Result):
    """Time within any slice. Suspended time is of the outermost slices that have a CPU time."""

    thread: ThreadInfo
    role: str | None
    busy_ns: Time
    suspended_ns: Time | None
    longest_ns: Time


class SliceTotals(Result):
    count: int
    total_ns: Time
    longest_ns: Time


class RenderingStep(SliceTotals):
    elements: int | None = None
    most_elements: int | None = None


class Script(Result):
    function: str | None
    url: str | None
    line: int | None


class ForcedLayout(Result):
    task: Slice
    layouts: int
    style_updates: int
    total_ns: Time
    script: Script


class HandlerTotals(SliceTotals):
    type: str


class InputHandlers(Result):
    by_type: list[HandlerTotals]
    slow: list[Slice]


class GarbageCollection(SliceTotals):
    """The totals leave out cppgc, Blink's C++ collector, which often runs within a MajorGC."""

    main_count: int
    main_ns: Time
    by_kind: dict[str, SliceTotals]


class Trace(Result):
    """`events`, `processes` and `form` are of the whole file, and null if it is no trace."""

    events: int | None
    processes: int | None
    form: str | None
    long_tasks: list[LongTask]
    other_long_tasks: list[LongTask]
    renderer_main_threads: int
    process_times: list[ProcessSlices]
    thread_times: list[ThreadSlices]
    most_suspended: list[Slice]
    suspensions: int  # how many there are, of which `most_suspended` has the longest
    user_timing: list[UserTiming]
    function_calls: list[Slice]
    evaluated_scripts: list[Slice]
    rendering: dict[str, RenderingStep]
    forced_layouts: list[ForcedLayout]
    input: InputHandlers
    gc: GarbageCollection
