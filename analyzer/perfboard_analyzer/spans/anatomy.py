"""What a span's threads did while it lasted, and how that differs from a typical span."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from perfboard_analyzer.functions import Fold
from perfboard_analyzer.off_cpu.schedule import Schedule, Site, Stall, State
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.model import NO_STACK, Frame, FrameKind, Span

_MAIN_SHARE = 0.5


def extent(span: Span) -> TimeRange:
    return TimeRange(span.start_ns, span.start_ns + span.duration_ns)


@dataclass
class Anatomy:
    """Sums over some spans. For one that crosses threads, both threads count."""

    span_count: int = 0
    running_ns: int = 0
    off_ns: list[int] = field(default_factory=lambda: [0] * len(State))
    busy: Fold = field(default_factory=lambda: Fold(Counter(), Counter()))
    stalls: list[Stall] = field(default_factory=list)

    @classmethod
    def of(cls, scope: Scope, schedule: Schedule, spans: Sequence[Span]) -> Anatomy:
        anatomy = cls(len(spans))
        for span in spans:
            for thread in {span.thread, span.end_thread}:
                anatomy._add(scope, schedule, thread, extent(span))
        anatomy._cap_samples()
        return anatomy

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


class FunctionChange(NamedTuple):
    frame: Frame
    total_ns: int
    typical_total_ns: float
    self_ns: int
    typical_self_ns: float

    @property
    def excess_ns(self) -> float:
        return self.total_ns - self.typical_total_ns


class SiteChange(NamedTuple):
    site: Site
    total_ns: int
    typical_ns: float
    longest: Stall

    @property
    def excess_ns(self) -> float:
        return self.total_ns - self.typical_ns


class HotPath(NamedTuple):
    frames: list[Frame]  # outermost first
    excess_ns: list[float]  # for each of them


class Typical:
    """The mean of some spans, which evens out what each one's few samples cannot show."""

    def __init__(self, scope: Scope, schedule: Schedule, spans: Sequence[Span]) -> None:
        self.anatomy = anatomy = Anatomy.of(scope, schedule, spans)
        self.duration_ns = anatomy.mean(sum(span.duration_ns for span in spans))
        self.functions = {time.frame: time for time in scope.tree.functions(anatomy.busy)}
        self.inclusive = scope.tree.inclusive(anatomy.busy.weight)
        self.sites = {
            site: sum(stall.duration_ns for stall in stalls)
            for site, stalls in _by_site(schedule, anatomy.stalls).items()
        }


class Difference:
    def __init__(self, scope: Scope, schedule: Schedule, span: Span, typical: Typical) -> None:
        self.scope = scope
        self.schedule = schedule
        self.span = span
        self.typical = typical
        self.anatomy = Anatomy.of(scope, schedule, [span])
        self._mean = typical.anatomy.mean

    @property
    def running_excess_ns(self) -> float:
        return self.anatomy.running_ns - self._mean(self.typical.anatomy.running_ns)

    def off_excess_ns(self, state: State) -> float:
        return self.anatomy.off_ns[state] - self._mean(self.typical.anatomy.off_ns[state])

    @cached_property
    def functions(self) -> list[FunctionChange]:
        """Those that ran longer, by how much longer they themselves ran, then with callees."""
        changes = []
        for time in self.scope.tree.functions(self.anatomy.busy):
            usual = self.typical.functions.get(time.frame)
            total, own = (usual.total_weight, usual.self_weight) if usual else (0, 0)
            changes.append(
                FunctionChange(
                    time.frame,
                    time.total_weight,
                    self._mean(total),
                    time.self_weight,
                    self._mean(own),
                )
            )
        changes.sort(key=lambda c: (min(c.typical_self_ns - c.self_ns, 0), -c.excess_ns))
        return [change for change in changes if change.excess_ns > 0]

    @cached_property
    def hot_path(self) -> HotPath:
        """The chain of calls down which most of the extra running time went."""
        table = self.scope.tree.table
        best_child: dict[int, tuple[float, int]] = {}
        for stack, weight in self.scope.tree.inclusive(self.anatomy.busy.weight).items():
            excess = weight - self._mean(self.typical.inclusive.get(stack, 0))
            if excess > best_child.get(table.parent[stack], (0, 0))[0]:
                best_child[table.parent[stack]] = (excess, stack)
        path, stack = HotPath([], []), NO_STACK
        while stack in best_child:
            excess, stack = best_child[stack]
            if path.frames and excess < _MAIN_SHARE * path.excess_ns[0]:
                break
            path.frames.append(table.leaf(stack))
            path.excess_ns.append(excess)
        return path

    @cached_property
    def sites(self) -> list[SiteChange]:
        """Where it blocked, by how much longer than is typical."""
        changes = [
            SiteChange(
                site,
                sum(stall.duration_ns for stall in stalls),
                self._mean(self.typical.sites.get(site, 0)),
                max(stalls, key=lambda stall: stall.duration_ns),
            )
            for site, stalls in _by_site(self.schedule, self.anatomy.stalls).items()
        ]
        return sorted(changes, key=lambda change: -change.excess_ns)

    @cached_property
    def replacements(self) -> Counter[int]:
        return self.schedule.replacements(self.anatomy.stalls)


def _by_site(schedule: Schedule, stalls: list[Stall]) -> dict[Site, list[Stall]]:
    sites = defaultdict(list)
    for stall in stalls:
        if stall.state == State.BLOCKED:
            sites[schedule.site(stall)].append(stall)
    return sites
