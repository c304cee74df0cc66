"""A trace's events, in tables."""

from collections.abc import Iterator
from itertools import pairwise

from perfboard_analyzer.names import page_name, process_name, script_location, thread_name
from perfboard_analyzer.report import links
from perfboard_analyzer.report.cells import args_text, top_table, value_text
from perfboard_analyzer.report.document import Cell, Link, Listing, Number, Section, linked
from perfboard_analyzer.report.numbers import count, duration, share
from perfboard_analyzer.report.trace_findings import (
    GOOD_CLS,
    THREADS_TITLE,
    delaying_task,
    event_type,
    inside,
    is_gc_notable,
    notable_forced_layout,
    script_name,
)
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_analyzer.results.trace import (
    ForcedLayout,
    Interaction,
    LayoutShifts,
    LongTask,
    NamedEvent,
    ProcessSlices,
    RenderingStep,
    Slice,
    SliceTotals,
    ThreadSlices,
    Trace,
    TraceThresholds,
)

_LONGEST_VALUE = 500
_BRIEF_METADATA_ROWS = 10
_SLICE_COLUMNS = ["At", "Length", "Thread"]
_TOTALS_COLUMNS = ["Count", "Total", "Longest"]
# Chrome files these page-load milestones under user timing, though the page did not make them.
_BROWSER_MARKS = frozenset(
    """navigationStart commitNavigationEnd unloadEventStart unloadEventEnd redirectStart redirectEnd
    fetchStart domainLookupStart domainLookupEnd connectStart connectEnd secureConnectionStart
    requestStart responseStart responseEnd domLoading domInteractive domContentLoadedEventStart
    domContentLoadedEventEnd domComplete loadEventStart loadEventEnd""".split()  # noqa: SIM905
)


def leading_sections(
    trace: Trace, thresholds: TraceThresholds, rows: int, *, brief: bool
) -> Iterator[Section]:
    """What a user felt, and what the program said of itself."""
    interactions = trace.input.interactions
    if interactions and (interactions[0].dur_ns > thresholds.input_ns or not brief):
        columns = ["At", "Took", "Waiting", "Handlers", "To present", "Event", "Waited behind"]
        yield Section("Input latency", [top_table(columns, interactions, rows, _interaction_cells)])
    over = f"over {duration(thresholds.long_task_ns).text}"
    for title, tasks in (
        (f"Long tasks {over}", trace.long_tasks),
        (f"Other main-thread tasks {over}", trace.other_long_tasks),
        ("Long tasks of the browser's own pages", trace.browser_long_tasks),
    ):
        if tasks:
            columns = ["At", "Length", "Where", "Suspended", "Inside, by self time"]
            yield Section(title, [top_table(columns, tasks, rows, _task_cells)])
        if tasks and brief:
            break
    own = [entry for entry in trace.user_timing if entry.name not in _BROWSER_MARKS]
    if own or (trace.user_timing and not brief):
        shown = own if own and (brief or len(trace.user_timing) > rows) else trace.user_timing
        yield _timeline("User timing", shown, rows, len(own if brief else trace.user_timing))
    if events := trace.named_events:
        yield _timeline("Timers, and async and instant events", events, rows, len(events))


def detail_sections(
    trace: Trace, thresholds: TraceThresholds, length_ns: int, rows: int, *, brief: bool
) -> Iterator[Section]:
    """A brief report has only those that explain a finding."""
    yield from _threads(trace, length_ns, rows, brief)
    for title, scripts in (
        (f"Function calls over {duration(thresholds.function_call_ns).text}", trace.function_calls),
        ("Scripts evaluated", trace.evaluated_scripts),
    ):
        if scripts and not brief:
            columns = [*_SLICE_COLUMNS, "Function", "Location"]
            yield Section(title, [top_table(columns, scripts, rows, _script_cells)])
    if not brief or notable_forced_layout(trace):
        yield from _rendering(trace, rows)
    if trace.layout_shifts.cls > GOOD_CLS or (trace.layout_shifts.shifts and not brief):
        yield _layout_shifts(trace.layout_shifts, rows)
    if trace.input.slow or not brief:
        yield from _handlers(trace, thresholds.input_ns, rows)
    kinds = [[*_totals(kind), name] for name, kind in trace.gc.by_kind.items() if kind.count]
    if kinds and (not brief or is_gc_notable(trace, length_ns)):
        table = top_table([*_TOTALS_COLUMNS, "Collector"], kinds, None, list)
        yield Section("Garbage collection", [table])
    if not (brief and trace.is_engines):
        yield from _apart(trace, rows)
        yield from _metadata(trace, max(rows, _BRIEF_METADATA_ROWS))


def _apart(trace: Trace, rows: int) -> Iterator[Section]:
    if trace.unended:
        table = top_table(
            ["Began", "Thread", "Slice", "Args"],
            trace.unended,
            rows,
            lambda e: [
                links.moment_cell(e.start_ns),
                thread_name(e.thread),
                e.name,
                args_text(e.args),
            ],
        )
        yield Section("Slices with no end", [table])
    if trace.summaries:
        table = top_table(
            ["Total", "Count", "Name"],
            trace.summaries,
            rows,
            lambda e: [duration(e.total_ns), "" if e.count is None else count(e.count), e.name],
        )
        yield Section("The trace's own totals", [table])


def _metadata(trace: Trace, rows: int) -> Iterator[Section]:
    facts: list[tuple[str, object]] = []
    for key, value in trace.metadata.items():
        is_group = key in ("metadata", "otherData") and isinstance(value, dict)
        facts += value.items() if is_group else [(key, value)]
    facts += ((key, "(too large to keep)") for key in trace.omitted_metadata)
    if facts:
        table = top_table(
            ["Key", "Value"],
            facts,
            rows,
            lambda fact: [fact[0], Listing(value_text(fact[1])[:_LONGEST_VALUE])],
        )
        yield Section("Metadata", [table])


def _layout_shifts(found: LayoutShifts, rows: int) -> Section:
    table = top_table(
        ["At", "Score", "Expected", "Page"],
        found.shifts,
        rows,
        lambda each: [
            links.moment_cell(each.start_ns),
            Number(each.score, f"{each.score:.4f}"),
            "after input" if each.follows_input else "",
            page_name(each.page or ""),
        ],
    )
    return Section(f"Layout shifts (CLS {found.cls:.4f})", [table])


def _threads(trace: Trace, length_ns: int, rows: int, brief: bool) -> Iterator[Section]:
    pages = {process.pid: process.page for process in trace.process_times}

    def thread_cells(time: ThreadSlices) -> list[Cell]:
        busy = duration(time.busy_ns), share(time.busy_ns, length_ns)
        page = page_name(pages.get(time.thread.pid) or "")
        names = links.thread_cell(time.thread), page or process_name(time.thread)
        link = links.around(time.longest_start_ns, time.longest_ns, time.thread)
        longest = linked(duration(time.longest_ns), link._replace(in_slices=True))
        return [*busy, _suspended(time), longest, *names]

    if not trace.thread_times:
        return
    section = Section(THREADS_TITLE)
    if len(trace.process_times) > 1 and not brief:
        columns = ["In slices", "PID", "Role", "Process", "Page"]
        busiest = {time.thread.pid: time.thread for time in reversed(trace.thread_times)}
        section.blocks.append(
            top_table(columns, trace.process_times, rows, lambda p: _process_cells(p, busiest))
        )
    columns = ["In slices", "Of the trace", "Suspended", "Longest", "Thread", "Process"]
    section.blocks.append(top_table(columns, trace.thread_times, rows, thread_cells))
    yield section
    if trace.most_suspended and not brief:
        table = top_table(
            ["Suspended", *_SLICE_COLUMNS, "Slice"],
            trace.most_suspended,
            rows,
            lambda task: [_suspended(task), *_slice_cells(task), task.name],
            out_of=trace.suspensions,
        )
        yield Section("Suspended: blocked, or waiting for a CPU", [table])


def _timeline(title: str, events: list[NamedEvent], rows: int, out_of: int) -> Section:
    shown = events[:rows]
    gaps: list[Cell] = ["", *(duration(b.start_ns - a.start_ns) for a, b in pairwise(shown))]
    lines: list[list[Cell]] = [
        [_start_cell(e), gap, _length(e), e.name, args_text(e.args)]
        for e, gap in zip(shown, gaps, strict=True)
    ]
    columns = ["At", "Since the last", "Length", "Name", "Args"]
    return Section(title, [top_table(columns, lines, None, list, out_of=out_of)])


def _start_cell(event: NamedEvent | Interaction) -> Cell:
    return links.moment_cell(event.start_ns, links.around(event.start_ns, event.dur_ns))


def _length(event: NamedEvent) -> Cell:
    return "" if event.kind in ("mark", "instant") else duration(event.dur_ns)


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
            top_table(columns, slow, rows, lambda each: [*_slice_cells(each), event_type(each)]),
        ]
    yield section


def _slice_cells(event: Slice) -> list[Cell]:
    start = links.moment_cell(event.start_ns, links.to_slice(event))
    return [start, duration(event.dur_ns), thread_name(event.thread)]


def _totals(totals: SliceTotals) -> list[Cell]:
    longest = linked(duration(totals.longest_ns), links.to_longest(totals))
    return [count(totals.count), duration(totals.total_ns), longest]


def _task_cells(task: LongTask) -> list[Cell]:
    where = page_name(task.page) if task.page else thread_name(task.thread)
    return [*_slice_cells(task)[:2], where, _suspended(task), inside(task)]


def _interaction_cells(each: Interaction) -> list[Cell]:
    parts = each.dur_ns, each.delay_ns, each.processing_ns, each.presentation_ns
    task = delaying_task(each)
    behind = Listing(f"a {duration(task.dur_ns).text} task: {inside(task)}") if task else ""
    return [_start_cell(each), *map(duration, parts), each.type, behind]


def _process_cells(process: ProcessSlices, busiest: dict[int, ThreadInfo]) -> list[Cell]:
    name = "" if process.name == process.role else process.name
    role = "Browser's own page" if process.is_browsers else process.role or ""
    page = page_name(process.page) if process.page else process.label
    pid = linked(str(process.pid), Link(thread=busiest[process.pid], in_slices=True))
    return [duration(process.busy_ns), pid, role, name, page]


def _script_cells(script: Slice) -> list[Cell]:
    function = script.function or "(anonymous)" if script.name == "FunctionCall" else ""
    return [*_slice_cells(script), function, script_location(script)]


def _step_cells(name: str, step: RenderingStep) -> list[Cell]:
    elements = f"{step.elements:,}, at most {step.most_elements:,} at once" if step.elements else ""
    return [*_totals(step), name, elements]


def _forced_cells(forced: ForcedLayout) -> list[Cell]:
    figures = count(forced.layouts), count(forced.style_updates), duration(forced.total_ns)
    return [*_slice_cells(forced.task), *figures, script_name(forced.script)]


def _suspended(times: Slice | ThreadSlices) -> Cell:
    return "" if times.suspended_ns is None else duration(times.suspended_ns)
