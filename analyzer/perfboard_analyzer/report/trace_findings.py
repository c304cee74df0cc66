"""What matters in a trace, in sentences. Those with the most time at stake come first."""

from collections import Counter
from collections.abc import Iterator

from perfboard_analyzer.names import brief_name, page_name, script_location, thread_name
from perfboard_analyzer.report import links
from perfboard_analyzer.report.cells import listing
from perfboard_analyzer.report.document import Link, finding
from perfboard_analyzer.report.numbers import duration, moment, plural, share
from perfboard_analyzer.results.samples import ThreadTime
from perfboard_analyzer.results.trace import (
    RENDERER_MAIN,
    ForcedLayout,
    Interaction,
    LongTask,
    Script,
    Slice,
    Trace,
    TraceThresholds,
)

_NOTABLE_PAUSE_NS = 16_000_000  # a frame at 60 Hz
_NOTABLE_FORCED_NS = 10_000_000
_NOTABLE_TASK_NS = 1_000_000
_NOTABLE_SHARE = 0.05
GOOD_CLS = 0.1  # as the Web Vitals have it
THREADS_TITLE = "Time in slices, by process and thread"
_SHOWN_INSIDE = 3
_MOST_NAMED = 3


def findings(trace: Trace, thresholds: TraceThresholds, length_ns: int) -> Iterator[str]:
    """What a user felt leads, and what ran follows."""
    if slow := [each for each in trace.input.interactions if each.dur_ns > thresholds.input_ns]:
        yield _slow_input(slow, thresholds.input_ns)
    ranked = sorted(_costs(trace, thresholds, length_ns), key=lambda pair: -pair[0])
    yield from (text for _, text in ranked)
    if (shifts := trace.layout_shifts).cls > GOOD_CLS:
        text = (
            f"The layout shifted unexpectedly: CLS is {shifts.cls:.2f}, where {GOOD_CLS} is good. "
            f"The largest shift, {shifts.shifts[0].score:.2f}, was at "
            f"{moment(shifts.shifts[0].start_ns).text}."
        )
        link = links.around(shifts.shifts[0].start_ns)
        yield finding(text, f"CLS {shifts.cls:.2f}", link, is_problem=True)


def _slow_input(slow: list[Interaction], limit_ns: int) -> str:
    worst = slow[0]
    text = (
        f"The `{worst.type}` at {moment(worst.start_ns).text} took {duration(worst.dur_ns).text}: "
        f"{duration(worst.delay_ns).text} waiting, {duration(worst.processing_ns).text} in "
        f"handlers and {duration(worst.presentation_ns).text} to present."
    )
    if task := delaying_task(worst):
        text += f" It waited behind a {duration(task.dur_ns).text} task at {_when(task)}"
        text += f" ({work})." if (work := inside(task)) else "."
    if len(slow) > 1:
        text += f" {len(slow) - 1:,} more took over {duration(limit_ns).text}."
    link = links.around(worst.start_ns, worst.dur_ns, worst.thread)
    return finding(text, duration(worst.dur_ns).text, link, is_problem=True)


def _about(event: Slice, text: str, cost_ns: int, *, is_problem: bool = True) -> tuple[int, str]:
    figure = duration(cost_ns).text
    return cost_ns, finding(text, figure, links.to_slice(event), is_problem=is_problem)


def _costs(trace: Trace, thresholds: TraceThresholds, length_ns: int) -> Iterator[tuple[int, str]]:
    if tasks := trace.long_tasks or trace.other_long_tasks:
        yield _long_tasks(trace, tasks)
    elif trace.browser_long_tasks:
        own = plural(len(trace.browser_long_tasks), "long task")
        text = f"The page had no long task; the browser's own pages had {own}."
        yield 0, finding(text, "", links.to_slice(trace.browser_long_tasks[0]))
    if not tasks and (task := trace.longest_task) and task.dur_ns >= _NOTABLE_TASK_NS:
        text = (
            f"No task of a page took over {duration(thresholds.long_task_ns).text}. The longest "
            f"took {duration(task.dur_ns).text} at {_when(task)}: {inside(task)}."
        )
        yield _about(task, text, task.dur_ns, is_problem=False)
    browsers = _browser_pids(trace)
    for held in trace.most_suspended:
        is_pages = held.thread.name == RENDERER_MAIN and held.thread.pid not in browsers
        if is_pages and 2 * (off_ns := held.suspended_ns or 0) > held.dur_ns:
            text = (
                f"{thread_name(held.thread)} was suspended, not running, for "
                f"{duration(off_ns).text} of a {duration(held.dur_ns).text} task at {_when(held)}."
            )
            yield _about(held, text, off_ns, is_problem=False)
            break
    if forced := notable_forced_layout(trace):
        text = (
            f"{script_name(forced.script) or 'A script'} forced style or layout "
            f"{max(forced.layouts, forced.style_updates):,} times in one task at "
            f"{_when(forced.task)}, which took {duration(forced.total_ns).text}."
        )
        yield _about(forced.task, text, forced.total_ns)
    if slow := [each for each in trace.input.slow if each.thread.pid not in browsers]:
        text = (
            f"{plural(len(slow), 'event handler')} took over {duration(thresholds.input_ns).text}; "
            f"the slowest was `{event_type(slow[0])}`, {duration(slow[0].dur_ns).text} at "
            f"{_when(slow[0])}."
        )
        yield _about(slow[0], text, slow[0].dur_ns)
    if is_gc_notable(trace, length_ns):
        gc = trace.gc
        text = (
            f"{plural(gc.count, 'garbage collection')} took {duration(gc.total_ns).text}, "
            f"{share(gc.total_ns, length_ns).text} of the trace's length; the longest took "
            f"{duration(gc.longest_ns).text}."
        )
        yield gc.total_ns, finding(text, duration(gc.total_ns).text, links.to_longest(gc))


def _long_tasks(trace: Trace, tasks: list[LongTask]) -> tuple[int, str]:
    """Of the page that was recorded, or else of the one with the most time in them."""
    inspected = {process.pid for process in trace.process_times if process.is_inspected}
    by_page: Counter[str | None] = Counter()
    for task in [task for task in tasks if task.thread.pid in inspected] or tasks:
        by_page[task.page] += task.dur_ns
    ((page, _),) = by_page.most_common(1)
    own = [task for task in tasks if task.page == page]
    total_ns = sum(task.dur_ns for task in own)
    whose = f"the main thread of {page_name(page)}" if page else "a main thread"
    if all(task.thread.name == "CrBrowserMain" for task in own):
        whose = "the browser's own main thread"
    text = (
        f"{plural(len(own), 'long task')} held {whose} for {duration(total_ns).text}. The longest "
        f"took {duration(own[0].dur_ns).text} at {_when(own[0])}: {inside(own[0])}."
    )
    elsewhere = (
        (len(tasks) - len(own), "other pages"),
        (len(trace.browser_long_tasks), "the browser's own pages"),
    )
    if others := [f"{count:,} in {where}" for count, where in elsewhere if count]:
        text += f" Not counted here: {' and '.join(others)}."
    figure = duration(own[0].dur_ns).text
    return total_ns, finding(text, figure, links.to_slice(own[0]), is_problem=True)


def browser_share(trace: Trace, threads: list[ThreadTime]) -> Iterator[str]:
    """The table of functions covers every process."""
    browsers = _browser_pids(trace)
    total = sum(thread.active_weight for thread in threads)
    theirs = sum(thread.active_weight for thread in threads if thread.pid in browsers)
    pages = [process for process in trace.process_times if process.page and not process.is_browsers]
    page = max(pages, key=lambda process: process.is_inspected, default=None)
    if page and theirs > _NOTABLE_SHARE * total:
        text = (
            f"The browser's own pages take {share(theirs, total).text} of active time. "
            f"--process {page.pid} keeps only {page_name(page.page or '')}."
        )
        yield finding(text, share(theirs, total).text, Link(section=THREADS_TITLE))


def delaying_task(interaction: Interaction) -> LongTask | None:
    is_notable = (interaction.delayed_by_ns or 0) > _NOTABLE_SHARE * interaction.dur_ns
    return interaction.delayed_by if is_notable else None


def unended_findings(trace: Trace) -> Iterator[str]:
    if names := list(dict.fromkeys(each.name for each in trace.unended)):
        more = " and others" if len(names) > _MOST_NAMED else ""
        text = (
            f"Left out of all times, since they have no end: {plural(len(trace.unended), 'slice')} "
            f"({', '.join(names[:_MOST_NAMED])}{more})."
        )
        yield finding(text, "", links.around(trace.unended[0].start_ns))


def notable_forced_layout(trace: Trace) -> ForcedLayout | None:
    browsers = _browser_pids(trace)
    forced = next((f for f in trace.forced_layouts if f.task.thread.pid not in browsers), None)
    return forced if forced and forced.total_ns >= _NOTABLE_FORCED_NS else None


def _browser_pids(trace: Trace) -> set[int]:
    return {process.pid for process in trace.process_times if process.is_browsers}


def is_gc_notable(trace: Trace, length_ns: int) -> bool:
    gc = trace.gc
    return gc.total_ns > length_ns * _NOTABLE_SHARE or gc.longest_ns >= _NOTABLE_PAUSE_NS


def _when(event: Slice) -> str:
    return moment(event.start_ns).text


def event_type(handler: Slice) -> str:
    return handler.type or "(unknown)"


def inside(task: LongTask) -> str:
    times = task.functions if task.is_mostly_sampled else task.slices
    shown = (each for each in times[:_SHOWN_INSIDE] if 20 * each.self_ns >= times[0].self_ns)
    return listing(f"{brief_name(each)} {duration(each.self_ns).text}" for each in shown)


def script_name(script: Script) -> str:
    function, place = script.function, script_location(script)
    return f"{function} ({place})" if function and place else function or place
