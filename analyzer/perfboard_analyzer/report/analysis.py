"""The report of an analysis: which findings and sections it has, and in what order."""

from collections.abc import Iterator

from perfboard_analyzer.report import breakdown, counts, off_cpu, overview, questions, spans, trace
from perfboard_analyzer.report.document import Document, Note, Section
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.trace import TraceThresholds

_BRIEF_ROWS = 5
_BRIEF_ANSWER_ROWS = 10
_BRIEF_USAGE_ROWS = 7  # enough for one series of each kind
_BRIEF_TRACE_ROWS = 3  # a trace has a dozen tables


def add_findings(result: AnalysisResult, thresholds: TraceThresholds) -> None:
    """Fill in the sentences that the JSON has too."""
    for latency in result.spans:
        for slow in latency.slowest:
            slow.finding = spans.describe_slow_span(latency, slow)
    result.findings = [*answers(result, thresholds), *overview.cautions(result)]


def answers(result: AnalysisResult, thresholds: TraceThresholds) -> Iterator[str]:
    """The findings, without the cautions about the recording's quality."""
    yield from _first_findings(result, with_spans=True)
    if result.trace and result.format == "trace":
        yield from trace.findings(result.trace, thresholds, result.selected.duration_ns)
    yield from breakdown.findings(result)
    yield from counts.core_kind_findings(result)
    if result.off_cpu:
        yield from off_cpu.findings(result.off_cpu)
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
        findings = result.findings
        sections = list(_all_sections(result, thresholds, call_chains, rows))
    if result.run:
        sections.append(overview.verdict_section(result.run))
    _drop_repeated_notes(sections)
    return Document(title, overview.summary(result), findings, result.warnings, sections)


def _first_findings(result: AnalysisResult, with_spans: bool) -> Iterator[str]:
    if result.run:
        yield from overview.run_findings(result.run)
    yield from questions.findings(result)
    if with_spans:
        yield from spans.findings(result.spans)


def _first_sections(result: AnalysisResult, with_spans: bool, rows: int) -> Iterator[Section]:
    yield from questions.sections(result, rows)
    # A trace's user timing lists the measures that occur once.
    if with_spans and any(
        result.format != "trace" or latency.count > 1 or latency.deadline_ns is not None
        for latency in result.spans
    ):
        yield from spans.sections(result.spans, rows)


def _all_sections(
    result: AnalysisResult,
    thresholds: TraceThresholds,
    call_chains: breakdown.CallChains,
    rows: int | None,
) -> Iterator[Section]:
    yield from _first_sections(result, True, rows or _BRIEF_ROWS)
    if result.trace and result.format == "trace":
        length_ns = result.selected.duration_ns
        yield from trace.sections(result.trace, thresholds, length_ns, rows or _BRIEF_TRACE_ROWS)
    yield from breakdown.sections(result, call_chains, rows or _BRIEF_ROWS, brief=rows is None)
    if result.off_cpu:
        yield from off_cpu.sections(result.off_cpu, rows or _BRIEF_ROWS)
    yield from counts.core_kind_sections(result)
    yield from counts.event_sections(result)
    yield from counts.usage_sections(result, rows or _BRIEF_USAGE_ROWS)


def _drop_repeated_notes(sections: list[Section]) -> None:
    shown: list[Note] = []
    for section in sections:
        section.blocks = [block for block in section.blocks if block not in shown]
        shown += (block for block in section.blocks if isinstance(block, Note))
