"""The part of a span's running time that went on page faults."""

import re
from bisect import bisect_left
from collections import Counter

from perfboard_analyzer.names import own_depth, user_frames
from perfboard_analyzer.results.base import Stack, Time
from perfboard_analyzer.results.waits import PageFaults
from perfboard_analyzer.spans.excess import NOTABLE_SHARE, Excess, SpanTimes, extent
from perfboard_converters.model import Frame, FrameKind
from perfboard_core.events import PAGE_FAULTS, plain_name

_HANDLER = re.compile(r"page_fault$|^handle_mm_fault|^do_mem_abort|^do_DataAbort|^do_PrefetchAbort")
_LEAST_FAULT_NS = 1000  # what one costs at least, where that was not seen

_Place = tuple[Frame, ...]


def find_page_faults(excess: Excess) -> PageFaults | None:
    """If they explain a notable part of the extra running time."""
    least_ns = NOTABLE_SHARE * excess.running_excess_ns
    times_ns, counts = _in_handlers(excess, excess.times), _counted(excess)
    typical = excess.typical.times
    if times_ns:
        if times_ns.total() - typical.mean(_in_handlers(excess, typical).total()) <= least_ns:
            return None
    elif counts.total() * _LEAST_FAULT_NS <= least_ns:
        return None
    ((place, _),) = (times_ns or counts).most_common(1)
    return PageFaults(Stack(place), Time.optional(times_ns.total() or None), counts.total() or None)


def _in_handlers(excess: Excess, times: SpanTimes) -> Counter[_Place]:
    found: Counter[_Place] = Counter()
    for stack, weight in times.busy.weight.items():
        path = excess.scope.tree.table.path(stack)
        if any(frame.kind is FrameKind.KERNEL and _HANDLER.search(frame.name) for frame in path):
            found[_place(path)] += weight
    return +found


def _counted(excess: Excess) -> Counter[_Place]:
    profile, span = excess.schedule.profile, excess.span
    by_stack: Counter[int] = Counter()
    for event, samples in profile.samples.items():
        if plain_name(event) == PAGE_FAULTS:
            during = range(*(bisect_left(samples.time_ns, each_ns) for each_ns in extent(span)))
            rows = [row for row in during if samples.thread[row] in (span.thread, span.end_thread)]
            # A sample stands for the faults since the last, so the first may be for earlier ones.
            for row in rows if samples.is_complete else rows[1:]:
                by_stack[samples.stack[row]] += samples.weight[row]
    found: Counter[_Place] = Counter()
    for stack, count in by_stack.items():
        found[_place(profile.stacks.path(stack))] += count
    return found


def _place(path: list[Frame]) -> _Place:
    """Down to the program's own innermost function, rather than the `memset` that it called."""
    return tuple(path[: own_depth(path)] or user_frames(path))
