"""Counter events: each number in `args` is one series."""

import math

from perfboard_converters import columns
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Counter
from perfboard_converters.readers.cpuprofile.times import to_ns
from perfboard_converters.readers.trace.event import (
    ANY_ARGS,
    UNNAMED,
    Event,
    ThreadIndexes,
    decode_args,
)
from perfboard_core.diagnostics import skipped


class CounterReader:
    def __init__(self, builder: ProfileBuilder, threads: ThreadIndexes) -> None:
        self._builder = builder
        self._threads = threads
        self._counters: dict[tuple[int, str, str], Counter] = {}
        self._skipped_count = 0

    def add(self, event: Event, time_us: float) -> None:
        pid = self._threads.number(event.pid)
        group = (event.name or UNNAMED) + ("" if event.id is None else f" {event.id}")
        for name, written in (decode_args(event, ANY_ARGS) or {}).items():
            try:
                value = float(written)
            except (TypeError, ValueError, OverflowError):
                value = math.nan
            if not math.isfinite(value):
                self._skipped_count += 1
                continue
            counter = self._counters.get((pid, group, name))
            if counter is None:
                counter = self._counters[pid, group, name] = Counter(group, name, "", pid)
            counter.time_ns.append(to_ns(time_us))
            counter.value.append(value)

    def finish(self) -> None:
        for counter in self._counters.values():
            columns.sort_by_time(counter.time_ns, counter.value)
            self._builder.counters.append(counter)
        if self._skipped_count:
            message = f"counter values that are not numbers were skipped: {self._skipped_count:,}"
            remedy = "put only numbers in the `args` of a `C` event"
            self._builder.warn(skipped(message, remedy, subject="counter values"))
