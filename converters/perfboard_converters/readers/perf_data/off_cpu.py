"""The records of `perf record --off-cpu`, which perf writes itself and not as the kernel would."""

import struct
from dataclasses import replace

from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.records import SAMPLE

_FIELDS = layout.IP | layout.TID | layout.PERIOD | layout.CALLCHAIN
_USER_MODE = 2


def plain_event(event: EventAttr) -> EventAttr:
    """The layout of what `plain_sample` gives, which has no time."""
    flags = event.flags & ~(layout.EXCLUDE_KERNEL_CHAIN | layout.DEFER_CHAIN)
    return replace(event, sample_type=_FIELDS, flags=flags)


def plain_sample(event: EventAttr, record: bytes) -> bytes:
    """Raises struct.error for a damaged record."""

    def word(field: int) -> bytes:
        offset = event.offset(field)
        return struct.unpack_from("8s", record, offset)[0] if offset else bytes(8)

    task_and_period = word(layout.TID) + word(layout.PERIOD)
    chain = record[event.chain_offset(record) :] if event.sample_type & layout.CALLCHAIN else b""
    if event.sample_type & layout.RAW and not chain:
        # Newer versions have the true thread, period and call chain in the payload.
        payload = event.payload(record)
        task_and_period, chain = struct.unpack_from("16s", payload)[0], payload[16:]
    chain = chain[: 8 + 8 * int.from_bytes(chain[:8], "little")] or bytes(8)
    body = word(layout.IP) + task_and_period + chain
    return struct.pack("<IHH", SAMPLE, _USER_MODE, 8 + len(body)) + body
