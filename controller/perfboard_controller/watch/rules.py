"""The rules on which the flight recorder fires."""

import re
from dataclasses import dataclass

from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.usage.frames import Frame

MAX_RULES = 32

_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
_DURATION = rf"{_NUMBER}\s*(us|ms|s|min)"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60}
_LEVEL = re.compile(
    rf"(cpu|memory|temp)\s*>\s*{_NUMBER}\s*(?:%|°?C)?(?:\s+for\s+{_DURATION})?", re.ASCII
)
_SPAN = re.compile(rf"span:([^\0]{{1,200}})>\s*{_DURATION}", re.ASCII)
_SERIES = {"cpu": "CPU", "memory": "Memory", "temp": "Temperature"}


@dataclass(frozen=True)
class SpanRule:
    text: str
    name: str
    limit_us: float


@dataclass
class LevelRule:
    text: str
    series: str
    limit: float
    hold_s: float
    _above_since_s: float | None = None

    def reset(self) -> None:
        self._above_since_s = None

    def check(self, frame: Frame, start_s: float, end_s: float) -> str | None:
        """Take the frame that covers this time. Returns what was seen, if the rule is met."""
        levels = [
            (value, label, entry["unit"])
            for entry in frame["system"]
            if entry["name"] == self.series
            for label, value in zip(entry["product"], entry["series"], strict=True)
            if value is not None
        ]
        if not levels or max(levels)[0] <= self.limit:
            self.reset()
            return None
        if self._above_since_s is None:
            # A load is an average over the frame; the others are readings at its end.
            self._above_since_s = start_s if self.series == "CPU" else end_s
        if end_s - self._above_since_s < self.hold_s:
            return None
        value, label, unit = max(levels)
        return f"{self.series} ({label}) was at {value:g} {unit}"


Rule = SpanRule | LevelRule


def parse_rule(text: str) -> Rule:
    text = text.strip()
    if span := _SPAN.fullmatch(text):
        name = span[1].strip()
        if name:
            return SpanRule(text, name, float(span[2]) * _SECONDS[span[3]] * 1e6)
    elif level := _LEVEL.fullmatch(text):
        quantity, limit = level[1], float(level[2])
        if quantity != "temp" and limit >= 100:
            raise Failure(
                Code.INVALID, f"the rule {quoted(text)} can never fire: give a percentage below 100"
            )
        hold_s = float(level[3]) * _SECONDS[level[4]] if level[3] else 0
        return LevelRule(text, _SERIES[quantity], limit, hold_s)
    raise Failure(
        Code.INVALID,
        f"{quoted(text)} is not a rule: write cpu>90, memory>80 or temp>85, each with an optional "
        "`for 2s`, or span:NAME>40ms (in a shell, put it in quotes)",
    )
