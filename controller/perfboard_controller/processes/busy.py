"""Telling whether some of the daemon's helpers are at work, or only exist."""

import time

from perfboard_controller.processes import procfs
from perfboard_controller.processes.child import Child

_BUSY_SHARE = 0.2  # of one CPU


class BusyMeter:
    def __init__(self, *, with_descendants: bool = False) -> None:
        """Finding descendants takes a reading of every process."""
        self._with_descendants = with_descendants
        self._children: list[Child] = []
        self._last_look = time.monotonic(), 0.0  # when, and the CPU time until then

    def add(self, child: Child) -> None:
        self._children.append(child)

    def has_been_busy(self) -> bool:
        """Since the last call."""
        leaders = {each.pid for each in self._children if not each.exited.done()}
        stats = procfs.read_all(
            procfs.list_pids() if leaders and self._with_descendants else leaders
        )
        ticks = sum(each.own_ticks + each.reaped_ticks for each in stats if each.session in leaders)
        cpu_s = sum(each.cpu_s for each in self._children) + ticks / procfs.TICKS_PER_S
        (then_s, earlier_cpu_s), now_s = self._last_look, time.monotonic()
        self._last_look = now_s, cpu_s
        return cpu_s - earlier_cpu_s > _BUSY_SHARE * (now_s - then_s)
