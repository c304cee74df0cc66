"""What was done in a stretch of time: whether it was idle or busy, and with what."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from perfboard_analyzer.functions import Fold, FunctionTime
from perfboard_analyzer.names import brief_name, frame_json
from perfboard_analyzer.report.numbers import decimal, duration, share, weight_json
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.model import FrameKind

_IDLE_BELOW = 0.1  # of one thread's time
_BUSY_FROM = 0.7

INACTIVE_NAMES = {
    FrameKind.IDLE: "(idle)",
    FrameKind.PROGRAM: "(program)",
    FrameKind.GC: "(garbage collector)",
    FrameKind.OFF_CPU: "(off-cpu)",
}


@dataclass
class Work:
    unit: str
    duration_ns: int  # 0 where the load cannot be told
    active: Fold
    inactive: dict[FrameKind, int]
    functions: list[FunctionTime]

    @classmethod
    def of(cls, scope: Scope, folded: Fold, duration_ns: int) -> Work:
        active = scope.tree.active(folded)
        return cls(
            scope.unit,
            duration_ns if scope.can_tell_load(duration_ns) else 0,
            active,
            scope.tree.inactive(folded),
            scope.tree.functions(active),
        )

    @classmethod
    def during(cls, scope: Scope, time: TimeRange) -> Work:
        return cls.of(scope, scope.during(time), time.duration_ns)

    @property
    def busy_weight(self) -> int:
        """Collecting garbage and running the engine's own code are not idleness."""
        return self.active.total + self.inactive[FrameKind.GC] + self.inactive[FrameKind.PROGRAM]

    @property
    def load(self) -> float | None:
        """How many threads were running on average."""
        return self.busy_weight / self.duration_ns if self.duration_ns else None

    @property
    def state(self) -> str | None:
        if self.load is None:
            return None
        if self.load < _IDLE_BELOW:
            return "idle"
        return "busy" if self.load >= _BUSY_FROM else "partly busy"

    def describe_load(self) -> str:
        """`busy: running for 950 ms of 1.00 s (95.0 %)`, or nothing where that is unknown."""
        if self.load is None:
            return ""
        if not self.busy_weight:
            return f"idle: no work was recorded in its {duration(self.duration_ns).text}"
        extent = (
            f"{decimal(self.load).text} threads at once"
            if self.load > 1.05
            else share(min(self.load, 1)).text
        )
        return (
            f"{self.state}: {duration(self.busy_weight).text} of work in "
            f"{duration(self.duration_ns).text} ({extent})"
        )

    def describe_functions(self, limit: int = 3) -> str:
        """`parse 60.0 %, (garbage collector) 30.0 %`: by self weight, as shares of busy time."""
        parts = [(time.self_weight, brief_name(time.frame)) for time in self.functions[:limit]]
        parts += [
            (self.inactive[kind], INACTIVE_NAMES[kind])
            for kind in (FrameKind.GC, FrameKind.PROGRAM)
        ]
        parts.sort(key=lambda part: -part[0])
        busy = self.busy_weight
        return ", ".join(
            f"{name} {share(weight, busy).text}" for weight, name in parts[:limit] if weight
        )

    def activity_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"state": self.state, "load": self.load}
        result |= weight_json("active", self.active.total, self.unit)
        for kind, weight in self.inactive.items():
            result |= weight_json(kind.value.replace("-", "_"), weight, self.unit)
        return result

    def to_json(self, limit: int | None) -> dict[str, Any]:
        functions = [function_json(time, self.unit) for time in self.functions[:limit]]
        return {"activity": self.activity_json(), "functions": functions}


def function_json(time: FunctionTime, unit: str) -> dict[str, Any]:
    return (
        frame_json(time.frame)
        | weight_json("self", time.self_weight, unit)
        | weight_json("total", time.total_weight, unit)
        | {"self_samples": time.self_samples}
    )
