"""How the lengths of spans, and the delays from wake-up to running, are distributed."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from perfboard_analyzer.report import links
from perfboard_analyzer.report.culprits import ranked_name
from perfboard_analyzer.report.document import Link
from perfboard_analyzer.report.numbers import duration, plural
from perfboard_analyzer.report.scheduling import NOTABLE_NS, Event
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_analyzer.results.scheduling import ThreadDelays

if TYPE_CHECKING:
    from perfboard_analyzer.analysis import Analysis
    from perfboard_analyzer.spans.statistics import SpanStatistics

MOST_HISTOGRAMS = 6  # of spans, and again of threads
_FEWEST_VALUES = 5
_MOST_BARS = 40
_WIDEST_LINEAR = 100  # times the median: beyond that, equal steps would leave one bar and a gap
_MOST_TICKS = 7
_LAST_TICK = 0.9  # of the axis
_ROUND_NS: list[int] = [factor * 10**power for power in range(20) for factor in (1, 2, 5)]
_DIGITS_ACROSS = 100


class Bar(NamedTuple):
    """From `from_ns` up to `below_ns`, which is not included. It leads to its longest."""

    from_ns: int
    below_ns: int
    amount: int
    link: Link | None = None
    is_slow: bool = False  # at least half of it

    @property
    def extent(self) -> str:
        return f"{duration(self.from_ns).text} to {duration(self.below_ns).text}"


class Histogram(NamedTuple):
    title: str
    noun: str
    figures: dict[str, int | None]  # times, by label
    bars: list[Bar]

    @property
    def summary(self) -> str:
        times = (f"{label} {duration(ns).text}" for label, ns in self.figures.items() if ns)
        return " · ".join([self.counted(sum(bar.amount for bar in self.bars)), *times])

    def counted(self, amount: int) -> str:
        return plural(amount, self.noun)

    def height(self, bar: Bar) -> float:
        """From 0 to 1. It is logarithmic, since one late frame matters among thousands."""
        return math.log1p(bar.amount) / math.log1p(max(each.amount for each in self.bars))

    def has_room(self, bar: Bar) -> bool:
        """For its count above it."""
        return len(str(bar.amount)) * len(self.bars) <= _DIGITS_ACROSS

    def tick(self, index: int) -> str:
        """At round times where the bars are equally wide, and never so late that it sticks out."""
        bar, count = self.bars[index], len(self.bars)
        widths_ns = {each.below_ns - each.from_ns for each in self.bars}
        if len(widths_ns) == 1:
            is_shown = bar.from_ns % _round_up(min(widths_ns) * max(count / _MOST_TICKS, 1)) == 0
        else:
            is_shown = index % math.ceil(count / _MOST_TICKS) == 0
        return duration(bar.from_ns).text if is_shown and index <= _LAST_TICK * count else ""

    @property
    def deadline_share(self) -> float | None:
        """Where it lies along the axis, from 0 to 1."""
        deadline_ns = self.figures.get("deadline")
        for index, (from_ns, below_ns, *_) in enumerate(self.bars):
            if deadline_ns is not None and from_ns <= deadline_ns < below_ns:
                return (index + (deadline_ns - from_ns) / (below_ns - from_ns)) / len(self.bars)
        return None


def histograms(analysis: Analysis) -> list[Histogram]:
    scheduling = analysis.result.scheduling
    woken = [t for t in scheduling.threads if t.wakeups >= _FEWEST_VALUES] if scheduling else []
    return [*_of_spans(analysis), *map(_of_delays, woken[:MOST_HISTOGRAMS])]


def _of_spans(analysis: Analysis) -> Iterator[Histogram]:
    if not any(each.count >= _FEWEST_VALUES for each in analysis.result.spans):
        return
    from perfboard_analyzer.spans.statistics import span_statistics

    found = span_statistics(analysis.scope.profile, analysis.options.deadlines_ns, with_slices=True)
    for each in [each for each in found if each.count >= _FEWEST_VALUES][:MOST_HISTOGRAMS]:
        figures = {"median": each.median_ns, "99th pct": each.p99_ns, "worst": each.worst_ns}
        bars = list(_span_bars(analysis, each))
        yield Histogram(f"Span {each.name}", "span", figures | {"deadline": each.deadline_ns}, bars)


def _span_bars(analysis: Analysis, statistics: SpanStatistics) -> Iterator[Bar]:
    spans, scope, length_of = statistics.spans, analysis.scope, attrgetter("duration_ns")
    bounds_ns = bar_bounds(spans[0].duration_ns, statistics.median_ns, statistics.worst_ns)
    for from_ns, below_ns in pairwise(bounds_ns):
        first, end = (bisect_left(spans, ns, key=length_of) for ns in (from_ns, below_ns))
        if first == end:
            yield Bar(from_ns, below_ns, 0)
            continue
        longest = spans[end - 1]
        is_slow = spans[(first + end) // 2].duration_ns > statistics.slow_over_ns
        thread = ThreadInfo.optional(scope.profile, longest.thread)
        link = links.around(scope.since_start(longest.start_ns), longest.duration_ns, thread)
        yield Bar(from_ns, below_ns, end - first, link, is_slow)


def bar_bounds(least_ns: int, median_ns: int, worst_ns: int) -> Sequence[int]:
    """Round times, from one that is not above the least to one that is above the worst."""
    if worst_ns > _WIDEST_LINEAR * median_ns:
        bounds = [0, *_ROUND_NS]
        return bounds[bisect_left(bounds, least_ns + 1) - 1 : bisect_left(bounds, worst_ns + 1) + 1]
    finest_ns = max((worst_ns - least_ns) / (_MOST_BARS - 1), worst_ns / 200)  # as labels show
    step_ns = _round_up(finest_ns)
    return range(least_ns // step_ns * step_ns, worst_ns + step_ns + 1, step_ns)


def _round_up(ns: float) -> int:
    return _ROUND_NS[bisect_left(_ROUND_NS, ns)]


def _of_delays(delays: ThreadDelays) -> Histogram:
    bars, from_ns = [], 0
    for bucket in delays.histogram:
        listed = (each for each in delays.worst if from_ns <= each.duration_ns < bucket.below_ns)
        event = Event(delays, delay) if (delay := next(listed, None)) else None
        is_slow = from_ns >= NOTABLE_NS
        bars.append(Bar(from_ns, bucket.below_ns, bucket.count, event and event.link, is_slow))
        from_ns = bucket.below_ns
    figures: dict[str, int | None] = {
        "median": delays.median_ns,
        "99th pct": delays.p99_ns,
        "worst": delays.worst_ns,
    }
    return Histogram(f"Wake-up to running: {ranked_name(delays)}", "wake-up", figures, bars)
