"""How the latency of each of the program's own spans changed."""

from __future__ import annotations

import enum
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from perfboard_analyzer.compare.change import Change, Estimate, judge
from perfboard_analyzer.compare.distributions import (
    poisson_limits,
    quantile_ranks,
    surprising_lead,
)
from perfboard_analyzer.patterns import suggest
from perfboard_analyzer.spans import SpanStatistics, span_statistics
from perfboard_converters.model import Profile
from perfboard_core.errors import InputError

RISK = 0.05  # for all measures of all spans together


class Measure(enum.Enum):
    MEDIAN = "median"
    P99 = "99th percentile"
    WORST = "worst case"
    MISS_RATE = "share of missed deadlines"


@dataclass(frozen=True)
class SpanChange:
    name: str
    counts: tuple[int, int]  # before and after, over all runs
    measures: dict[Measure, Change]  # empty when one side lacks the span
    needed: int  # about how many spans a side it takes to judge the 99th percentile
    deadline_ns: int | None
    misses: tuple[int, int]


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
    before: Sequence[Profile], after: Sequence[Profile], deadlines_ns: Mapping[str, int]
) -> list[SpanChange]:
    """Those with a deadline first, then the most frequent."""
    old, new = _by_name(before, deadlines_ns), _by_name(after, deadlines_ns)
    names = list(old | new)
    for name in deadlines_ns:
        if name not in names:
            raise InputError(f"--deadline: no span is named '{name}'{suggest(name, names)}")
    risk = RISK / max(1, 3 * len(old.keys() & new.keys()) + len(deadlines_ns))
    changes = [
        _compare(
            *(_Side(name, side[name], deadlines_ns.get(name)) for side in (old, new)), risk=risk
        )
        for name in names
    ]
    return sorted(changes, key=lambda span: (span.deadline_ns is None, -min(span.counts)))


def _by_name(
    profiles: Sequence[Profile], deadlines_ns: Mapping[str, int]
) -> dict[str, list[SpanStatistics]]:
    by_name = defaultdict(list)
    for profile in profiles:
        for statistics in span_statistics(profile, deadlines_ns):
            by_name[statistics.name].append(statistics)
    return by_name


def _compare(old: _Side, new: _Side, *, risk: float) -> SpanChange:
    def judged(estimate: Callable[[_Side], Estimate]) -> Change:
        return judge(estimate(old), estimate(new), risk)

    deadline_ns = old.pooled.deadline_ns
    measures = {}
    if old.count and new.count:
        measures = {
            Measure.MEDIAN: judged(lambda side: side.quantile(lambda s: s.median_ns, 0.5, risk)),
            Measure.P99: judged(lambda side: side.quantile(lambda s: s.p99_ns, 0.99, risk)),
            Measure.WORST: judge(old.worst(new, risk), new.worst(old, risk), risk),
        }
        if deadline_ns is not None:
            measures[Measure.MISS_RATE] = judged(lambda side: side.miss_rate(risk))
    needed = math.ceil(math.log(risk / 2) / math.log(0.99))
    counts, misses = (old.count, new.count), (old.misses, new.misses)
    return SpanChange(old.pooled.name, counts, measures, needed, deadline_ns, misses)
