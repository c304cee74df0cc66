"""Usage frames, as docs/protocol.md describes them."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from perfboard_controller.perf.counts import Count
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.memory import MemoryGauge
from perfboard_controller.usage.readings import Reading, Readings
from perfboard_controller.usage.sensors import Sensors, series

UsageFrame = dict[str, Any]

MIN_WINDOW_S = 0.1  # the kernel counts in ticks, so a shorter load would be mostly noise


class Observed(Protocol):
    """The run or watch whose target and events a frame shows."""

    @property
    def family(self) -> Family | None: ...

    @property
    def counts(self) -> Sequence[Count]: ...

    def progress(self) -> dict[str, Any] | None: ...


@dataclass(frozen=True)
class Board:
    readings: Readings
    sensors: Sensors


class _Moment(NamedTuple):
    reading: Reading
    family: Family | None
    family_cpu_s: float


def _percent(part: float, whole: float) -> float | None:
    return round(min(100.0, max(0.0, 100 * part / whole)), 1) if whole > 0 else None


def last_frame(error: str | None = None) -> UsageFrame:
    frame: UsageFrame = {"time": time.time(), "run": None, "system": [], "events": [], "data": []}
    return {**frame, "error": error} if error else frame


class UsageMeter:
    """One consumer's frames. Each load covers the time since that consumer's previous frame."""

    def __init__(self, board: Board, observed: Callable[[], Observed | None]) -> None:
        self._board = board
        self._observed = observed
        self._gauge = MemoryGauge()
        self._history: deque[_Moment] = deque([self._now(observed())])
        board.sensors.latest()

    def _now(self, observed: Observed | None) -> _Moment:
        family = observed.family if observed else None
        if family:
            family.refresh()
        return _Moment(self._board.readings.take(), family, family.cpu_s if family else 0)

    def next_frame(self) -> UsageFrame:
        observed = self._observed()
        now = self._now(observed)
        history = self._history
        while len(history) > 1 and now.reading.time_s - history[1].reading.time_s >= MIN_WINDOW_S:
            history.popleft()
        then = history[0]
        history.append(now)
        loads, board_load = self._cpu_loads(then.reading, now.reading)
        memory = _percent(now.reading.memory_used_bytes, now.reading.memory_total_bytes)
        target_load, target_memory = _target_shares(then, now)
        frame: UsageFrame = {
            "time": time.time(),
            "run": observed.progress() if observed else None,
            "system": [
                series("CPU", "%", loads),
                series("Memory", "%", {"Usage": memory}),
                *self._board.sensors.latest(),
            ],
            "events": _event_rates(observed.counts) if observed else [],
            "data": [
                {"name": "CPU", "unit": "%", "system": board_load, "process": target_load},
                {"name": "Memory", "unit": "%", "system": memory, "process": target_memory},
            ],
            "memory": self._memory_bytes(now),
        }
        if stalls := self._board.sensors.stalls():
            frame["pressure"] = stalls
        return frame

    def _memory_bytes(self, now: _Moment) -> dict[str, int | None]:
        sizes: dict[str, int | None] = {
            "total_bytes": now.reading.memory_total_bytes,
            "used_bytes": now.reading.memory_used_bytes,
        }
        if now.family and (held := self._gauge.total(now.family.members.values())):
            sizes |= {
                "resident_bytes": held.resident_bytes,
                "anonymous_bytes": held.anonymous_bytes,
            }
        return sizes

    def _cpu_loads(
        self, then: Reading, now: Reading
    ) -> tuple[dict[str, float | None], float | None]:
        loads: dict[str, float | None] = {}
        all_busy = all_total = 0
        for cpu in sorted({*self._board.sensors.cpu_numbers, *now.cpu_ticks}):
            busy = total = 0
            if cpu in then.cpu_ticks and cpu in now.cpu_ticks:
                busy = now.cpu_ticks[cpu][0] - then.cpu_ticks[cpu][0]
                total = now.cpu_ticks[cpu][1] - then.cpu_ticks[cpu][1]
            loads[f"CPU{cpu}"] = _percent(busy, total)
            all_busy += busy
            all_total += total
        return loads, _percent(all_busy, all_total)


def _target_shares(then: _Moment, now: _Moment) -> tuple[float | None, float | None]:
    if now.family is None:
        return None, None
    memory = _percent(now.family.resident_bytes, now.reading.memory_total_bytes)
    if now.family is not then.family:
        return None, memory
    capacity_s = (now.reading.time_s - then.reading.time_s) * len(now.reading.cpu_ticks)
    return _percent(now.family_cpu_s - then.family_cpu_s, capacity_s), memory


def _event_rates(counts: Sequence[Count]) -> list[dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for count in counts:
        unit = "ns/s" if count.unit == "ns" else "1/s"
        unknown = series(count.event.name, unit, {"system": None, "process": None})
        entry = entries.setdefault(count.event.name, unknown)
        if count.rate_per_s is not None:
            entry["series"][entry["product"].index(count.scope.value)] = round(count.rate_per_s, 1)
    return list(entries.values())
