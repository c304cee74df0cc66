"""Finding a trace's slices by thread, by name and by time."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from perfboard_analyzer.results.base import ThreadInfo, Time
from perfboard_analyzer.results.trace import RENDERER_MAIN, Slice
from perfboard_converters.model import UNKNOWN, Profile, SliceLabel

_NO_DETAILS: Mapping[str, Any] = {}


class SliceIndex:
    """A slice is known by its row in `profile.slices`."""

    def __init__(self, profile: Profile, origin_ns: int = 0) -> None:
        self.profile = profile
        self.origin_ns = origin_ns  # from which reported times count
        self.slices = profile.slices
        self._nested_orders: dict[int, array[int]] = {}

    @cached_property
    def by_thread(self) -> dict[int, array[int]]:
        return _group(self.slices.thread, len(self.profile.threads))

    def nested_order(self, thread: int) -> array[int]:
        """A thread's rows in time order, parents before their children."""
        if thread not in self._nested_orders:
            start_ns, duration_ns = self.slices.start_ns, self.slices.duration_ns
            rows = self.by_thread[thread]
            ordered = sorted(rows, key=lambda row: (start_ns[row] << 64) - duration_ns[row])
            self._nested_orders[thread] = array("I", ordered)
        return self._nested_orders[thread]

    @cached_property
    def tops(self) -> dict[int, array[int]]:
        """Each thread's outermost slices."""
        rows_by_thread = self.by_thread | self._nested_orders  # which need no sorting
        return {thread: self._outermost(rows) for thread, rows in rows_by_thread.items()}

    @cached_property
    def _by_label(self) -> dict[int, array[int]]:
        return _group(self.slices.label, len(self.slices.labels))

    def labelled(self, wanted: Callable[[SliceLabel], bool]) -> list[int]:
        return list(self._rows(wanted))

    def _rows(self, wanted: Callable[[SliceLabel], bool]) -> Iterator[int]:
        labels = self.slices.labels
        groups = (rows for label, rows in self._by_label.items() if wanted(labels[label]))
        return chain.from_iterable(groups)

    def named(self, *names: str) -> list[int]:
        return self.labelled(lambda label: label.name in names)

    def longer_than(self, limit_ns: int, name: str) -> list[int]:
        """The longest first."""
        duration_ns, rows = self.slices.duration_ns, self._rows(lambda label: label.name == name)
        return self.longest_first([row for row in rows if duration_ns[row] > limit_ns])

    def longest_first(self, rows: Iterable[int]) -> list[int]:
        slices = self.slices
        return sorted(rows, key=lambda row: (-slices.duration_ns[row], slices.start_ns[row]))

    def _outermost(self, rows: Sequence[int]) -> array[int]:
        """Of one thread's rows, those that no other covers, in time order."""
        starts, durations = self.slices.start_ns, self.slices.duration_ns
        tops: list[int] = []
        top_start_ns = covered_ns = -(2**63)
        for row in rows:
            start_ns = starts[row]
            if start_ns < top_start_ns:  # most traces come in order, so sort only on need
                return self._outermost(sorted(rows, key=starts.__getitem__))
            if (end_ns := start_ns + durations[row]) > covered_ns:
                if start_ns == top_start_ns:
                    tops.pop()
                tops.append(row)
                top_start_ns, covered_ns = start_ns, end_ns
        return array("I", tops)

    def outermost_by_thread(self, rows: Iterable[int]) -> dict[int, array[int]]:
        groups = defaultdict(list)
        for row in rows:
            groups[self.slices.thread[row]].append(row)
        return {thread: self._outermost(group) for thread, group in groups.items()}

    def enclosing(self, row: int, outermost: Mapping[int, Sequence[int]]) -> int | None:
        """The one of these slices, on the same thread, that this one lies in."""
        start_ns = self.slices.start_ns
        candidates = outermost.get(self.slices.thread[row], ())
        at = bisect_right(candidates, start_ns[row], key=start_ns.__getitem__) - 1
        if at >= 0 and self.end_ns(row) <= self.end_ns(candidates[at]):
            return candidates[at]
        return None

    def within(self, outer: int) -> list[int]:
        """A slice and those that begin in it, in time order."""
        start_ns, duration_ns = self.slices.start_ns, self.slices.duration_ns
        rows = self.nested_order(self.slices.thread[outer])
        first = bisect_left(rows, start_ns[outer], key=start_ns.__getitem__)
        last = bisect_left(rows, self.end_ns(outer), first, key=start_ns.__getitem__)
        outer_ns = duration_ns[outer]
        return [row for row in rows[first:last] if duration_ns[row] <= outer_ns]

    def name(self, row: int) -> str:
        return self.slices.labels[self.slices.label[row]].name

    def details(self, row: int) -> Mapping[str, Any]:
        return self.slices.details.get(row, _NO_DETAILS)

    def end_ns(self, row: int) -> int:
        return self.slices.start_ns[row] + self.slices.duration_ns[row]

    def is_on_renderer_main(self, row: int) -> bool:
        return self.profile.threads[self.slices.thread[row]].name == RENDERER_MAIN

    def slice(self, row: int) -> Slice:
        slices = self.slices
        start_ns, duration_ns = slices.start_ns[row], slices.duration_ns[row]
        cpu_ns = slices.cpu_ns[row]
        return Slice(
            self.name(row),
            ts_ns=Time(start_ns),
            dur_ns=Time(duration_ns),
            start_ns=Time(start_ns - self.origin_ns),
            suspended_ns=None if cpu_ns == UNKNOWN else Time(max(duration_ns - cpu_ns, 0)),
            thread=ThreadInfo.of(self.profile, slices.thread[row]),
            whole_dur_ns=Time(uncut[1]) if (uncut := slices.uncut_ns.get(row)) else None,
            **self.details(row),
        )

    def totals(self, rows: Iterable[int]) -> tuple[int, Time, Time, Time | None]:
        """The fields of `SliceTotals`."""
        rows = list(rows)
        if not rows:
            return 0, Time(0), Time(0), None
        durations_ns = list(map(self.slices.duration_ns.__getitem__, rows))
        longest_ns = max(durations_ns)
        start_ns = self.slices.start_ns[rows[durations_ns.index(longest_ns)]] - self.origin_ns
        return len(rows), Time(sum(durations_ns)), Time(longest_ns), Time(start_ns)


def _group(keys: array[int], key_count: int) -> dict[int, array[int]]:
    groups = [array("I") for _ in range(key_count)]  # unsigned arrays append faster
    for row, key in enumerate(keys):
        groups[key].append(row)
    return {key: rows for key, rows in enumerate(groups) if rows}
