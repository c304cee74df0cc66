"""Telling whether some of the daemon's helpers are at work, or only exist."""

import time

from perfboard_controller.processes import procfs
from perfboard_controller.processes.child import Child

_BUSY_SHARE = 0.2  # of one CPU


class BusyMeter:
    def __init__(self) -> None:
        self._children: list[Child] = []
        self._last_look = time.monotonic(), 0.0  # when, and the CPU time until then

    def add(self, child: Child) -> None:
        self._children.append(child)

    def has_been_busy(self) -> bool:
        """Since the last call."""
        stats = procfs.read_all(each.pid for each in self._children if not each.exited.done())
        cpu_s = sum(each.cpu_s for each in self._children)
        cpu_s += sum(each.own_ticks for each in stats) / procfs.TICKS_PER_S
        (then_s, earlier_cpu_s), now_s = self._last_look, time.monotonic()
        self._last_look = now_s, cpu_s
        return cpu_s - earlier_cpu_s > _BUSY_SHARE * (now_s - then_s)
