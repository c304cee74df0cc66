"""Pairing a thread's `B` and `E` events.

These pairs are not spans, and do not use `OpenSpans`. The format has `B` and `E` push and pop a
thread's stack, so an `E` closes a slice whatever its name. Only where it names a slice further out
has an end been lost, and the slices in between stay open.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

from perfboard_converters import columns
from perfboard_converters.model import UNKNOWN, SliceLabel
from perfboard_converters.readers.trace.event import Event
from perfboard_core.diagnostics import Diagnostic, skipped

_NAMELESS_END = -1
_MAX_SEARCHED = 64  # open slices, which keeps pairing linear


@dataclass(slots=True)
class Edges:
    """One thread's `B` and `E` events, which can be paired only once all are known."""

    time_ns: array[int] = field(default_factory=lambda: array("q"))
    label: array[int] = field(default_factory=lambda: array("i"))  # negative for an `E`
    cpu_clock_ns: array[int] = field(default_factory=lambda: array("q"))
    detail: array[int] = field(default_factory=lambda: array("i"))
    args: array[int] = field(default_factory=lambda: array("i"))


class Pairing:
    def __init__(self, labels: list[SliceLabel]) -> None:
        self._labels = labels
        self._end_labels: dict[str | None, int] = {None: _NAMELESS_END, "": _NAMELESS_END}
        self._misnamed_count = 0
        self._crossing_count = 0
        self._stray_count = 0

    def end_label(self, event: Event) -> int:
        return self._end_labels.setdefault(event.name, -len(self._end_labels))

    def pair(self, edges: Edges) -> array[int]:
        """Sort the edges, and return for the row of each `B` that of its `E`, or UNKNOWN."""
        others = edges.label, edges.cpu_clock_ns, edges.detail, edges.args
        columns.sort_by_time(edges.time_ns, *others)
        ends = array("i", [UNKNOWN]) * len(edges.label)
        opened: list[int] = []
        for row, label in enumerate(edges.label):
            if label >= 0:
                opened.append(row)
            elif opened:
                ends[opened.pop(self._closed_by(edges, row, opened))] = row
            else:
                self._stray_count += 1
        return ends

    def _closed_by(self, edges: Edges, end: int, opened: list[int]) -> int:
        """Where the slice that an `E` closes is among the open ones: as a rule, last."""
        if edges.label[end] == _NAMELESS_END:
            return -1
        for at in range(len(opened) - 1, -1, -1)[:_MAX_SEARCHED]:
            if self._end_labels.get(self._labels[edges.label[opened[at]]].name) == edges.label[end]:
                # Out of order, an `E` may follow the `B`s of the same moment.
                passed = opened[at + 1 : at + 2]
                self._crossing_count += any(edges.time_ns[b] < edges.time_ns[end] for b in passed)
                return at
        self._misnamed_count += 1
        return -1

    def diagnostics(self, unended_count: int) -> Iterator[Diagnostic]:
        if unended_count:
            message = (
                f"slices that never end in the trace, or have no usable `dur`: {unended_count:,}. "
                "Their length is unknown, so they count for no time and are listed apart"
            )
            yield skipped(message, "record until they end", subject="unfinished slices")
        if self._stray_count:
            message = f"`E` events with no `B` were skipped: {self._stray_count:,}"
            yield skipped(message, "start recording before they begin", subject="stray ends")
        if self._misnamed_count:
            message = (
                f"`E` events that closed a `B` of another name: {self._misnamed_count:,}. "
                "Those slices' lengths may be wrong"
            )
            yield skipped(message, "check that `B` and `E` nest", subject="misnamed ends")
        if self._crossing_count:
            message = f"slices that ended while one within them was open: {self._crossing_count:,}"
            yield skipped(message, "check that `B` and `E` nest", subject="crossing ends")
