"""What the parts of a recording's data share: the threads, the times, and the page's limits.

web/src/recording/data.ts describes the result.
"""

from __future__ import annotations

import collections
import heapq
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from operator import attrgetter, sub
from typing import Any, Protocol, TypeVar

from perfboard_analyzer.names import process_name, thread_name
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_converters.model import UNKNOWN, Profile
from perfboard_core.diagnostics import Diagnostic, Origin, skipped
from perfboard_core.text import printable

# With more than these, the file would be too large to open comfortably.
MAX_STRETCHES = 500_000  # of each kind: waits, spans, slices, turns on a CPU, and interrupts


class _Lasting(Protocol):
    @property
    def start_ns(self) -> int: ...
    @property
    def duration_ns(self) -> int: ...


Stretch = TypeVar("Stretch", bound=_Lasting)


class Packing:
    def __init__(self, profile: Profile, origin_ns: int) -> None:
        self.profile = profile
        self.origin_ns = origin_ns
        self.diagnostics: list[Diagnostic] = []
        self._threads: dict[int, int] = {}  # the page's index, by the profile's

    def thread(self, index: int) -> int:
        return UNKNOWN if index == UNKNOWN else self._threads.setdefault(index, len(self._threads))

    def steps(self, times_ns: Sequence[int]) -> list[int]:
        return list(map(sub, times_ns, chain([self.origin_ns], times_ns)))

    def times(self, stretches: Sequence[_Lasting]) -> dict[str, Any]:
        return {
            "steps": self.steps([stretch.start_ns for stretch in stretches]),
            "length": [stretch.duration_ns for stretch in stretches],
        }

    def warn(self, message: str) -> None:
        remedy = "filter by thread or time for the full detail"
        self.diagnostics.append(
            skipped(f"{message}; the tables use all", remedy, origin=Origin.WRITING)
        )

    def longest(self, stretches: Iterable[Stretch], noun: str) -> list[Stretch]:
        """As many as the page can hold, in time order."""
        rest = iter(stretches)
        kept = list(islice(rest, MAX_STRETCHES + 1))
        if len(kept) > MAX_STRETCHES:
            kept = heapq.nlargest(MAX_STRETCHES, chain(kept, rest), key=attrgetter("duration_ns"))
            self.warn(f"The graphs show only the longest {MAX_STRETCHES:,} {noun}")
        return sorted(kept, key=attrgetter("start_ns"))

    def threads_and_processes(self) -> dict[str, Any]:
        """Call it last, when every thread that the page uses is known."""
        infos = [ThreadInfo.of(self.profile, index) for index in self._threads]
        uses = collections.Counter(thread.tid for thread in infos)
        labels: dict[int, str] = {}
        for thread in infos:
            if thread.process or thread.pid not in labels:
                labels[thread.pid] = process_name(thread) or thread.name or "unknown process"
        processes = {pid: index for index, pid in enumerate(labels)}
        return {
            "threads": [
                _describe(thread, uses[thread.tid] > 1) | {"process": processes[thread.pid]}
                for thread in infos
            ],
            "processes": [{"id": str(pid), "label": printable(labels[pid])} for pid in labels],
        }


def _describe(thread: ThreadInfo, shares_tid: bool) -> dict[str, Any]:
    number, label = str(thread.tid), thread_name(thread)
    if shares_tid:  # in a trace, each process may count its threads anew
        number, label = f"{thread.pid}.{thread.tid}", f"{label} in {thread.pid}"
    process = thread.process if thread.process != thread.name else ""
    texts = {
        "id": number,
        "label": label,
        "name": thread.name or thread.process or "thread",
        "detail": " · ".join(filter(None, (number if thread.tid > 0 else "", process))),
    }
    return {key: printable(text) for key, text in texts.items()}


def column(values: list[int]) -> int | list[int]:
    """One number stands for a column whose values are all equal."""
    return values[0] if values and values.count(values[0]) == len(values) else values
