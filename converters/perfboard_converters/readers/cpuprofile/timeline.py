"""Turning V8's node ids and time deltas into samples."""

from __future__ import annotations

import re
import struct
import sys
from array import array
from collections.abc import Iterator
from itertools import accumulate
from operator import sub
from typing import Annotated, Any

import msgspec

from perfboard_converters import columns
from perfboard_converters.errors import InputError
from perfboard_converters.model import TIME_UNIT, UNKNOWN, Samples
from perfboard_converters.readers.cpuprofile.tree import CallTree

EVENT = "cpu-profile"
NARROW_FROM_SAMPLES = 4_000_000  # from here on, a sample takes 16 bytes where it can, not 26

MAX_US = 4 * 10**15  # 126 years: a time and a duration add up within 64 bits of nanoseconds
Microseconds = (
    Annotated[int, msgspec.Meta(ge=-MAX_US, le=MAX_US)]
    | Annotated[float, msgspec.Meta(ge=-MAX_US, le=MAX_US)]
)

_NEGATIVE = re.compile(rb"[\x80-\xff]")
_BAD_TIMES = "the profile's times are not microseconds within 126 years; record or save it again"


def to_ns(microseconds: float) -> int:
    return round(microseconds * 1000)


def extend_times(times_us: array[Any], more: list[Any]) -> array[Any]:
    try:
        return columns.extend_widening(times_us, more, "iqd")
    except (struct.error, OverflowError):
        raise InputError(_BAD_TIMES) from None


def sample_stacks(tree: CallTree, node_ids: array[int]) -> array[int]:
    typecodes = "hi" if len(node_ids) >= NARROW_FROM_SAMPLES else "i"
    stacks = array(typecodes[0])
    for block in columns.blocks(node_ids):
        stacks = columns.extend_widening(stacks, tree.stacks(block), typecodes)
    return stacks


def sample_times(times_us: array[Any], start_ns: int | None) -> array[int]:
    """Nanoseconds from deltas that follow `start_ns`, or without it from timestamps."""
    time_ns = array("q")
    for block_ns in _blocks_in_ns(times_us):
        _extend_times(time_ns, block_ns, start_ns)
    return time_ns


def samples_from_deltas(
    deltas_us: array[Any], start_ns: int, stacks: array[int], thread: int, end_ns: int | None
) -> Samples:
    """As `timed_samples`, but twice as fast: once in order, the deltas are the weights."""
    if not _untangle(deltas_us, stacks):
        return timed_samples(sample_times(deltas_us, start_ns), stacks, thread, end_ns)
    time_ns, weights = array("q"), _no_weights(len(stacks))
    for block_ns in _blocks_in_ns(deltas_us):
        weights = columns.extend_widening(weights, block_ns if time_ns else block_ns[1:], "Iq")
        _extend_times(time_ns, block_ns, start_ns)
    del deltas_us[:]
    return _samples(time_ns, stacks, weights, thread, end_ns)


def timed_samples(
    time_ns: array[int], stacks: array[int], thread: int, end_ns: int | None
) -> Samples:
    """Sort the samples, and let each last until the next.

    The last one lasts until `end_ns`, or where that is unknown for a typical interval.
    """
    columns.sort_by_time(time_ns, stacks)
    weights = _no_weights(len(stacks))
    for start in range(0, len(time_ns), columns.BLOCK_ROWS):
        times = time_ns[start : start + columns.BLOCK_ROWS + 1].tolist()
        _check_range(times[0], times[-1])
        weights = columns.extend_widening(weights, list(map(sub, times[1:], times)), "Iq")
    return _samples(time_ns, stacks, weights, thread, end_ns)


def _blocks_in_ns(times_us: array[Any]) -> Iterator[list[int]]:
    for start in range(0, len(times_us), columns.BLOCK_ROWS):
        block = times_us[start : start + columns.BLOCK_ROWS]
        if block.typecode == "d":
            _check_range(min(block) * 1000, max(block) * 1000)
            yield [round(us * 1000) for us in block]
        else:
            yield [us * 1000 for us in block]


def _extend_times(time_ns: array[int], block_ns: list[int], start_ns: int | None) -> None:
    if start_ns is not None:
        block_ns[0] += time_ns[-1] if time_ns else start_ns
        block_ns = list(accumulate(block_ns))
    try:
        columns.extend(time_ns, block_ns)
    except struct.error:
        raise InputError(_BAD_TIMES) from None


def _untangle(deltas_us: array[Any], stacks: array[int]) -> bool:
    """Move each early sample back into place, unless that would take longer than a sort.

    V8's negative deltas are few and small. Each swap leaves every sample's time as it was.
    """
    if deltas_us.typecode != "i":
        return False
    swaps_left, count = len(deltas_us), len(deltas_us)
    # Only the top bytes are searched, in C. A swap may make the next delta negative too.
    top_bytes = bytes(memoryview(deltas_us).cast("B")[3 if sys.byteorder == "little" else 0 :: 4])
    for match in _NEGATIVE.finditer(top_bytes, 1):
        row = match.start()
        while row < count and deltas_us[row] < 0:
            at = row
            while at and (back_us := deltas_us[at]) < 0:
                before_us = deltas_us[at - 1] + back_us
                after_us = deltas_us[at + 1] + back_us if at + 1 < count else 0
                swaps_left -= 1
                if swaps_left < 0 or min(before_us, back_us, after_us) <= -(2**31):
                    return False
                deltas_us[at - 1], deltas_us[at] = before_us, -back_us
                if at + 1 < count:
                    deltas_us[at + 1] = after_us
                stacks[at - 1], stacks[at] = stacks[at], stacks[at - 1]
                at -= 1
            row += 1
    return True


def _no_weights(count: int) -> array[int]:
    return array("I" if count >= NARROW_FROM_SAMPLES else "q")


def _check_range(first_ns: float, last_ns: float) -> None:
    if max(-first_ns, last_ns) > MAX_US * 1000:
        raise InputError(_BAD_TIMES)


def _samples(
    time_ns: array[int], stacks: array[int], weights: array[int], thread: int, end_ns: int | None
) -> Samples:
    """`weights` lacks the last sample's."""
    some_weights = sorted(weights[:: len(weights) // 1000 + 1]) or [0]
    period_ns = some_weights[(len(some_weights) - 1) // 2]
    if time_ns:
        _check_range(time_ns[0], time_ns[-1])
        last_ns = period_ns if end_ns is None or end_ns < time_ns[-1] else end_ns - time_ns[-1]
        weights = columns.extend_widening(weights, [last_ns], "Iq")
    is_narrow = len(time_ns) >= NARROW_FROM_SAMPLES
    threads = array("b" if is_narrow and thread == 0 else "i", [thread]) * len(time_ns)
    cpus = array("b" if is_narrow else "h", [UNKNOWN]) * len(time_ns)
    return Samples(EVENT, TIME_UNIT, time_ns, threads, stacks, weights, cpus, period_ns or None)
