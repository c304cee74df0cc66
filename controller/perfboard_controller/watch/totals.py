"""What a watch counts for a monitoring system: snapshots by rule, and how long spans took."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from perfboard_core.spec import Rule, SpanRule
from perfboard_proto import perfboard_pb2 as wire

ON_REQUEST = "snapshot"  # in place of a rule, for a snapshot that someone asked for
MAX_OTHER_NAMES = 16  # besides those that rules name
MAX_NAME_LENGTH = 200  # as in a rule

# The same on every board, so that their histograms add up. Two are a frame at 60 and at 30 Hz.
_BOUNDS_MS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 16.7, 25, 33.4, 50, 100, 250, 1000, 10_000)
_BOUNDS_NS = [round(bound_ms * 1e6) for bound_ms in _BOUNDS_MS]


class _Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(_BOUNDS_NS) + 1)
        self.sum_ns = 0


class Totals:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.is_wanted = False  # timing every span costs the board, so it waits for a first request
        self.snapshots = Counter(dict.fromkeys([*(rule.text for rule in rules), ON_REQUEST], 0))
        span_rules = [rule for rule in rules if isinstance(rule, SpanRule)]
        self.late_spans = Counter({rule.text: 0 for rule in span_rules})
        self._histograms = {rule.name: _Histogram() for rule in span_rules}
        self._max_names = len(self._histograms) + MAX_OTHER_NAMES
        self._other_spans = 0

    def carry_over(self, earlier: "Totals") -> None:
        """A count that began again at 0 could be back at its old value before anyone has looked."""
        self.is_wanted = earlier.is_wanted
        for own, old in (self.snapshots, earlier.snapshots), (self.late_spans, earlier.late_spans):
            own.update({rule: old[rule] for rule in own})

    def add_span(self, name: str, duration_ns: int) -> None:
        histogram = self._histograms.get(name)
        if histogram is None:
            if len(self._histograms) == self._max_names or len(name) > MAX_NAME_LENGTH:
                self._other_spans += 1
                return
            histogram = self._histograms[name] = _Histogram()
        if duration_ns >= 0:
            histogram.counts[bisect_left(_BOUNDS_NS, duration_ns)] += 1
            histogram.sum_ns += duration_ns

    def describe(self) -> wire.WatchTotalsR:
        self.is_wanted = True
        message = wire.WatchTotalsR(
            BoundsSeconds=[bound_ns / 1e9 for bound_ns in _BOUNDS_NS], OtherSpans=self._other_spans
        )
        for rule, count in self.snapshots.items():
            message.Rules.add(Rule=rule, Snapshots=count, LateSpans=self.late_spans.get(rule))
        for name, histogram in self._histograms.items():
            message.Spans.add(Name=name, Counts=histogram.counts, SumSeconds=histogram.sum_ns / 1e9)
        return message
