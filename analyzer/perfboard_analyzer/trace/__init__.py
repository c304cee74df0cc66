"""What a trace's events say: threads, tasks, scripts, layout, garbage, input and user timing."""

from dataclasses import dataclass
from typing import Any, Protocol

from perfboard_analyzer.report.document import Section
from perfboard_analyzer.trace.garbage import GarbageCollection
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.rendering import Rendering
from perfboard_analyzer.trace.scripts import InputHandlers, Scripts
from perfboard_analyzer.trace.self_time import SLICE_EVENT, samples_from_slices
from perfboard_analyzer.trace.tasks import LongTasks
from perfboard_analyzer.trace.threads import Threads
from perfboard_analyzer.trace.user_timing import UserTiming
from perfboard_converters.model import Profile

__all__ = [
    "SLICE_EVENT",
    "SliceIndex",
    "TraceAnalysis",
    "TraceThresholds",
    "analyze_trace",
    "samples_from_slices",
]


@dataclass(frozen=True)
class TraceThresholds:
    long_task_ns: int = 50_000_000
    function_call_ns: int = 10_000_000
    input_ns: int = 50_000_000
    forced_layouts: int = 2  # in one task


class _Topic(Protocol):
    def to_json(self) -> dict[str, Any]: ...

    def findings(self) -> list[str]: ...

    def sections(self, rows: int) -> list[Section]: ...


class TraceAnalysis:
    def __init__(self, index: SliceIndex, thresholds: TraceThresholds) -> None:
        profile = index.profile
        self._file = profile.metadata.get("trace", {})
        self._topics: list[_Topic] = [
            LongTasks(index, thresholds.long_task_ns),
            Threads(index),
            UserTiming(profile, index.origin_ns),
            Scripts(index, thresholds.function_call_ns),
            Rendering(index, thresholds.forced_layouts),
            InputHandlers(index, thresholds.input_ns),
            GarbageCollection(index),
        ]

    def to_json(self) -> dict[str, Any]:
        result = {key: self._file.get(key) for key in ("events", "processes", "form")}
        for topic in self._topics:
            result |= topic.to_json()
        return result

    def findings(self) -> list[str]:
        return [finding for topic in self._topics for finding in topic.findings()]

    def sections(self, rows: int = 10) -> list[Section]:
        return [section for topic in self._topics for section in topic.sections(rows)]


def analyze_trace(
    profile: Profile, thresholds: TraceThresholds | None = None, index: SliceIndex | None = None
) -> TraceAnalysis | None:
    """None for an input that is no trace and has no spans or marks.

    Reported times count from the origin of `index`, by default the profile's start.
    """
    if profile.source_format == "trace" or profile.slices or profile.spans or profile.marks:
        index = index or SliceIndex(profile, profile.start_ns)
        return TraceAnalysis(index, thresholds or TraceThresholds())
    return None
