"""Every question that applies to a profile, answered once for the terminal, JSON and the page."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from perfboard_analyzer.breakdown import Breakdown
from perfboard_analyzer.calls import find_calls
from perfboard_analyzer.milestones import find_milestone
from perfboard_analyzer.off_cpu.schedule import Schedule
from perfboard_analyzer.off_cpu.summary import OffCpu
from perfboard_analyzer.overview import Overview
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS, Regions
from perfboard_analyzer.report.document import Document, Section
from perfboard_analyzer.run.events import Events
from perfboard_analyzer.run.usage import Usage
from perfboard_analyzer.run.verdict import Verdict
from perfboard_analyzer.scope import Scope
from perfboard_analyzer.spans.latency import Latency
from perfboard_analyzer.trace import TraceThresholds, analyze_trace, samples_from_slices
from perfboard_converters.model import Profile
from perfboard_converters.select import Selection, main_samples, select

SCHEMA = 1
_BRIEF_ROWS = 5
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
    """`profile` and its analyzed `samples` are what the filters kept. `schedule` is unfiltered."""

    def __init__(self, whole: Profile, options: AnalysisOptions) -> None:
        self.options = options
        self.scope = scope = _scope(whole, options.selection)
        self.profile = profile = scope.profile
        self.samples = scope.samples or None
        self._overview = Overview(whole, options.selection, scope)
        self._breakdown = Breakdown(scope)

        self._calls = [find_calls(scope, self._breakdown.work, f) for f in options.functions]
        self._milestones = [find_milestone(scope, *pair) for pair in options.milestones]
        self._regions = (
            Regions(scope, options.regions, options.bucket_ns) if options.regions else None
        )

        # What explains a slow span or a wait often lies outside the filters: in another thread.
        unfiltered = options.selection == Selection()
        self.schedule = Schedule(whole)
        self._latency = None
        if profile.spans or options.deadlines_ns:
            context = scope if unfiltered else _scope(whole, Selection())
            self._latency = Latency(profile, options.deadlines_ns, context, self.schedule)
        self._off_cpu = OffCpu(profile, self.schedule) if profile.switches else None

        self._trace = analyze_trace(profile, options.thresholds, origin_ns=whole.start_ns)
        self._events = Events(scope, filtered=not unfiltered)
        self._usage = Usage(scope)
        self._verdict = profile.run and Verdict(scope, profile.run)

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"schema": SCHEMA, **self._overview.to_json()}
        result |= {"findings": self.findings(), "warnings": self.profile.warnings}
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

    def findings(self) -> list[str]:
        topics = [*self._asked, *self._unasked]
        findings = [finding for topic in topics for finding in topic.findings()]
        if self._verdict:
            return [*self._verdict.findings(), *findings, *self._verdict.cautions()]
        return [*findings, *self._overview.cautions()]

    def document(self, rows: int | None = None) -> Document:
        """Every table with so many rows, or by default a brief report."""
        sections = self._brief_sections() if rows is None else self._all_sections(rows)
        summary = self._overview.describe()
        if self._verdict:
            sections += self._verdict.sections()
            summary = f"{self._verdict.describe()}. {summary}"
        return Document(
            self.options.title, summary, self.findings(), self.profile.warnings, sections
        )

    def _all_sections(self, rows: int) -> list[Section]:
        return [s for topic in (*self._asked, *self._unasked) for s in topic.sections(rows)]

    def _brief_sections(self) -> list[Section]:
        """Where a question was asked, the general tables stay out of the way of its answer."""
        if self._asked:
            return [s for topic in self._asked for s in topic.sections(2 * _BRIEF_ROWS)]
        sections = []
        for topic in self._unasked:
            if topic is self._breakdown:
                sections += self._breakdown.brief_sections(_BRIEF_ROWS)
            else:
                sections += topic.sections(
                    _BRIEF_TRACE_ROWS if topic is self._trace else _BRIEF_ROWS
                )
        return sections

    @property
    def _asked(self) -> list[_Topic]:
        return [*self._milestones, *filter(None, [self._regions]), *self._calls]

    @property
    def _unasked(self) -> list[_Topic]:
        trace = self._trace if self.profile.source_format == "trace" else None
        topics: list[_Topic | None] = [self._latency, trace, self._breakdown, self._off_cpu]
        return [topic for topic in (*topics, self._events, self._usage) if topic]


def analyze(profile: Profile, options: AnalysisOptions | None = None) -> Analysis:
    options = options or AnalysisOptions()
    if options.source_maps:
        from perfboard_analyzer.source_maps import apply_source_maps

        profile = apply_source_maps(profile, options.source_maps)
    return Analysis(profile, options)


def _scope(whole: Profile, selection: Selection) -> Scope:
    """The selected samples; in a trace that has none, or is cut by category, its slices."""
    selected = select(whole, selection)
    samples = {} if selection.categories else dict(selected.samples)
    profile = dataclasses.replace(selected, samples=samples, warnings=list(selected.warnings))
    from_slices = samples_from_slices(profile)
    return Scope(
        profile,
        main_samples(profile),
        origin_ns=whole.start_ns,
        sampled=from_slices is None,
        is_narrowed=selection.start_ns is not None or selection.end_ns is not None,
    )
