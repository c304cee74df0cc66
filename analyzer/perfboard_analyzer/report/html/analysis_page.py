"""The page for an analysis: packs its recording as web/src/recording/data.ts describes it."""

from __future__ import annotations

import collections
import dataclasses
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain, compress
from operator import attrgetter
from statistics import median_low
from typing import Any, BinaryIO

from perfboard_analyzer.analysis import Analysis
from perfboard_analyzer.functions import CallTree
from perfboard_analyzer.off_cpu.schedule import Stall
from perfboard_analyzer.report.document import PAGE_ROWS
from perfboard_analyzer.report.html.args import PageArgs
from perfboard_analyzer.report.html.cpus import pack_cpus
from perfboard_analyzer.report.html.details import write_with_details
from perfboard_analyzer.report.html.packing import Packing, column
from perfboard_analyzer.report.html.page import Graphs, Host
from perfboard_analyzer.report.html.slices import pack_slices
from perfboard_analyzer.report.html.tree import WAIT_FRAMES, PageTree
from perfboard_analyzer.report.numbers import plural
from perfboard_analyzer.scope import Scope
from perfboard_analyzer.spans.statistics import slow_spans
from perfboard_analyzer.trace import SLICE_EVENT, with_slice_samples
from perfboard_converters.model import (
    TIME_UNIT,
    UNKNOWN,
    Counter,
    Samples,
    Span,
    StackTable,
)
from perfboard_converters.tables import rows_by_thread
from perfboard_converters.usage_names import BOARD_MEMORY, PERCENT_GROUPS, PRESSURE, TARGET_MEMORY
from perfboard_core.events import OFF_CPU_TIME, EventRole
from perfboard_core.text import printable

MAX_SAMPLES = 2_000_000  # with more, the file would be too large to open comfortably

# The page folds away all but the first few.
_CHART_ORDER = {
    "CPU": -2,
    TARGET_MEMORY: -1,
    PRESSURE: 1,
    "Memory share": 1,
    "Disk": 1,
    "Network": 1,
}


def write_html(analysis: Analysis, stream: BinaryIO, host: Host | None = None) -> None:
    document = analysis.document(PAGE_ROWS)
    packer = _Packer(analysis)
    graphs = packer.graphs()
    warnings = [*document.warnings, *(each.text for each in packer.packing.diagnostics)]
    document = dataclasses.replace(document, warnings=warnings)
    write_with_details(analysis, document, graphs, stream, host)


class _Packer:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.profile = analysis.scope.profile
        self.origin_ns = analysis.scope.origin_ns
        self.tree = PageTree()
        self.node_of = self.tree.importer(self.profile.stacks)
        self.packing = Packing(self.profile, self.origin_ns)
        self.args = PageArgs()

    def graphs(self) -> Graphs:
        profile, packing = self.profile, self.packing
        data: dict[str, Any] = {
            "start": profile.start_ns - self.origin_ns,
            "end": profile.end_ns - self.origin_ns,
            "hasWallClock": profile.has_wall_clock,
            "events": [self._event(table, samples) for table, samples in self._events()],
            "waits": self._waits(),
            "spans": self._spans(),
            "marks": self._marks(),
            "slices": pack_slices(packing, self.args, self.analysis.result.trace),
            "cpus": pack_cpus(packing, self.analysis.scope.samples),
            "charts": self._charts(),
        }
        data |= packing.threads_and_processes()
        data |= {"tree": self.tree.pack(), "args": self.args.texts}
        if self.args.left_out:
            packing.warn(
                f"The timeline leaves out the args of {plural(self.args.left_out, 'event')}"
            )
        has_stacks = bool(data["events"] or data["waits"])
        others = profile.spans, profile.slices, profile.marks, profile.counters
        return Graphs(
            {"recording": data},
            has_flame=has_stacks,
            frames=self.tree.table.frames if has_stacks else (),
            has_timeline=profile.has_wall_clock and (has_stacks or any(others)),
        )

    def _events(self) -> Iterator[tuple[StackTable, Samples]]:
        """The analyzed event, then the others that the reader may switch to."""
        profile, main = self.profile, self.analysis.scope.samples
        if main:
            yield profile.stacks, main
        for samples in profile.samples.values():
            is_timed = samples.role is EventRole.MEASUREMENT and samples.event != OFF_CPU_TIME
            if samples and samples is not main and is_timed:
                yield profile.stacks, samples
        if SLICE_EVENT not in profile.samples and profile.selected_event is None:
            sliced = with_slice_samples(
                dataclasses.replace(profile, stacks=StackTable(), samples={})
            )
            if from_slices := sliced.samples.get(SLICE_EVENT):
                yield sliced.stacks, from_slices

    def _event(self, table: StackTable, samples: Samples) -> dict[str, Any]:
        node_of = self.node_of if table is self.profile.stacks else self.tree.importer(table)
        nodes = {stack: node_of(stack) for stack in dict.fromkeys(samples.stack)}
        is_active = [kind is None for kind in CallTree(table).inactive_kind]
        group = math.ceil(len(samples) / MAX_SAMPLES)
        if group > 1:
            self.packing.warn(
                f"The graphs show one sample of {samples.event} in {group}, so their figures are "
                "approximate"
            )
        tracks = []
        for thread, rows in rows_by_thread(samples.thread).items():
            times, stacks, weights = (
                list(map(values.__getitem__, rows))
                for values in (samples.time_ns, samples.stack, samples.weight)
            )
            active = sum(compress(weights, map(is_active.__getitem__, stacks)))
            if group > 1:
                times, (stacks, weights) = times[::group], _thinned(stacks, weights, group)
            steps = self.packing.steps(times)
            track = {
                "steps": steps,
                "stack": list(map(nodes.__getitem__, stacks)),
                "weight": column(weights),
                "periodNs": _period_ns(samples, steps, group),
            }
            tracks.append((active, thread, track))
        tracks.sort(key=lambda each: -each[0])
        threads = [track | {"thread": self.packing.thread(thread)} for _, thread, track in tracks]
        return {
            "name": printable(samples.event),
            "unit": samples.unit,
            "samplesLast": Scope(self.profile, samples).samples_last,
            "isSlices": samples.event == SLICE_EVENT,
            "threads": threads,
        }

    def _waits(self) -> list[dict[str, Any]]:
        schedule, extent = self.analysis.schedule, self.analysis.scope.extent
        if schedule is None:
            return []
        threads = sorted(schedule.threads_of(self.profile))
        stalls = chain.from_iterable(schedule.stalls_during(thread, extent) for thread in threads)
        by_thread: dict[int, list[Stall]] = collections.defaultdict(list)
        for stall in self.packing.longest(filter(attrgetter("duration_ns"), stalls), "waits"):
            by_thread[stall.thread].append(stall)
        return [self._thread_waits(thread, own) for thread, own in by_thread.items()]

    def _thread_waits(self, thread: int, stalls: list[Stall]) -> dict[str, Any]:
        @cache
        def node_of(stack: int, state: int) -> int:
            return self.tree.child(self.node_of(stack), WAIT_FRAMES[state])

        packed = {
            "thread": self.packing.thread(thread),
            **self.packing.times(stalls),
            "stack": [node_of(stall.stack, stall.state) for stall in stalls],
        }
        if self.profile.wakeups:
            packed["waker"] = [self.packing.thread(stall.waker) for stall in stalls]
            packed["wakerStack"] = [self.node_of(stall.waker_stack) for stall in stalls]
        return packed

    def _spans(self) -> dict[str, Any]:
        """Of a trace's slices, which the graph shows anyway, only the slow ones."""
        explained = {each.name: len(each.slowest) for each in self.analysis.result.spans}
        found = slow_spans(self.profile, self.analysis.options.deadlines_ns, explained)
        slow = set(map(_identity, found))
        others = (span for span in self.profile.spans if _identity(span) not in slow)
        spans = self.packing.longest(chain(others, found), "spans")
        names = {name: index for index, name in enumerate(dict.fromkeys(s.name for s in spans))}
        return {
            "names": list(map(printable, names)),
            "name": [names[span.name] for span in spans],
            **self.packing.times(spans),
            "args": column([self.args.add(span.args) for span in spans]),
            "thread": [self.packing.thread(span.thread) for span in spans],
            "endThread": [self.packing.thread(span.end_thread) for span in spans],
            "overlaps": [int(span.asynchronous) for span in spans],
            "slow": [index for index, span in enumerate(spans) if _identity(span) in slow],
        }

    def _marks(self) -> list[dict[str, Any]]:
        trigger = self.profile.run and self.profile.run.manifest.trigger
        # The trigger's mark is on no thread.
        details = {(trigger.time_ns, UNKNOWN): trigger.detail} if trigger else {}
        return [
            {
                "name": printable(mark.name),
                "time": mark.time_ns - self.origin_ns,
                "isTrigger": (mark.time_ns, mark.thread) in details,
                "detail": printable(details.get((mark.time_ns, mark.thread), "")),
                "args": self.args.add(mark.args),
            }
            for mark in sorted(self.profile.marks, key=lambda mark: mark.time_ns)
        ]

    def _charts(self) -> list[dict[str, Any]]:
        charts: dict[tuple[str, str], list[Counter]] = collections.defaultdict(list)
        counters = self.profile.counters
        repeated = PERCENT_GROUPS if any(each.group == BOARD_MEMORY for each in counters) else ()
        for counter in sorted(counters, key=lambda each: _CHART_ORDER.get(each.group, 0)):
            if counter.time_ns and not (counter.pid is None and counter.group in repeated):
                charts[counter.group, counter.unit].append(counter)
        return [
            {
                "title": printable(group),
                "unit": printable(unit),
                "series": [
                    {
                        "name": printable(counter.name),
                        "steps": self.packing.steps(_starts_ns(counter)),
                        "value": counter.value.tolist(),
                    }
                    for counter in counters
                ],
            }
            for (group, unit), counters in charts.items()
        ]


def _starts_ns(counter: Counter) -> Sequence[int]:
    """From when each value holds. The board's load is measured over the time before a reading."""
    times_ns = counter.time_ns
    if counter.pid is not None or len(times_ns) < 2:
        return times_ns
    return [2 * times_ns[0] - times_ns[1], *times_ns[:-1]]


def _period_ns(samples: Samples, steps: list[int], group: int) -> int:
    """How far apart a busy thread's samples are. 0 where each sample says how long it lasts."""
    if samples.period_ns and samples.event != SLICE_EVENT:
        return samples.period_ns * group
    return 0 if samples.unit == TIME_UNIT else median_low(steps[1:] or [0])


def _thinned(stacks: list[int], weights: list[int], group: int) -> tuple[list[int], list[int]]:
    """Each group of samples as one, with the stack that lies at the middle of its weight."""
    kept_stacks, kept_weights = [], []
    for first in range(0, len(stacks), group):
        sums = list(accumulate(weights[first : first + group]))
        kept_stacks.append(stacks[first + bisect_left(sums, sums[-1] / 2)])
        kept_weights.append(sums[-1])
    return kept_stacks, kept_weights


def _identity(span: Span) -> tuple[object, ...]:
    """Not `id`, since many spans are held packed, and made anew whenever they are read."""
    return span.name, span.start_ns, span.duration_ns, span.thread, span.end_thread
