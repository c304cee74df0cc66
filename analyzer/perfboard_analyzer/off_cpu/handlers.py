"""How much of a CPU's time went to each interrupt handler."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from perfboard_converters.model import InterruptLabel, Interrupts


class Handlers:
    def __init__(self, interrupts: Interrupts) -> None:
        self._table = interrupts
        # By CPU and by whether they are soft. Those of one list do not overlap.
        self._rows: dict[tuple[int, bool], array[int]] = defaultdict(partial(array, "I"))
        are_soft = [label.is_soft for label in interrupts.labels]
        keys = zip(interrupts.cpu, map(are_soft.__getitem__, interrupts.label), strict=True)
        for row, key in enumerate(keys):
            self._rows[key].append(row)

    def during(self, cpu: int, start_ns: int, end_ns: int) -> Counter[InterruptLabel]:
        """A soft interrupt's time is without the hard ones within it."""
        times: Counter[InterruptLabel] = Counter()
        for label, from_ns, to_ns in self._runs(cpu, False, start_ns, end_ns):
            times[label] += to_ns - from_ns
        for label, from_ns, to_ns in self._runs(cpu, True, start_ns, end_ns):
            within = self._runs(cpu, False, from_ns, to_ns)
            times[label] += to_ns - from_ns - sum(last - first for _, first, last in within)
        return times

    def _runs(
        self, cpu: int, is_soft: bool, start_ns: int, end_ns: int
    ) -> Iterator[tuple[InterruptLabel, int, int]]:
        table, rows = self._table, self._rows.get((cpu, is_soft), ())
        first = max(bisect_right(rows, start_ns, key=table.time_ns.__getitem__) - 1, 0)
        for row in rows[first : bisect_left(rows, end_ns, key=table.time_ns.__getitem__)]:
            from_ns = max(table.time_ns[row], start_ns)
            to_ns = min(table.time_ns[row] + table.duration_ns[row], end_ns)
            if from_ns < to_ns:
                yield table.labels[table.label[row]], from_ns, to_ns
