"""Turning V8's node ids and time deltas into samples."""

from __future__ import annotations

import struct
from array import array
from itertools import accumulate
from operator import sub
from typing import Annotated, Any

import msgspec

from perfboard_converters import columns
from perfboard_converters.model import TIME_UNIT, UNKNOWN, Samples
from perfboard_converters.readers.cpuprofile.tree import CallTree
from perfboard_core.errors import InputError

EVENT = "cpu-profile"
NARROW_FROM_SAMPLES = 4_000_000  # from here on, a sample takes 16 bytes where it can, not 26

MAX_US = 4 * 10**15  # 126 years: a time and a duration add up within 64 bits of nanoseconds
Microseconds = (
    Annotated[int, msgspec.Meta(ge=-MAX_US, le=MAX_US)]
    | Annotated[float, msgspec.Meta(ge=-MAX_US, le=MAX_US)]
)

_BAD_TIMES = "the profile's times are not microseconds within 126 years; record or save it again"


def to_ns(microseconds: float) -> int:
    return round(microseconds * 1000)


def extend_times(times_us: array[Any], more: list[Any]) -> array[Any]:
    return columns.extend_widening(times_us, more, "iqd")


def sample_stacks(tree: CallTree, node_ids: array[int]) -> array[int]:
    typecodes = "hi" if len(node_ids) >= NARROW_FROM_SAMPLES else "i"
    stacks = array(typecodes[0])
    for block in columns.blocks(node_ids):
        stacks = columns.extend_widening(stacks, tree.stacks(block), typecodes)
    return stacks


def sample_times(times_us: array[Any], start_ns: int | None) -> array[int]:
    """Nanoseconds from deltas that follow `start_ns`, or without it from timestamps."""
    time_ns = array("q")
    try:
        for block in columns.blocks(times_us):
            block = [us * 1000 for us in block]
            if times_us.typecode == "d":
                block = list(map(round, block))
            if start_ns is not None:
                block[0] += time_ns[-1] if time_ns else start_ns
                block = list(accumulate(block))
            columns.extend(time_ns, block)
    except (struct.error, OverflowError):
        raise InputError(_BAD_TIMES) from None
    return time_ns


def timed_samples(
    time_ns: array[int], stacks: array[int], thread: int, end_ns: int | None
) -> Samples:
    """Sort the samples, and let each last until the next."""
    columns.sort_by_time(time_ns, stacks)
    is_narrow = len(time_ns) >= NARROW_FROM_SAMPLES
    weights = array("I" if is_narrow else "q")
    for start in range(0, len(time_ns), columns.BLOCK_ROWS):
        times = time_ns[start : start + columns.BLOCK_ROWS + 1].tolist()
        check_range(times[0], times[-1])
        weights = columns.extend_widening(weights, list(map(sub, times[1:], times)), "Iq")
    period_ns = typical(weights)
    if time_ns:
        last_ns = last_weight(time_ns[-1], end_ns, period_ns)
        weights = columns.extend_widening(weights, [last_ns], "Iq")
    threads = array("b" if is_narrow and thread == 0 else "i", [thread]) * len(time_ns)
    cpus = array("b" if is_narrow else "h", [UNKNOWN]) * len(time_ns)
    return Samples(EVENT, TIME_UNIT, time_ns, threads, stacks, weights, cpus, period_ns or None)


def typical(intervals: array[int]) -> int:
    """The median of a thousand of them."""
    some = sorted(intervals[:: len(intervals) // 1000 + 1]) or [0]
    return some[(len(some) - 1) // 2]


def last_weight(time_ns: int, end_ns: int | None, period_ns: int) -> int:
    """The last sample lasts until the profile ends or, where that is unknown, as others do."""
    return period_ns if end_ns is None or end_ns < time_ns else end_ns - time_ns


def check_range(first_ns: int, last_ns: int) -> None:
    if max(-first_ns, last_ns) > MAX_US * 1000:
        raise InputError(_BAD_TIMES)
