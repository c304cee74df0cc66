"""What only the header lets us read from a record: its event, task, time and CPU."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from perfboard_converters.model import UNKNOWN
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.header import Header, text_at

MAX_TIME_NS = (1 << 62) - 1
# The least size of each record that changes a process, without its trailer.
CHANGE_SIZES = {
    records.MMAP: 40,
    records.MMAP2: 72,
    records.COMM: 16,
    records.FORK: 24,
    records.EXIT: 24,
    records.KSYMBOL: 24,
}
_NAME_UPDATE = 2


class _Trailer(NamedTuple):
    size: int
    unpack: Callable[[bytes, int], tuple[int, ...]]
    has_cpu: bool


def _trailer(event: EventAttr) -> _Trailer | None:
    task_at, cpu_at = event.trailer_offset(layout.TID), event.trailer_offset(layout.CPU)
    if task_at is None or event.trailer_offset(layout.TIME) is None:
        return None
    fields = f"<qQ{cpu_at - task_at - 16}xh" if cpu_at else "<qQ"
    return _Trailer(-task_at, struct.Struct(fields).unpack_from, bool(cpu_at))


class Trailers:
    """Reads the end of a record that is not a sample."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._known: dict[bytes, _Trailer | None] = {}

    def read(self, record: bytes) -> tuple[int, int, int] | None:
        """The task, the time and the CPU. Layouts differ only where the id comes last."""
        event_id = record[-8:]
        trailer = self._known.get(event_id) or self._known.get(b"")
        if trailer is None:
            events = self._header.events
            if not events:
                return None
            event = events[0]
            if event.sample_type & layout.IDENTIFIER:
                event = self._header.events_by_id.get(int.from_bytes(event_id, "little"), event)
            else:
                event_id = b""
            trailer = self._known[event_id] = _trailer(event)
            if trailer is None:
                return None
        fields = trailer.unpack(record, len(record) - trailer.size)
        if fields[1] > MAX_TIME_NS or len(record) < trailer.size + 8:
            raise struct.error
        return fields[0], fields[1], fields[2] if trailer.has_cpu else UNKNOWN


def id_offset(event: EventAttr) -> int | None:
    return event.offset(layout.IDENTIFIER) or event.offset(layout.ID)


def extend_header(header: Header, kind: int, record: bytes) -> None:
    """In pipe mode, the header's parts come as records."""
    if kind == records.ATTRIBUTE:
        size = struct.unpack_from("<12xI", record)[0] or 64
        header.add_event(record[8 : 8 + size], record[8 + size :])
    elif kind == records.FEATURE:
        header.add_feature(struct.unpack_from("<8xQ", record)[0], record[16:])
    elif kind == records.BUILD_ID:
        header.add_build_id(record)
    elif kind == records.EVENT_UPDATE:
        update, event_id = struct.unpack_from("<8xQQ", record)
        if update == _NAME_UPDATE and (event := header.events_by_id.get(event_id)):
            event.recorded_name = text_at(record, 24)
