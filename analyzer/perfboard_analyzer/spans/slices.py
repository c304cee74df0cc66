"""A trace's slices, seen as spans. There may be millions, so each is made only when it is read."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import overload

from perfboard_converters.json_values import shown_args
from perfboard_converters.model import Slices, Span


class SliceSpans(Sequence[Span]):
    """A slice that a time range cut has its whole length here, as a span would."""

    def __init__(self, slices: Slices, rows: array[int]) -> None:
        self._slices = slices
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, at: int) -> Span: ...
    @overload
    def __getitem__(self, at: slice) -> SliceSpans: ...
    def __getitem__(self, at: int | slice) -> Span | SliceSpans:
        if isinstance(at, slice):
            return SliceSpans(self._slices, self._rows[at])
        slices, row = self._slices, self._rows[at]
        extent_ns = slices.uncut_ns.get(row) or (slices.start_ns[row], slices.duration_ns[row])
        label, thread = slices.labels[slices.label[row]], slices.thread[row]
        args = shown_args(slices.args_table[slices.args[row]]) if slices.args else None
        return Span(label.name, *extent_ns, thread, thread, False, args, label.category)


def slice_spans(slices: Slices, names: Collection[str], with_own: bool) -> dict[str, SliceSpans]:
    """By name, the shortest first: the slices of these names, and all of the program's own."""
    rows_of: dict[str, array[int]] = defaultdict(lambda: array("I"))
    wanted = {
        index: rows_of[label.name]
        for index, label in enumerate(slices.labels)
        if label.name in names or (with_own and index in slices.own_labels)
    }
    if not wanted:
        return {}
    for row, label in enumerate(slices.label):
        if label in wanted:
            wanted[label].append(row)
    durations_ns = slices.duration_ns[:] if slices.uncut_ns else slices.duration_ns
    for row, (_, duration_ns) in slices.uncut_ns.items():
        durations_ns[row] = duration_ns
    return {
        name: SliceSpans(slices, array("I", sorted(rows, key=durations_ns.__getitem__)))
        for name, rows in rows_of.items()
        if rows
    }
