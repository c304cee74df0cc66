"""A trace's events, in sentences and tables."""

from collections.abc import Iterator
from itertools import pairwise

from perfboard_analyzer.names import brief_name, process_name, script_location, thread_name
from perfboard_analyzer.report.cells import listing, top_table
from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import count, duration, moment, plural, share
from perfboard_analyzer.results.trace import (
    RENDERER_MAIN,
    ForcedLayout,
    LongTask,
    ProcessSlices,
    RenderingStep,
    Script,
    Slice,
    SliceTotals,
    ThreadSlices,
    Trace,
    TraceThresholds,
    UserTiming,
)

_SHOWN_INSIDE = 3
_NOTABLE_FORCED_NS = 10_000_000
_NOTABLE_GC_SHARE = 0.05
_NOTABLE_PAUSE_NS = 16_000_000  # a frame at 60 Hz
_SLICE_COLUMNS = ["At", "Length", "Thread"]
_TOTALS_COLUMNS = ["Count", "Total", "Longest"]
# Chrome files these page-load milestones under user timing, though the page did not make them.
_BROWSER_MARKS = frozenset(
    """navigationStart commitNavigationEnd unloadEventStart unloadEventEnd redirectStart redirectEnd
    fetchStart domainLookupStart domainLookupEnd connectStart connectEnd secureConnectionStart
    requestStart responseStart responseEnd domLoading domInteractive domContentLoadedEventStart
    domContentLoadedEventEnd domComplete loadEventStart loadEventEnd""".split()  # noqa: SIM905
)


def findings(trace: Trace, thresholds: TraceThresholds, length_ns: int) -> Iterator[str]:
    if tasks := trace.long_tasks or trace.other_long_tasks:
        yield (
            f"{plural(len(tasks), 'long task')} held a main thread for "
            f"{duration(sum(task.dur_ns for task in tasks)).text}. The longest took "
            f"{duration(tasks[0].dur_ns).text} at {_when(tasks[0])}: {_inside(tasks[0])}."
        )
    for task in trace.most_suspended:
        if (
            task.thread.name == RENDERER_MAIN
            and 2 * (off_ns := task.suspended_ns or 0) > task.dur_ns
        ):
            yield (
                f"{thread_name(task.thread)} was suspended, not running, for "
                f"{duration(off_ns).text} of a {duration(task.dur_ns).text} task at {_when(task)}."
            )
            break
    if trace.forced_layouts and (forced := trace.forced_layouts[0]).total_ns >= _NOTABLE_FORCED_NS:
        yield (
            f"{_script_name(forced.script) or 'A script'} forced style or layout "
            f"{max(forced.layouts, forced.style_updates):,} times in one task at "
            f"{_when(forced.task)}, which took {duration(forced.total_ns).text}."
        )
    if slow := trace.input.slow:
        yield (
            f"{plural(len(slow), 'event handler')} took over {duration(thresholds.input_ns).text}; "
            f"the slowest was `{_event_type(slow[0])}`, {duration(slow[0].dur_ns).text} at "
            f"{_when(slow[0])}."
        )
    gc = trace.gc
    if gc.total_ns > length_ns * _NOTABLE_GC_SHARE or gc.longest_ns >= _NOTABLE_PAUSE_NS:
        yield (
            f"{plural(gc.count, 'garbage collection')} took {duration(gc.total_ns).text}, "
            f"{share(gc.total_ns, length_ns).text} of the trace's length; the longest took "
            f"{duration(gc.longest_ns).text}."
        )


def sections(
    trace: Trace, thresholds: TraceThresholds, length_ns: int, rows: int
) -> Iterator[Section]:
    over = f"over {duration(thresholds.long_task_ns).text}"
    for title, tasks in (
        (f"Long tasks {over}", trace.long_tasks),
        (f"Other main-thread tasks {over}", trace.other_long_tasks),
    ):
        if tasks:
            columns = [*_SLICE_COLUMNS, "Suspended", "Inside, by self time"]
            yield Section(title, [top_table(columns, tasks, rows, _task_cells)])
    yield from _threads(trace, length_ns, rows)
    yield from _user_timing(trace.user_timing, rows)
    for title, scripts in (
        (f"Function calls over {duration(thresholds.function_call_ns).text}", trace.function_calls),
        ("Scripts evaluated", trace.evaluated_scripts),
    ):
        if scripts:
            columns = [*_SLICE_COLUMNS, "Function", "Location"]
            yield Section(title, [top_table(columns, scripts, rows, _script_cells)])
    yield from _rendering(trace, rows)
    yield from _handlers(trace, thresholds.input_ns, rows)
    if kinds := [[*_totals(kind), name] for name, kind in trace.gc.by_kind.items() if kind.count]:
        table = top_table([*_TOTALS_COLUMNS, "Collector"], kinds, None, list)
        yield Section("Garbage collection", [table])


def _threads(trace: Trace, length_ns: int, rows: int) -> Iterator[Section]:
    def thread_cells(time: ThreadSlices) -> list[Cell]:
        busy = duration(time.busy_ns), share(time.busy_ns, length_ns)
        names = thread_name(time.thread), process_name(time.thread)
        return [*busy, _suspended(time), duration(time.longest_ns), *names]

    if not trace.thread_times:
        return
    section = Section("Time in slices, by process and thread")
    if len(trace.process_times) > 1:
        columns = ["In slices", "PID", "Role", "Process", "Page"]
        section.blocks.append(top_table(columns, trace.process_times, rows, _process_cells))
    columns = ["In slices", "Of the trace", "Suspended", "Longest", "Thread", "Process"]
    section.blocks.append(top_table(columns, trace.thread_times, rows, thread_cells))
    yield section
    if trace.most_suspended:
        table = top_table(
            ["Suspended", *_SLICE_COLUMNS, "Slice"],
            trace.most_suspended,
            rows,
            lambda task: [_suspended(task), *_slice_cells(task), task.name],
            out_of=trace.suspensions,
        )
        yield Section("Suspended: blocked, or waiting for a CPU", [table])


def _user_timing(entries: list[UserTiming], rows: int) -> Iterator[Section]:
    if not entries:
        return
    own = [entry for entry in entries if entry.name not in _BROWSER_MARKS]
    shown = (own if own and len(entries) > rows else entries)[:rows]
    gaps: list[Cell] = ["", *(duration(b.start_ns - a.start_ns) for a, b in pairwise(shown))]
    lines: list[list[Cell]] = [
        [moment(e.start_ns), gap, "" if e.kind == "mark" else duration(e.dur_ns), e.name]
        for e, gap in zip(shown, gaps, strict=True)
    ]
    columns = ["At", "Since the last", "Length", "Name"]
    yield Section("User timing", [top_table(columns, lines, None, list, out_of=len(entries))])


def _rendering(trace: Trace, rows: int) -> Iterator[Section]:
    steps = [_step_cells(name, step) for name, step in trace.rendering.items() if step.count]
    if not steps:
        return
    table = top_table([*_TOTALS_COLUMNS, "Step", "Elements"], steps, None, list)
    section = Section("Layout and paint", [table])
    if trace.forced_layouts:
        columns = ["At", "Task", "Thread", "Layouts", "Styles", "Forced", "Script"]
        section.blocks += [
            "Tasks in which a script forced them repeatedly:",
            top_table(columns, trace.forced_layouts, rows, _forced_cells),
        ]
    yield section


def _handlers(trace: Trace, limit_ns: int, rows: int) -> Iterator[Section]:
    by_type, slow = trace.input.by_type, trace.input.slow
    if not by_type:
        return
    table = top_table([*_TOTALS_COLUMNS, "Event"], by_type, rows, lambda t: [*_totals(t), t.type])
    section = Section("Input and other event handlers", [table])
    if slow:
        columns = [*_SLICE_COLUMNS, "Event"]
        section.blocks += [
            f"Those over {duration(limit_ns).text}:",
            top_table(columns, slow, rows, lambda each: [*_slice_cells(each), _event_type(each)]),
        ]
    yield section


def _slice_cells(event: Slice) -> list[Cell]:
    return [moment(event.start_ns), duration(event.dur_ns), thread_name(event.thread)]


def _totals(totals: SliceTotals) -> list[Cell]:
    return [count(totals.count), duration(totals.total_ns), duration(totals.longest_ns)]


def _task_cells(task: LongTask) -> list[Cell]:
    return [*_slice_cells(task), _suspended(task), _inside(task)]


def _process_cells(process: ProcessSlices) -> list[Cell]:
    name = "" if process.name == process.role else process.name
    return [duration(process.busy_ns), str(process.pid), process.role or "", name, process.label]


def _script_cells(script: Slice) -> list[Cell]:
    function = script.function or "(anonymous)" if script.name == "FunctionCall" else ""
    return [*_slice_cells(script), function, script_location(script)]


def _step_cells(name: str, step: RenderingStep) -> list[Cell]:
    elements = f"{step.elements:,}, at most {step.most_elements:,} at once" if step.elements else ""
    return [*_totals(step), name, elements]


def _forced_cells(forced: ForcedLayout) -> list[Cell]:
    figures = count(forced.layouts), count(forced.style_updates), duration(forced.total_ns)
    return [*_slice_cells(forced.task), *figures, _script_name(forced.script)]


def _suspended(times: Slice | ThreadSlices) -> Cell:
    return "" if times.suspended_ns is None else duration(times.suspended_ns)


def _when(event: Slice) -> str:
    return moment(event.start_ns).text


def _event_type(handler: Slice) -> str:
    return handler.type or "(unknown)"


def _inside(task: LongTask) -> str:
    times = task.functions or task.slices
    shown = (each for each in times[:_SHOWN_INSIDE] if 20 * each.self_ns >= times[0].self_ns)
    return listing(f"{brief_name(each)} {duration(each.self_ns).text}" for each in shown)


def _script_name(script: Script) -> str:
    function, place = script.function, script_location(script)
    return f"{function} ({place})" if function and place else function or place
