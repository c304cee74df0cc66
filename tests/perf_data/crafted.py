"""Writes perf.data by hand, for what this machine cannot record: other boards, and rare orders."""

import struct

from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.call_chains import KERNEL_MARKER, USER_MARKER

ROUND = struct.pack("<IHH", records.FINISHED_ROUND, 0, 8)
FIELDS = layout.IP | layout.TID | layout.TIME | layout.CPU | layout.PERIOD | layout.CALLCHAIN


def raw(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def note(kind, time_ns, pid, body, misc=0):
    padded = body + bytes(-len(body) % 8)
    return raw(kind, padded + struct.pack("<iiQQ", pid, pid, time_ns, 0), misc)


def sample(time_ns, pid, *addresses, kernel=False, period=1000):
    chain = (KERNEL_MARKER if kernel else USER_MARKER, *addresses)
    head = struct.pack("<QiiQQQ", addresses[0], pid, pid, time_ns, 0, period)
    body = head + struct.pack(f"<{len(chain) + 1}Q", len(chain), *chain)
    return raw(records.SAMPLE, body, 1 if kernel else 2)


def mmap(time_ns, pid, start, size, path, offset=0):
    body = struct.pack("<iiQQQ", pid, pid, start, size, offset) + f"{path}\0".encode()
    return note(records.MMAP, time_ns, pid, body, 1 if pid == -1 else 2)


def comm(time_ns, pid, name, by_exec=False):
    body = struct.pack("<ii", pid, pid) + f"{name}\0".encode()
    return note(records.COMM, time_ns, pid, body, by_exec << 13)


def fork(time_ns, pid, parent):
    return note(records.FORK, time_ns, pid, struct.pack("<4iQ", pid, parent, pid, parent, time_ns))


def build_id(path, hex_id):
    name = f"{path}\0".encode()
    body = struct.pack("<i24s", -1, bytes.fromhex(hex_id)) + name + bytes(-len(name) % 8)
    return raw(records.BUILD_ID, body, 2)


def tracing_data(text, long_bytes=8):
    data = b"\x17\x08Dtracing0.6\0\0" + bytes([long_bytes]) + text.encode()
    data += bytes(-len(data) % 8)
    return raw(records.TRACING_DATA, struct.pack("<Q", len(data))) + data


def with_payload(record, payload):
    """perf pads a payload so that the record ends on a word."""
    payload += bytes(-(len(payload) + 4) % 8)
    return raw(records.SAMPLE, record[8:] + struct.pack("<I", len(payload)) + payload, record[4])


def write(path, *parts, flags=0, fields=FIELDS, event=(layout.SOFTWARE, 0, 1000)):
    """A piped recording of one event, given as its type, config and period: cpu-clock."""
    kind, config, period = event
    flags |= layout.SAMPLE_ID_ALL
    attribute = struct.pack("<IIQQQQQ16x", kind, 64, config, period, fields, 0, flags)
    start = b"PERFILE2" + struct.pack("<Q", 16) + raw(records.ATTRIBUTE, attribute)
    path.write_bytes(start + b"".join(parts))
    return path
