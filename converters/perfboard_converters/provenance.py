"""What our own files say of themselves, in `$perfboard` or `metadata.perfboard`.

Viewers ignore it. With it, reading a file back gives the profile that it was made from.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

from perfboard_converters.core_kinds import on_core_kind
from perfboard_converters.model import TIME_UNIT, Frame, FrameKind, Profile, Samples, SwitchKind
from perfboard_converters.thread_names import count_earlier_samples
from perfboard_converters.timeline.series import uniform_weight
from perfboard_core.diagnostics import Diagnostic

FORMAT = 1
BOARD_FACTS = ("arch", "hostname", "kernel", "perf_version")
CPU_LANE_CATEGORY = "perfboard.cpus"  # these events show the board, and are not read back
WAIT_STATES = {
    SwitchKind.BLOCKED: "blocked",
    SwitchKind.PREEMPTED: "preempted",
    SwitchKind.OUT: "off",
}

_CHROME_EVENT = re.compile(
    "ActivateLayerTree|Animation|BeginFrame|Commit|CompositeLayers|CpuProfile|"
    "DrawFrame|DroppedFrame|EvaluateScript|EventDispatch|EventTiming|FireAnimationFrame|"
    "FunctionCall|GPUTask|HitTest|InvalidateLayout|Layerize|Layout|LayoutShift|"
    "MajorGC|MinorGC|Paint|PaintImage|ParseHTML|PrePaint|Profile|ProfileChunk|"
    "RasterTask|RequestAnimationFrame|RunTask|Screenshot|ScrollLayer|TimeStamp|"
    "TimerFire|TimerInstall|TimerRemove|UpdateCounters|UpdateLayer|UpdateLayoutTree"
)

Form = Literal["cpuprofile", "slices", "samples", "copied-slices"]
_Natural = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Time = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class FrameEntry(msgspec.Struct, omit_defaults=True):
    name: str
    library: str = ""
    file: str = ""
    line: int = 0
    column: int = 0
    kind: FrameKind = FrameKind.CODE
    inlined: bool = False
    resolved: bool = True
    cat: str | None = None  # of its slices

    def frame(self) -> Frame:
        return Frame(*msgspec.structs.astuple(self)[:-1])


class ThreadEntry(msgspec.Struct, omit_defaults=True):
    pid: int
    tid: int
    name: str = ""
    process_name: str = ""
    node: str | None = None  # the name of its node, where threads lie end to end
    sample_count: _Natural | None = None  # of its stretch of that end-to-end axis
    slice_samples: Sequence[_Natural] | None = None  # for each of its slices, those taken in it
    # For each slice or sample, unless `sample_weight` or the samples' lengths tell them.
    weights: Sequence[_Natural] | None = None


class EarlierNameEntry(msgspec.Struct):
    """What a thread was called for so many of its samples, after those of its earlier entries."""

    pid: int
    tid: int
    name: str
    process_name: str
    sample_count: _Natural


class SpanTrackEntry(msgspec.Struct, omit_defaults=True):
    """A made-up thread that shows spans or marks, and the real ones that they belong to."""

    tid: int
    thread: tuple[int, int] | None = None  # pid and tid
    end_thread: tuple[int, int] | None = None
    asynchronous: bool = False


class CounterEntry(msgspec.Struct):
    name: str  # of its events
    group: str
    unit: str


class Provenance(msgspec.Struct, omit_defaults=True, kw_only=True):
    format: int
    form: Form
    event: str | None = None
    unit: Literal["ns", "count"] | None = None
    is_complete: bool = False
    wall_clock: bool
    note: str | None = None
    origin_ns: _Time = 0  # where the file's time 0 is on the recording's clock
    start_ns: _Time
    end_ns: _Time
    tracing_started_ns: _Time | None = None
    hides_unknown_time: bool = False
    sample_count: _Natural
    total_weight: int
    sample_weight: _Natural | None = None  # where all samples have the same
    period_ns: _Natural | None = None
    core_kinds: dict[str, int] = {}  # the weight on each, where there were several
    lost_samples: _Natural = 0
    throttle_count: _Natural = 0
    folded_below_us: int | None = None
    cpu_lanes_from_us: int | None = None  # shorter turns and interrupts were left out
    off_cpu_stacks: bool = False  # recorded, rather than inferred from the samples around
    off_cpu_sampled: bool = False  # those stacks were recorded at only some of the switches
    warnings: list[str] = []  # for older readers, which know no `diagnostics`
    diagnostics: list[Diagnostic] = []
    board: dict[str, str] = {}
    board_pid: int | None = None  # the made-up process that shows the board's counters
    threads: list[ThreadEntry] = []
    earlier_names: list[EarlierNameEntry] = []
    span_tracks: list[SpanTrackEntry] = []
    counters: list[CounterEntry] = []
    frames: list[FrameEntry] = []

    def empty_samples(self) -> Samples:
        """A table for the event that was written."""
        event, unit = self.event or "", self.unit or TIME_UNIT
        return Samples(event, unit, period_ns=self.period_ns, is_complete=self.is_complete)


def describe(profile: Profile, samples: Samples, form: Form) -> Provenance:
    """The part that does not depend on how a writer lays the samples out."""
    return Provenance(
        format=FORMAT,
        form=form,
        event=samples.event or None,
        unit="ns" if samples.unit == TIME_UNIT else "count",
        is_complete=samples.is_complete,
        wall_clock=profile.has_wall_clock,
        start_ns=profile.start_ns,
        end_ns=profile.end_ns,
        tracing_started_ns=profile.trace.started_ns,
        hides_unknown_time=profile.trace.hides_unknown_time or bool(profile.gaps),
        sample_count=len(samples),
        total_weight=sum(samples.weight),
        sample_weight=uniform_weight(samples),
        period_ns=samples.period_ns,
        core_kinds={
            kind.pmu: sum(on_core_kind(samples, index).weight)
            for index, kind in enumerate(samples.core_kinds)
        },
        earlier_names=[
            EarlierNameEntry(thread.pid, thread.tid, earlier.name, earlier.process_name, count)
            for thread, earlier, count in count_earlier_samples(profile.threads, samples)
        ],
        lost_samples=profile.lost_samples,
        throttle_count=profile.throttle_count,
        board={key: str(value) for key in BOARD_FACTS if (value := profile.metadata.get(key))},
    )


def slice_name(function: str) -> str:
    """DevTools takes a slice named `Layout` for Chrome's own, and then never finishes loading."""
    return f"{function}()" if _CHROME_EVENT.fullmatch(function) else function


def thread_entry(profile: Profile, index: int) -> ThreadEntry:
    thread = profile.threads[index]
    return ThreadEntry(thread.pid, thread.tid, thread.name, thread.process_name)
