"""Merging samples that were read thread by thread into one table, in time order.

The merge takes a window of time at once: it gathers the window's rows from every stream that has
some, and sorts them. So Python takes a step for each stream and window, and none for each sample.
"""

from __future__ import annotations

import heapq
import math
import struct
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache

from perfboard_converters.model import Samples

WINDOW_ROWS = 8192  # shared among the streams; few enough to stay in the CPU's cache
MIN_STREAM_ROWS = 64  # but visiting a stream for fewer would cost more than sorting them


def merge_samples(streams: Iterable[Iterable[Samples]], merged: Samples) -> Samples:
    """Fill `merged` from streams of blocks, each stream in time order. CPUs are not kept.

    Blocks are asked for only as they are needed, and are used up. Of samples with equal times,
    those of an earlier stream come first.
    """
    sources = dict(enumerate(map(_Source, streams)))
    step = max(WINDOW_ROWS // max(len(sources), 1), MIN_STREAM_ROWS)
    waiting = sorted((each.next_ns, key) for key, each in sources.items() if each.top_up(step))
    while waiting:
        keys, until_ns = [], math.inf
        while waiting and waiting[0][0] <= until_ns:
            keys.append(heapq.heappop(waiting)[1])
            until_ns = min(until_ns, sources[keys[-1]].time_after(step))
        window = Samples("", "")
        for key in sorted(keys):
            source = sources[key]
            source.move_rows(until_ns, window)
            if source.top_up(step):
                heapq.heappush(waiting, (source.next_ns, key))
            else:
                del sources[key]
        _extend(merged, _sorted_columns(window) if len(keys) > 1 else _columns(window))
    return merged


class _Source:
    """The rows of one stream that have been read, and how many of them have been merged."""

    def __init__(self, blocks: Iterable[Samples]) -> None:
        self._blocks = iter(blocks)
        self._rows = next(self._blocks, None) or Samples("", "")
        self._at = 0

    @property
    def next_ns(self) -> int:
        return self._rows.time_ns[self._at]

    def top_up(self, count: int) -> bool:
        """Hold more than so many rows, or all that are left. False if none are."""
        times = self._rows.time_ns
        while len(times) - self._at <= count and (block := next(self._blocks, None)) is not None:
            for column in _columns(self._rows):
                del column[: self._at]
            self._at = 0
            _extend(self._rows, _columns(block))
        return self._at < len(times)

    def time_after(self, count: int) -> float:
        """Infinite if the stream ends before that."""
        times, row = self._rows.time_ns, self._at + count
        return times[row] if row < len(times) else math.inf

    def move_rows(self, until_ns: float, window: Samples) -> None:
        rows, first = self._rows, self._at
        after = self._at = bisect_right(rows.time_ns, until_ns, first)
        window.time_ns += rows.time_ns[first:after]
        window.thread += rows.thread[first:after]
        window.stack += rows.stack[first:after]
        window.weight += rows.weight[first:after]


def _sorted_columns(window: Samples) -> list[array[int]]:
    """Each row is packed into a string of bytes that sorts by time, and then by row number.

    That makes one object for each row. Sorting row numbers and picking from each column makes
    five, and takes twice as long.
    """
    count = len(window)
    wide = array("q", bytes(32 * count))
    wide[0::4] = window.time_ns
    wide[1::4] = _row_numbers(count.bit_length())[:count]
    wide[2::4] = window.weight
    narrow = array("i", _big_endian(wide).tobytes())
    narrow[6::8], narrow[7::8] = window.thread, window.stack
    rows = sorted(struct.Struct("32s" * count).unpack(narrow))
    first_negative = bisect_left(rows, b"\x80")  # the sign bit sorts those last
    packed = b"".join(rows[first_negative:] + rows[:first_negative])
    wide, narrow = _big_endian(array("q", packed)), array("i", packed)
    return [wide[0::4], narrow[6::8], narrow[7::8], wide[2::4]]


@cache
def _row_numbers(bits: int) -> array[int]:
    return array("q", range(2**bits))


def _big_endian(numbers: array[int]) -> array[int]:
    """To that order from the machine's, or back, in place."""
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers


def _columns(samples: Samples) -> list[array[int]]:
    return [samples.time_ns, samples.thread, samples.stack, samples.weight]


def _extend(samples: Samples, more: list[array[int]]) -> None:
    for column, added in zip(_columns(samples), more, strict=True):
        column.extend(added)
