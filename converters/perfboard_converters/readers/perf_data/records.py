"""Cutting a recording's data into records, through compression and up to any damage."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterator
from typing import BinaryIO

from perfboard_converters.readers.perf_data.header import MAX_SECTION_BYTES, Header
from perfboard_core.errors import InputError

MMAP, LOST, COMM, EXIT, THROTTLE, UNTHROTTLE, FORK, READ, SAMPLE, MMAP2 = range(1, 11)
LOST_SAMPLES, SWITCH, SWITCH_CPU_WIDE, NAMESPACES, KSYMBOL = range(13, 18)
ATTRIBUTE, EVENT_TYPE, TRACING_DATA, BUILD_ID, FINISHED_ROUND, ID_INDEX = range(64, 70)
AUXTRACE, EVENT_UPDATE, FEATURE, COMPRESSED, COMPRESSED2 = 71, 78, 80, 81, 83
LAST_KERNEL_TYPE, LAST_PERF_TYPE = 22, 86  # as of Linux 7.0

_IMPOSSIBLE_TYPE = 256
_BLOCK_BYTES = 1 << 18
_PACKED_BYTES = 512  # zstd expands up to 32,768 times, so it is fed little at a time
_record_head = struct.Struct("<I2xH").unpack_from


def strided(rows: bytes, offset: int, stride: int, typecode: str) -> array[int]:
    """One integer from each of some joined rows, whose length is a whole number of words."""
    values = array(typecode)
    if rows and (skew := offset % values.itemsize):
        rows = rows[skew:] + bytes(skew)
    values.frombytes(rows)
    return values[offset // values.itemsize :: stride // values.itemsize]


class _DamageError(Exception):
    pass


class RecordScanner:
    """Adds sample records to `samples`, and yields the others with their types."""

    def __init__(self, stream: BinaryIO, header: Header) -> None:
        self._stream = stream
        self._header = header
        self.on_block: Callable[[], None] = lambda: None
        self.samples: list[bytes] = []
        self.bytes_scanned = 0  # after decompression
        self.whole_until = header.data_start  # the file offset after the last whole record
        self.damaged = False
        self.cut_off = False
        self.compressed = False
        self.has_auxtrace = False
        self._decompress: Callable[[bytes], bytes] | None = None
        self._unpacked = b""

    @property
    def end(self) -> int:
        return self._header.data_end

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        """Between blocks it yields type 0, so that a caller can keep `samples` short."""
        try:
            yield from self._scan_file()
        except (_DamageError, struct.error):
            self.damaged = True

    def _scan_file(self) -> Iterator[tuple[int, bytes]]:
        end = self._header.data_end
        while self.whole_until < end:
            start = self._stream.seek(self.whole_until)
            block = self._stream.read(min(_BLOCK_BYTES, end - start))
            position = 0
            while True:
                position, kind, record = self._scan_samples(block, position)
                self.whole_until = start + position
                if not kind:
                    break
                position += len(record)
                if kind in (COMPRESSED, COMPRESSED2):
                    yield from self._scan_compressed(kind, record)
                elif kind in (AUXTRACE, TRACING_DATA):
                    position += self._pass_payload(kind, record, start + position)
                else:
                    yield kind, record
            self.bytes_scanned += min(position, len(block))
            if not position or self.whole_until > end:
                self.cut_off = True
                return
            self.on_block()
            yield 0, b""
        self.cut_off = bool(self._unpacked)

    def _scan_samples(self, block: bytes, position: int) -> tuple[int, int, bytes]:
        """Take samples up to the next other record; its type is 0 if the block ends first."""
        keep, head, limit = self.samples.append, _record_head, len(block)
        try:
            while True:
                kind, size = head(block, position)
                end = position + size
                if kind != 9 or size < 8 or end > limit:  # 9 is SAMPLE; this loop is the hottest
                    break
                keep(block[position:end])
                position = end
        except (struct.error, OverflowError):
            return position, 0, b""
        if size < 8 or not 0 < kind < _IMPOSSIBLE_TYPE:
            raise _DamageError
        return (position, kind, block[position:end]) if end <= limit else (position, 0, b"")

    def _pass_payload(self, kind: int, record: bytes, payload_at: int) -> int:
        """These two are followed by data that their own size leaves out."""
        size: int = struct.unpack_from("<Q" if kind == AUXTRACE else "<I", record, 8)[0]
        if kind == AUXTRACE:
            self.has_auxtrace = True
        else:
            self._stream.seek(payload_at)
            left = self._header.data_end - payload_at
            self._header.add_tracing_data(self._stream.read(min(size, left, MAX_SECTION_BYTES)))
        return size

    def _scan_compressed(self, kind: int, record: bytes) -> Iterator[tuple[int, bytes]]:
        """All compressed records form one zstd stream, in which a record may span two of them."""
        self.compressed = True
        self._decompress = self._decompress or _zstd_stream()
        packed = record[8:]
        if kind == COMPRESSED2:
            packed = record[16 : 16 + struct.unpack_from("<Q", record, 8)[0]]
        for start in range(0, len(packed), _PACKED_BYTES):
            unpacked = self._decompress(packed[start : start + _PACKED_BYTES])
            if not unpacked:
                continue
            block, position = self._unpacked + unpacked, 0
            while True:
                position, inner_kind, inner = self._scan_samples(block, position)
                if not inner_kind:
                    break
                position += len(inner)
                yield inner_kind, inner
            self._unpacked = block[position:]
            self.bytes_scanned += position
            yield 0, b""


def _zstd_stream() -> Callable[[bytes], bytes]:
    try:
        import zstandard
    except ImportError as error:
        raise InputError("it is compressed: run `pip install zstandard`") from error
    frame = zstandard.ZstdDecompressor().decompressobj()

    def decompress(packed: bytes) -> bytes:
        nonlocal frame
        parts = []
        while packed:
            try:
                parts.append(frame.decompress(packed))
            except zstandard.ZstdError as error:
                raise _DamageError from error
            if not frame.eof:
                break
            packed, frame = frame.unused_data, zstandard.ZstdDecompressor().decompressobj()
        return b"".join(parts)

    return decompress
