"""Writing a perf.data file as perf does: the events, then records, and at the very end its notes.

Until `finish`, the header says that there is no data, which is how a killed recording is known.
"""

import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO

from perfboard_converters.readers.perf_data.header import BUILD_ID_HAS_SIZE

_HEADER = struct.Struct("<8s8Q32s")
_SECTION = struct.Struct("<QQ")  # an offset and a size
_KERNEL_MODE, _USER_MODE = 1, 2
_NAME_ALIGNMENT = 64


class PerfDataWriter:
    def __init__(self, stream: BinaryIO, events: Sequence[tuple[bytes, Sequence[int]]]) -> None:
        """Each event is its attribute and its ids."""
        self._stream = stream
        self.write = stream.write  # a whole record
        ids, entries = b"", b""
        for attribute, numbers in events:
            entries += attribute + _SECTION.pack(_HEADER.size + len(ids), 8 * len(numbers))
            ids += struct.pack(f"<{len(numbers)}Q", *numbers)
        self._entries = (len(entries) // len(events), _HEADER.size + len(ids), len(entries))
        self._data_at = _HEADER.size + len(ids) + len(entries)
        stream.write(self._header(0, ()) + ids + entries)
        stream.flush()

    def finish(self, features: Mapping[int, bytes]) -> None:
        stream, numbers = self._stream, sorted(features)
        data_end = stream.tell()
        at = data_end + _SECTION.size * len(numbers)
        for number in numbers:
            stream.write(_SECTION.pack(at, len(features[number])))
            at += len(features[number])
        stream.writelines(features[number] for number in numbers)
        stream.seek(0)
        stream.write(self._header(data_end - self._data_at, numbers))
        stream.flush()

    def _header(self, data_size: int, features: Iterable[int]) -> bytes:
        bits = sum(1 << number for number in features).to_bytes(32, "little")
        return _HEADER.pack(
            b"PERFILE2", _HEADER.size, *self._entries, self._data_at, data_size, 0, 0, bits
        )


def build_id_entry(path: str, build_id: str, *, in_kernel: bool) -> bytes:
    """One binary's part of the note on build ids."""
    name, value = os.fsencode(path), bytes.fromhex(build_id)[:20]
    name += bytes(_NAME_ALIGNMENT - len(name) % _NAME_ALIGNMENT)
    misc = BUILD_ID_HAS_SIZE | (_KERNEL_MODE if in_kernel else _USER_MODE)
    return struct.pack("<IHHi20sB3x", 0, misc, 36 + len(name), -1, value, len(value)) + name
