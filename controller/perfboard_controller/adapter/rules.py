"""Parsing the rules on which the flight recorder fires."""

import re

from perfboard_controller.errors import Code, Failure, quoted
from perfboard_core.spec import LevelRule, Rule, Series, SpanRule, WakeupRule

_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
_DURATION = rf"{_NUMBER}\s*(us|ms|s|min)"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60}
_LEVEL = re.compile(
    rf"(cpu|memory|temp)\s*>\s*{_NUMBER}\s*(?:%|°?C)?(?:\s+for\s+{_DURATION})?", re.ASCII
)
_SPAN = re.compile(rf"span:([^\0]{{1,200}})>\s*{_DURATION}", re.ASCII)
_WAKEUP = re.compile(rf"wakeup:([^\0]{{1,200}})>\s*{_DURATION}", re.ASCII)
_MAX_TID = 2**22
_SERIES: dict[str, Series] = {"cpu": "CPU", "memory": "Memory", "temp": "Temperature"}


def parse_rule(text: str) -> Rule:
    text = text.strip()
    if span := _SPAN.fullmatch(text):
        name = span[1].strip()
        if name:
            return SpanRule(text, name, float(span[2]) * _SECONDS[span[3]] * 1e6)
    elif wakeup := _WAKEUP.fullmatch(text):
        rule = WakeupRule(text, wakeup[1].strip(), float(wakeup[2]) * _SECONDS[wakeup[3]] * 1e6)
        if rule.tid is not None and not 0 < rule.tid <= _MAX_TID:
            raise Failure(
                Code.INVALID, f"the rule {quoted(text)} can never fire: give a tid or a name"
            )
        if rule.thread:
            return rule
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
        "`for 2s`, span:NAME>40ms or wakeup:THREAD>1ms (in a shell, put it in quotes)",
    )
