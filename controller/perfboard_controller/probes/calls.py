"""Pairing the hits of a function's probes into calls. It has no clock, and opens nothing.

A call is known by where its frame is: its thread and stack pointer, or in Go, whose stacks move,
its goroutine and depth. So recursion, signal handlers and coroutines need no order among them. A
call that an exception or longjmp left is found out when another takes its place.
"""

import enum
import json
from typing import NamedTuple

_MAX_OPEN = 50_000
_ADDRESS_BITS = (1 << 48) - 1  # above them, arm64 may sign a return address


class Role(enum.Enum):
    ENTRY = enum.auto()
    EXIT = enum.auto()
    RESTART = enum.auto()
    ARRIVAL = enum.auto()  # in the caller, after a call that is always of this function
    # On and after a call that may also be of others. Their returns must not end a call of this one.
    SHARED_CALL = enum.auto()
    SHARED_ARRIVAL = enum.auto()


class Hit(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    frame: tuple[int, int]
    return_address: int


class Calls:
    def __init__(self, name: str, *, is_go: bool) -> None:
        self.begun_count = 0
        self.abandoned_count = 0  # known never to have been seen to end
        self.unbegun_count = 0  # seen only to end
        self._name = json.dumps(name)
        self._is_go = is_go
        self._open: dict[tuple[int, int], Hit] = {}
        self._restarting: set[tuple[int, int]] = set()
        self._in_shared_call: set[tuple[int, int]] = set()

    @property
    def open_count(self) -> int:
        return len(self._open)

    @property
    def open_pids(self) -> set[int]:
        return {begin.pid for begin in self._open.values()}

    def add(self, role: Role, hit: Hit) -> str:
        """The marker lines of the call that it ends, if any. Give a thread's hits in order."""
        frame = hit.frame
        if role is Role.ENTRY:
            self._begin(hit)
        elif role is Role.RESTART:
            if frame in self._open:
                self._restarting.add(frame)
        elif role is Role.SHARED_CALL:
            self._abandon([frame] if frame in self._open else [])
            if len(self._in_shared_call) == _MAX_OPEN:
                self._in_shared_call.clear()
            self._in_shared_call.add(frame)
        elif role is Role.SHARED_ARRIVAL:
            if frame in self._in_shared_call:
                self._in_shared_call.remove(frame)
                return self.add(Role.ARRIVAL, hit)
        elif (begin := self._open.get(frame)) is None:
            self.unbegun_count += role is Role.EXIT
        # A handler may jump to the instruction after the call, but its own calls have by then
        # replaced the return address.
        elif role is Role.EXIT or not (begin.return_address ^ hit.return_address) & _ADDRESS_BITS:
            del self._open[frame]
            self._restarting.discard(frame)
            return self._lines(begin, hit)
        return ""

    def _begin(self, hit: Hit) -> None:
        if hit.frame in self._restarting:
            self._restarting.remove(hit.frame)
            return
        self.begun_count += 1
        if self._open.pop(hit.frame, None):
            self.abandoned_count += 1
        elif len(self._open) == _MAX_OPEN:
            self._abandon(list(self._open)[: _MAX_OPEN // 10])
        self._open[hit.frame] = hit

    def abandon_exited(self, pids: set[int], living_tids: set[int]) -> None:
        """Of these processes' threads, the others had exited before the latest hits were read."""
        self._abandon(
            [
                frame
                for frame, begin in self._open.items()
                if begin.pid in pids
                and (begin.pid if self._is_go else begin.tid) not in living_tids
            ]
        )

    def _abandon(self, frames: list[tuple[int, int]]) -> None:
        for frame in frames:
            del self._open[frame]
        self._restarting.difference_update(frames)
        self.abandoned_count += len(frames)

    def forget_open(self) -> None:
        """After hits were lost, an end might be that of a later call."""
        self._open.clear()
        self._restarting.clear()
        self._in_shared_call.clear()

    def _lines(self, begin: Hit, end: Hit) -> str:
        def line(phase: str, hit: Hit, rest: str) -> str:
            return (
                f'{{"ph":"{phase}","name":{self._name},"pid":{hit.pid},"tid":{hit.tid},'
                f'"ts":{hit.time_ns / 1000:.3f},{rest}}}\n'
            )

        if not self._is_go:
            return line("X", begin, f'"dur":{(end.time_ns - begin.time_ns) / 1000:.3f}')
        # Its thread may have run other goroutines meanwhile, and another thread may end it.
        identity = f'"id":"{begin.tid}.{begin.time_ns}"'
        return line("b", begin, identity) + line("e", end, identity)
