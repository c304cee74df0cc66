"""Every question that applies to a profile, answered once for the terminal, JSON and the page."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from perfboard_analyzer.breakdown import Breakdown
from perfboard_analyzer.calls import find_calls
from perfboard_analyzer.milestones import find_milestone
from perfboard_analyzer.overview import Overview
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS, Regions
from perfboard_analyzer.report.document import Document, Section
from perfboard_analyzer.run.events import Events
from perfboard_analyzer.run.usage import Usage
from perfboard_analyzer.run.verdict import Verdict, cautions
from perfboard_analyzer.scope import Scope
from perfboard_analyzer.trace import SliceIndex, TraceThresholds, analyze_trace, samples_from_slices
from perfboard_converters.collector import collector_paused
from perfboard_converters.model import Profile
from perfboard_converters.select import Selection, main_samples, select

# Imported only for an input that has spans or switches, since imports are slow on a board.
if TYPE_CHECKING:
    from perfboard_analyzer.off_cpu.schedule import Schedule
    from perfboard_analyzer.off_cpu.summary import OffCpu
    from perfboard_analyzer.spans.latency import Latency

SCHEMA = 1
_BRIEF_ROWS = 5
_BRIEF_USAGE_ROWS = 7  # enough for one series of each kind
_BRIEF_TRACE_ROWS = 3  # a trace has a dozen tables


@dataclass(frozen=True)
class AnalysisOptions:
    title: str = "Profile"
    selection: Selection = field(default_factory=Selection)
    functions: Sequence[str] = ()  # whose callers and callees are wanted
    regions: Sequence[str] = ()  # one set of patterns
    bucket_ns: int = DEFAULT_BUCKET_NS
    milestones: Sequence[tuple[str, str]] = ()
    deadlines_ns: Mapping[str, int] = field(default_factory=dict)  # by span name
    source_maps: Sequence[Path] = ()
    thresholds: TraceThresholds = field(default_factory=TraceThresholds)


class _Topic(Protocol):
    def findings(self) -> list[str]: ...

    def sections(self, rows: int) -> list[Section]: ...


class Analysis:
    """`profile` is what the filters kept, and `samples` is its event that was analyzed."""

    def __init__(self, whole: Profile, options: AnalysisOptions) -> None:
        self.options = options
        self._whole = (whole.run and whole.run.whole_board) or whole
        self._is_filtered = options.selection != Selection()
        index = _selected_slices(whole, options.selection)
        self.scope = scope = _scope(whole, options.selection, index)
        self.profile = profile = scope.profile
        self.samples = scope.samples or None
        self._overview = Overview(whole, options.selection, scope)
        self._breakdown = Breakdown(scope)

        self._calls = [find_calls(scope, self._breakdown.work, f) for f in options.functions]
        self._milestones = [find_milestone(scope, *pair) for pair in options.milestones]
        self._regions = (
            Regions(scope, options.regions, options.bucket_ns) if options.regions else None
        )

        self._latency = self._find_latency()
        self._off_cpu = self._find_off_cpu()
        self._trace = analyze_trace(profile, options.thresholds, index)
        self._events = Events(scope, filtered=self._is_filtered)
        self._usage = Usage(scope)
        self._verdict = profile.run and Verdict(scope, profile.run)

    @cached_property
    def schedule(self) -> Schedule:
        """Of the whole input: what explains a wait often lies in a thread that was filtered out."""
        from perfboard_analyzer.off_cpu.schedule import Schedule

        return Schedule(self._whole)

    def _find_latency(self) -> Latency | None:
        if not (self.profile.spans or self.options.deadlines_ns):
            return None
        from perfboard_analyzer.spans.latency import Latency

        is_part = self._is_filtered or (self.profile.run and self.profile.run.whole_board)
        context = self.scope
        if is_part:
            context = _scope(self._whole, Selection(), _selected_slices(self._whole, Selection()))
        return Latency(self.profile, self.options.deadlines_ns, context, self.schedule)

    def _find_off_cpu(self) -> OffCpu | None:
        if not self.profile.switches:
            return None
        from perfboard_analyzer.off_cpu.summary import OffCpu

        return OffCpu(self.profile, self.schedule)

    @collector_paused()
    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"schema": SCHEMA, **self._overview.to_json()}
        result |= {"findings": self._findings(self._topics), "warnings": self.profile.warnings}
        result["diagnostics"] = msgspec.json.decode(msgspec.json.encode(self.profile.diagnostics))
        for part in (self._breakdown, self._regions, self._latency, self._off_cpu, self._events):
            result |= part.to_json() if part else {}
        result |= self._usage.to_json()
        parts = {
            "calls": [calls.to_json() for calls in self._calls],
            "milestones": [milestone.to_json() for milestone in self._milestones],
            "run": self._verdict and self._verdict.to_json(),
            "trace": self._trace and self._trace.to_json(),
        }
        return result | {key: part for key, part in parts.items() if part}

    def document(self, rows: int | None = None) -> Document:
        """Every table with so many rows; or by default a brief report, which keeps to the
        questions that were asked, if any were.
        """
        if rows is None and self._asked:
            topics = self._asked
            if self._latency and self.options.deadlines_ns:
                topics.append(self._latency)
            rows = 2 * _BRIEF_ROWS
        else:
            topics = self._topics
        sections = [section for topic in topics for section in self._sections(topic, rows)]
        _drop_repeated_notes(sections)
        summary = self._overview.describe()
        if self._verdict:
            sections += self._verdict.sections()
            summary = f"{self._verdict.describe()}. {summary}"
        findings = self._findings(topics)
        return Document(self.options.title, summary, findings, self.profile.warnings, sections)

    def answers(self) -> list[str]:
        """The findings, without the cautions about the recording's quality."""
        return self._answers(self._topics)

    def _answers(self, topics: list[_Topic]) -> list[str]:
        lead = self._verdict.findings() if self._verdict else []
        return [*lead, *(finding for topic in topics for finding in topic.findings())]

    def _findings(self, topics: list[_Topic]) -> list[str]:
        doubts = self._verdict.cautions() if self._verdict else cautions(self.profile.diagnostics)
        return [*self._answers(topics), *doubts]

    def _sections(self, topic: _Topic, rows: int | None) -> list[Section]:
        if rows is not None:
            return topic.sections(rows)
        if topic is self._breakdown:
            return self._breakdown.brief_sections(_BRIEF_ROWS)
        if topic is self._usage:
            return topic.sections(_BRIEF_USAGE_ROWS)
        return topic.sections(_BRIEF_TRACE_ROWS if topic is self._trace else _BRIEF_ROWS)

    @property
    def _asked(self) -> list[_Topic]:
        return [*self._milestones, *filter(None, [self._regions]), *self._calls]

    @property
    def _topics(self) -> list[_Topic]:
        """In the order of the report."""
        trace = self._trace if self.profile.source_format == "trace" else None
        others = (self._latency, trace, self._breakdown, self._off_cpu, self._events, self._usage)
        return [*self._asked, *(topic for topic in others if topic is not None)]


@collector_paused()
def analyze(profile: Profile, options: AnalysisOptions | None = None) -> Analysis:
    options = options or AnalysisOptions()
    if options.source_maps:
        from perfboard_analyzer.source_maps import apply_source_maps

        profile = apply_source_maps(profile, options.source_maps)
    return Analysis(profile, options)


def _drop_repeated_notes(sections: list[Section]) -> None:
    """A note that closes one section is not repeated under a later one."""
    notes = set()
    for section in sections:
        note = section.blocks[-1] if section.blocks else None
        if isinstance(note, str) and note.startswith("Note:"):
            if note in notes:
                section.blocks.pop()
            notes.add(note)


def _selected_slices(whole: Profile, selection: Selection) -> SliceIndex:
    """An index over a copy of what the filters keep. A filter by category keeps no samples."""
    selected = select(whole, selection, allow_idle=True)
    samples = {} if selection.categories else dict(selected.samples)
    profile = dataclasses.replace(selected, samples=samples)
    return SliceIndex(profile, whole.start_ns)


def _scope(whole: Profile, selection: Selection, index: SliceIndex) -> Scope:
    """The selected samples; in a trace that has none, or is cut by category, its slices."""
    profile = index.profile
    from_slices = samples_from_slices(profile, index)
    # A filter that leaves none of the main event must not bring another event in its place.
    main = main_samples(whole if selection.event is None else profile)
    return Scope(
        profile,
        from_slices or (profile.samples.get(main.event) if main else None),
        origin_ns=whole.start_ns,
        sampled=from_slices is None,
        is_narrowed=selection.start_ns is not None or selection.end_ns is not None,
    )
