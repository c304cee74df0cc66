"""A ring made of a file, for a perf whose own ring does not keep the newest data.

perf 4.14 maps its `--overwrite` buffer writable, so the kernel drops new records once it is full.
Here perf records in the ordinary way, into a file in RAM, and the daemon frees that file's older
pages as it grows. A snapshot is the header, the rounds that are still whole, and the notes that
perf adds at the end, with the offsets corrected. perf's closing list of processes is moved before
the rounds, since `perf script` cannot unwind a sample that it meets before its maps.
"""

import mmap
import os
import re
import struct
import time
from collections import deque
from pathlib import Path
from typing import BinaryIO

from perfboard_controller.errors import Code, Failure
from perfboard_controller.processes.scratch import free_pages
from perfboard_controller.tasks import Ticker

_TRIM_PERIOD_S = 0.1
_HEADER_BYTES = 104
_DATA_SECTION_AT = 40
_FEATURE_BITS = slice(72, 104)
_SECTION = struct.Struct("<QQ")  # an offset and a size
_RECORD_HEAD = struct.Struct("<I2xH")
_FINISHED_ROUND = re.compile(re.escape(_RECORD_HEAD.pack(68, _RECORD_HEAD.size)))
_RECORD_TYPES = range(1, 256)
_RECORDS_CHECKED = 1000
_BLOCK_BYTES = 1 << 20


class Spool:
    def __init__(self, path: Path, limit_bytes: int) -> None:
        """perf has written the file's header by now."""
        self._path = path
        self._limit_bytes = limit_bytes
        self._file = open(path, "r+b", buffering=0)  # noqa: SIM115 (until `stop`)
        self._data_at = _SECTION.unpack_from(self._file.read(_HEADER_BYTES), _DATA_SECTION_AT)[0]
        self._first_page_at = self._data_at + -self._data_at % mmap.PAGESIZE
        self._freed_to = self._first_page_at
        self._sizes: deque[tuple[int, int]] = deque()  # each with the time by which it was reached
        self._ticker = Ticker(_TRIM_PERIOD_S, self._trim)

    def _trim(self) -> None:
        size = os.fstat(self._file.fileno()).st_size
        if not self._sizes or size > self._sizes[-1][0]:
            self._sizes.append((size, time.monotonic_ns()))
        self._freed_to = free_pages(self._file.fileno(), self._freed_to, size - self._limit_bytes)
        while self._sizes[0][0] < self._freed_to < size:
            self._sizes.popleft()

    def stop(self) -> None:
        """Before perf stops, so that its closing list of processes pushes nothing out."""
        self._ticker.stop()
        self._file.close()

    def save(self, destination: Path) -> int:
        """Once perf has exited. Returns the time from which nothing is missing, or 0 for all."""
        is_whole = self._freed_to == self._first_page_at
        with open(self._path, "rb") as source, open(destination, "wb") as target:
            header = bytearray(source.read(self._data_at))
            data_size = _SECTION.unpack_from(header, _DATA_SECTION_AT)[1]  # 0 if perf was killed
            file_end = source.seek(0, os.SEEK_END)
            data_end = self._data_at + data_size if data_size else file_end
            first_at = self._data_at if is_whole else self._freed_to
            kept_at = first_at if is_whole else _round_end(source, first_at, data_end)
            if kept_at is None:
                raise Failure(Code.FAILED, "the buffer holds no whole samples", "enlarge it")
            list_at = (
                data_size and _round_end(source, kept_at, data_end, is_last=True)
            ) or data_end
            cut_bytes = kept_at - self._data_at
            new_size = max(0, data_size - cut_bytes)
            _SECTION.pack_into(header, _DATA_SECTION_AT, self._data_at, new_size)
            target.write(header)
            _copy(source, target, list_at, data_end)
            _copy(source, target, kept_at, list_at)
            note_count = int.from_bytes(header[_FEATURE_BITS], "little").bit_count()
            source.seek(data_end)
            for offset, size in _SECTION.iter_unpack(source.read(note_count * _SECTION.size)):
                target.write(_SECTION.pack(offset - cut_bytes, size))
            _copy(source, target, source.tell(), file_end)
        if is_whole:
            return 0
        # A record is older than the moment at which it was written.
        return next((ns for size, ns in self._sizes if size >= kept_at), time.monotonic_ns())


def _copy(source: BinaryIO, target: BinaryIO, start: int, end: int) -> None:
    source.seek(start)
    for at in range(start, end, _BLOCK_BYTES):
        target.write(source.read(min(_BLOCK_BYTES, end - at)))


def _round_end(source: BinaryIO, start: int, end: int, *, is_last: bool = False) -> int | None:
    """The offset of the first, or last, record with which perf ended a round of writing."""
    step = -1 if is_last else 1
    for block_at in range(start, end, _BLOCK_BYTES)[::step]:
        source.seek(block_at)
        block = source.read(min(_BLOCK_BYTES + _RECORD_HEAD.size, end - block_at))
        for found in list(_FINISHED_ROUND.finditer(block))[::step]:
            if _are_records(source, block_at + found.start(), end):  # a stack may hold any bytes
                return block_at + found.start()
    return None


def _are_records(source: BinaryIO, at: int, end: int) -> bool:
    for _ in range(_RECORDS_CHECKED):
        if at + _RECORD_HEAD.size > end:
            break
        source.seek(at)
        kind, size = _RECORD_HEAD.unpack(source.read(_RECORD_HEAD.size))
        if kind not in _RECORD_TYPES or size < _RECORD_HEAD.size:
            return False
        at += size
    return True
