"""Turning V8's time deltas into the times and lengths of samples."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from itertools import accumulate
from operator import sub
from typing import Annotated, Any

import msgspec

from perfboard_converters import columns
from perfboard_core.errors import InputError

EVENT = "cpu-profile"

MAX_US = 4 * 10**15  # 126 years: a time and a duration add up within 64 bits of nanoseconds
Microseconds = (
    Annotated[int, msgspec.Meta(ge=-MAX_US, le=MAX_US)]
    | Annotated[float, msgspec.Meta(ge=-MAX_US, le=MAX_US)]
)

EXACT_US = 2**52 // 1000  # beyond it, as since 1970, a float times 1,000 loses nanoseconds
_BAD_TIMES = "the profile's times are not microseconds within 126 years; record or save it again"


def to_ns(microseconds: float) -> int:
    whole = int(microseconds)
    return whole * 1000 + round((microseconds - whole) * 1000)


def sample_times(times_us: array[Any], start_ns: int | None) -> array[int]:
    """Nanoseconds from deltas that follow `start_ns`, or without it from timestamps."""
    time_ns = array("q", [0]) * len(times_us)
    try:
        for row in range(0, len(times_us), columns.BLOCK_ROWS):
            some = times_us[row : row + columns.BLOCK_ROWS]
            block = list(map(to_ns, some)) if some.typecode == "d" else [us * 1000 for us in some]
            if start_ns is not None:
                block[0] += time_ns[row - 1] if row else start_ns
                block = list(accumulate(block))
            columns.overwrite(time_ns, row, block)
    except (struct.error, OverflowError):
        raise InputError(_BAD_TIMES) from None
    return time_ns


def sample_lengths(time_ns: array[int], end_ns: int | None) -> tuple[array[int], int]:
    """How long each of these sorted samples lasts, which is until the next, and the usual length.

    The lengths take 32 bits unless one is over four seconds: see `CpuProfileReader._samples`.
    """
    if not time_ns:
        return array("I"), 0
    check_range(time_ns[0], time_ns[-1])
    try:
        return _lengths(time_ns, end_ns, "I")
    except (struct.error, OverflowError):
        return _lengths(time_ns, end_ns, "q")


def _lengths(time_ns: array[int], end_ns: int | None, typecode: str) -> tuple[array[int], int]:
    lengths = array(typecode, [0]) * len(time_ns)
    for start in range(0, len(time_ns), columns.BLOCK_ROWS):
        times = time_ns[start : start + columns.BLOCK_ROWS + 1].tolist()
        columns.overwrite(lengths, start, list(map(sub, times[1:], times)))
    period_ns = typical(memoryview(lengths)[:-1])
    lengths[-1] = last_weight(time_ns[-1], end_ns, period_ns)
    return lengths, period_ns


def typical(intervals: Sequence[int]) -> int:
    """The median of a thousand of them."""
    some = sorted(intervals[:: len(intervals) // 1000 + 1]) or [0]
    return some[(len(some) - 1) // 2]


def last_weight(time_ns: int, end_ns: int | None, period_ns: int) -> int:
    """The last sample lasts until the profile ends or, where that is unknown, as others do."""
    return period_ns if end_ns is None or end_ns < time_ns else end_ns - time_ns


def check_range(first_ns: int, last_ns: int) -> None:
    if max(-first_ns, last_ns) > MAX_US * 1000:
        raise InputError(_BAD_TIMES)
