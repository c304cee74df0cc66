"""Rewriting a recording with call chains in place of its copies of the stack.

The result is an ordinary perf.data file, a hundredth of the size, with no stack memory in it.
Records that are no such samples are copied at once. A sample waits until everything before it in
time has been seen, since it is unwound by the mappings of its moment.
"""

import heapq
import os
import struct
import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from io import BufferedIOBase
from itertools import starmap
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import header as notes
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.call_chains import ChainDecoder
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.mappings import Dsos, without_generation
from perfboard_converters.readers.perf_data.overwrite import (
    Change,
    Rings,
    apply_saved_processes,
    backdate_listing,
)
from perfboard_converters.readers.perf_data.record_fields import (
    CHANGE_SIZES,
    MAX_TIME_NS,
    Trailers,
    extend_header,
    id_offset,
)
from perfboard_converters.readers.perf_data.stack_copies import CopyUnwinder, can_unwind
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_converters.symbols.dso import DsoKind, RecordingHost
from perfboard_converters.symbols.symbolizer import Symbolizer
from perfboard_converters.unwind_budget import Bystanders
from perfboard_converters.writers.perf_data import PerfDataWriter, build_id_entry
from perfboard_core.errors import InputError

_MAX_HELD_BYTES = 16 << 20  # if perf marks no round in so much, the older half is taken as final
_BLOCK_BYTES = 1 << 18  # few system calls, and still within the CPU's cache
_SAMPLE_TIMES = 21
_HEADER_PARTS = frozenset((records.ATTRIBUTE, records.FEATURE, records.TRACING_DATA))
_record_head = struct.Struct("<I2xH").unpack_from
_size_field = struct.Struct("<H").pack
_word_at = struct.Struct("<Q").unpack_from
_time_of = itemgetter(0)


_Held = tuple[int, int, bytes, int, CopyUnwinder | None]
"""A time, a record's type and the record; and for a sample, its process and its unwinder."""


class Round(NamedTuple):
    """What has come so far, each time that perf has emptied its buffers."""

    wait_count: int  # samples of an event of which every occurrence is recorded
    has_lost: bool


class _Event(NamedTuple):
    unwinder: CopyUnwinder | None  # None if its samples have no copy of the stack
    task_and_time: Callable[[bytes], tuple[int, int]]
    is_complete: bool
    attributes: layout.EventAttr
    is_recorded_twice: bool


class _Repeats:
    """A tracepoint may be recorded twice: in the target with a copy, and everywhere without.

    The kernel gives a hit first to the event that was opened last, which is the one with the copy.
    """

    def __init__(self) -> None:
        self._awaited: set[tuple[int, bytes]] = set()

    def is_repeat(self, event: _Event, sample: bytes) -> bool:
        at = event.attributes.offset(layout.TID) or 0
        key = event.attributes.config, sample[at : at + 8]
        if event.unwinder:
            self._awaited.add(key)
        elif key in self._awaited:
            self._awaited.remove(key)
            return True
        return False


class _Rewriter:
    def __init__(self, header: Header, output: BinaryIO, target_pids: Collection[int] = ()) -> None:
        self._bystanders = Bystanders(target_pids) if target_pids else None
        self._header = header
        self._dsos = Dsos(header)
        chains = ChainDecoder(self._dsos.kernel)
        self.tasks = Tasks(ProfileBuilder("perf.data"), self._dsos, chains)
        self.trailers = Trailers(header)
        here = os.uname()
        host = RecordingHost(here.nodename, here.release, here.machine, written_ns=MAX_TIME_NS)
        self._symbolizer = Symbolizer(host, self._dsos.kernel, (), ())
        self._events = [self._prepare(event, here.machine, chains) for event in header.events]
        self._by_id = {n: each for each in self._events for n in each.attributes.ids}
        self._id_at = id_offset(header.events[0]) if len(header.events) > 1 else None
        self._attributes = {each: layout.without_stack_copy(each) for each in header.attributes}
        events = zip(header.attributes, header.events, strict=True)
        self._writer = PerfDataWriter(output, [(self._attributes[a], e.ids) for a, e in events])
        self.write = self._writer.write

    def _prepare(self, event: layout.EventAttr, arch: str, chains: ChainDecoder) -> _Event:
        task_at, has_copy = event.offset(layout.TID), event.sample_type & layout.STACK_USER
        if not (task_at and event.offset(layout.TIME)) or (
            has_copy and not can_unwind(event, arch)
        ):
            raise InputError(
                f"this perf's samples cannot be unwound on {arch}: record with frame pointers"
            )
        unwinder = CopyUnwinder(event, arch, chains, self._symbolizer) if has_copy else None
        task_and_time = struct.Struct(f"<{task_at}xi4xQ").unpack_from
        alike = (e for e in self._header.events if (e.type, e.config) == (event.type, event.config))
        is_twice = event.is_complete and len({each.needs_unwinding for each in alike}) > 1
        return _Event(unwinder, task_and_time, event.is_complete, event, is_twice)

    def event_of(self, sample: bytes) -> _Event:
        if self._id_at is None:
            return self._events[0]
        return self._by_id.get(_word_at(sample, self._id_at)[0], self._events[0])

    def change(self, kind: int, record: bytes) -> Change:
        trailer = self.trailers.read(record)
        time_ns = trailer[1] if trailer else 0
        is_listed = kind == records.MMAP2 and not time_ns
        return time_ns, kind, without_generation(record) if is_listed else record

    def play(self, in_order: Iterable[_Held]) -> None:
        process, parts, others = self.tasks.process, list[bytes](), self._bystanders
        for time_ns, kind, record, pid, unwinder in in_order:
            if unwinder is None:
                self.tasks.apply(time_ns, kind, record)
                continue
            space = process(pid).space
            if others is None or self.tasks.descends_from(pid, others.target_pids):
                unwound = unwinder.unwind(record, space)
            elif others.can_afford():
                before_s = time.process_time()
                unwound = unwinder.unwind(record, space)
                others.charge(time.process_time() - before_s)
            else:
                unwound = unwinder.unwind(record, space, skips_callers=True)
            chain, chain_at, chain_end, copy_at, copy_end = unwound
            body = record[8:chain_at] + chain + record[chain_end:copy_at] + record[copy_end:]
            parts += record[:6], _size_field(8 + len(body)), body
        self.write(b"".join(parts))
        self.tasks.forget_threads()

    def build_ids(self) -> bytes:
        """Those of the files that were opened to unwind through them, and the kernel's."""
        entries = {}
        for dso in self._dsos.by_key.values():
            in_kernel = dso.kind in (DsoKind.KERNEL, DsoKind.MODULE)
            if in_kernel:
                build_id = self._symbolizer.running_build_id(dso)
            else:
                symbols = self._symbolizer.used.get(dso.key)
                build_id = symbols.files.build_id if symbols else ""
            if build_id:
                path = dso.file_path or dso.path
                entries[path] = build_id_entry(path, build_id, in_kernel=in_kernel)
        return b"".join(entries.values())

    def finish(self, features: dict[int, bytes]) -> None:
        if described := features.get(notes.EVENT_NAMES):  # it repeats the attributes
            for recorded, rewritten in self._attributes.items():
                described = described.replace(recorded, rewritten)
            features = features | {notes.EVENT_NAMES: described}
        self._writer.finish(features)


def _read_records(source: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    """Up to the last whole one. Unlike a RecordScanner, it never seeks.

    The formats of tracepoints follow their record, and are given in its place.
    """
    block, filled = memoryview(bytearray(_BLOCK_BYTES)), 0
    while count := source.readinto1(block[filled:]):
        at, filled = 0, filled + count
        while filled - at >= 8:
            kind, size = _record_head(block, at)
            if size < 8:
                return
            if at + size > filled:
                break
            record, at = block[at : at + size].tobytes(), at + size
            if kind == records.TRACING_DATA:
                (size,) = struct.unpack_from("<8xI", record)
                record = block[at : min(at + size, filled)].tobytes()
                at += len(record)
                record += source.read(size - len(record))
            yield kind, record
        block[: filled - at] = block[at:filled]
        filled -= at


def unwind_stream(
    source: BufferedIOBase,
    output: BinaryIO,
    on_round: Callable[[Round], None],
    target_pids: Collection[int] = (),
) -> None:
    """For what `perf record -o -` writes, as it comes. The output is flushed after each round.

    With `target_pids`, other processes than these and their descendants have a budget.
    """
    source.read(notes.PIPE_HEADER_SIZE)
    header, features = Header(0, 0, piped=True), dict[int, bytes]()
    rewriter: _Rewriter | None = None
    held: list[_Held] = []
    held_bytes = wait_count = round_count = safe_until_ns = 0
    has_lost, repeats = False, _Repeats()
    for kind, record in _read_records(source):
        if kind in _HEADER_PARTS:
            _take_header_part(kind, record, header, features)
            continue
        rewriter = rewriter or _Rewriter(header, output, target_pids)
        if kind == records.SAMPLE:
            unwinder, task_and_time, is_complete, _, is_twice = event = rewriter.event_of(record)
            if is_twice and repeats.is_repeat(event, record):
                continue
            if unwinder:
                pid, time_ns = task_and_time(record)
                held.append((time_ns, kind, record, pid, unwinder))
                wait_count += is_complete
                if (held_bytes := held_bytes + len(record)) > _MAX_HELD_BYTES:
                    held.sort(key=_time_of)
                    held_bytes = _play_until(rewriter, held, held[len(held) // 2][0])
                continue
        elif kind in CHANGE_SIZES:
            held.append((*rewriter.change(kind, record), 0, None))
        elif kind == records.FINISHED_ROUND:
            held.sort(key=_time_of)
            held_bytes = _play_until(rewriter, held, safe_until_ns)
            safe_until_ns = held[-1][0] if held else safe_until_ns
            # A sample may be written a round late, so only every second mark is still true.
            if (round_count := round_count + 1) % 2 == 0:
                rewriter.write(record)
            output.flush()
            on_round(Round(wait_count, has_lost))
            continue
        has_lost |= kind == records.LOST
        rewriter.write(record)
    if rewriter is None:  # perf could not start, and says why itself
        return
    held.sort(key=_time_of)
    _play_until(rewriter, held, MAX_TIME_NS)
    on_round(Round(wait_count, has_lost))
    features.pop(_SAMPLE_TIMES, None)  # perf noted them before the first sample, as zeros
    rewriter.finish(features | {notes.BUILD_IDS: rewriter.build_ids()})


def _play_until(rewriter: _Rewriter, held: list[_Held], until_ns: int) -> int:
    """Returns the size of what is still held."""
    count = bisect_right(held, until_ns, key=_time_of)
    rewriter.play(held[:count])
    del held[:count]
    return sum(map(len, map(itemgetter(2), held)))


def _take_header_part(kind: int, record: bytes, header: Header, features: dict[int, bytes]) -> None:
    if kind == records.TRACING_DATA:
        features[notes.TRACING_DATA] = record
    elif kind == records.ATTRIBUTE:
        extend_header(header, kind, record)
    elif record[16:]:  # perf ends its notes with an empty one
        features[_word_at(record, 8)[0]] = record[16:]


def unwind_snapshot(path: Path, output: BinaryIO) -> Rings:
    """For a flight recorder's file, whose records are in no order. Returns what its rings held."""
    rings = Rings()
    with path.open("rb") as source:
        header = notes.read_header(source)
        features = notes.read_feature_sections(source, header)
        rewriter = _Rewriter(header, output)
        changes: list[Change] = []
        samples: list[tuple[int, int, int]] = []  # a time, an offset and a size
        at = source.seek(header.data_start)
        for kind, record in _read_records(source):
            if (at := at + len(record)) > header.data_end:
                break
            if kind == records.SAMPLE:
                event = rewriter.event_of(record)
                rings.add_samples(event.attributes, [record])
                if event.unwinder:
                    samples.append((event.task_and_time(record)[1], at - len(record), len(record)))
                    continue
            elif kind < records.ATTRIBUTE and (trailer := rewriter.trailers.read(record)):
                rings.add(trailer[2], trailer[1], len(record))
            if kind in CHANGE_SIZES:
                changes.append(rewriter.change(kind, record))
            if kind != records.FINISHED_ROUND:  # they would claim an order that there is not
                rewriter.write(record)
        changes.sort(key=_time_of)
        apply_saved_processes(path, changes, rewriter.tasks)

        def read_sample(time_ns: int, offset: int, size: int) -> _Held:
            record = os.pread(source.fileno(), size, offset)
            event = rewriter.event_of(record)
            return time_ns, records.SAMPLE, record, event.task_and_time(record)[0], event.unwinder

        dated: Iterable[_Held] = ((*change, 0, None) for change in backdate_listing(changes))
        rewriter.play(heapq.merge(dated, starmap(read_sample, sorted(samples)), key=_time_of))
    rewriter.finish(features)
    return rings
