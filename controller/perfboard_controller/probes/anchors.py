"""Keeping the breakpoints in the target's later processes.

The kernel keeps a breakpoint in a process while some event names one of its threads. To switch
faster, it lets two threads swap events that were inherited. If one of them then exits, the event
that named the other goes with it, and the other's process silently loses its breakpoints.

Since Linux 6.12 swapping can be turned off. Before that, each new process is given events of its
own as soon as it is seen, which also puts back any breakpoint that it had lost by then.
"""

import contextlib
import os
from collections.abc import Iterable

from perfboard_controller.perf import live_events
from perfboard_controller.processes import procfs
from perfboard_controller.processes.family import Family


class Anchors:
    def __init__(self, pids: list[int], tids: Iterable[int]) -> None:
        self.may_have_missed = False
        self._first_pids = set(pids)
        self._family: Family | None = None
        self._by_pid: dict[int, dict[int, int]] = {}  # descriptors, by the id of each event
        try:
            for tid in tids:
                with contextlib.suppress(ProcessLookupError):
                    live_events.forbid_swaps(tid)  # it stays open for as long as this process
        except OSError:
            self._family = Family(procfs.read_all(pids))

    def update(self, event_ids: set[int], calling_pids: set[int]) -> None:
        """The events that are in use, and the processes that have hit one since the last call."""
        if self._family is None:
            return
        later_callers = calling_pids - self._first_pids
        self.may_have_missed |= bool(later_callers)
        # One that lost its parent at once is known only by its calls.
        self._family.members.update((each.pid, each) for each in procfs.read_all(later_callers))
        pids = set(self._family.living_pids()) - self._first_pids
        for pid in pids | self._by_pid.keys():
            self._anchor(pid, event_ids if pid in pids else set())

    def _anchor(self, pid: int, event_ids: set[int]) -> None:
        held = self._by_pid.pop(pid, {})
        for event_id in held.keys() - event_ids:
            os.close(held.pop(event_id))
        with contextlib.suppress(OSError):  # it has exited
            for event_id in event_ids - held.keys():
                held[event_id] = live_events.open_idle(event_id, pid)
        if held:
            self._by_pid[pid] = held

    def close(self) -> None:
        for pid in list(self._by_pid):
            self._anchor(pid, set())
