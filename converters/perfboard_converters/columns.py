"""Filling and sorting parallel arrays a block at a time.

Each step runs in C, and only one block is ever held as Python objects.
"""

from __future__ import annotations

import struct
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

BLOCK_ROWS = 4096


def extend(column: array[Any], values: Sequence[Any]) -> None:
    """Add all the values, or none and raise struct.error. Faster than `array.extend`."""
    column.frombytes(_format(len(values), column.typecode).pack(*values))


def overwrite(column: array[Any], start: int, values: Sequence[Any]) -> None:
    """For a large column that is made at its full length, since growing one may copy it."""
    _format(len(values), column.typecode).pack_into(column, start * column.itemsize, *values)


@lru_cache(maxsize=1024)
def _format(count: int, typecode: str) -> struct.Struct:
    if typecode == "q" and struct.calcsize("l") == 8:
        typecode = "l"  # the same bytes, which CPython makes faster
    return struct.Struct(f"{count}{typecode}")


def pick(table: Any, keys: Sequence[int]) -> Sequence[Any]:
    """`table[key]` for each key, with no loop in Python."""
    values: Sequence[Any] = itemgetter(*keys)(table) if len(keys) > 1 else [table[k] for k in keys]
    return values


def blocks(column: array[Any]) -> Iterator[list[Any]]:
    for start in range(0, len(column), BLOCK_ROWS):
        yield column[start : start + BLOCK_ROWS].tolist()


def rows_over(column: array[int], limit: int) -> Iterator[int]:
    """Where a column with no negative value exceeds the limit. Quick if it is seldom near it."""
    size = column.itemsize
    high = range(max(limit.bit_length() - 1, 0) // 8, size)  # all zero in a value below the limit
    for first in range(0, len(column), BLOCK_ROWS):
        block = column[first : first + BLOCK_ROWS]
        packed = block.tobytes()
        places = (at if sys.byteorder == "little" else size - 1 - at for at in high)
        if any(packed[at::size] != bytes(len(block)) for at in places):
            yield from (row for row, value in enumerate(block, first) if value > limit)


def sort_by_time(time_ns: array[int], *others: array[Any]) -> None:
    """Sort the rows in place, keeping the order of equal times. Quick when nearly sorted."""
    done = 0
    while done < len(time_ns):
        start, end = done, done + BLOCK_ROWS
        times = time_ns[start:end].tolist()
        # Rows that belong further back take the sorted ones in between with them, and as many
        # again from ahead, so that a badly shuffled column still takes few rounds.
        while (first := bisect_right(time_ns, min(times), 0, start)) < start:
            start, end = first, max(end, 2 * done - first)
            times = time_ns[start:end].tolist()
        if times != sorted(times):
            in_order = itemgetter(*sorted(range(len(times)), key=times.__getitem__))
            for column in (time_ns, *others):
                overwrite(
                    column, start, in_order(times if column is time_ns else column[start:end])
                )
        done = end
