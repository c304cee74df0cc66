"""Links to moments, threads and functions, and the cells that carry them."""

from collections.abc import Sequence

from perfboard_analyzer.names import function_name, own_depth, thread_name
from perfboard_analyzer.report.document import Cell, Link, linked
from perfboard_analyzer.report.numbers import moment
from perfboard_analyzer.results.base import Function, ThreadInfo
from perfboard_analyzer.results.trace import LongTask, Slice, SliceTotals
from perfboard_analyzer.results.waits import Wait
from perfboard_converters.model import Frame

_MARGIN_PARTS = 10  # of an event's length, on each side, so that both of its ends show


def around(start_ns: int, duration_ns: int = 0, thread: ThreadInfo | None = None) -> Link:
    margin_ns = duration_ns // _MARGIN_PARTS
    return Link((start_ns - margin_ns, start_ns + duration_ns + margin_ns), thread)


def exactly(start_ns: int, duration_ns: int) -> Link:
    """For a stretch whose functions are listed, so that the graphs give the same figures."""
    return Link((start_ns, start_ns + duration_ns))


def to_slice(event: Slice) -> Link:
    is_sampled = isinstance(event, LongTask) and event.is_mostly_sampled
    return around(event.start_ns, event.dur_ns, event.thread)._replace(in_slices=not is_sampled)


def to_longest(totals: SliceTotals) -> Link:
    link = around(totals.longest_start_ns or 0, totals.longest_ns)
    return link._replace(in_slices=True, with_inactive=True)


def to_function(function: Function, within: Link | None = None) -> Link:
    return (within or Link())._replace(function=function.frame, with_details=True)


def to_stack(path: Sequence[Frame], thread: ThreadInfo | None = None) -> Link:
    """To the program's own innermost function, which says more than a library's."""
    return Link(thread=thread, function=path[own_depth(path) - 1] if path else None)


def to_wait(wait: Wait, thread: ThreadInfo | None = None) -> Link:
    return to_stack(wait.stack.frames, thread)._replace(is_off_cpu=True)


def moment_cell(start_ns: int, link: Link | None = None) -> Cell:
    return linked(moment(start_ns), link or around(start_ns))


def thread_cell(thread: ThreadInfo, *, is_off_cpu: bool = False) -> Cell:
    return linked(thread_name(thread), Link(thread=thread, is_off_cpu=is_off_cpu))


def function_cell(function: Function, within: Link | None = None) -> Cell:
    return linked(function_name(function), to_function(function, within))
