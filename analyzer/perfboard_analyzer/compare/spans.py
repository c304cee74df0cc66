"""How the latency of each of the program's own spans changed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from msgspec.structs import astuple

from perfboard_analyzer.compare.change import Estimate, judge, with_units
from perfboard_analyzer.compare.distributions import (
    poisson_limits,
    quantile_ranks,
    surprising_lead,
)
from perfboard_analyzer.compare.sides import Run
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.comparison import Change, Counts, SpanChange
from perfboard_analyzer.spans.statistics import SpanStatistics, span_statistics
from perfboard_converters.model import TIME_UNIT

RISK = 0.05  # for all measures of all spans together

PooledSpans = dict[str, list[SpanStatistics]]  # by name: of all runs before, and of all after


class _Side:
    """The spans of one name, in each run that has any and in all of them together."""

    def __init__(self, name: str, runs: list[SpanStatistics], deadline_ns: int | None) -> None:
        self.runs = runs
        spans = sorted((span for run in runs for span in run.spans), key=lambda s: s.duration_ns)
        self.pooled = SpanStatistics(name, spans, deadline_ns)
        self.count = len(spans)
        self.misses = self.pooled.misses or 0

    def _ranked(self, rank: int) -> float:
        if rank > self.count:
            return math.inf
        return self.pooled.spans[rank - 1].duration_ns if rank else 0

    def quantile(
        self, read: Callable[[SpanStatistics], int], share: float, risk: float
    ) -> Estimate:
        low, high = map(self._ranked, quantile_ranks(self.count, share, risk))
        return Estimate(read(self.pooled), low, high, list(map(read, self.runs)))

    def worst(self, other: _Side, risk: float) -> Estimate:
        """One outlier proves nothing: it takes several spans that top all of the other side's."""
        lead = surprising_lead(self.count, other.count, risk)
        can_be_topped = surprising_lead(other.count, self.count, risk) is not None
        return Estimate(
            self.pooled.worst_ns,
            self._ranked(self.count + 1 - lead) if lead else 0,
            self.pooled.worst_ns if can_be_topped else math.inf,
            [run.worst_ns for run in self.runs],
        )

    def miss_rate(self, risk: float) -> Estimate:
        low, high = (misses / self.count for misses in poisson_limits(self.misses, risk))
        # With so few spans, missing every deadline would pass for chance after missing none.
        too_few = poisson_limits(0, risk)[1] >= self.count
        by_run = [(run.misses or 0) / run.count for run in self.runs]
        return Estimate(self.misses / self.count, low, math.inf if too_few else high, by_run)


def compare_spans(
    before: Sequence[Run], after: Sequence[Run], deadlines_ns: Mapping[str, int]
) -> tuple[list[SpanChange], PooledSpans]:
    """Those with a deadline first, then the most frequent."""
    old, new = _by_name(before, deadlines_ns), _by_name(after, deadlines_ns)
    risk = RISK / max(1, 3 * len(old.keys() & new.keys()) + len(deadlines_ns))
    sides = {
        name: [_Side(name, side[name], deadlines_ns.get(name)) for side in (old, new)]
        for name in old | new
    }
    changes = [_compare(*pair, risk=risk) for pair in sides.values()]
    changes.sort(key=lambda span: (span.deadline_ns is None, -min(astuple(span.count))))
    return changes, {name: [side.pooled for side in pair] for name, pair in sides.items()}


def _by_name(
    runs: Sequence[Run], deadlines_ns: Mapping[str, int]
) -> dict[str, list[SpanStatistics]]:
    by_name = defaultdict(list)
    for run in runs:
        for statistics in span_statistics(run.profile, deadlines_ns):
            spans = statistics.spans
            if run.is_cut:
                spans = [span for span in spans if run.holds(span.start_ns)]
            if spans:
                by_name[statistics.name].append(replace(statistics, spans=spans))
    return by_name


def _compare(old: _Side, new: _Side, *, risk: float) -> SpanChange:
    def judged(estimate: Callable[[_Side], Estimate]) -> Change:
        return judge(estimate(old), estimate(new), risk)

    needed = math.ceil(math.log(risk / 2) / math.log(0.99))
    change = SpanChange(old.pooled.name, Counts(old.count, new.count), needed)
    if (deadline_ns := old.pooled.deadline_ns) is not None:
        change.deadline_ns, change.misses = Time(deadline_ns), Counts(old.misses, new.misses)
    if old.count and new.count:
        median = judged(lambda side: side.quantile(lambda s: s.median_ns, 0.5, risk))
        p99 = judged(lambda side: side.quantile(lambda s: s.p99_ns, 0.99, risk))
        worst = judge(old.worst(new, risk), new.worst(old, risk), risk)
        change.median, change.p99, change.worst = (
            with_units(each, TIME_UNIT) for each in (median, p99, worst)
        )
        if deadline_ns is not None:
            change.miss_rate = judged(lambda side: side.miss_rate(risk))
    return change
