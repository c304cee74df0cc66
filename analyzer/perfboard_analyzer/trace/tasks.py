"""Long tasks, and what ran inside them."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import asdict

from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.trace import RENDERER_MAIN, LongTask, SelfTime
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.pages import Pages
from perfboard_analyzer.trace.self_time import SLICE_EVENT, Nesting
from perfboard_converters.model import TIME_UNIT, Frame, FrameKind, Samples, StackTable

_MAIN_THREADS = (RENDERER_MAIN, "CrBrowserMain")
# Chromium starts its sampler late, and often loses the last chunk of samples.
_NOT_SAMPLED = Frame("(not sampled)", resolved=False)
_KEPT_INSIDE = 10


def long_tasks(index: SliceIndex, pages: Pages, limit_ns: int) -> tuple[list[LongTask], ...]:
    """The pages' long `RunTask`s, other long slices of main threads, and the browser's own pages'.

    The longest come first.
    """
    threads = index.profile.threads
    rows = index.longer_than(limit_ns, "RunTask")
    if any(thread.name == RENDERER_MAIN for thread in threads):
        rows = list(filter(index.is_on_renderer_main, rows))
    tasks = describe_tasks(index, pages, rows + _other_long_slices(index, limit_ns, set(rows)))
    browsers = [task for task in tasks if task.thread.pid in pages.browser_pids]
    kinds = tasks[: len(rows)], tasks[len(rows) :]
    return (
        *([task for task in kind if task.thread.pid not in pages.browser_pids] for kind in kinds),
        sorted(browsers, key=lambda task: -task.dur_ns),
    )


def longest_task(index: SliceIndex, pages: Pages) -> LongTask | None:
    """On the main thread of any page but the browser's own."""
    threads = index.profile.threads
    rows = (
        row
        for thread, tops in index.tops.items()
        if threads[thread].name == RENDERER_MAIN and threads[thread].pid not in pages.browser_pids
        for row in tops
    )
    row = max(rows, key=index.slices.duration_ns.__getitem__, default=None)
    if row is None or not index.slices.duration_ns[row]:
        return None
    return describe_tasks(index, pages, [row])[0]


def describe_tasks(index: SliceIndex, pages: Pages, rows: list[int]) -> list[LongTask]:
    nesting = Nesting(index, StackTable())
    sampled = _SampledTasks(index, rows)

    def task(row: int) -> LongTask:
        slices = _by_function(nesting.stacks, nesting.self_times(index.within(row)))
        head = index.slice(row)
        page = pages.url(head.thread.pid, head.ts_ns + head.dur_ns)
        return LongTask(**asdict(head), slices=slices, functions=sampled.inside(row), page=page)

    return list(map(task, rows))


def _other_long_slices(index: SliceIndex, limit_ns: int, tasks: set[int]) -> list[int]:
    """The browser's main thread stalls too, and older versions name their tasks otherwise."""
    duration_ns = index.slices.duration_ns
    return index.longest_first(
        row
        for thread, tops in index.tops.items()
        if index.profile.threads[thread].name in _MAIN_THREADS
        for row in tops
        if duration_ns[row] > limit_ns and row not in tasks and tasks.isdisjoint(index.within(row))
    )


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

    def inside(self, task: int) -> list[SelfTime]:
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
        if not any(time.kind is FrameKind.CODE for time in times):
            return []
        if unsampled_ns := end_ns - start_ns - sum(by_stack.values()):
            times.append(SelfTime(*_NOT_SAMPLED, self_ns=Time(unsampled_ns)))
        return sorted(times, key=lambda time: -time.self_ns)


def _rows_during(samples: Samples, ranges_ns: list[tuple[int, int]]) -> Iterator[range]:
    """The ranges are in order of their starts, and may overlap. No row is given twice."""
    time_ns, done = samples.time_ns, 0
    for start_ns, end_ns in ranges_ns:
        if done < len(time_ns) and time_ns[done] < end_ns:
            first = bisect_left(time_ns, start_ns, done)
            done = bisect_left(time_ns, end_ns, first)
            yield range(first, done)


def _by_function(stacks: StackTable, by_stack: dict[int, int]) -> list[SelfTime]:
    by_frame: dict[int, int] = defaultdict(int)
    for stack, weight in by_stack.items():
        by_frame[stacks.frame[stack]] += weight
    largest = sorted(by_frame.items(), key=lambda item: -item[1])[:_KEPT_INSIDE]
    return [SelfTime(*stacks.frames[frame], self_ns=Time(weight)) for frame, weight in largest]
