"""Merging samples that were read thread by thread into one table, in time order.

The merge takes a window of time at once: it gathers the window's rows from every stream that has
some, and sorts them. So Python takes a step for each stream and window, and none for each sample.

Rows travel packed, as three 64-bit words: the time, the weight, and the thread with the stack.
Sorting those makes two objects for each row. Sorting row numbers and picking from each column makes
five, and takes half as long again. CPython compares integers below 2^30 several times faster than
others, so no window crosses a multiple of that, and rows are sorted by their times' low bits.
"""

from __future__ import annotations

import heapq
import struct
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from functools import partial

from perfboard_converters import columns
from perfboard_converters.model import Samples

WINDOW_ROWS = 4096  # shared among the streams; few enough to stay in the CPU's cache
MIN_STREAM_ROWS = 128  # but visiting a stream for fewer would cost more than sorting them

ROW_WORDS = 3
_ROW_BYTES = 8 * ROW_WORDS
_MANY_ROWS = struct.Struct(f"{_ROW_BYTES}s" * 256)
# Where the halves of a row's words lie, counted in 32 bits, and a half's highest byte.
_LOW_TIME_AT, _STACK_AT, _THREAD_AT, _TOP_BYTE = (
    (0, 4, 5, 3) if sys.byteorder == "little" else (1, 5, 4, 0)
)
_KEY_MASK = 2**30 - 1
_MASK_TOP_BYTE = bytes(byte & _KEY_MASK >> 24 for byte in range(256))


def thread_word(thread: int) -> int:
    """Adding a stack to it gives a row's last word."""
    return thread << 32


def pack_rows(samples: Samples) -> bytes:
    wide = array("q", bytes(_ROW_BYTES * len(samples)))
    wide[0::3], wide[1::3] = samples.time_ns, samples.weight
    narrow = array("i", wide.tobytes())
    narrow[_THREAD_AT::6], narrow[_STACK_AT::6] = samples.thread, samples.stack
    return narrow.tobytes()


def pack_words(words: list[int]) -> bytes:
    """From the three words of each row in turn."""
    packed = array("q")
    columns.extend(packed, words)
    return packed.tobytes()


def merge_samples(streams: Iterable[Iterable[bytes]], merged: Samples) -> Samples:
    """Fill `merged` from streams of blocks of packed rows, each stream in time order.

    Blocks are asked for only as they are needed. Of samples with equal times, those of an earlier
    stream come first.
    """
    sources = dict(enumerate(map(_Source, streams)))
    step = max(WINDOW_ROWS // max(len(sources), 1), MIN_STREAM_ROWS)
    waiting = sorted((each.next_ns, key) for key, each in sources.items() if each.top_up(step))
    while waiting:
        keys, until_ns = [], waiting[0][0] | _KEY_MASK
        while waiting and waiting[0][0] <= until_ns:
            keys.append(heapq.heappop(waiting)[1])
            until_ns = sources[keys[-1]].limit(step, until_ns)
        parts = []
        for key in sorted(keys):
            source = sources[key]
            parts.append(source.take(until_ns))
            if source.top_up(step):
                heapq.heappush(waiting, (source.next_ns, key))
            else:
                del sources[key]
        _unpack_into(merged, _sorted(b"".join(parts)) if len(parts) > 1 else parts[0])
    return merged


class _Source:
    """The rows of one stream that have been read, and how many of them have been merged."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self._hold(b"")

    def _hold(self, rows: bytes) -> None:
        self._rows, self._times, self._at = rows, memoryview(rows).cast("q")[::ROW_WORDS], 0

    @property
    def next_ns(self) -> int:
        return self._times[self._at]

    def _read_block(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self._hold(self._rows[self._at * _ROW_BYTES :] + block)
        return block is not None

    def top_up(self, count: int) -> bool:
        """Hold more than so many rows, or all that are left. False if none are."""
        while len(self._times) - self._at <= count and self._read_block():
            pass
        return self._at < len(self._times)

    def limit(self, count: int, until_ns: int) -> int:
        """That time, or an earlier one if more than so many rows come before it."""
        row = self._at + count
        return min(self._times[row], until_ns) if row < len(self._times) else until_ns

    def take(self, until_ns: int) -> bytes:
        while self._times[-1] <= until_ns and self._read_block():
            pass  # the next block may begin with the same time
        first, self._at = self._at, bisect_right(self._times, until_ns, self._at)
        return self._rows[first * _ROW_BYTES : self._at * _ROW_BYTES]


def _sorted(packed: bytes) -> bytes:
    rows: list[bytes] = []
    for some in _MANY_ROWS.iter_unpack(packed + bytes(-len(packed) % _MANY_ROWS.size)):
        rows += some
    del rows[len(packed) // _ROW_BYTES :]
    keys = bytearray(array("I", packed)[_LOW_TIME_AT::6])
    keys[_TOP_BYTE::4] = keys[_TOP_BYTE::4].translate(_MASK_TOP_BYTE)
    rows.sort(key=partial(next, iter(array("I", keys))))  # it takes each key once, in order
    return b"".join(rows)


def _unpack_into(samples: Samples, packed: bytes) -> None:
    wide, narrow = array("q", packed), array("i", packed)
    samples.time_ns += wide[0::3]
    samples.weight += wide[1::3]
    samples.thread += narrow[_THREAD_AT::6]
    samples.stack += narrow[_STACK_AT::6]
