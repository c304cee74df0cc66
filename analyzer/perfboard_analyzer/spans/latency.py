"""Figures for each span name, with the slowest spans explained and grouped by cause."""

from collections.abc import Hashable, Mapping
from itertools import islice
from typing import Any

from perfboard_analyzer.off_cpu.schedule import Schedule
from perfboard_analyzer.results.base import ThreadInfo, Time
from perfboard_analyzer.results.waits import Reason, ReasonKind, SlowSpan, SpanLatency
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.spans.excess import Excess, Typical
from perfboard_analyzer.spans.reasons import find_reasons
from perfboard_analyzer.spans.statistics import SpanStatistics, span_statistics
from perfboard_converters.model import Profile, Span

_NAMES_EXPLAINED = 20
_SLOWEST_EXPLAINED = 50  # of each name
_SLICE_NAMES_EXPLAINED = 5
_SLOWEST_SLICES_EXPLAINED = 3
_NOTABLE_NS = 16_000_000  # a frame at 60 Hz
_TYPICAL_SPANS = 200
_MOST_GROUPS = 4
_MOST_WAITS = 10
_SAME_CAUSE = {
    ReasonKind.NO_WORK: ReasonKind.OFF_CPU,
    ReasonKind.NOT_SAMPLED: ReasonKind.OUTSIDE_RECORDING,
}


def span_latencies(
    selected: Profile, deadlines_ns: Mapping[str, int], scope: Scope, schedule: Schedule
) -> list[SpanLatency]:
    """Filters choose the spans. `scope` and `schedule` hold all that might explain them."""
    statistics = span_statistics(selected, deadlines_ns, with_slices=True)
    explained = _names_to_explain(statistics, selected.end_ns - selected.start_ns)
    latencies = []
    for each in statistics:
        worst = each.spans[-1]
        latency = SpanLatency(
            each.name,
            each.count,
            Time(each.median_ns),
            Time(each.p99_ns),
            Time(each.worst_ns),
            Time.optional(each.deadline_ns),
            each.misses,
            slow=len(each.slow),
            slowest=[],
            worst_start_ns=scope.since_start(worst.start_ns),
            worst_args=_args(worst),
            category=worst.category,
        )
        if each.name in explained:
            typical = Typical(scope, schedule, each.typical(_TYPICAL_SPANS))
            if typical.times.span_count:
                latency.typical_ns = Time(round(typical.duration_ns))
                latency.typical_running_ns = Time(round(typical.running_ns))
            latency.slowest = [
                _explain(Excess(scope, schedule, span, typical))
                for span in each.slow[: explained[each.name]]
            ]
        latencies.append(latency)
    _group_by_cause(latencies)
    return latencies


def _names_to_explain(statistics: list[SpanStatistics], length_ns: int) -> dict[str, int]:
    """And how many spans of each. Slices nest deeply, so each of them may hold most of a trace."""
    counts = {}
    for each in islice((each for each in statistics if each.slow), _NAMES_EXPLAINED):
        is_notable = each.worst_ns - each.median_ns > min(length_ns // 100, _NOTABLE_NS)
        if not each.are_slices or each.deadline_ns is not None:
            counts[each.name] = _SLOWEST_EXPLAINED
        elif is_notable and len(counts) < _SLICE_NAMES_EXPLAINED:
            counts[each.name] = _SLOWEST_SLICES_EXPLAINED
    return counts


def _args(span: Span) -> dict[str, Any] | None:
    """Without those that Chromium adds to every measure."""
    if span.category is None and span.args and "traceId" in span.args:
        return {key: value for key, value in span.args.items() if key == "detail"} or None
    return span.args


def _explain(excess: Excess) -> SlowSpan:
    span, times = excess.span, excess.times
    return SlowSpan(
        *map(Time, (times.running_ns, *times.off_ns)),
        start_ns=excess.scope.since_start(span.start_ns),
        duration_ns=Time(span.duration_ns),
        thread=ThreadInfo.optional(excess.scope.profile, span.thread),
        finding="",  # the report writes it
        functions=excess.functions(),
        waits=list(map(excess.wait, excess.sites[:_MOST_WAITS])),
        ran_instead=excess.replacements(),
        reasons=find_reasons(excess),
        args=_args(span),
    )


def _group_by_cause(latencies: list[SpanLatency]) -> None:
    """Mark the worst span of each main cause, so that a common cause does not hide a rare one."""
    groups: dict[tuple[str, Hashable], list[SlowSpan]] = {}
    for latency in latencies:
        for slow in latency.slowest:
            main = main_reason(slow)
            groups.setdefault((latency.name, _cause(main) if main else None), []).append(slow)
    marked: list[tuple[str, SlowSpan]] = []
    for (name, cause), (worst, *others) in groups.items():
        # A slow step makes the span around it slow too, and one finding covers both.
        covering = (s for n, s in marked if n == name or _is_nested(s, worst))
        if not any(cause in map(_cause, slow.reasons) for slow in covering):
            worst.same_cause = len(others)
            marked.append((name, worst))
        if len(marked) == _MOST_GROUPS:
            break


def main_reason(slow: SlowSpan) -> Reason | None:
    """On a busy machine any span waits for a CPU, so that comes last."""
    return min(slow.reasons, key=lambda each: _cause(each) is ReasonKind.RUNNABLE, default=None)


def _cause(reason: Reason) -> Hashable:
    """Equal for spans that were slow in the same way."""
    if reason.wait:
        return reason.wait.cause, tuple(reason.wait.stack.frames)
    if reason.hot_path:
        return reason.hot_path.stack.frames[-1]
    return _SAME_CAUSE.get(reason.kind, reason.kind)


def _is_nested(one: SlowSpan, other: SlowSpan) -> bool:
    first, second = (TimeRange(s.start_ns, s.start_ns + s.duration_ns) for s in (one, other))
    return one.thread == other.thread and first.overlap_ns(second) > 0
