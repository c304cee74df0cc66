"""Tracepoints that are acted on as they happen, and so are read from the kernel without perf.

perf hands over a buffer only when it is half full, or else wakes at every event. Here the reader
looks when it chooses to. Every event is a descriptor, so none outlives the process.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import struct
import time
from collections.abc import Iterator

from perfboard_controller.perf.cores import online_cpus

EVERY_THREAD = -1
LOST, SAMPLE = 2, 9  # types of record
# A sample begins with its header, pid, tid and time. Its payload follows, after its size.
SAMPLE_HEAD = struct.Struct("<8xiiQ")
PAYLOAD_AT = SAMPLE_HEAD.size + 4

# perf_event_open, by the start of the machine's name and the bytes of this process's pointers.
_SYSTEM_CALLS = {
    ("x86_64", 8): 298,
    ("x86_64", 4): 336,
    ("i686", 4): 336,
    ("aarch64", 8): 241,
    ("aarch64", 4): 364,
    ("arm", 4): 364,
    ("riscv", 8): 241,
}
_ATTRIBUTES = struct.Struct("<IIQQQ8xQ44xi16x")  # as of Linux 4.1, with the fields that we set
_SOFTWARE, _TRACEPOINT, _DUMMY = 1, 2, 9
_TID_TIME_AND_PAYLOAD = 1 << 1 | 1 << 2 | 1 << 10
_COUNTS = 1 << 4
_DISABLED, _INHERIT, _USE_CLOCK = 1 << 0, 1 << 1, 1 << 25
_CLOSE_ON_EXEC = 8
_ENABLE, _SET_OUTPUT = 0x2400, 0x2405
_SET_FILTER = 0x40002406 | ctypes.sizeof(ctypes.c_void_p) << 16
_HEAD_AT, _TAIL_AT = 128, 129  # words of a buffer's first page
_record_head = struct.Struct("<I2xH").unpack_from


def _open(kind: int, config: int, tid: int, cpu: int, flags: int, more_fields: int = 0) -> int:
    machine, pointer_bytes = os.uname().machine, ctypes.sizeof(ctypes.c_void_p)
    numbers = [
        number
        for (start, size), number in _SYSTEM_CALLS.items()
        if machine.startswith(start) and size == pointer_bytes
    ]
    if not numbers:
        raise OSError(errno.ENOSYS, f"perfboard does not know the system calls of {machine}")
    attributes = _ATTRIBUTES.pack(
        *(kind, _ATTRIBUTES.size, config, 1, _TID_TIME_AND_PAYLOAD | more_fields),
        *(flags | _USE_CLOCK, time.CLOCK_MONOTONIC),
    )
    others = map(ctypes.c_long, (tid, cpu, -1, _CLOSE_ON_EXEC))
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(
        ctypes.c_long(numbers[0]), ctypes.create_string_buffer(attributes), *others
    )
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def open_idle(tracepoint_id: int, tid: int) -> int:
    """The descriptor of an event that records nothing, and is not inherited."""
    return _open(_TRACEPOINT, tracepoint_id, tid, -1, _DISABLED)


def forbid_swaps(tid: int) -> int:
    """While this descriptor is open, the thread and those that it starts keep their own events.

    That is a side effect of asking for inherited counts, which Linux before 6.12 refuses.
    """
    return _open(_SOFTWARE, _DUMMY, tid, -1, _DISABLED | _INHERIT, _COUNTS)


class LiveEvents:
    """A buffer for each CPU that is online, which all events share. Its methods raise OSError."""

    def __init__(self, pages: int) -> None:
        """`pages` is for each CPU, and a power of two."""
        self._owners: dict[int, int] = {}  # descriptors, by CPU; readable when half full
        self._buffers: list[mmap.mmap] = []
        self._events: set[int] = set()
        try:
            for cpu in sorted(online_cpus()):
                self._owners[cpu] = _open(_SOFTWARE, _DUMMY, EVERY_THREAD, cpu, 0)
                self._buffers.append(mmap.mmap(self._owners[cpu], (pages + 1) * mmap.PAGESIZE))
        except BaseException:
            self.close()
            raise

    @property
    def descriptors(self) -> list[int]:
        return list(self._owners.values())

    def add(self, tracepoint_id: int, tid: int = EVERY_THREAD, condition: str = "") -> list[int]:
        """One thread's also follows those that it starts. Returns what `remove` takes."""
        opened: list[int] = []
        flags = _DISABLED | (0 if tid == EVERY_THREAD else _INHERIT)
        try:
            for cpu, owner in self._owners.items():
                opened.append(event := _open(_TRACEPOINT, tracepoint_id, tid, cpu, flags))
                self._events.add(event)
                fcntl.ioctl(event, _SET_OUTPUT, owner)
                if condition:
                    fcntl.ioctl(event, _SET_FILTER, bytearray(condition.encode() + b"\0"))
            for event in opened:
                fcntl.ioctl(event, _ENABLE, 0)
        except BaseException:
            self.remove(opened)
            raise
        return opened

    def remove(self, events: list[int]) -> None:
        """The kernel takes tens of milliseconds to let go of a tracepoint's last event."""
        for event in events:
            self._events.remove(event)
            os.close(event)

    def read(self) -> list[bytes]:
        """Each CPU's whole records since the last call, oldest first."""
        return list(map(_drain, self._buffers))

    def close(self) -> None:
        self.remove(list(self._events))
        while self._buffers:
            self._buffers.pop().close()
        while self._owners:
            with contextlib.suppress(OSError):
                os.close(self._owners.popitem()[1])


def _drain(buffer: mmap.mmap) -> bytes:
    with memoryview(buffer) as view, view.cast("Q") as words:
        head, tail, size = words[_HEAD_AT], words[_TAIL_AT], len(buffer) - mmap.PAGESIZE
        if head == tail:
            return b""
        os.sched_yield()  # Python has no memory barrier, but the scheduler passes one
        start = mmap.PAGESIZE + tail % size
        data = buffer[start : start + head - tail]
        data += buffer[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        words[_TAIL_AT] = head
    return data


def split_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each record of what `read` gave, after its type."""
    position = 0
    while position < len(data):
        kind, size = _record_head(data, position)
        yield kind, data[position : position + size]
        position += size
