"""Finding, in the scheduler's events, a thread that was ready to run and had to wait.

A wait begins when a thread is woken or preempted, and ends when it gets a CPU.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from perfboard_core.events import BLOCKED_STATES
from perfboard_core.spec import WakeupRule

# An event is a tuple: its time, its kind, and then what is listed here. Names are as the kernel
# stores them, and ids are those of the first PID namespace unless they are called local.
WAKING = 0  # name, id
SWITCH = 1  # of the one that leaves: local pid, local tid, name, id, state; the next's name, id
RENAMING = 2  # new name, and the id if this kernel gives it
Event = tuple[Any, ...]

# A thread can be woken on its way off the CPU. One that was woken long before had never left it.
_EARLY_WAKING_NS = 100_000
_MAX_THREADS = 4096


class Wait(NamedTuple):
    kernel_tid: int
    name: bytes
    start_ns: int
    end_ns: int
    is_preemption: bool
    has_ended: bool = True


def plain_name(stored: bytes) -> bytes:
    """Older kernels leave the rest of an earlier name behind the end."""
    return stored.partition(b"\0")[0]


class WaitFinder:
    def __init__(self, rules: Sequence[WakeupRule]) -> None:
        self._tids = {rule.tid for rule in rules if rule.tid}
        names = {rule.stored_name for rule in rules if not rule.tid}
        self._is_named = lru_cache(_MAX_THREADS)(lambda stored: plain_name(stored) in names)
        self._least_ns = min(rule.limit_us for rule in rules) * 1000
        self._waiting: dict[int, tuple[int, bytes, bool]] = {}  # since when, name, if preempted
        self._running: dict[int, int] = {}  # when it was last woken as it ran, or 0
        self._have_left: set[int] = set()
        self.last_seen: dict[int, tuple[int, int, bytes]] = {}  # local pid, local tid and name

    def forget(self) -> None:
        """After events were lost, no wait that was under way can be believed."""
        self._waiting.clear()
        self._running.clear()
        self._have_left.clear()

    def take(self, events: Iterable[Event]) -> list[Wait]:
        """Given events in time order, the waits that ended after more than the lowest limit."""
        waiting, running, last_seen = self._waiting, self._running, self.last_seen
        tids, is_named, least_ns = self._tids, self._is_named, self._least_ns
        have_left = self._have_left
        if len(have_left) > _MAX_THREADS or len(last_seen) > _MAX_THREADS:  # most will have exited
            have_left.intersection_update(waiting)
            for tid in last_seen.keys() - waiting.keys() - running.keys():
                del last_seen[tid]
        found = []
        for event in events:
            if event[1] == SWITCH:
                time_ns, _, pid, tid, name, left, state, next_name, came = event
                if is_named(name) or left in tids:
                    woken_ns = running.pop(left, 0)
                    have_left.add(left)
                    if tid > 0:  # one that has exited has no ids
                        last_seen[left] = pid, tid, name
                    if not state & BLOCKED_STATES:
                        waiting[left] = time_ns, name, True
                    elif woken_ns and time_ns - woken_ns < _EARLY_WAKING_NS:
                        waiting[left] = time_ns, name, False
                    else:
                        waiting.pop(left, None)
                if is_named(next_name) or came in tids:
                    running[came] = 0
                    since = waiting.pop(came, None)
                    if since and time_ns - since[0] > least_ns:
                        found.append(Wait(came, plain_name(next_name), since[0], time_ns, since[2]))
            elif event[1] == WAKING:
                time_ns, _, name, woken = event
                if woken in running:
                    running[woken] = time_ns
                elif is_named(name) or woken in tids:
                    since = waiting.get(woken)
                    if not (since and since[2]):  # it may be preempted as it prepares to sleep
                        waiting[woken] = time_ns, name, False
            else:
                self._rename(*event[2:])
        return found

    def _rename(self, name: bytes, tid: int | None = None) -> None:
        """Under another name, the end of its wait would not be seen."""
        if self._is_named(name) or tid in self._tids:
            return
        if tid is None:
            self.forget()
        else:
            self._waiting.pop(tid, None)
            self._running.pop(tid, None)
            self._have_left.discard(tid)

    def unended(self, now_ns: int) -> list[Wait]:
        """Only of threads that were seen to leave a CPU: another may be woken as it runs."""
        return [
            Wait(tid, plain_name(name), start_ns, now_ns, is_preemption, has_ended=False)
            for tid, (start_ns, name, is_preemption) in self._waiting.items()
            if now_ns - start_ns > self._least_ns and tid in self._have_left
        ]
