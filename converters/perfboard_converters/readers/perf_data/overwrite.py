"""A flight recorder's file (`--overwrite`), where perf lists the processes last of all."""

import struct
from collections import Counter, defaultdict
from operator import itemgetter
from pathlib import Path

from perfboard_converters.model import UNKNOWN
from perfboard_converters.readers.perf_data import attributes, records
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.mappings import parse_proc_maps
from perfboard_converters.readers.perf_data.tasks import EXEC_OR_LISTED, Tasks
from perfboard_core.diagnostics import Diagnostic, skipped
from perfboard_core.errors import InputError
from perfboard_core.process_list import read_process_list
from perfboard_core.run_files import process_list_path

Change = tuple[int, int, bytes]  # a time, a record's type and the record
_MAPS = (records.MMAP, records.MMAP2)


class Rings:
    """How far back each CPU's ring reaches, and how many bytes it held."""

    def __init__(self) -> None:
        self.first_ns: dict[int, int] = {}
        self.sizes: Counter[int] = Counter()

    def add(self, cpu: int, time_ns: int, size: int) -> None:
        if time_ns and cpu != UNKNOWN:
            self.first_ns[cpu] = min(time_ns, self.first_ns.get(cpu, time_ns))
            self.sizes[cpu] += size

    def add_samples(self, event: EventAttr, samples: list[bytes]) -> None:
        time_at, cpu_at = event.offset(attributes.TIME), event.offset(attributes.CPU)
        if time_at and cpu_at:
            unpack = struct.Struct(f"<{time_at}xQ{cpu_at - time_at - 8}xh").unpack_from
            for sample in samples:
                time_ns, cpu = unpack(sample)
                self.add(cpu, time_ns, len(sample))

    def to_metadata(self) -> dict[str, dict[str, int]]:
        return {
            key: {str(cpu): values[cpu] for cpu in sorted(values)}
            for key, values in (("cpu_first_ns", self.first_ns), ("cpu_bytes", self.sizes))
        }


def backdate_listing(changes: list[Change]) -> list[Change]:
    """Date perf's closing list to when each process became the program that is listed.

    `changes` is in time order, and the list's records have time 0.
    """
    began_ns = _last_beginnings(changes)
    mapped_since = defaultdict(set)
    for time_ns, kind, record in changes:
        if time_ns and kind in _MAPS and time_ns >= began_ns.get(_pid(record), 0):
            mapped_since[_pid(record)].add(record[16:24])
    dated = [change for change in changes if change[0]]
    for time_ns, kind, record in changes:
        if time_ns:
            continue
        pid = _pid(record)
        # What was mapped within the recording was not there before.
        if kind not in _MAPS or record[16:24] not in mapped_since[pid]:
            dated.append((0 if kind == records.FORK else began_ns.get(pid, 0), kind, record))
    return sorted(dated, key=itemgetter(0))


def apply_saved_processes(
    data_path: Path, changes: list[Change], tasks: Tasks
) -> Diagnostic | None:
    """Use the daemon's own list for processes that were gone by the end."""
    path = process_list_path(data_path)
    if not path.is_file():
        return None
    try:
        processes = read_process_list(path)
    except InputError as error:
        remedy = "fetch the run again, with a perfboard as new as the board's"
        return skipped(f"{path.name} was not used: {error}", remedy)
    described = {_pid(record) for time, kind, record in changes if not time and kind in _MAPS}
    described.update(_last_beginnings(changes))
    for process in processes:
        for tid, name in process.threads.items():
            tasks.name(process.pid, tid, name)
        tasks.set_parent(process.pid, process.ppid)
        if process.pid not in described:
            for code in parse_proc_maps(process.pid, process.maps):
                tasks.map(code)
    return None


def _last_beginnings(changes: list[Change]) -> dict[int, int]:
    """For each process, the time of its last fork or exec."""
    began_ns = {}
    for time_ns, kind, record in changes:
        if time_ns and kind in (records.FORK, records.COMM):
            misc, pid, parent_pid = struct.unpack_from("<4xH2xii", record)
            if pid != parent_pid if kind == records.FORK else misc & EXEC_OR_LISTED:
                began_ns[pid] = time_ns
    return began_ns


def _pid(record: bytes) -> int:
    return int.from_bytes(record[8:12], "little", signed=True)
