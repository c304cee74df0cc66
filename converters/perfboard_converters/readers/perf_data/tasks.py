"""Processes and threads as they are born, renamed, given code and ended."""

from __future__ import annotations

import struct
from collections import deque
from dataclasses import dataclass, field

from perfboard_converters.model import Frame, FrameKind, Profile
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.header import text_at
from perfboard_converters.readers.perf_data.mappings import Binaries, MappedCode, parse_mmap
from perfboard_converters.readers.perf_data.stacks import AddressSpace, IdleSpace, StackBuilder

EXEC_OR_LISTED = 1 << 13  # in `misc`: a COMM comes from exec; a FORK was copied from /proc
_UNREGISTER = 1
_EXITED_KEPT = 256  # a process is sampled for a moment after its EXIT record


@dataclass(slots=True)
class _Process:
    space: AddressSpace
    living_tids: set[int] = field(default_factory=set)


def split_task(task: int) -> tuple[int, int]:
    """A pid and a tid, from the one signed word that holds them in a record."""
    return ((task + 0x80000000) & 0xFFFFFFFF) - 0x80000000, task >> 32


class _ThreadIndexes(dict[int, int]):
    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def __missing__(self, task: int) -> int:
        index = self[task] = self._profile.add_thread(*split_task(task))
        return index


class _Spaces(dict[int, AddressSpace]):
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks

    def __missing__(self, task: int) -> AddressSpace:
        space = self[task] = self._tasks.process(split_task(task)[0]).space
        return space


class Tasks:
    def __init__(self, profile: Profile, binaries: Binaries, builder: StackBuilder) -> None:
        self._profile = profile
        self._binaries = binaries
        self._builder = builder
        self._processes = {0: _Process(IdleSpace(builder, builder.no_code()))}
        self._exited: deque[tuple[int, _Process]] = deque()
        self._names = {0: "swapper"}  # by tid
        self._pids: dict[int, int] = {}  # by tid
        self._parents: dict[int, int] = {}
        self._started_ns: dict[int, int] = {}
        self._ended_ns: dict[int, int] = {}
        self.thread_indexes = _ThreadIndexes(profile)  # by the word that holds pid and tid
        self.spaces = _Spaces(self)  # likewise

    def process(self, pid: int) -> _Process:
        process = self._processes.get(pid)
        if process is None:
            process = self._processes[pid] = _Process(
                AddressSpace(self._builder, self._builder.no_code())
            )
        return process

    def apply(self, time_ns: int, kind: int, record: bytes) -> None:
        if kind in (records.MMAP, records.MMAP2):
            if code := parse_mmap(kind, record):
                self.map(code)
        elif kind == records.COMM:
            misc, pid, tid = struct.unpack_from("<4xH2xii", record)
            self.name(pid, tid, text_at(record, 16, 32))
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
        binary, bias = self._binaries.place(code)
        region = self._builder.places.region(binary, bias)
        if code.in_kernel:
            if binary is not self._binaries.kernel:
                self._builder.add_kernel_code(start, start + size, region)
            return
        space = self.process(pid).space
        _, end, present = space.code.find(start)
        # A JIT maps its pages again whenever it has written to them.
        if present[:2] != region[:2] or start + size > end:
            space.code.insert(start, start + size, region)
            space.forget()

    def name(self, pid: int, tid: int, name: str) -> None:
        self._names[tid], self._pids[tid] = name, pid
        self.process(pid).living_tids.add(tid)

    def set_parent(self, pid: int, parent_pid: int) -> None:
        if parent_pid > 0:
            self._parents[pid] = parent_pid

    def _exec(self, pid: int) -> None:
        process = self.process(pid)
        process.living_tids = {pid}
        space = process.space
        space.before_exec, space.code = space.code, self._builder.no_code()
        space.forget()

    def _fork(
        self, time_ns: int, misc: int, pid: int, parent_pid: int, tid: int, parent_tid: int
    ) -> None:
        listed = misc & EXEC_OR_LISTED or not time_ns
        if pid != parent_pid:
            self.set_parent(pid, parent_pid)
            if not listed:
                code = self.process(parent_pid).space.code.copy()
                self._processes[pid] = _Process(AddressSpace(self._builder, code))
                self.spaces.clear()
        if not listed:
            self._started_ns.setdefault(tid, time_ns)
            self._ended_ns.pop(tid, None)
            self.name(pid, tid, self._names.get(parent_tid, ""))

    def _exit(self, time_ns: int, pid: int, tid: int) -> None:
        self._ended_ns[tid] = time_ns
        process = self.process(pid)
        process.living_tids.discard(tid)
        if process.living_tids or not pid:
            return
        process.space.forget()
        self._exited.append((pid, process))
        if len(self._exited) > _EXITED_KEPT:
            pid, process = self._exited.popleft()
            if self._processes.get(pid) is process and pid in self._ended_ns:
                del self._processes[pid]
                self.spaces.clear()

    def _kernel_symbol(self, record: bytes) -> None:
        """Code that the kernel made while it ran, such as a BPF program."""
        start, size, flags = struct.unpack_from("<8xQI2xH", record)
        if not flags & _UNREGISTER:
            frame = Frame(text_at(record, 24), self._binaries.kernel.path, kind=FrameKind.KERNEL)
            self._builder.add_kernel_code(start, start + size, self._builder.places.fixed(frame))

    def describe_threads(self) -> None:
        """Name the threads that were seen, and add those they woke or descend from."""
        profile = self._profile
        for tid in sorted(set(profile.wakeups.woken_tid) & self._pids.keys()):
            profile.add_thread(self._pids[tid], tid)
        for thread in profile.threads:  # it grows as ancestors are added
            thread.name = self._names.get(thread.tid, "")
            thread.process_name = self._names.get(thread.pid, "")
            thread.start_ns = self._started_ns.get(thread.tid)
            thread.end_ns = self._ended_ns.get(thread.tid) or None
            thread.parent_pid = parent = self._parents.get(thread.pid)
            if parent is not None and parent in self._parents:
                profile.add_thread(parent, parent)
