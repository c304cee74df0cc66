"""Everything in a perf.data file but its records: the events, and perf's notes on the machine."""

import os
import struct
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from perfboard_converters.readers.perf_data.attributes import (
    RAW,
    TRACEPOINT,
    EventAttr,
    UndecodableError,
    parse_event,
)
from perfboard_converters.symbols.dso import RecordingHost
from perfboard_core.errors import InputError
from perfboard_core.events import with_subsystem
from perfboard_core.tracepoints import Tracepoint, parse_tracing_data

MAX_EVENTS = 4096
MAX_SECTION_BYTES = 64 << 20
PIPE_HEADER_SIZE = 16

TRACING_DATA, BUILD_IDS, _CPU_COUNT, _COMMAND, EVENT_NAMES = 1, 2, 7, 11, 12
_MEMORY_KIB, _PMU_NAMES, _DIRECTORY, _CLOCK_DATA = 10, 16, 24, 29
_TEXT_FEATURES = {3: "hostname", 4: "kernel", 5: "perf_version", 6: "arch", 8: "cpu"}
_USED_FEATURES = {
    TRACING_DATA,
    BUILD_IDS,
    _CPU_COUNT,
    _MEMORY_KIB,
    _COMMAND,
    EVENT_NAMES,
    _PMU_NAMES,
    _CLOCK_DATA,
    *_TEXT_FEATURES,
}
BUILD_ID_HAS_SIZE = 1 << 15
_GUEST_MODES = (4, 5)


def text_at(data: bytes, start: int, end: int | None = None) -> str:
    return data[start:end].partition(b"\0")[0].decode(errors="replace")


@dataclass
class Header:
    """In pipe mode it starts empty, and records fill it."""

    data_start: int
    data_end: int
    piped: bool = False
    has_parts: bool = False  # its samples are in files beside it, from `perf record --threads`
    buffer_count: int = 0  # one for each CPU that was recorded, if perf wrote their index
    unfinished: bool = False  # the recorder was killed
    missing_bytes: int = 0  # of the records, in a file that was cut off
    notes_lost: bool = False
    features: list[int] = field(default_factory=list)  # the notes that follow the records
    events: list[EventAttr] = field(default_factory=list)
    events_by_id: dict[int, EventAttr] = field(default_factory=dict)
    attributes: list[bytes] = field(default_factory=list)  # as recorded, for each event
    build_ids: dict[str, str] = field(default_factory=dict)  # by path
    facts: dict[str, str] = field(default_factory=dict)
    cpu_count: int = 0
    memory_bytes: int = 0
    pmu_names: dict[int, str] = field(default_factory=dict)  # by type
    command: list[str] = field(default_factory=list)
    tracepoints: dict[int, Tracepoint] = field(default_factory=dict)  # by an event's `config`
    epoch_offset_ns: int | None = None  # perf 5.9 and later note it when given a clock (-k)

    def host(self, path: Path) -> RecordingHost:
        hostname, kernel, arch = (self.facts.get(key, "") for key in ("hostname", "kernel", "arch"))
        return RecordingHost(hostname, kernel, arch, path.stat().st_mtime_ns)

    def tracepoint_of(self, event: EventAttr) -> Tracepoint | None:
        """The format of the event's payloads, if it has them."""
        has_payload = event.type == TRACEPOINT and event.sample_type & RAW
        return self.tracepoints.get(event.config) if has_payload else None

    def add_event(self, attribute: bytes, ids: bytes) -> None:
        if len(self.events) == MAX_EVENTS:
            raise InputError(f"it has more than {MAX_EVENTS} events")
        event = parse_event(attribute, ids)
        self.events.append(event)
        self.attributes.append(attribute)
        self.events_by_id.update(dict.fromkeys(event.ids, event))

    def add_feature(self, feature: int, data: bytes) -> None:
        try:
            if feature in _TEXT_FEATURES:
                self.facts[_TEXT_FEATURES[feature]] = text_at(data, 4)
            elif feature == TRACING_DATA:
                self.add_tracing_data(data)
            elif feature == BUILD_IDS:
                self._add_build_ids(data)
            elif feature == _CPU_COUNT:
                self.cpu_count = min(struct.unpack_from("<II", data))
            elif feature == _MEMORY_KIB:
                self.memory_bytes = struct.unpack_from("<Q", data)[0] * 1024
            elif feature == _COMMAND:
                self._add_command(data)
            elif feature == EVENT_NAMES:
                self._add_event_names(data)
            elif feature == _PMU_NAMES:
                self._add_pmu_names(data)
            elif feature == _CLOCK_DATA:
                wall_ns, clock_ns = struct.unpack_from("<8xQQ", data)
                self.epoch_offset_ns = wall_ns - clock_ns
        except (struct.error, OverflowError):
            self.notes_lost = True

    def add_tracing_data(self, data: bytes) -> None:
        self.tracepoints.update(parse_tracing_data(data))
        for event in self.events:
            if event.type == TRACEPOINT and event.config in self.tracepoints:
                name = with_subsystem(self.tracepoints[event.config].name)
                event.recorded_name = event.recorded_name or name

    def add_build_id(self, record: bytes) -> None:
        misc, size = struct.unpack_from("<4xH26xB", record)
        build_id = record[12 : 12 + (min(size, 20) if misc & BUILD_ID_HAS_SIZE else 20)]
        if misc & 7 not in _GUEST_MODES and any(build_id):
            self.build_ids[text_at(record, 36)] = build_id.hex()

    def add_id_index(self, record: bytes) -> None:
        """Each entry is an id, its buffer's number, a CPU and a thread."""
        (count,) = struct.unpack_from("<8xQ", record)
        entries = struct.iter_unpack("<8xQ16x", record[16 : 16 + 32 * count])
        self.buffer_count = max([self.buffer_count, *(number + 1 for (number,) in entries)])

    def _add_build_ids(self, data: bytes) -> None:
        position = 0
        while position < len(data):
            (size,) = struct.unpack_from("<6xH", data, position)
            self.add_build_id(data[position : position + size])
            position += size

    def _add_command(self, data: bytes) -> None:
        position = 4
        self.command = []
        for _ in range(struct.unpack_from("<I", data)[0]):
            (size,) = struct.unpack_from("<I", data, position)
            self.command.append(text_at(data, position + 4, position + 4 + size))
            position += 4 + size

    def _add_pmu_names(self, data: bytes) -> None:
        position = 4
        for _ in range(int.from_bytes(data[:4], "little")):
            pmu_type, size = struct.unpack_from("<II", data, position)
            self.pmu_names[pmu_type] = text_at(data, position + 8, position + 8 + size)
            position += 8 + size

    def _add_event_names(self, data: bytes) -> None:
        count, attribute_size = struct.unpack_from("<II", data)
        position = 8
        for index in range(min(count, MAX_EVENTS)):
            id_count, size = struct.unpack_from("<II", data, position + attribute_size)
            position += attribute_size + 8 + size
            first_id = int.from_bytes(data[position : position + 8], "little") if id_count else 0
            with suppress(IndexError):
                event = self.events_by_id.get(first_id) or self.events[index]
                event.recorded_name = text_at(data, position - size, position)
            position += 8 * id_count


def read_header(stream: BinaryIO) -> Header:
    file_size = stream.seek(0, os.SEEK_END)
    start = _section(stream, 0, min(file_size, 104), file_size) or b""
    _check_magic(start)
    if start[8:16] == struct.pack("<Q", PIPE_HEADER_SIZE):
        return Header(PIPE_HEADER_SIZE, file_size, piped=True)
    if len(start) < 104:
        raise InputError("it ends within its header; copy it again")
    entry_size, entries_at, entries_size, data_at, data_size = struct.unpack_from("<5Q", start, 16)
    entries = _section(stream, entries_at, entries_size, file_size)
    if not entries or entry_size < 80 or entries_size % entry_size or data_at > file_size:
        raise InputError("its header is damaged or cut off; copy or record it again")
    header = Header(data_at, min(data_at + data_size, file_size) if data_size else file_size)
    id_bytes = 0
    for end in range(entry_size, entries_size + 1, entry_size):
        ids_at, ids_size = struct.unpack_from("<QQ", entries, end - 16)
        id_bytes += ids_size
        ids = _section(stream, ids_at, ids_size, file_size) if id_bytes <= file_size else None
        if ids is None:
            raise InputError("the description of its events is damaged; copy or record it again")
        header.add_event(entries[end - entry_size : end - 16], ids)
    header.unfinished = not data_size
    header.missing_bytes = max(data_at + data_size - file_size, 0)
    feature_bits = int.from_bytes(start[72:104], "little")
    header.has_parts = bool(feature_bits >> _DIRECTORY & 1)
    header.features = [number for number in range(256) if data_size and feature_bits >> number & 1]
    for feature, data in _features(stream, header, _USED_FEATURES):
        if data is None:
            header.notes_lost = True
        else:
            header.add_feature(feature, data)
    return header


def _check_magic(start: bytes) -> None:
    if start.startswith(b"2ELIFREP") or sys.byteorder == "big":
        raise UndecodableError("it, or this machine, is big-endian")
    if start.startswith(b"PERFFILE"):
        raise UndecodableError("it is in the format of perf 3.2 and older")
    if not start:
        raise InputError("it is empty: perf stopped before it wrote anything")
    if not start.startswith(b"PERFILE2"):
        raise InputError("it is not a perf.data file")


def read_feature_sections(stream: BinaryIO, header: Header) -> dict[int, bytes]:
    """Each of perf's notes that is whole, as it is stored."""
    return {number: data for number, data in _features(stream, header, range(256)) if data}


def _features(
    stream: BinaryIO, header: Header, wanted: Container[int]
) -> Iterator[tuple[int, bytes | None]]:
    file_size = stream.seek(0, os.SEEK_END)
    for index, feature in enumerate(header.features):
        if feature in wanted:
            place = _section(stream, header.data_end + 16 * index, 16, file_size)
            offset, size = struct.unpack("<QQ", place) if place else (file_size, 1)
            yield feature, _section(stream, offset, size, file_size)


def _section(stream: BinaryIO, offset: int, size: int, file_size: int) -> bytes | None:
    if size > MAX_SECTION_BYTES or offset + size > file_size:
        return None
    stream.seek(offset)
    return stream.read(size)
