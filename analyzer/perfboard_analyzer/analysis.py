"""Every question that applies to a profile, answered once for the terminal, JSON and the page."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from perfboard_analyzer import breakdown
from perfboard_analyzer.calls import find_calls
from perfboard_analyzer.event_totals import core_kind_shares, event_ratios, event_totals
from perfboard_analyzer.memory.summary import summarize_memory, take_series
from perfboard_analyzer.milestones import find_milestone
from perfboard_analyzer.overview import summarize_run, summarize_selection
from perfboard_analyzer.patterns import resolve
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS, find_regions
from perfboard_analyzer.report.analysis import add_findings, analysis_document
from perfboard_analyzer.report.document import Document
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.base import Time, encode_json
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.trace import (
    SLICE_EVENT,
    SliceIndex,
    TraceThresholds,
    analyze_trace,
    untraced_times,
    with_slice_samples,
)
from perfboard_analyzer.usage import usage_series
from perfboard_analyzer.work import measure_work
from perfboard_converters.collector import collector_paused
from perfboard_converters.core_kinds import recorded_counts
from perfboard_converters.model import TIME_UNIT, Profile
from perfboard_converters.select import Selection, main_samples, select

if TYPE_CHECKING:
    from perfboard_analyzer.kept_code import KeptCode
    from perfboard_analyzer.off_cpu.schedule import Schedule

_HOTTEST_STACKS = 50


@dataclass(frozen=True)
class AnalysisOptions:
    title: str = "Profile"
    selection: Selection = field(default_factory=Selection)
    functions: Sequence[str] = ()  # whose callers and callees are wanted
    regions: Sequence[str] = ()  # one set of patterns
    bucket_ns: int = DEFAULT_BUCKET_NS
    most_regions: int | None = None  # the longest; each span is one, and a table shows few
    milestones: Sequence[tuple[str, str]] = ()
    deadlines_ns: Mapping[str, int] = field(default_factory=dict)  # by span name
    thresholds: TraceThresholds = field(default_factory=TraceThresholds)
    code: KeptCode | None = None  # with which a page shows source and disassembly


@dataclass(frozen=True, repr=False)
class Analysis:
    """The result, with the samples and switches behind it, from which the page draws its graphs."""

    result: AnalysisResult
    options: AnalysisOptions
    scope: Scope  # what the filters kept
    schedule: Schedule | None  # None for an input with neither switches nor spans

    def to_json(self) -> dict[str, Any]:
        """The object that `perfboard analyze --json` prints."""
        return dict(json.loads(encode_json(self.result)))

    def document(self, rows: int | None = None) -> Document:
        """Every table with so many rows, or by default a brief report."""
        # Only a table shows these, and finding them takes a pass over every stack.
        call_chains = partial(breakdown.hottest_call_chains, self.scope)
        options = self.options
        return analysis_document(self.result, options.title, options.thresholds, call_chains, rows)


@collector_paused()
def analyze(whole: Profile, options: AnalysisOptions | None = None) -> Analysis:
    options = options or AnalysisOptions()
    scope, index = _select(whole, options.selection)
    result = _summarize(whole, scope, options.selection)
    _answer_questions(result, scope, options)
    schedule = None
    if scope.profile.switches or _has_spans(scope.profile, options):
        schedule = _explain_waits(result, whole, scope, options)
    if schedule and scope.profile.switches:
        _explain_elapsed(result, whole, scope, options.selection, schedule)
    result.trace = analyze_trace(index, options.thresholds, whole)
    add_findings(result, options.thresholds)
    return Analysis(result, options, scope, schedule)


def _select(whole: Profile, selection: Selection) -> tuple[Scope, SliceIndex]:
    """The selected samples; in a trace that has none, or is cut by category, its slices."""
    profile = select(whole, selection, allow_idle=True)
    if selection.categories:
        profile = dataclasses.replace(profile, samples={})
    # A filter that leaves none of the main event must not bring another event in its place.
    main = main_samples(whole if selection.event is None else profile)
    index = SliceIndex(profile, whole.start_ns)
    profile = with_slice_samples(profile, index)
    from_slices = profile.samples.get(SLICE_EVENT)
    untraced: Sequence[TimeRange] | None = ()
    if whole.trace.hides_unknown_time:
        untraced = None
    elif whole.source_format == "trace" and (selection.categories or main is None):
        untraced = None if selection.categories else untraced_times(whole)
    scope = Scope(
        profile,
        from_slices or (profile.samples.get(main.event) if main else None),
        origin_ns=whole.start_ns,
        sampled=from_slices is None,
        is_narrowed=selection.start_ns is not None or selection.end_ns is not None,
        untraced=untraced,
    )
    return scope, index


def _summarize(whole: Profile, scope: Scope, selection: Selection) -> AnalysisResult:
    profile = scope.profile
    activity, functions = measure_work(scope)
    totals = event_totals(scope, is_filtered=selection != Selection())
    usage, memory = usage_series(scope), summarize_memory(scope, whole)
    if memory and profile.run:
        memory.series, usage = take_series(usage)
    return AnalysisResult(
        schema=1,
        format=whole.source_format,
        samples=sum(map(len, whole.samples.values())) + sum(whole.log_counts.values()),
        samples_by_event=recorded_counts(whole.samples.values()) | whole.log_counts,
        lost_samples=whole.lost_samples,
        duration_ns=Time(whole.end_ns - whole.start_ns),
        has_wall_clock=whole.has_wall_clock,
        event=scope.samples.event or None,
        unit="us" if scope.unit == TIME_UNIT else "count",
        selected=summarize_selection(scope, selection),
        findings=[],
        warnings=profile.warnings,
        diagnostics=list(profile.diagnostics),
        activity=activity,
        functions=functions,
        libraries=breakdown.library_times(scope, functions),
        threads=breakdown.thread_times(scope),
        stacks=breakdown.hottest_stacks(scope, scope.active.weight, _HOTTEST_STACKS),
        core_kinds=core_kind_shares(scope),
        events=totals,
        derived=event_ratios(totals) if totals else None,
        usage=usage,
        memory=memory,
        run=summarize_run(scope, profile.run) if profile.run else None,
    )


def _answer_questions(result: AnalysisResult, scope: Scope, options: AnalysisOptions) -> None:
    result.calls = [find_calls(scope, result.functions, name) for name in options.functions]
    result.milestones = [
        find_milestone(scope, *pair, options.bucket_ns) for pair in options.milestones
    ]
    if matches := [resolve(scope.profile, pattern) for pattern in options.regions]:
        result.patterns = {match.pattern: match.names(scope.profile) for match in matches}
        result.region_search, result.regions = find_regions(
            scope, matches, options.bucket_ns, options.most_regions
        )


def _explain_elapsed(
    result: AnalysisResult, whole: Profile, scope: Scope, selection: Selection, schedule: Schedule
) -> None:
    from perfboard_analyzer.elapsed.critical_path import follow_critical_path
    from perfboard_analyzer.elapsed.launch import Launch, find_launch
    from perfboard_analyzer.elapsed.programs import sum_programs

    result.programs = sum_programs(scope.profile, schedule)
    is_whole = selection == Selection(event=selection.event)
    if is_whole and isinstance(launch := find_launch(whole), Launch):
        result.elapsed = follow_critical_path(launch, schedule)


def _has_spans(profile: Profile, options: AnalysisOptions) -> bool:
    """A program's own slices count as spans, and so does any slice that has a deadline."""
    return bool(profile.spans or profile.slices.own_labels or options.deadlines_ns)


def _explain_waits(
    result: AnalysisResult, whole: Profile, scope: Scope, options: AnalysisOptions
) -> Schedule:
    """From all that was recorded: the cause of a wait is often a thread that was filtered out."""
    # Imported only for an input that has spans or switches, since imports are slow on a board.
    from perfboard_analyzer.off_cpu.schedule import Schedule
    from perfboard_analyzer.off_cpu.summary import summarize_off_cpu

    profile, recorded = scope.profile, whole.as_recorded
    schedule = Schedule(recorded)
    context = scope
    if options.selection != Selection() or recorded is not whole:
        context = _select(recorded, Selection())[0]
    if _has_spans(profile, options):
        from perfboard_analyzer.spans.latency import span_latencies
        from perfboard_analyzer.spans.statistics import check_deadlines, span_names

        check_deadlines(options.deadlines_ns, span_names(whole))
        result.spans = span_latencies(profile, options.deadlines_ns, context, schedule)
        result.absent_spans = sorted(options.deadlines_ns.keys() - {s.name for s in result.spans})
    if profile.switches:
        result.off_cpu = summarize_off_cpu(profile, schedule)
    if profile.switches and recorded.wakeups:
        from perfboard_analyzer.scheduling.delays import summarize_delays

        result.scheduling = summarize_delays(profile, context, schedule)
    return schedule
