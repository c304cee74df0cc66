"""Tracepoints that are read as a log of what the kernel did, and not as samples of code."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from perfboard_converters.model import UNKNOWN, Samples
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.samples import SampleDecoder
from perfboard_core.events import SCHEDULER_SWITCHES, SOFT_INTERRUPTS, WAKEUPS, as_log


def is_only_log(event: EventAttr, header: Header) -> bool:
    """Whether perfboard asked for it as a log. Any other tracepoint is also kept as samples."""
    return as_log(event.name) in header.command


def release_payloads(logs: dict[str, Samples], header: Header) -> None:
    """Those of a recording with `--latency` are half its memory, and the tables now hold them."""
    if as_log(SOFT_INTERRUPTS[0]) in header.command:
        for name in logs.keys() & {SCHEDULER_SWITCHES, WAKEUPS}:
            log = logs[name]
            log.payload = {}
            if log.weight.count(1) == len(log):
                log.weight = array("b", [1]) * len(log)


class LogDecoder(SampleDecoder):
    """The thread and the code that such an event interrupted are not looked up."""

    def _threads(self) -> Sequence[int]:
        return [UNKNOWN] * len(self._batch)

    def _locations(self, first: int, last: int) -> list[int]:
        return [UNKNOWN] * (last - first)


def complete_log(logs: dict[str, Samples], name: str, *integers: str) -> Samples | None:
    """The event, if every occurrence was recorded, with its CPU and these fields."""
    log = logs.get(name)
    if not (log and log.is_complete and log.cpu[0] != UNKNOWN):
        return None
    fields = (log.payload.get(each) for each in integers)
    return log if all(each is not None and each.values is None for each in fields) else None
