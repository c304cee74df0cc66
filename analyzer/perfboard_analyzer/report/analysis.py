"""The report of an analysis: which findings and sections it has, and in what order."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain

from perfboard_analyzer.report import (
    breakdown,
    counts,
    elapsed,
    lateness,
    memory,
    off_cpu,
    overview,
    questions,
    scheduling,
    spans,
    trace,
    trace_findings,
)
from perfboard_analyzer.report.document import Document, Note, Section
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.trace import TraceThresholds

_BRIEF_ROWS = 5
_BRIEF_ANSWER_ROWS = 10
_BRIEF_USAGE_ROWS = 7  # enough for one series of each kind
_BRIEF_TRACE_ROWS = 3  # a browser's trace has many tables
_SCREEN_COLUMNS, _SCREEN_LINES = 78, 18  # of 80 by 24, less the bullets, the title and the summary


def add_findings(result: AnalysisResult, thresholds: TraceThresholds) -> None:
    """Fill in the sentences that the JSON has too."""
    for latency in result.spans:
        for slow in latency.slowest:
            slow.finding = spans.describe_slow_span(latency, slow)
    result.findings = list(map(str, [*answers(result, thresholds), *overview.cautions(result)]))


def answers(result: AnalysisResult, thresholds: TraceThresholds) -> Iterator[str]:
    """The findings, without the cautions about the recording's quality."""
    events = result.trace if result.format == "trace" else None
    # In a browser's trace, what the user felt matters more than a measure that ran long.
    spans_later = events is not None and events.is_engines
    yield from _first_findings(result, with_slow_spans=not spans_later)
    if events:
        yield from trace_findings.findings(events, thresholds, _traced_ns(result))
    yield from elapsed.leading_findings(result)
    yield from memory.findings(result.memory)
    yield from breakdown.findings(result)
    yield from elapsed.later_findings(result)
    if events:
        yield from trace_findings.browser_share(events, result.threads)
    if spans_later:
        yield from spans.findings(result.spans)
    if events:
        yield from trace_findings.unended_findings(events)
    yield from counts.core_kind_findings(result)
    yield from lateness.later_findings(result)
    if result.off_cpu:
        yield from off_cpu.findings(result.off_cpu, elapsed.tells_of_processes(result))
    yield from counts.ratio_findings(result.derived or [])


def analysis_document(
    result: AnalysisResult,
    title: str,
    thresholds: TraceThresholds,
    call_chains: breakdown.CallChains,
    rows: int | None,
) -> Document:
    """Without `rows` it is brief, and keeps to the questions that were asked, if any were."""
    if rows is None and (result.milestones or result.patterns or result.calls):
        with_spans = any(latency.deadline_ns is not None for latency in result.spans)
        findings = [*_first_findings(result, with_spans), *overview.cautions(result)]
        sections = list(_first_sections(result, with_spans, _BRIEF_ANSWER_ROWS))
    else:
        findings = list(answers(result, thresholds))
        if rows is None and result.format == "trace":
            findings = _on_one_screen(findings)
        findings += overview.cautions(result)
        sections = list(_all_sections(result, thresholds, call_chains, rows))
    if result.run:
        sections.append(overview.verdict_section(result.run))
    _drop_repeated_notes(sections)
    return Document(title, overview.summary(result), findings, result.warnings, sections)


def _traced_ns(result: AnalysisResult) -> int:
    return result.selected.duration_ns - (result.activity.before_tracing_ns or 0)


def _on_one_screen(findings: list[str]) -> list[str]:
    lines = accumulate(len(textwrap.wrap(finding, _SCREEN_COLUMNS)) for finding in findings)
    count = max(sum(total <= _SCREEN_LINES for total in lines), 1)
    if count == len(findings):
        return findings
    return [*findings[:count], f"{len(findings) - count:,} more findings: see them with --top 5."]


def _first_findings(result: AnalysisResult, with_slow_spans: bool) -> Iterator[str]:
    if result.run:
        yield from overview.run_findings(result.run, lateness.trigger_causes(result))
    yield from questions.findings(result)
    unended = Counter(each.name for each in result.trace.unended) if result.trace else Counter()
    yield from spans.deadline_findings(result.spans, result.absent_spans, unended)
    if with_slow_spans:
        yield from lateness.leading_findings(result)


def _first_sections(result: AnalysisResult, with_spans: bool, rows: int) -> Iterator[Section]:
    yield from questions.sections(result, rows)
    # A browser's trace lists the measures and timers that occur once among its events.
    lists_them = result.format == "trace" and result.trace and result.trace.is_engines
    if with_spans and any(
        not lists_them or each.count > 1 or each.deadline_ns is not None for each in result.spans
    ):
        yield from spans.sections(result.spans, rows)


def _all_sections(
    result: AnalysisResult,
    thresholds: TraceThresholds,
    call_chains: breakdown.CallChains,
    rows: int | None,
) -> Iterator[Section]:
    events, brief = result.trace if result.format == "trace" else None, rows is None
    trace_rows = rows or (_BRIEF_TRACE_ROWS if events and events.is_engines else _BRIEF_ROWS)
    first = _first_sections(result, True, rows or _BRIEF_ROWS)
    leading = trace.leading_sections(events, thresholds, trace_rows, brief=brief) if events else ()
    yield from chain(leading, first) if events and events.is_engines else chain(first, leading)
    delays = result.scheduling
    if delays and delays.has_priorities:
        yield from scheduling.sections(delays, rows or _BRIEF_ROWS)
    yield from elapsed.sections(result, rows or _BRIEF_ROWS)
    yield from breakdown.sections(result, call_chains, rows or _BRIEF_ROWS, brief=brief)
    if events:
        length_ns = _traced_ns(result)
        yield from trace.detail_sections(events, thresholds, length_ns, trace_rows, brief=brief)
    if result.off_cpu:
        yield from off_cpu.sections(result.off_cpu, rows or _BRIEF_ROWS)
    if delays and not delays.has_priorities and rows:
        yield from scheduling.sections(delays, rows)
    yield from counts.core_kind_sections(result)
    yield from counts.event_sections(result)
    yield from memory.sections(result.memory, rows or _BRIEF_ROWS)
    yield from counts.usage_sections(result, rows or _BRIEF_USAGE_ROWS)


def _drop_repeated_notes(sections: list[Section]) -> None:
    shown: list[Note] = []
    for section in sections:
        section.blocks = [block for block in section.blocks if block not in shown]
        shown += (block for block in section.blocks if isinstance(block, Note))
