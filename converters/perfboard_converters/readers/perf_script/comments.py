"""What the `#` lines of `perf script --header` say of the board and of each event."""

import re
from typing import Any

from perfboard_converters.model import CallGraphMethod
from perfboard_core.events import EventName

_FACT = re.compile(r"# (hostname|arch|os release|perf version) : (.*)")
_FACT_KEYS = {"os release": "kernel", "perf version": "perf_version"}
_FREQUENCY = re.compile(r"# cmdline : .*? (?:-F ?|--freq[= ])([1-9]\d{0,6})\b")
_EVENT = re.compile(r"# event : name = (\S+), (.*)")
_PERIOD = re.compile(r"sample_freq \} = (\d+)")
_NO_KERNEL = re.compile(r"\b(exclude_kernel|excl_kern) = 1\b")


class Comments:
    def __init__(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata
        self._attributes: dict[str, str] = {}  # by event, as perf prints them
        self.period_ns: int | None = None  # from the command line's frequency

    def add(self, line: str) -> None:
        if fact := _FACT.match(line):
            self._metadata[_FACT_KEYS.get(fact[1], fact[1])] = fact[2].strip()
        elif frequency := _FREQUENCY.match(line):
            self.period_ns = 10**9 // int(frequency[1])
        elif event := _EVENT.match(line):
            self._attributes[event[1]] = event[2]

    def call_graph(self, event: str) -> CallGraphMethod | None:
        attributes = self._attributes.get(event, "")
        if "STACK_USER" in attributes:
            return "dwarf"
        if "CALL_STACK" in attributes:
            return "lbr"
        return "fp" if "CALLCHAIN" in attributes else None

    def is_user_only(self, event: str) -> bool:
        modifiers = EventName.parse(event).modifiers
        is_named_so = "u" in modifiers and "k" not in modifiers
        return is_named_so or bool(_NO_KERNEL.search(self._attributes.get(event, "")))

    def is_complete(self, event: str, seems_so: bool) -> bool:
        """Whether every occurrence was recorded. The comments overrule what the samples suggest."""
        attributes = self._attributes.get(event, "")
        if period := _PERIOD.search(attributes):
            return period[1] == "1" and ", freq = 1" not in attributes
        return seems_so and self.period_ns is None
