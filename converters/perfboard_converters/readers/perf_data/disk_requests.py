"""Requests to block devices, from the tracepoints at their issue and completion."""

from heapq import merge
from itertools import count, repeat

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Samples
from perfboard_converters.readers.perf_data.kernel_logs import complete_log
from perfboard_core.events import DISK_REQUESTS

_FIELDS = ("dev", "sector", "nr_sector")
_SECTOR_BYTES = 512
_SECTORS_MASK = 0xFFFFFFFF


def read_disk_requests(profile: ProfileBuilder, logs: dict[str, Samples]) -> None:
    """A request is known by its device and first sector. A flush has none, and is no transfer."""
    issued, completed = (complete_log(logs, name, *_FIELDS) for name in DISK_REQUESTS)
    if not (issued and completed and "rwbs" in issued.payload):
        return
    table, issue_rows = profile.disk_requests, dict[tuple[int, int], int]()
    both = issued, completed
    in_order = merge(*(zip(log.time_ns, repeat(side), count()) for side, log in enumerate(both)))
    for time_ns, is_completion, row in in_order:
        device, sector, sector_count = (both[is_completion].payload[n].column[row] for n in _FIELDS)
        if not sector_count:
            continue
        if not is_completion:
            issue_rows[device, sector] = row
        elif (issue := issue_rows.pop((device, sector), None)) is not None:
            operation = str(issued.payload["rwbs"][issue])
            if "R" in operation or "W" in operation:  # and not a discard
                table.time_ns.append(time_ns)
                table.duration_ns.append(time_ns - issued.time_ns[issue])
                table.size_bytes.append((sector_count & _SECTORS_MASK) * _SECTOR_BYTES)
                table.is_write.append("W" in operation)
