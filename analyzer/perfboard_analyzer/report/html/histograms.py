"""How the lengths of spans, and the delays from wake-up to running, are distributed."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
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
from perfboard_converters.model import Span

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
    tallest: int = 0  # the amount that fills the height, where another histogram shares the scale

    @property
    def summary(self) -> str:
        times = (f"{label} {duration(ns).text}" for label, ns in self.figures.items() if ns)
        return " · ".join([self.counted(sum(bar.amount for bar in self.bars)), *times])

    def counted(self, amount: int) -> str:
        return plural(amount, self.noun)

    def height(self, bar: Bar) -> float:
        """From 0 to 1. It is logarithmic, since one late frame matters among thousands."""
        tallest = self.tallest or max(each.amount for each in self.bars)
        return math.log1p(bar.amount) / math.log1p(tallest)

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

    scope = analysis.scope

    def link_to(span: Span) -> Link:
        thread = ThreadInfo.optional(scope.profile, span.thread)
        return links.around(scope.since_start(span.start_ns), span.duration_ns, thread)

    found = span_statistics(scope.profile, analysis.options.deadlines_ns, with_slices=True)
    for each in [each for each in found if each.count >= _FEWEST_VALUES][:MOST_HISTOGRAMS]:
        bars = _span_bars(each, _shared_bounds([each]), link_to)
        yield Histogram(f"Span {each.name}", "span", _span_figures(each), list(bars))


def compared_histograms(before: SpanStatistics, after: SpanStatistics) -> list[Histogram]:
    """On one scale. A side without this span has none."""
    sides = {name: each for name, each in (("before", before), ("after", after)) if each.count}
    bounds_ns = _shared_bounds(list(sides.values()))
    bars = {name: list(_span_bars(each, bounds_ns, lambda _: None)) for name, each in sides.items()}
    tallest = max(bar.amount for side in bars.values() for bar in side)
    return [
        Histogram(f"Span {each.name}, {name}", "span", _span_figures(each), bars[name], tallest)
        for name, each in sides.items()
    ]


def _span_figures(spans: SpanStatistics) -> dict[str, int | None]:
    return {
        "median": spans.median_ns,
        "99th pct": spans.p99_ns,
        "worst": spans.worst_ns,
        "deadline": spans.deadline_ns,
    }


def _shared_bounds(sides: Sequence[SpanStatistics]) -> Sequence[int]:
    return bar_bounds(
        min(each.spans[0].duration_ns for each in sides),
        min(each.median_ns for each in sides),
        max(each.worst_ns for each in sides),
    )


def _span_bars(
    statistics: SpanStatistics, bounds_ns: Sequence[int], link_to: Callable[[Span], Link | None]
) -> Iterator[Bar]:
    spans, length_of = statistics.spans, attrgetter("duration_ns")
    for from_ns, below_ns in pairwise(bounds_ns):
        first, end = (bisect_left(spans, ns, key=length_of) for ns in (from_ns, below_ns))
        if first == end:
            yield Bar(from_ns, below_ns, 0)
            continue
        is_slow = spans[(first + end) // 2].duration_ns > statistics.slow_over_ns
        yield Bar(from_ns, below_ns, end - first, link_to(spans[end - 1]), is_slow)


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
