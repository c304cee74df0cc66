"""What a trace's events show."""

from dataclasses import dataclass
from typing import Any

from perfboard_analyzer.results.base import Function, Result, ThreadInfo, Time
from perfboard_converters.model import FrameKind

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
    """`suspended_us` is null where the trace has no CPU time.

    `whole_dur_us` is given where the time range cut the slice short.
    """

    suspended_ns: Time | None
    thread: ThreadInfo
    whole_dur_ns: Time | None = None
    # The keys of `Slices.details`.
    function: str | None = None
    url: str | None = None
    line: int | None = None
    column: int | None = None
    type: str | None = None
    elements: int | None = None
    state: str | None = None


class SelfTime(Function, kw_only=True):
    self_ns: Time


class LongTask(Slice, kw_only=True):
    """What ran inside, by self time: from its slices, and from its thread's samples."""

    slices: list[SelfTime]
    functions: list[SelfTime]
    page: str | None = None

    @property
    def is_mostly_sampled(self) -> bool:
        """Samples call all of the browser's own work `(program)`, and slices say what it was."""
        program_ns = sum(each.self_ns for each in self.functions if each.kind is FrameKind.PROGRAM)
        return bool(self.functions) and 2 * program_ns <= self.dur_ns


class NamedEvent(TraceEvent):
    """`kind` is `mark` or `measure` for user timing, and else `timer`, `async` or `instant`."""

    kind: str
    pid: int | None
    tid: int | None
    category: str | None = None
    args: dict[str, Any] | None = None


class UnendedSlice(Result):
    name: str
    ts_ns: Time
    start_ns: Time
    thread: ThreadInfo
    args: dict[str, Any] | None = None


class Summary(Result):
    """A sum that the trace's writer made, which may include slices too short to be written."""

    name: str
    count: int | None
    total_ns: Time


class ProcessSlices(Result):
    """A renderer's `page` is its last URL. `is_browsers` marks the browser's own interface."""

    pid: int
    name: str
    role: str | None
    label: str
    busy_ns: Time
    page: str | None = None
    is_inspected: bool = False  # it was in the tab that was being recorded
    is_browsers: bool = False


class ThreadSlices(Result):
    """Time within any slice. Suspended time is of the outermost slices that have a CPU time."""

    thread: ThreadInfo
    role: str | None
    busy_ns: Time
    suspended_ns: Time | None
    longest_ns: Time
    longest_start_ns: Time


class SliceTotals(Result):
    count: int
    total_ns: Time
    longest_ns: Time
    longest_start_ns: Time | None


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


class Interaction(Result):
    """The delay, the processing and the presentation add up to `dur_us`.

    `delayed_by` is the task that ran for the longest part of the delay, which is `delayed_by_us`.
    """

    type: str
    interaction_id: int
    ts_ns: Time
    start_ns: Time
    dur_ns: Time
    delay_ns: Time
    processing_ns: Time
    presentation_ns: Time
    thread: ThreadInfo
    page: str | None = None
    delayed_by: LongTask | None = None
    delayed_by_ns: Time | None = None


class LayoutShift(Result):
    ts_ns: Time
    start_ns: Time
    score: float
    follows_input: bool  # so it was expected, and is no part of `cls`
    page: str | None = None


class LayoutShifts(Result):
    """`cls` is the worst page's cumulative layout shift. The largest unexpected shift is first."""

    cls: float
    shifts: list[LayoutShift]


class InputHandlers(Result):
    by_type: list[HandlerTotals]
    slow: list[Slice]
    interactions: list[Interaction]  # the slowest first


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
    is_engines: bool  # a browser or Node wrote it
    tracing_started_ns: Time | None
    long_tasks: list[LongTask]
    other_long_tasks: list[LongTask]
    browser_long_tasks: list[LongTask]
    renderer_main_threads: int
    process_times: list[ProcessSlices]
    thread_times: list[ThreadSlices]
    most_suspended: list[Slice]
    suspensions: int  # how many there are, of which `most_suspended` has the longest
    user_timing: list[NamedEvent]
    named_events: list[NamedEvent]
    function_calls: list[Slice]
    evaluated_scripts: list[Slice]
    rendering: dict[str, RenderingStep]
    forced_layouts: list[ForcedLayout]
    input: InputHandlers
    layout_shifts: LayoutShifts
    gc: GarbageCollection
    unended: list[UnendedSlice]
    summaries: list[Summary]
    metadata: dict[str, Any]  # the file's other top-level keys
    omitted_metadata: list[str]  # those too large to keep
    longest_task: LongTask | None = None  # of a page's main thread, where none is long
