"""Noticing, as usage frames arrive, a level that has stayed too high."""

from perfboard_controller.usage.frames import UsageFrame
from perfboard_core.spec import LevelRule


class LevelWatcher:
    def __init__(self, rule: LevelRule) -> None:
        self.rule = rule
        self._above_since_s: float | None = None

    def reset(self) -> None:
        self._above_since_s = None

    def check(
        self, frame: UsageFrame, start_s: float, end_s: float, excused: int = 0
    ) -> str | None:
        """Take the frame that covers this time. Returns what was seen, if the rule is met.

        So many of the highest values are `excused`: they neither meet the rule nor break a hold.
        """
        rule = self.rule
        levels = [
            (value, label, entry["unit"])
            for entry in frame["system"]
            if entry["name"] == rule.series
            for label, value in zip(entry["product"], entry["series"], strict=True)
            if value is not None
        ]
        above = sorted((each for each in levels if each[0] > rule.limit), reverse=True)
        if not above:
            self.reset()
        if len(above) <= excused:
            return None
        if self._above_since_s is None:
            # A load is an average over the frame; the others are readings at its end.
            self._above_since_s = start_s if rule.series == "CPU" else end_s
        if end_s - self._above_since_s < rule.hold_s:
            return None
        value, label, unit = above[0]
        return f"{rule.series} ({label}) was at {value:g} {unit}"
