"""Usage over time: each counter's range, and its shape in one line."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Any, NamedTuple

from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.document import Cell, Number, Section
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import Counter

_BARS = "▁▂▃▄▅▆▇█"
_COLUMNS = 24
_ZERO_IS_FAR_OFF = ("°C", "C")


class Series(NamedTuple):
    counter: Counter
    lowest: float
    mean: float
    peak: float
    peak_ns: int
    shape: list[float | None]  # the peak of each equal part of the profile

    @property
    def name(self) -> str:
        group, name = self.counter.group, self.counter.name
        return name if group in name else f"{group}: {name}"

    @property
    def is_board_share(self) -> bool:
        return self.counter.name == "system" and self.counter.group.endswith(" share")

    def figure(self, value: float) -> Number:
        unit = self.counter.unit
        if unit == "B" or unit.startswith("B/"):
            return Number(value, numbers.size(value).text + (unit[1:] if value else ""))
        if abs(value) >= 1000 or not value:
            return Number(
                value, f"{numbers.count(value).text} {unit}".replace(" 1/s", "/s").strip()
            )
        return Number(value, numbers.decimal(value, unit).text.replace(" 1/s", "/s"))

    def sparkline(self) -> str:
        floor = self.lowest if self.counter.unit in _ZERO_IS_FAR_OFF else min(self.lowest, 0)
        height = (max(self.peak, 100) if self.counter.unit == "%" else self.peak) - floor
        return "".join(
            " " if value is None else _BARS[round((value - floor) / (height or 1) * 7)]
            for value in self.shape
        )


@dataclass
class Usage:
    scope: Scope

    @cached_property
    def series(self) -> list[Series]:
        """The target's own, then the highest of each group, so that a short table is varied."""
        found = [series for c in self.scope.profile.counters if (series := self._summarize(c))]
        ranks: dict[int, int] = {}
        seen: dict[str, int] = {}
        for series in sorted(found, key=lambda series: -series.mean):
            group = series.counter.group
            ranks[id(series)] = seen[group] = seen.get(group, 0) + 1
        return sorted(found, key=lambda each: (each.counter.name != "process", ranks[id(each)]))

    def _summarize(self, counter: Counter) -> Series | None:
        points = [p for p in zip(counter.time_ns, counter.value, strict=True) if isfinite(p[1])]
        if not points:
            return None
        profile = self.scope.profile
        columns = min(_COLUMNS, len(points))
        shape: list[float | None] = [None] * columns
        for time_ns, value in points:
            part = (time_ns - profile.start_ns) * columns // (profile.end_ns - profile.start_ns + 1)
            column = min(max(part, 0), columns - 1)
            known = shape[column]
            shape[column] = value if known is None else max(known, value)
        for column in range(1, columns):  # a value holds until the next
            if shape[column] is None:
                shape[column] = shape[column - 1]
        values = [value for _, value in points]
        peak_ns, peak = max(points, key=lambda point: point[1])
        mean = sum(value / len(values) for value in values)
        return Series(counter, min(values), mean, peak, peak_ns, shape)

    def to_json(self) -> dict[str, Any]:
        usage = [
            {
                **{key: getattr(each.counter, key) for key in ("group", "name", "unit", "pid")},
                "min": each.lowest,
                "mean": each.mean,
                "max": each.peak,
                "max_at_us": numbers.microseconds(each.peak_ns - self.scope.origin_ns),
                "over_time": each.shape,
            }
            for each in self.series
        ]
        return {"usage": usage} if usage else {}

    def findings(self) -> list[str]:
        return []

    def sections(self, rows: int) -> list[Section]:
        if not self.series:
            return []
        columns = ["Mean", "Peak", "At", "Series", "Over time"]
        # The board's share of CPU and memory repeats what its own series show.
        telling = [s for s in self.series if (s.peak or s.lowest) and not s.is_board_share]
        table = top_table(
            columns, telling if len(self.series) > rows else self.series, rows, self._row
        )
        table.omitted_rows = len(self.series) - len(table.rows)
        return [Section("Usage over time" if self.scope.profile.run else "Counters", [table])]

    def _row(self, each: Series) -> list[Cell]:
        when = self.scope.moment(each.peak_ns)
        return [each.figure(each.mean), each.figure(each.peak), when, each.name, each.sparkline()]
