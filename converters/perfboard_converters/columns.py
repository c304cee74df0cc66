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
from typing import Any, NamedTuple

from perfboard_converters.model import UNKNOWN, Samples

BLOCK_ROWS = 4096
MERGE_ROWS = 64  # from each stream, of which there may be hundreds


def extend(column: array[Any], values: Sequence[Any]) -> None:
    """Add all the values, or none and raise struct.error. Faster than `array.extend`."""
    column.frombytes(_packer(len(values), column.typecode)(*values))


@lru_cache(maxsize=1024)
def _packer(count: int, typecode: str) -> Callable[..., bytes]:
    if typecode == "q" and struct.calcsize("l") == 8:
        typecode = "l"  # the same bytes, which CPython makes faster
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


def pick(table: Any, keys: Sequence[int]) -> Sequence[Any]:
    """`table[key]` for each key, with no loop in Python."""
    values: Sequence[Any] = itemgetter(*keys)(table) if len(keys) > 1 else [table[k] for k in keys]
    return values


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


class _SampleBlock(NamedTuple):
    """Some samples in time order, as lists: they are merged without becoming arrays first."""

    time_ns: list[int]
    thread: list[int]
    stack: list[int]
    weight: list[int]


def merge_samples(parts: list[Samples], merged: Samples) -> None:
    """Move the rows of the parts into `merged`, in time order. CPUs are not kept."""
    _merge_blocks(list(map(_drain, parts)), merged)


def _drain(samples: Samples) -> Iterator[_SampleBlock]:
    """Take the rows out a block at a time, giving their memory back on the way."""
    start = 0
    while start < len(samples):
        end = start + MERGE_ROWS
        yield _SampleBlock(*(column[start:end].tolist() for column in _columns(samples)))
        start = end
        if start > len(samples) // 2:
            for column in _columns(samples):
                del column[:start]
            start = 0


def _merge_blocks(streams: list[Iterator[_SampleBlock]], merged: Samples) -> None:
    """Merge streams of blocks that are not empty, each stream in time order."""
    held = [(stream, _SampleBlock([], [], [], [])) for stream in streams]
    # Each round visits every stream, so with many streams a round must move many rows.
    least_rows = max(MERGE_ROWS, len(streams) // 16)
    while held := [pair for pair in held if _top_up(*pair, least_rows)]:
        unfinished = (block for _, block in held if len(block.time_ns) >= least_rows)
        until_ns = min((block.time_ns[-1] for block in unfinished), default=2**63)
        window = _SampleBlock([], [], [], [])
        for _, block in held:
            if end := bisect_right(block.time_ns, until_ns):
                for rows, source in zip(window, block, strict=True):
                    rows += source[:end]
                    del source[:end]
        in_order = _time_order(window.time_ns)
        for column, rows in zip(_columns(merged), window, strict=True):
            extend(column, in_order(rows))
    merged.cpu = array("h", [UNKNOWN]) * len(merged)


def _top_up(stream: Iterator[_SampleBlock], block: _SampleBlock, least_rows: int) -> bool:
    """False once the stream has no rows left."""
    while len(block.time_ns) < least_rows and (more := next(stream, None)):
        for rows, added in zip(block, more, strict=True):
            rows += added
    return bool(block.time_ns)


def _columns(samples: Samples) -> tuple[array[int], ...]:
    return samples.time_ns, samples.thread, samples.stack, samples.weight


def _time_order(times: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """A function that puts any list in the order that sorts these times."""
    if len(times) < 2:
        return list
    return itemgetter(*sorted(range(len(times)), key=times.__getitem__))
