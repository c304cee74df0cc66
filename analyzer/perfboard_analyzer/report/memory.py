"""Memory and its growth, in sentences and tables."""

from collections.abc import Iterator

from perfboard_analyzer.names import thread_name, to_called_library
from perfboard_analyzer.report import links
from perfboard_analyzer.report.cells import call_chain, top_table
from perfboard_analyzer.report.counts import series_table
from perfboard_analyzer.report.document import Cell, Link, Note, Section, finding, linked
from perfboard_analyzer.report.numbers import count, duration, moment, plural, share, size
from perfboard_analyzer.results.memory import SITE_DEPTH, Faults, FaultStack, Growth, Memory
from perfboard_core.actions import USE_DWARF

_TITLE = "Memory"
_NOTABLE_STALLS = 0.05
_NAMED_STACKS = 3
_FEW_SAMPLES = 100
_LEAST_SERIES_ROWS = 6  # the three sizes, and the highest stalls
_NOTABLE_PART = 0.1  # of the growth, or of all faults if that is less
_ENDS = {
    "continuing": "and was still growing at the end",
    "slowing": "but ever more slowly, as when a cache fills",
    "stopped": "and then stopped growing",
}
_FIRST_TOUCH = Note(
    "Note: a page fault shows who touched a page first, not who holds it: an allocator may hand a "
    "freed page to another caller. Sizes are estimated from samples, at one page for each fault."
)


def findings(memory: Memory | None) -> Iterator[str]:
    if memory is None:
        return
    if growth := memory.growth:
        text = (
            f"The target's memory grew steadily by {size(growth.size_bytes).text} in "
            f"{duration(growth.duration_ns).text} ({size(growth.bytes_per_s).text}/s), from "
            f"{size(growth.from_bytes).text} at {moment(growth.start_ns).text}, "
            f"{_ENDS[growth.end]}. {_describe_origin(growth)}"
        )
        link = links.exactly(growth.start_ns, growth.duration_ns)._replace(section=_TITLE)
        yield finding(text, f"+{size(growth.size_bytes).text}", link, is_problem=True)
    if memory.stalled_share and memory.stalled_share >= _NOTABLE_STALLS:
        text = (
            f"The board was short of memory: for {share(memory.stalled_share).text} of the time, "
            "a task was stalled while pages were reclaimed or read back."
        )
        yield finding(text, share(memory.stalled_share).text, Link(section=_TITLE), is_problem=True)


def _describe_origin(growth: Growth) -> str:
    faults = growth.faults
    if faults is None:
        ways = ", or ".join(action.with_flag() for action in growth.actions)
        return f"To see which stacks touch the new pages, {ways}."
    if not faults.stacks:
        return "No page fault of a process that outlived the growth was sampled in that time."
    describe = _describe_suspects if faults.fit == "more" else _describe_touchers
    text = describe(faults, growth.size_bytes)
    if faults.samples < _FEW_SAMPLES:
        text += f" This is rough, from {plural(faults.samples, 'sample')}."
    if any(each.may_skip_caller for each in faults.stacks[:_NAMED_STACKS]):
        text += (
            " Frame pointers may have skipped the function that called the library: "
            f"{USE_DWARF.with_flag()}."
        )
    return text


def _describe_touchers(faults: Faults, grown_bytes: int) -> str:
    least = _NOTABLE_PART * faults.count
    notable = [each for each in faults.stacks[:_NAMED_STACKS] if each.faults >= least]
    named = "; ".join(
        f"{_chain(each)} ({share(each.faults, faults.count).text})"
        for each in notable or faults.stacks[:1]
    )
    if faults.fit is None:
        return f"Page faults in that time were in {named}. A stack may free what it touches."
    if faults.fit == "less":
        return (
            f"Page faults in that time were in {named}. At a page each they explain only "
            f"{_touched(faults)}: the rest may be huge pages, or was not sampled, so the cause may "
            "be elsewhere, and a stack named here may free what it touches."
        )
    sentence = f"The new pages were first touched in {named}."
    excess_bytes = (faults.touched_bytes or 0) - grown_bytes
    if 2 * excess_bytes < _NOTABLE_PART * grown_bytes:
        return sentence
    return (
        f"{sentence} About {size(excess_bytes).text} more was touched than was kept, so a stack "
        "named here may free what it touches."
    )


def _describe_suspects(faults: Faults, grown_bytes: int) -> str:
    """Those that touched about as much as was kept come first, and not the busiest."""

    def mismatch(stack: FaultStack) -> float:
        ratio = (stack.touched_bytes or 1) / grown_bytes
        return max(ratio, 1 / ratio)

    least_bytes = _NOTABLE_PART * grown_bytes
    notable = [each for each in faults.stacks if (each.touched_bytes or 0) >= least_bytes]
    suspects = sorted(notable or faults.stacks[:1], key=mismatch)[:_NAMED_STACKS]
    named = "; ".join(f"{_chain(each)} ({_touched(each)})" for each in suspects)
    lead = "Nearest in size to the growth first:" if len(suspects) > 1 else "Most were in"
    return (
        f"Page faults touched about {_touched(faults)} in that time, more than was kept, so a "
        f"stack named here may free what it touches. {lead} {named}."
    )


def _touched(faults: Faults | FaultStack) -> str:
    return size(faults.touched_bytes or 0).text


def _chain(stack: FaultStack, depth: int = SITE_DEPTH - 1) -> str:
    return call_chain(to_called_library(stack.stack.frames), depth, in_prose=depth < SITE_DEPTH)


def sections(memory: Memory | None, rows: int) -> Iterator[Section]:
    if memory is None:
        return
    section = Section(_TITLE, [_describe_peaks(memory)])
    if series := memory.series:
        shown = series if len(series) <= rows else [each for each in series if each.max]
        section.blocks.append(series_table(shown, max(rows, _LEAST_SERIES_ROWS), len(series)))
    if memory.growth and (faults := memory.growth.faults) and faults.stacks:
        section.blocks += [
            f"Page faults during the growth, from {plural(faults.samples, 'sample')}:",
            top_table(
                ["Touched", "Faults", "%", "Thread", "Stack"],
                faults.stacks,
                rows,
                lambda stack: _stack_cells(stack, faults),
                out_of=faults.stack_count,
            ),
            _FIRST_TOUCH,
        ]
    yield section


def _stack_cells(stack: FaultStack, faults: Faults) -> list[Cell]:
    touched = "" if stack.touched_bytes is None else size(stack.touched_bytes)
    figures = (touched, count(stack.faults), share(stack.faults, faults.count))
    link = links.to_stack(stack.stack.frames, stack.thread)._replace(event="page-faults")
    return [*figures, thread_name(stack.thread), linked(_chain(stack, SITE_DEPTH), link)]


def _describe_peaks(memory: Memory) -> str:
    about = "about " if memory.error_bytes else ""
    sentences = []
    if memory.peak_resident_bytes is not None:
        peaks = f"{about}{size(memory.peak_resident_bytes).text} resident"
        if memory.peak_anonymous_bytes is not None:
            peaks += f" and {size(memory.peak_anonymous_bytes).text} anonymous"
        sentences.append(f"The target peaked at {peaks}.")
    total = size(memory.total_bytes or 0).text
    if memory.peak_used_bytes is not None:
        used = f"The board used at most {about}{size(memory.peak_used_bytes).text}"
        sentences.append(f"{used} of {total}." if memory.total_bytes else f"{used}.")
    else:
        sentences.append(f"The board has {total}.")
    if memory.error_bytes:
        sentences.append(
            f"This run stored only percentages, which are exact to {size(memory.error_bytes).text} "
            "and cannot show a leak: record it again."
        )
    return " ".join(sentences)
