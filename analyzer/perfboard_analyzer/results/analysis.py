"""All that `perfboard analyze` finds."""

from typing import Literal

from msgspec import field

from perfboard_analyzer.results.base import Result, Time
from perfboard_analyzer.results.elapsed import Elapsed, Program
from perfboard_analyzer.results.memory import Memory
from perfboard_analyzer.results.questions import Calls, Milestone, Region, RegionSearch
from perfboard_analyzer.results.run import CoreKindShare, Ratio, RunSummary, Series
from perfboard_analyzer.results.samples import (
    Activity,
    FunctionTime,
    LibraryTime,
    StackTime,
    ThreadTime,
)
from perfboard_analyzer.results.scheduling import Scheduling
from perfboard_analyzer.results.trace import Trace
from perfboard_analyzer.results.waits import OffCpu, SpanLatency
from perfboard_converters.model import TIME_UNIT
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.manifest import EventTotal


class Selected(Result):
    """What the filters kept. If it is not sampled, its weights are the times of slices."""

    filters: list[str]
    samples: int
    start_ns: Time
    duration_ns: Time
    is_sampled: bool
    is_time_range: bool
    has_slices: bool
    omits_event_totals: bool  # they were counted over the whole run


class AnalysisResult(Result):
    """What `perfboard analyze --json` prints. The keys before `event` are of the whole input."""

    schema: Literal[1]
    format: str
    samples: int
    samples_by_event: dict[str, int]
    lost_samples: int
    duration_ns: Time
    has_wall_clock: bool
    event: str | None
    unit: Literal["us", "count"]
    selected: Selected
    findings: list[str]
    warnings: list[str]
    diagnostics: list[Diagnostic]
    activity: Activity
    functions: list[FunctionTime]
    libraries: list[LibraryTime]
    threads: list[ThreadTime]
    stacks: list[StackTime]
    core_kinds: list[CoreKindShare] = field(default_factory=list)
    patterns: dict[str, list[str]] = field(default_factory=dict)
    regions: list[Region] | None = None
    region_search: RegionSearch | None = None
    spans: list[SpanLatency] = field(default_factory=list)
    absent_spans: list[str] = field(default_factory=list)  # with a deadline, but filtered out
    off_cpu: OffCpu | None = None
    scheduling: Scheduling | None = None
    events: list[EventTotal] = field(default_factory=list)
    derived: list[Ratio] | None = None
    usage: list[Series] = field(default_factory=list)
    memory: Memory | None = None
    calls: list[Calls] = field(default_factory=list)
    milestones: list[Milestone] = field(default_factory=list)
    elapsed: Elapsed | None = None
    programs: list[Program] = field(default_factory=list)
    run: RunSummary | None = None
    trace: Trace | None = None

    @property
    def weight_unit(self) -> str:
        """Of the weights as they are held here, which `unit` gives for JSON."""
        return TIME_UNIT if self.unit == "us" else self.unit
