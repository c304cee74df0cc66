"""The program's own spans: how long they take, and why the slow ones were slow."""

from perfboard_analyzer.spans.statistics import SpanStatistics, slow_spans, span_statistics

__all__ = ["SpanStatistics", "slow_spans", "span_statistics"]
