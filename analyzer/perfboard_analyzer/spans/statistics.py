"""How long each kind of span takes, and which ones were slow."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from perfboard_analyzer.patterns import suggest
from perfboard_analyzer.spans.slices import SliceSpans, slice_spans
from perfboard_converters.model import Profile, Span
from perfboard_core.errors import InputError

SLOW_FACTOR = 1.5  # times the median
_FEWEST_WITH_A_TYPICAL = 3


def median_ranks(count: int) -> tuple[int, int]:
    return (count - 1) // 2, count // 2


def p99_rank(count: int) -> int:
    """The nearest, so of a value that occurred: the worst, among fewer than 100."""
    return (count * 99 - 1) // 100


@dataclass(frozen=True)
class SpanStatistics:
    name: str
    spans: Sequence[Span]  # shortest first
    deadline_ns: int | None = None

    @property
    def count(self) -> int:
        return len(self.spans)

    @property
    def are_slices(self) -> bool:
        return isinstance(self.spans, SliceSpans)

    @property
    def median_ns(self) -> int:
        return sum(self.spans[rank].duration_ns for rank in median_ranks(self.count)) // 2

    @property
    def p99_ns(self) -> int:
        return self.spans[p99_rank(self.count)].duration_ns

    @property
    def worst_ns(self) -> int:
        return self.spans[-1].duration_ns

    @property
    def misses(self) -> int | None:
        return None if self.deadline_ns is None else self.count - self._within(self.deadline_ns)

    @property
    def slow(self) -> Sequence[Span]:
        """Slowest first: those that miss the deadline, or without one, far exceed the median."""
        if self.deadline_ns is None and self.count < _FEWEST_WITH_A_TYPICAL:
            return []
        return self.spans[self._within(self.slow_over_ns) :][::-1]

    def typical(self, limit: int) -> list[Span]:
        """The spans nearest the median. Where the median misses the deadline, of those in time."""
        usual = self.spans
        if self.median_ns > self.slow_over_ns:
            usual = self.spans[: self._within(self.slow_over_ns)]
        half = min(len(usual) // 4, limit // 2)
        middle = (len(usual) - 1) // 2
        nearest = usual[middle - half : middle + half + 1]
        return [span for span in nearest if span.duration_ns <= self.slow_over_ns]

    @property
    def slow_over_ns(self) -> float:
        return self.median_ns * SLOW_FACTOR if self.deadline_ns is None else self.deadline_ns

    def _within(self, limit_ns: float) -> int:
        return bisect_right(self.spans, limit_ns, key=lambda span: span.duration_ns)


def span_statistics(
    profile: Profile, deadlines_ns: Mapping[str, int] | None = None, *, with_slices: bool = False
) -> list[SpanStatistics]:
    """One for each span name: first those with a deadline, then by worst case, descending.

    A trace's slices count as spans where they have a deadline, or else if they are the program's
    own and `with_slices` is set.
    """
    deadlines_ns = deadlines_ns or {}
    spans_of: dict[str, list[Span]] = defaultdict(list)
    for span in profile.spans:
        spans_of[span.name].append(span)
    by_name: dict[str, Sequence[Span]] = {**slice_spans(profile.slices, deadlines_ns, with_slices)}
    for name, spans in spans_of.items():
        by_name[name] = sorted([*spans, *by_name.get(name, ())], key=lambda span: span.duration_ns)
    statistics = [SpanStatistics(name, by_name[name], deadlines_ns.get(name)) for name in by_name]
    statistics.sort(key=lambda each: each.spans[0].duration_ns)
    return sorted(statistics, key=lambda each: (each.deadline_ns is None, -each.worst_ns))


def span_names(profile: Profile) -> list[str]:
    """Every name that a deadline may have."""
    names = [span.name for span in profile.spans] + [label.name for label in profile.slices.labels]
    return list(dict.fromkeys([*names, *(each.name for each in profile.trace.unended)]))


def check_deadlines(deadlines_ns: Mapping[str, int], names: Collection[str]) -> None:
    for name in deadlines_ns:
        if name not in names:
            raise InputError(f"--deadline: no span is named '{name}'{suggest(name, names)}")


def slow_spans(
    profile: Profile,
    deadlines_ns: Mapping[str, int] | None = None,
    slice_counts: Mapping[str, int] | None = None,
) -> list[Span]:
    """The slow spans of every name, slowest first. Of slices, only so many of each name."""
    counts = slice_counts or {}
    slow: list[Span] = []
    for each in span_statistics(profile, deadlines_ns, with_slices=any(counts.values())):
        if not each.are_slices:
            slow += each.slow
        elif count := counts.get(each.name):
            slow += each.slow[:count]
    return sorted(slow, key=lambda span: -span.duration_ns)
