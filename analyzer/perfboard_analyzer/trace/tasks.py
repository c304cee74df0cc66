"""Long tasks, and what ran inside them."""

from __future__ import annotations

import functools
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from perfboard_analyzer.names import brief_name, frame_json
from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import duration, microseconds, plural
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.trace.index import RENDERER_MAIN, SliceIndex
from perfboard_analyzer.trace.self_time import SLICE_EVENT, Nesting
from perfboard_converters.model import TIME_UNIT, UNFINISHED, Frame, FrameKind, Samples, StackTable

_MAIN_THREADS = (RENDERER_MAIN, "CrBrowserMain")
# Chromium starts its sampler late, and often loses the last chunk of samples.
_NOT_SAMPLED = Frame("(not sampled)", resolved=False)
_KEPT_INSIDE = 10
_SHOWN_INSIDE = 3

SelfTimes = list[tuple[Frame, int]]  # the largest first


class LongTask(NamedTuple):
    row: int
    slices: SelfTimes
    functions: SelfTimes  # from the thread's samples, if it has any


class LongTasks:
    def __init__(self, index: SliceIndex, limit_ns: int) -> None:
        self._index = index
        self._limit_ns = limit_ns
        self._frame_json = functools.cache(frame_json)  # tasks repeat the same few functions
        rows = index.longer_than(limit_ns, "RunTask")
        if any(thread.name == RENDERER_MAIN for thread in index.profile.threads):
            rows = list(filter(index.is_on_renderer_main, rows))
        other_rows = self._other_long_slices(set(rows))
        nesting = Nesting(index, StackTable())
        sampled = _SampledTasks(index, rows + other_rows)
        self.tasks, self.others = (
            [LongTask(row, self._slice_times(row, nesting), sampled.inside(row)) for row in group]
            for group in (rows, other_rows)
        )

    def _other_long_slices(self, tasks: set[int]) -> list[int]:
        """The browser's main thread stalls too, and older versions name their tasks otherwise."""
        index, duration_ns = self._index, self._index.slices.duration_ns
        return index.longest_first(
            row
            for thread, tops in index.tops.items()
            if index.profile.threads[thread].name in _MAIN_THREADS
            for row in tops
            if duration_ns[row] > self._limit_ns
            and UNFINISHED not in index.details(row)
            and row not in tasks
            and tasks.isdisjoint(index.within(row))
        )

    def _slice_times(self, row: int, nesting: Nesting) -> SelfTimes:
        by_stack: dict[int, int] = defaultdict(int)
        for block in nesting.self_times(self._index.within(row)):
            for stack, weight in zip(block.stack, block.weight, strict=True):
                by_stack[stack] += weight
        return _by_function(nesting.stacks, by_stack)

    def to_json(self) -> dict[str, Any]:
        return {
            "long_tasks": list(map(self._task_json, self.tasks)),
            "other_long_tasks": list(map(self._task_json, self.others)),
        }

    def _task_json(self, task: LongTask) -> dict[str, Any]:
        return self._index.to_json(task.row) | {
            key: [self._frame_json(frame) | {"self_us": microseconds(ns)} for frame, ns in times]
            for key, times in (("slices", task.slices), ("functions", task.functions))
        }

    def findings(self) -> list[str]:
        index, tasks = self._index, self.tasks or self.others
        if not tasks:
            return []
        worst = tasks[0]
        return [
            f"{plural(len(tasks), 'long task')} held a main thread for "
            f"{duration(index.total_ns(task.row for task in tasks)).text}. The longest took "
            f"{duration(index.slices.duration_ns[worst.row]).text} at {index.when(worst.row)}: "
            f"{_describe(worst.functions or worst.slices)}."
        ]

    def sections(self, rows: int) -> list[Section]:
        columns = ["At", "Length", "Thread", "Suspended", "Inside, by self time"]
        return [
            Section(
                f"{title} over {duration(self._limit_ns).text}",
                [top_table(columns, tasks, rows, self._cells)],
            )
            for title, tasks in (
                ("Long tasks", self.tasks),
                ("Other main-thread tasks", self.others),
            )
            if tasks
        ]

    def _cells(self, task: LongTask) -> list[Cell]:
        suspended_ns = self._index.suspended_ns(task.row)
        return [
            *self._index.cells(task.row),
            "" if suspended_ns is None else duration(suspended_ns),
            _describe(task.functions or task.slices),
        ]


class _SampledTasks:
    """The samples near the tasks, by thread, found in one pass however many threads overlap."""

    def __init__(self, index: SliceIndex, tasks: list[int]) -> None:
        self._index = index
        timed = (s for s in index.profile.samples.values() if s.unit == TIME_UNIT)
        self._samples = next((s for s in timed if s.event != SLICE_EVENT), Samples("", TIME_UNIT))
        self._rows: dict[int, array[int]] = defaultdict(lambda: array("I"))
        margin_ns = 10 * (self._samples.period_ns or 0)  # a sample from before may reach in
        near = sorted((index.slices.start_ns[t] - margin_ns, index.end_ns(t)) for t in tasks)
        threads = self._samples.thread
        for row in chain.from_iterable(_rows_during(self._samples, near)):
            self._rows[threads[row]].append(row)

    def inside(self, task: int) -> SelfTimes:
        index, thread = self._index, self._index.slices.thread[task]
        if not (rows := self._rows[thread]):
            return []
        samples = self._samples
        start_ns, end_ns = index.slices.start_ns[task], index.end_ns(task)
        time_of = samples.time_ns.__getitem__
        first = max(bisect_right(rows, start_ns, key=time_of) - 1, 0)
        by_stack: dict[int, int] = defaultdict(int)
        for row in rows[first : bisect_left(rows, end_ns, key=time_of)]:
            from_ns = samples.time_ns[row]
            until_ns = from_ns + samples.weight[row]
            if from_ns < start_ns or until_ns > end_ns:
                from_ns, until_ns = max(from_ns, start_ns), min(until_ns, end_ns)
            if until_ns > from_ns:
                by_stack[samples.stack[row]] += until_ns - from_ns
        times = _by_function(index.profile.stacks, by_stack)
        # A task with no script in it is all `(program)`, and its slices say more.
        if not any(frame.kind is FrameKind.CODE for frame, _ in times):
            return []
        if unsampled_ns := end_ns - start_ns - sum(by_stack.values()):
            times.append((_NOT_SAMPLED, unsampled_ns))
        return sorted(times, key=lambda item: -item[1])


def _rows_during(samples: Samples, ranges_ns: list[tuple[int, int]]) -> Iterator[range]:
    """The ranges are in order of their starts, and may overlap. No row is given twice."""
    time_ns, done = samples.time_ns, 0
    for start_ns, end_ns in ranges_ns:
        if done < len(time_ns) and time_ns[done] < end_ns:
            first = bisect_left(time_ns, start_ns, done)
            done = bisect_left(time_ns, end_ns, first)
            yield range(first, done)


def _by_function(stacks: StackTable, by_stack: dict[int, int]) -> SelfTimes:
    by_frame: dict[int, int] = defaultdict(int)
    for stack, weight in by_stack.items():
        by_frame[stacks.frame[stack]] += weight
    largest = sorted(by_frame.items(), key=lambda item: -item[1])[:_KEPT_INSIDE]
    return [(stacks.frames[frame], weight) for frame, weight in largest]


def _describe(times: SelfTimes) -> str:
    shown = [(frame, ns) for frame, ns in times[:_SHOWN_INSIDE] if 20 * ns >= times[0][1]]
    return ", ".join(f"{brief_name(frame)} {duration(ns).text}" for frame, ns in shown)
