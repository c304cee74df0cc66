"""What a span's threads did while it lasted, and how that differs from a typical span."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from perfboard_analyzer.functions import Fold
from perfboard_analyzer.names import own_depth
from perfboard_analyzer.off_cpu.schedule import Schedule, Site, Stall, State
from perfboard_analyzer.results.base import Function, Stack, Time
from perfboard_analyzer.results.waits import HotPath, Replacement, SpanFunction, SpanWait
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.model import FrameKind, Span

NOTABLE_SHARE = 0.15  # of a span's extra time, or of a wait
_MOST_FUNCTIONS = 10


def extent(span: Span) -> TimeRange:
    return TimeRange(span.start_ns, span.start_ns + span.duration_ns)


@dataclass
class SpanTimes:
    """Sums over some spans. For one that crosses threads, both threads count."""

    span_count: int = 0
    running_ns: int = 0
    off_ns: list[int] = field(default_factory=lambda: [0] * len(State))
    busy: Fold = field(default_factory=lambda: Fold(Counter(), Counter()))
    stalls: list[Stall] = field(default_factory=list)

    @classmethod
    def of(cls, scope: Scope, schedule: Schedule, spans: Sequence[Span]) -> SpanTimes:
        times = cls(len(spans))
        for span in spans:
            for thread in {span.thread, span.end_thread}:
                times._add(scope, schedule, thread, extent(span))
        times._cap_samples()
        return times

    def _cap_samples(self) -> None:
        """A few samples can add up to more than the spans lasted, or their threads ran."""
        if self.off_ns[State.OFF] < 0:
            self.running_ns += self.off_ns[State.OFF]
            self.off_ns[State.OFF] = 0
        if (sampled_ns := self.busy.total) > self.running_ns:
            for stack, weight in self.busy.weight.items():
                self.busy.weight[stack] = weight * max(self.running_ns, 0) // sampled_ns

    def _add(self, scope: Scope, schedule: Schedule, thread: int, time: TimeRange) -> None:
        folded, sampled_ns = scope.during(time, (thread,)), 0
        for stack, weight in folded.weight.items():
            if scope.tree.inactive_kind[stack] not in (FrameKind.IDLE, FrameKind.OFF_CPU):
                self.busy.weight[stack] += weight
                self.busy.samples[stack] += folded.samples[stack]
                sampled_ns += weight
        if thread in schedule.threads:
            self.running_ns += time.overlap_ns(schedule.lifetime(thread))
            for stall in schedule.stalls_during(thread, time):
                self.stalls.append(stall)
                self.off_ns[stall.state] += stall.duration_ns
                self.running_ns -= stall.duration_ns
        else:
            self.running_ns += sampled_ns
            self.off_ns[State.OFF] += time.duration_ns - sampled_ns

    def mean(self, total: float) -> float:
        return total / self.span_count if self.span_count else 0


class SiteExcess(NamedTuple):
    site: Site
    total_ns: int
    typical_ns: float
    longest: Stall

    @property
    def excess_ns(self) -> float:
        return self.total_ns - self.typical_ns


class Typical:
    """The mean of some spans, which evens out what each one's few samples cannot show."""

    def __init__(self, scope: Scope, schedule: Schedule, spans: Sequence[Span]) -> None:
        self.times = times = SpanTimes.of(scope, schedule, spans)
        self.duration_ns = times.mean(sum(span.duration_ns for span in spans))
        self.running_ns = times.mean(times.running_ns)
        self.functions = {time.frame: time for time in scope.tree.functions(times.busy)}
        self.inclusive = scope.tree.inclusive(times.busy.weight)
        self.sites = {
            site: sum(stall.duration_ns for stall in stalls)
            for site, stalls in _by_site(schedule, times.stalls).items()
        }


class Excess:
    """What one span took beyond the typical."""

    def __init__(self, scope: Scope, schedule: Schedule, span: Span, typical: Typical) -> None:
        self.scope = scope
        self.schedule = schedule
        self.span = span
        self.typical = typical
        self.times = SpanTimes.of(scope, schedule, [span])
        self._mean = typical.times.mean

    @property
    def running_excess_ns(self) -> float:
        return self.times.running_ns - self.typical.running_ns

    def off_excess_ns(self, state: State) -> float:
        return self.times.off_ns[state] - self._mean(self.typical.times.off_ns[state])

    def functions(self) -> list[SpanFunction]:
        """Those that ran longer, by how much longer they themselves ran, then with callees."""
        longer = []
        for time in self.scope.tree.functions(self.times.busy):
            usual = self.typical.functions.get(frame := time.frame)
            total, own = (usual.total_weight, usual.self_weight) if usual else (0, 0)
            function = SpanFunction(
                *frame,
                self_ns=Time(time.self_weight),
                total_ns=Time(time.total_weight),
                typical_self_ns=Time(round(self._mean(own))),
                typical_total_ns=Time(round(self._mean(total))),
            )
            if function.total_ns > function.typical_total_ns:
                longer.append(function)
        longer.sort(
            key=lambda f: (min(f.typical_self_ns - f.self_ns, 0), f.typical_total_ns - f.total_ns)
        )
        return longer[:_MOST_FUNCTIONS]

    def hot_path(self) -> HotPath | None:
        """The chain of calls down which most of the extra running time went."""
        tree, busy = self.scope.tree, self.times.busy
        excesses_ns = {
            stack: weight - self._mean(self.typical.inclusive.get(stack, 0))
            for stack, weight in tree.inclusive(busy.weight).items()
        }
        path = tree.main_path(excesses_ns)
        frames = list(map(tree.table.leaf, path))
        if not frames:
            return None
        depth = own_depth(frames) or len(frames)
        # A slice is a frame of its own stacks, and those around it explain nothing.
        names = [] if self.scope.sampled else [frame.name for frame in frames[:depth]]
        first = names.index(self.span.name) if self.span.name in names else 0
        return HotPath(
            Stack(frames[first:depth]),
            callee=Function(*frames[depth]) if depth < len(frames) else None,
            has_most=excesses_ns[path[depth - 1]] >= self.running_excess_ns / 2,
            span_samples=sum(busy.samples.values()) if self.scope.sampled else None,
        )

    @cached_property
    def sites(self) -> list[SiteExcess]:
        """Where it blocked, by how much longer than is typical."""
        changes = [
            SiteExcess(
                site,
                sum(stall.duration_ns for stall in stalls),
                self._mean(self.typical.sites.get(site, 0)),
                max(stalls, key=lambda stall: stall.duration_ns),
            )
            for site, stalls in _by_site(self.schedule, self.times.stalls).items()
        ]
        return sorted(changes, key=lambda change: -change.excess_ns)

    def wait(self, change: SiteExcess) -> SpanWait:
        return SpanWait(
            cause=change.site.cause,
            stack=Stack(change.site.place),
            total_ns=Time(change.total_ns),
            typical_total_ns=Time(round(change.typical_ns)),
            waker=self.schedule.waker(change.longest.waker, change.longest.waker_stack),
            may_skip_caller=self.schedule.may_skip_caller(change.site),
            may_be_runnable=change.longest.may_be_runnable,
        )

    def replacements(self) -> list[Replacement]:
        return self.schedule.replacements(self.times.stalls)


def _by_site(schedule: Schedule, stalls: list[Stall]) -> dict[Site, list[Stall]]:
    sites = defaultdict(list)
    for stall in stalls:
        if stall.state == State.BLOCKED:
            sites[schedule.site(stall)].append(stall)
    return sites
