"""Processes and threads as they are born, renamed, given code and ended."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import pick
from perfboard_converters.model import Frame, FrameKind
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.call_chains import AddressSpace, ChainDecoder
from perfboard_converters.readers.perf_data.header import text_at
from perfboard_converters.readers.perf_data.mappings import Dsos, MappedCode, parse_mmap
from perfboard_converters.symbols.dso import KERNEL_PATH, DsoKind
from perfboard_converters.thread_names import Renaming, set_earlier_names

_Value = TypeVar("_Value")

EXEC_OR_LISTED = 1 << 13  # in `misc`: a COMM comes from exec; a FORK was copied from /proc
_UNREGISTER = 1
_EXITED_KEPT = 256  # a process is sampled for a moment after its EXIT record


@dataclass(slots=True)
class _Process:
    space: AddressSpace
    living_tids: set[int] = field(default_factory=set)


def _look_up(
    known: dict[int, _Value], tasks: Sequence[int], find: Callable[[int, int], _Value]
) -> Sequence[_Value]:
    """Each task's value. `find` is given the pid and the tid of one that is not yet known."""
    try:
        return pick(known, tasks)
    except KeyError:
        for task in dict.fromkeys(tasks):
            if task not in known:
                known[task] = find(((task + 0x80000000) & 0xFFFFFFFF) - 0x80000000, task >> 32)
        return pick(known, tasks)


class Tasks:
    """A task is the one word in which a record holds a pid and a tid."""

    def __init__(self, profile: ProfileBuilder, dsos: Dsos, chains: ChainDecoder) -> None:
        self._profile = profile
        self._dsos = dsos
        self._chains = chains
        self._processes = {0: _Process(AddressSpace(is_idle=True))}
        self._exited: deque[tuple[int, _Process]] = deque()
        self.keeps_exited = False  # for samples that come after every process has ended
        self._names = {0: "swapper"}  # by tid
        self._renamings: dict[int, list[Renaming]] = {}  # by tid
        self._pids: dict[int, int] = {}  # by tid
        self._parents: dict[int, int] = {}
        self._started_ns: dict[int, int] = {}
        self._ended_ns: dict[int, int] = {}
        self._thread_indexes: dict[int, int] = {}  # by task
        self._spaces: dict[int, AddressSpace] = {}  # by task

    def thread_indexes(self, tasks: Sequence[int]) -> Sequence[int]:
        return _look_up(self._thread_indexes, tasks, self._profile.add_thread)

    def thread_of(self, tid: int) -> int:
        """For one that is known only by a payload, which does not say what its process is."""
        return self._profile.add_thread(self._pids.get(tid, tid), tid)

    def name_if_unnamed(self, tid: int, name: str) -> None:
        self._names[tid] = self._names.get(tid) or name

    def spaces(self, tasks: Sequence[int]) -> Sequence[AddressSpace]:
        return _look_up(self._spaces, tasks, lambda pid, _: self.process(pid).space)

    def process(self, pid: int) -> _Process:
        process = self._processes.get(pid)
        if process is None:
            process = self._processes[pid] = _Process(AddressSpace())
        return process

    def apply(self, time_ns: int, kind: int, record: bytes) -> None:
        if kind in (records.MMAP, records.MMAP2):
            if code := parse_mmap(kind, record):
                self.map(code)
        elif kind == records.COMM:
            misc, pid, tid = struct.unpack_from("<4xH2xii", record)
            self.name(pid, tid, text_at(record, 16, 32), time_ns)
            if misc & EXEC_OR_LISTED:
                self._exec(pid)
        elif kind == records.FORK:
            self._fork(time_ns, *struct.unpack_from("<4xH2xiiii", record))
        elif kind == records.EXIT:
            self._exit(time_ns, *struct.unpack_from("<8xi4xi", record))
        else:
            self._kernel_symbol(record)

    def map(self, code: MappedCode) -> None:
        pid, start, size, _ = code.mapping
        dso, bias = self._dsos.add(code)
        region = self._chains.index_of(dso), bias
        if code.in_kernel:
            if dso is not self._dsos.kernel:
                self._chains.add_kernel_code(start, start + size, region)
            return
        space = self.process(pid).space
        # Both exec and /proc/PID/maps give the program before its libraries.
        dso.is_program |= dso.kind is DsoKind.FILE and not space.regions.bounds
        _, end, present = space.regions.find(start)
        # A JIT maps its pages again whenever it has written to them.
        if present != region or start + size > end:
            space.regions.insert(start, start + size, region)
            space.forget_code()

    def name(self, pid: int, tid: int, name: str, time_ns: int = 0) -> None:
        if time_ns and tid > 0 and (old := self._names.get(tid)) and old != name:
            self._renamings.setdefault(tid, []).append((time_ns, old))
        self._names[tid], self._pids[tid] = name, pid
        self.process(pid).living_tids.add(tid)

    def set_parent(self, pid: int, parent_pid: int) -> None:
        if parent_pid > 0:
            self._parents[pid] = parent_pid

    def descends_from(self, pid: int, ancestors: Container[int]) -> bool:
        """A process counts as its own ancestor."""
        seen = set()  # a pid that is used again can make a loop
        while pid not in ancestors:
            seen.add(pid)
            if (pid := self._parents.get(pid, pid)) in seen:
                return False
        return True

    def _exec(self, pid: int) -> None:
        process = self.process(pid)
        process.living_tids = {pid}
        process.space.exec()

    def _fork(
        self, time_ns: int, misc: int, pid: int, parent_pid: int, tid: int, parent_tid: int
    ) -> None:
        listed = misc & EXEC_OR_LISTED or not time_ns
        if pid != parent_pid:
            self.set_parent(pid, parent_pid)
            if not listed:
                regions = self.process(parent_pid).space.regions.copy()
                self._processes[pid] = _Process(AddressSpace(regions))
                self._spaces.clear()
        if not listed:
            self._started_ns.setdefault(tid, time_ns)
            self._ended_ns.pop(tid, None)
            self.name(pid, tid, self._names.get(parent_tid, ""), time_ns)

    def _exit(self, time_ns: int, pid: int, tid: int) -> None:
        self._ended_ns[tid] = time_ns
        process = self.process(pid)
        process.living_tids.discard(tid)
        if process.living_tids or not pid:
            return
        process.space.forget_code()
        self._exited.append((pid, process))
        if len(self._exited) > _EXITED_KEPT and not self.keeps_exited:
            pid, process = self._exited.popleft()
            if self._processes.get(pid) is process and pid in self._ended_ns:
                del self._processes[pid]
                self._spaces.clear()

    def _kernel_symbol(self, record: bytes) -> None:
        """Code that the kernel made while it ran, such as a BPF program."""
        start, size, flags = struct.unpack_from("<8xQI2xH", record)
        if not flags & _UNREGISTER:
            frame = Frame(text_at(record, 24), KERNEL_PATH, kind=FrameKind.KERNEL)
            self._chains.add_kernel_code(start, start + size, (self._chains.index_of(frame), 0))

    def forget_threads(self) -> None:
        """Drop what only `describe_threads` needs, which grows with every thread that starts."""
        for each in (self._names, self._renamings, self._pids, self._parents, self._started_ns):
            each.clear()
        for tid in self._ended_ns.keys() - self._processes.keys():
            del self._ended_ns[tid]

    def describe_threads(self, woken_tids: Iterable[int]) -> None:
        """Name the threads that were seen, and add those they woke or descend from."""
        profile = self._profile
        for tid in sorted(set(woken_tids) & self._pids.keys()):
            profile.add_thread(self._pids[tid], tid)
        for thread in profile.threads:  # it grows as ancestors are added
            thread.name = self._names.get(thread.tid, "")
            thread.process_name = self._names.get(thread.pid, "")
            thread.start_ns = self._started_ns.get(thread.tid)
            thread.end_ns = self._ended_ns.get(thread.tid) or None
            thread.parent_pid = parent = self._parents.get(thread.pid)
            if parent is not None and parent in self._parents:
                profile.add_thread(parent, parent)
        renamings = self._renamings
        set_earlier_names(profile.threads, profile.samples.values(), renamings, renamings)
