"""Picking and ordering the rows of the model's tables, which are parallel arrays."""

import dataclasses
import operator
from array import array
from collections.abc import Sequence
from itertools import islice
from typing import Any, TypeVar

from perfboard_converters import columns
from perfboard_converters.model import (
    Counter,
    Interrupts,
    PayloadField,
    Samples,
    Slices,
    Switches,
    Wakeups,
)

Table = TypeVar("Table", Samples, Switches, Wakeups, Interrupts, Slices, Counter)
TimedTable = TypeVar("TimedTable", Samples, Switches, Wakeups, Interrupts, Counter)


def take(table: Table, rows: Sequence[int]) -> Table:
    """A copy of the table that has these rows, in this order."""
    picked: dict[str, Any] = {}
    for field in dataclasses.fields(table):
        column = getattr(table, field.name)
        if isinstance(column, array) and column:
            picked[field.name] = gather(column, rows)
    if isinstance(table, Samples):
        picked["payload"] = {
            name: PayloadField(gather(each.column, rows), each.values)
            for name, each in table.payload.items()
        }
    return dataclasses.replace(table, **picked)


def gather(column: "array[Any]", rows: Sequence[int], typecode: str = "") -> "array[Any]":
    """Raises struct.error if a value does not fit the `typecode`, where one is given."""
    if isinstance(rows, range) and rows.step == 1 and not typecode:
        return column[rows.start : rows.stop]
    # A column that grows is moved as it does, and leaves holes that the process keeps.
    picked = array(typecode or column.typecode, [0]) * len(rows)
    for first in range(0, len(rows), columns.BLOCK_ROWS):
        block = array(picked.typecode)
        columns.extend(block, columns.pick(column, rows[first : first + columns.BLOCK_ROWS]))
        picked[first : first + len(block)] = block
    return picked


def in_time_order(table: TimedTable) -> TimedTable:
    times = table.time_ns
    if all(map(operator.le, times, islice(times, 1, None))):
        return table
    return take(table, sorted(range(len(times)), key=times.__getitem__))


def rows_by_thread(thread_column: Sequence[int]) -> dict[int, "array[int]"]:
    """Each thread's row numbers, with the threads in order of their first row."""
    rows = {thread: array("I") for thread in dict.fromkeys(thread_column)}
    for row, thread in enumerate(thread_column):
        rows[thread].append(row)
    return rows
