"""Where the weight went, in sentences and tables: by function, thread, library and stack."""

from collections.abc import Callable, Iterator

from perfboard_analyzer import names
from perfboard_analyzer.report import links
from perfboard_analyzer.report.cells import call_chain, top_table
from perfboard_analyzer.report.document import Cell, Link, Section, finding, linked
from perfboard_analyzer.report.load import describe_load, describe_unknown_load, load_figure
from perfboard_analyzer.report.numbers import duration, plural, share, weight
from perfboard_analyzer.report.work import describe_functions, function_table
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_analyzer.results.samples import StackTime, ThreadTime
from perfboard_converters.model import CUTS_BY_FRAME, GC_FRAME
from perfboard_core.events import OFF_CPU_TIME

CallChains = Callable[[int], tuple[list[StackTime], int]]  # so many of the hottest, and the count

_NOTABLE_SHARE = 0.1
_NEARLY_ALL = 0.95
_FEW_SAMPLES = 100


def findings(result: AnalysisResult) -> Iterator[str]:
    activity, selected = result.activity, result.selected
    stretch = links.exactly(selected.start_ns, selected.duration_ns)
    if activity.active_weight:
        top = result.functions[0]
        part = share(top.self_weight, activity.active_weight).text
        yield finding(_hottest(result), part, links.to_function(top))
    elif activity.load is None and not activity.is_partly_unknown:
        yield "No active work was sampled."
    if activity.load is not None:
        yield finding(_load(result, activity.load), load_figure(activity.load), stretch)
    elif activity.is_partly_unknown:
        yield finding(describe_unknown_load(activity, selected.duration_ns), "", stretch)
    elif selected.is_time_range and result.unit == "us":
        yield "This stretch is too short for samples to show its load."
    garbage, busy = activity.gc_weight, activity.busy_weight
    if garbage > _NOTABLE_SHARE * busy:
        amount = weight(garbage, result.weight_unit).text
        part = share(garbage, busy).text
        text = f"Garbage collection takes {part} of busy time ({amount})."
        yield finding(text, part, Link(function=GC_FRAME, with_inactive=True))


def _hottest(result: AnalysisResult) -> str:
    top, total = result.functions[0], result.activity.active_weight
    name = names.brief_name(top)
    if top.frame.is_named_by_offset:
        name = f"The unnamed function {name}"
    elif not top.resolved:
        name = f"Unnamed code in {names.base_name(top.library) or 'an unknown place'}"
    elif (place := names.location(top)) and place not in name:
        name += f" ({place})"
    what = "active time" if result.unit == "us" else result.event
    is_waiting = result.event == OFF_CPU_TIME  # summed in the kernel, and not sampled
    what = "the time off the CPU" if is_waiting else what
    amount = weight(top.self_weight, result.weight_unit).text
    active_samples = sum(each.self_samples for each in result.functions)
    if result.selected.is_sampled and active_samples < _FEW_SAMPLES and not is_waiting:
        amount += f"; rough, from {top.self_samples} of {plural(active_samples, 'sample')}"
    text = f"{name} takes {share(top.self_weight, total).text} of {what} ({amount})"
    if top.self_weight >= _NOTABLE_SHARE * total:
        return f"{text}."
    text += ", and no function takes more."
    # Of the functions above half of all work, the lightest lies deepest.
    above_most = [
        each
        for each in result.functions
        if 2 * each.total_weight > total
        and not (names.is_start_up(each) or each.frame in CUTS_BY_FRAME)
    ]
    if root := min(above_most, key=lambda each: each.total_weight, default=None):
        part = share(root.total_weight, total).text
        text += f" {part} of the work is in {names.brief_name(root)} and its callees."
    return text


def _load(result: AnalysisResult, load: float) -> str:
    activity, selected = result.activity, result.selected
    subject = "This stretch was" if selected.is_time_range else "Overall it was"
    if selected.is_sampled and selected.has_slices:
        subject = "The sampled threads were"
    text = f"{subject} {describe_load(activity, load, selected.duration_ns)}."
    if selected.is_time_range and activity.busy_weight:
        text += f" The work: {describe_functions(activity, result.functions)}."
    return text


def sections(
    result: AnalysisResult, call_chains: CallChains, rows: int, *, brief: bool
) -> Iterator[Section]:
    """A brief report has more functions, and no table whose first row holds nearly everything."""
    activity, selected = result.activity, result.selected
    if not (selected.samples or activity.active_weight or any(activity.inactive.values())):
        return
    yield _functions(result, 2 * rows if brief else rows)
    if brief and selected.has_slices:
        return

    def figures(part: int) -> list[Cell]:
        return [weight(part, result.weight_unit), share(part, activity.active_weight)]

    most = (_NEARLY_ALL if brief else 1) * activity.active_weight
    # A trace lists the threads of its slices itself.
    if selected.is_sampled and result.threads and result.threads[0].active_weight < most:
        table = top_table(
            ["Active", "%", "Thread", "Process"],
            result.threads,
            rows,
            lambda t: [*figures(t.active_weight), _thread_cell(t), names.process_name(t)],
        )
        yield Section("Threads", [table])
    if result.libraries and result.libraries[0].self_weight < most:
        binaries = any(each.library for each in result.functions)
        table = top_table(
            ["Self", "%", "Total", "Library" if binaries else "Script"],
            result.libraries,
            rows,
            lambda each: [
                *figures(each.self_weight),
                weight(each.total_weight, result.weight_unit),
                linked(each.name, Link(search=names.base_name(each.name) * bool(each.total_weight)))
                if each.name
                else ("(unknown)" if binaries else "(native)"),
            ],
        )
        yield Section("Libraries" if binaries else "Scripts", [table])
    chains, chain_count = call_chains(rows)
    if chains:
        table = top_table(
            ["Self", "%", "Function ← its callers"],
            chains,
            rows,
            lambda each: [*figures(each.self_weight), _stack_cell(each)],
            out_of=chain_count,
        )
        yield Section("Hottest stacks", [table])


def _thread_cell(time: ThreadTime) -> Cell:
    return links.thread_cell(ThreadInfo(time.pid, time.tid, time.name, time.process))


def _stack_cell(time: StackTime) -> Cell:
    frames = time.stack.frames
    return linked(call_chain(frames), Link(function=frames[-1]) if frames else None)


def _functions(result: AnalysisResult, rows: int) -> Section:
    activity, unit = result.activity, result.weight_unit
    is_sampled = result.selected.is_sampled
    section = Section("Functions" if is_sampled else "Functions (from the trace's slices)")
    if result.functions:
        section.blocks.append(function_table(result, activity, result.functions, rows))
    apart = [
        f"{names.INACTIVE_NAMES[kind]} {weight(part, unit).text}"
        for kind, part in activity.inactive.items()
        if part
    ]
    if activity.not_sampled_ns:
        apart.append(f"not sampled {duration(activity.not_sampled_ns).text}")
    if apart:
        active = weight(activity.active_weight, unit).text
        section.blocks.append(f"Active: {active}. Apart from that: {', '.join(apart)}.")
    return section
