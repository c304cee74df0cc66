"""Filling, sorting and merging parallel arrays a block at a time.

Each step runs in C, and only one block is ever held as Python objects.
"""

from __future__ import annotations

import struct
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from perfboard_converters.model import UNKNOWN, Samples

BLOCK_ROWS = 4096


def extend(column: array[Any], values: Sequence[Any]) -> None:
    """Add all the values, or none and raise struct.error. Faster than `array.extend`."""
    column.frombytes(_packer(len(values), column.typecode)(*values))


@lru_cache(maxsize=1024)
def _packer(count: int, typecode: str) -> Callable[..., bytes]:
    return struct.Struct(f"{count}{typecode}").pack


def extend_widening(column: array[Any], values: Sequence[Any], typecodes: str) -> array[Any]:
    """The column with the values added, as the first of the types that can hold them all."""
    try:
        extend(column, values)
    except struct.error:
        wider = typecodes.partition(column.typecode)[2]
        if not wider:
            raise
        return extend_widening(array(wider[0], column), values, wider)
    return column


def blocks(column: array[Any]) -> Iterator[list[Any]]:
    for start in range(0, len(column), BLOCK_ROWS):
        yield column[start : start + BLOCK_ROWS].tolist()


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
            in_order = _time_order(times)
            for column in (time_ns, *others):
                block = array(column.typecode)
                extend(block, in_order(times if column is time_ns else column[start:end]))
                column[start:end] = block
        done = end


def merge_samples(parts: list[Samples], merged: Samples) -> None:
    """Move the rows of the parts into `merged`, in time order. CPUs are not kept."""
    starts = [0] * len(parts)
    while live := [i for i, part in enumerate(parts) if starts[i] < len(part)]:
        step = max(BLOCK_ROWS // len(live), 256)
        until_ns = min(_time_at(parts[i], starts[i] + step) for i in live)
        window = [array(column.typecode) for column in _columns(merged)]
        for i in live:
            starts[i] = _move_rows(parts[i], starts[i], until_ns, window)
        times = window[0].tolist()
        in_order = _time_order(times)
        for column, rows in zip(_columns(merged), window, strict=True):
            extend(column, in_order(times if rows is window[0] else rows))
    merged.cpu = array("h", [UNKNOWN]) * len(merged)


def _columns(samples: Samples) -> tuple[array[int], ...]:
    return samples.time_ns, samples.thread, samples.stack, samples.weight


def _time_at(part: Samples, row: int) -> int:
    return part.time_ns[row] if row < len(part) else 2**63


def _move_rows(part: Samples, start: int, until_ns: int, window: list[array[int]]) -> int:
    """Copy the part's rows up to this time, and return the row where the rest begins."""
    end = bisect_right(part.time_ns, until_ns, start)
    if end == start:
        return start
    is_mostly_moved = end > len(part) // 2
    for rows, column in zip(window, _columns(part), strict=True):
        moved = column[start:end]
        rows.extend(moved if moved.typecode == rows.typecode else moved.tolist())
        if is_mostly_moved:
            del column[:end]
    return 0 if is_mostly_moved else end


def _time_order(times: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """A function that puts any list in the order that sorts these times."""
    if len(times) < 2:
        return list
    return itemgetter(*sorted(range(len(times)), key=times.__getitem__))
