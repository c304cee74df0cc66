"""Reading `perf stat -x ';'` into totals and live rates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from perfboard_controller.perf.selectors import ProbedEvent
from perfboard_core.events import is_clock, plain_name, split_modifiers
from perfboard_core.spec import Scope

_NS_PER_MS = 1e6
_MAX_NUMBER = 2**64


class Row(NamedTuple):
    label: str
    value: float | None  # scaled by perf to the whole time; None if it was not counted
    unit: str  # count or ns
    running_ns: int
    share: float  # of the time that it wanted a counter, in which it had one
    supported: bool


def _parse_number(text: str) -> float:
    """perf's counts and times are unsigned and finite, but `float` also takes -1, nan and inf."""
    number = float(text)
    if not 0 <= number <= _MAX_NUMBER:
        raise ValueError(f"{text} is not a count or a time")
    return number


def parse_row(fields: Sequence[str]) -> Row | None:
    """None for anything else that perf prints among its counts."""
    try:
        text, unit, label, running, percent = fields[:5]
        value = None if text.startswith("<") else _parse_number(text)
        running_ns, share = int(_parse_number(running)), _parse_number(percent) / 100
    except ValueError:
        return None
    if not unit and is_clock(label) and "." in text:
        unit = "msec"  # older perf prints milliseconds, and no unit
    if value is not None and unit == "msec":
        value *= _NS_PER_MS
    is_time = unit in ("msec", "ns")
    if value is None and text == "<not counted>" and share == 1:
        value = 0  # the target slept throughout
    return Row(
        label, value, "ns" if is_time else "count", running_ns, share, text != "<not supported>"
    )


@dataclass
class Count:
    """One event on one scope, over a whole run."""

    event: ProbedEvent
    scope: Scope
    unit: str = "count"
    rate_per_s: float | None = None  # in the latest interval
    _total: float | None = None
    _running_ns: float = 0
    _wanted_ns: float = 0
    _rows: list[Row] = field(default_factory=list)

    @classmethod
    def sum_of(cls, parts: Sequence[Count]) -> Count:
        """Of one event that was counted on separate CPUs. It is unknown if any part is."""
        return cls(
            parts[0].event,
            parts[0].scope,
            parts[0].unit,
            _sum_if_known([part.rate_per_s for part in parts]),
            _sum_if_known([part._total for part in parts]),
            sum(part._running_ns for part in parts),
            sum(part._wanted_ns for part in parts),
        )

    @property
    def total(self) -> int | None:
        return None if self._total is None else round(self._total)

    @property
    def counted_share(self) -> float | None:
        if not self._wanted_ns:
            return None if self._total is None else 1.0
        return round(self._running_ns / self._wanted_ns, 4)

    def add(self, row: Row, interval_s: float) -> None:
        self.unit = row.unit
        self._rows.append(row)
        value, _ = self._merged()
        self.rate_per_s = value / interval_s if value is not None and interval_s > 0 else None

    def end_interval(self, interval_s: float) -> None:
        value, share = self._merged()
        running_ns = sum(row.running_ns for row in self._rows)
        if value is not None:
            self._total = (self._total or 0) + value
        if any(row.supported for row in self._rows):
            self._running_ns += running_ns
            self._wanted_ns += running_ns / share if share else interval_s * 1e9
        self._rows = []

    def _merged(self) -> tuple[float | None, float]:
        counted = [(row.value, row) for row in self._rows if row.value is not None]
        if not counted:
            return None, 0
        if self.scope is Scope.PROCESS and len(self._rows) > 1:
            # A thread is on one kind of core at a time, and perf scales each kind's count as if it
            # had been there throughout. Undo that, and scale only for time on no counter at all.
            share = min(1.0, sum(row.share for _, row in counted))
            return (
                sum(value * row.share for value, row in counted) / share if share else None
            ), share
        wanted_ns = sum(row.running_ns / row.share for _, row in counted if row.share)
        share = sum(row.running_ns for _, row in counted) / wanted_ns if wanted_ns else 1.0
        return sum(value for value, _ in counted), share


def _sum_if_known(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(value or 0 for value in values)


def find_event(label: str, events: Sequence[ProbedEvent]) -> ProbedEvent | None:
    """The event that perf means by a label, which it may have decorated."""
    for event in events:
        if label == event.label or label in event.selectors:
            return event
    for simplify in (lambda name: split_modifiers(name)[0], plain_name):
        for event in events:
            if simplify(label) == simplify(event.label):
                return event
    return None


class CountReader:
    """Takes the lines of one `perf stat -I`."""

    def __init__(
        self, events: Sequence[ProbedEvent], scope: Scope, *, has_cgroups: bool = False
    ) -> None:
        self._events = events
        self._has_cgroups = has_cgroups
        self.counts = {event.name: Count(event, scope) for event in events}
        self._start_s = 0.0
        self._end_s = 0.0

    def feed(self, line: str) -> None:
        time_text, *fields = line.strip().split(";")
        if self._has_cgroups:
            del fields[3:4]  # the cgroup's name, which follows the event's
        row = parse_row(fields)
        event = find_event(row.label, self._events) if row else None
        if row is None or event is None:
            return
        try:
            time_s = _parse_number(time_text)
        except ValueError:
            return
        if time_s != self._end_s:
            self._end_interval()
            self._start_s, self._end_s = self._end_s, time_s
        for count in self.counts.values():
            if count.event.selectors == event.selectors:  # without root, `x` is opened as `x:u`
                count.add(row, self._end_s - self._start_s)

    def close(self) -> None:
        self._end_interval()
        for count in self.counts.values():
            count.rate_per_s = None

    def _end_interval(self) -> None:
        for count in self.counts.values():
            count.end_interval(self._end_s - self._start_s)


def combined_counts(readers: Sequence[CountReader]) -> dict[str, Count]:
    """By event, over the perfs that share a pass's counting."""
    parts: dict[str, list[Count]] = {}
    for reader in readers:
        for name, count in reader.counts.items():
            parts.setdefault(name, []).append(count)
    return {name: Count.sum_of(each) for name, each in parts.items()}
