"""Merging samples that were read thread by thread into one table, in time order.

The merge takes a window of time at once: it gathers the window's rows from every stream that has
some, and sorts them. So Python takes a step for each stream and window, and none for each sample.
"""

from __future__ import annotations

import heapq
import math
import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from functools import partial

from perfboard_converters.model import Samples

WINDOW_ROWS = 4096  # shared among the streams; few enough to stay in the CPU's cache
MIN_STREAM_ROWS = 128  # but visiting a stream for fewer would cost more than sorting them

_ROW_BYTES = 24  # a time and a weight of 64 bits, then a thread and a stack of 32
_MANY_ROWS = struct.Struct(f"{_ROW_BYTES}s" * 256)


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
    """Each row is packed into one string of bytes, and those are sorted.

    That makes two objects for each row, with its time. Sorting row numbers and picking from each
    column makes five, and takes half as long again.
    """
    count = len(window)
    wide = array("q", bytes(_ROW_BYTES * count))
    wide[0::3], wide[1::3] = window.time_ns, window.weight
    narrow = array("i", wide.tobytes())
    narrow[4::6], narrow[5::6] = window.thread, window.stack
    narrow.frombytes(bytes(_ROW_BYTES * -count % _MANY_ROWS.size))
    rows: list[bytes] = []
    for some in _MANY_ROWS.iter_unpack(narrow):
        rows += some
    del rows[count:]
    rows.sort(key=partial(next, iter(window.time_ns)))  # it takes each key once, in order
    packed = b"".join(rows)
    wide, narrow = array("q", packed), array("i", packed)
    return [wide[0::3], narrow[4::6], narrow[5::6], wide[1::3]]


def _columns(samples: Samples) -> list[array[int]]:
    return [samples.time_ns, samples.thread, samples.stack, samples.weight]


def _extend(samples: Samples, more: list[array[int]]) -> None:
    for column, added in zip(_columns(samples), more, strict=True):
        column.extend(added)
