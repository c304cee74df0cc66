"""Playing a recording's records back in time order.

perf empties each CPU's buffer in turn and then writes a FINISHED_ROUND record. Nothing after such
a record is older than what came before the previous one, so two rounds are all that is held.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from heapq import heappop, heappush
from operator import itemgetter
from pathlib import Path

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import off_cpu, records
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.mappings import timed_out_pid, without_generation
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
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.readers.perf_data.samples import SampleDecoder
from perfboard_converters.readers.perf_data.scheduling import SWITCH_KINDS, SwitchLog
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_core.events import OFF_CPU_TIME

_BATCH_SAMPLES = 4096  # few enough to stay in the CPU's cache
_MIN_ROUND_BYTES = 1 << 18  # shorter rounds are joined, since each has a fixed cost
_FEW_SAMPLES, _LARGE_ROUND_BYTES = 100, 1 << 21  # the same, where samples hold stacks
_MAX_ROUND_BYTES = 32 << 20  # old versions of perf mark no rounds
_MAX_SNAPSHOT_BYTES = 1 << 30
_DROPPED_BY_FILTER = 1 << 15


class Replay:
    def __init__(
        self,
        path: Path,
        header: Header,
        profile: ProfileBuilder,
        tasks: Tasks,
        make_decoder: Callable[[EventAttr], SampleDecoder],
    ) -> None:
        self._path = path
        self._header = header
        self._profile = profile
        self._tasks = tasks
        self._make_decoder = make_decoder
        self.decoders: dict[EventAttr, SampleDecoder] = {}
        self.switches = SwitchLog(profile, tasks)
        self.counts: Counter[str] = Counter()
        self.unknown_types: set[int] = set()
        self.timed_out_pids: set[int] = set()
        self.rings = Rings()
        self._changes: list[Change] = []
        self._off_cpu_totals: dict[EventAttr, list[bytes]] = {}
        self._queues: dict[bytes, Callable[[bytes], None]] = {}  # by the bytes of an event's id
        self._trailers = Trailers(header)
        self._safe_until_ns = 0
        self._round_began = 0

    @cached_property
    def is_snapshot(self) -> bool:
        """Not to be asked before a piped header has given its events."""
        backward = any(event.flags & layout.WRITE_BACKWARD for event in self._header.events)
        return backward or "--tail-synthesize" in self._header.command

    def run(self, scanner: RecordScanner, parts: Sequence[RecordScanner]) -> None:
        stream = iter(scanner)
        while (kind := self._take_until_pause(scanner, stream)) is not None:
            self._end_round(scanner, marked=bool(kind))
        self._queue_samples(scanner.samples)
        self._interleave(parts)
        self._sort()
        if self.is_snapshot:
            for event, decoder in self.decoders.items():
                self.rings.add_samples(event, decoder.pending)
            if problem := apply_saved_processes(self._path, self._changes, self._tasks):
                self._profile.warn(problem)
            self._changes = backdate_listing(self._changes)
        self._play(MAX_TIME_NS)
        self._play_off_cpu_totals()

    def _take_until_pause(
        self, scanner: RecordScanner, stream: Iterator[tuple[int, bytes]]
    ) -> int | None:
        """Returns FINISHED_ROUND after a round, 0 after a block, and None at the end."""
        for kind, record in stream:
            try:
                if kind in CHANGE_SIZES:
                    self._add_change(kind, record, scanner)
                elif kind in (records.SWITCH, records.SWITCH_CPU_WIDE):
                    self._add_switch(record)
                elif kind in (0, records.FINISHED_ROUND):
                    return kind
                else:
                    self._note(kind, record)
            except struct.error:
                self.counts["damaged"] += 1
        return None

    def _interleave(self, parts: Sequence[RecordScanner]) -> None:
        """Each part is one buffer, in time order. Reading on in the one that lags holds least."""
        lagging = [(0, number, iter(part)) for number, part in enumerate(parts)]
        held = safe_until_ns = 0
        while lagging:
            reached_ns, number, stream = heappop(lagging)
            part = parts[number]
            held -= part.bytes_scanned
            if self._take_until_pause(part, stream) is not None:
                last_ns = self._time_of(part.samples[-1]) if part.samples else 0
                heappush(lagging, (max(reached_ns, last_ns), number, stream))
            held += part.bytes_scanned
            self._queue_samples(part.samples)
            if lagging and held >= _MIN_ROUND_BYTES * len(lagging) and not self.is_snapshot:
                self._sort()
                self._play(safe_until_ns)
                held, safe_until_ns = 0, lagging[0][0]

    def _time_of(self, sample: bytes) -> int:
        """0 if it is not known."""
        event = self._header.events[0]
        if at := id_offset(event):
            event_id = int.from_bytes(sample[at : at + 8], "little")
            event = self._header.events_by_id.get(event_id, event)
        at = event.offset(layout.TIME)
        time_ns = int.from_bytes(sample[at : at + 8], "little") if at else 0
        return time_ns if time_ns <= MAX_TIME_NS else 0

    def _play_off_cpu_totals(self) -> None:
        """They have no time, so their addresses are looked up in each process's last mappings."""
        for event, totals in self._off_cpu_totals.items():
            decoder = self.decoders[event] = self._make_decoder(off_cpu.plain_event(event))
            for record in totals:
                try:
                    decoder.pending.append(off_cpu.plain_sample(event, record))
                except struct.error:
                    self.counts["damaged"] += 1
            self._play(MAX_TIME_NS)

    def _end_round(self, scanner: RecordScanner, marked: bool) -> None:
        held = scanner.bytes_scanned - self._round_began
        if held < (_MIN_ROUND_BYTES if len(scanner.samples) > _FEW_SAMPLES else _LARGE_ROUND_BYTES):
            return
        if self.is_snapshot:
            if held < _MAX_SNAPSHOT_BYTES:
                return
        elif not marked and held < _MAX_ROUND_BYTES:
            return
        self._round_began = scanner.bytes_scanned
        self._queue_samples(scanner.samples)
        latest_ns = self._sort()
        self._play(self._safe_until_ns)
        self._safe_until_ns = latest_ns

    def _sort(self) -> int:
        self._changes.sort(key=itemgetter(0))
        latest = [decoder.sort_pending() for decoder in self.decoders.values()]
        latest += [each[-1][0] for each in (self._changes, self.switches.pending) if each]
        return max(latest, default=0)

    def _play(self, until_ns: int) -> None:
        reached_ns = -1
        while reached_ns < until_ns:
            batch_ends = [each.time_after(_BATCH_SAMPLES) for each in self.decoders.values()]
            reached_ns = min([until_ns, *batch_ends])
            self._play_batch(reached_ns)

    def _play_batch(self, until_ns: int) -> None:
        decoders = [decoder for decoder in self.decoders.values() if decoder.pending]
        for decoder in decoders:
            decoder.begin_batch(until_ns)
        count = bisect_right(self._changes, until_ns, key=itemgetter(0))
        next_sample_ns = 0
        for change in self._changes[:count]:
            if change[0] > next_sample_ns:
                upcoming = [decoder.resolve_before(change[0]) for decoder in decoders]
                next_sample_ns = min(upcoming, default=MAX_TIME_NS)
            self._tasks.apply(*change)
        del self._changes[:count]
        for decoder in decoders:
            decoder.end_batch()
        self.switches.flush(until_ns)

    def _queue_samples(self, samples: list[bytes]) -> None:
        events = self._header.events
        if not events:
            self.counts["unclaimed"] += len(samples)
        elif len(events) == 1 or not (at := id_offset(events[0])):
            if samples:
                self._pending(events[0]).extend(samples)
        else:
            queues, id_bytes = self._queues, slice(at, at + 8)
            for record in samples:
                (queues.get(record[id_bytes]) or self._find_queue(record[id_bytes]))(record)
        samples.clear()

    def _find_queue(self, event_id: bytes) -> Callable[[bytes], None]:
        number = int.from_bytes(event_id, "little")
        event = self._header.events_by_id.get(number) if number else self._header.events[0]
        if event is None:
            return lambda _: self.counts.update(["unclaimed"])
        queue = self._queues[event_id] = self._pending(event).append
        return queue

    def _pending(self, event: EventAttr) -> list[bytes]:
        if event.name == OFF_CPU_TIME:
            return self._off_cpu_totals.setdefault(event, [])
        if event not in self.decoders:
            self.decoders[event] = self._make_decoder(event)
        return self.decoders[event].pending

    def _read_trailer(self, record: bytes) -> tuple[int, int, int] | None:
        trailer = self._trailers.read(record)
        if trailer and self.is_snapshot:
            self.rings.add(trailer[2], trailer[1], len(record))
        return trailer

    def _add_change(self, kind: int, record: bytes, scanner: RecordScanner) -> None:
        if len(record) < CHANGE_SIZES[kind]:
            raise struct.error
        trailer = self._read_trailer(record)
        if kind in (records.MMAP, records.MMAP2):
            if (pid := timed_out_pid(record)) is not None:
                self.timed_out_pids.add(pid)
            if kind == records.MMAP2 and not (trailer and trailer[1]):
                record = without_generation(record)
        if trailer is not None:
            self._changes.append((trailer[1], kind, record))
            return
        # With no time to go by, the order of the file is the best there is.
        self._queue_samples(scanner.samples)
        self._sort()
        self._play(MAX_TIME_NS)
        own_time = kind in (records.FORK, records.EXIT) and len(record) >= 32
        time_ns = struct.unpack_from("<24xQ", record)[0] & MAX_TIME_NS if own_time else 0
        self._tasks.apply(time_ns, kind, record)

    def _add_switch(self, record: bytes) -> None:
        trailer = self._read_trailer(record)
        if trailer is None:
            self.counts["untimed switches"] += 1
        else:
            task, time_ns, cpu = trailer
            self.switches.pending.append((time_ns, task, cpu, SWITCH_KINDS[record[5]]))

    def _note(self, kind: int, record: bytes) -> None:
        if kind == records.LOST:
            self.counts["lost"] += struct.unpack_from("<16xQ", record)[0]
            if trailer := self._trailers.read(record):
                self.switches.losses.append(trailer[1:])
        elif kind == records.LOST_SAMPLES:
            misc, count = struct.unpack_from("<4xH2xQ", record)
            trailer = self._read_trailer(record)
            # From 6.1, perf ends with each event's total, which repeats the LOST records.
            is_total = trailer is not None and not trailer[1]
            if not misc & _DROPPED_BY_FILTER:
                self.counts["lost in all" if is_total else "lost by hardware"] += count
        elif kind == records.THROTTLE:
            self.counts["throttled"] += 1
        elif kind == records.ID_INDEX and self._header.has_parts:
            self._header.add_id_index(record)
        elif records.LAST_KERNEL_TYPE < kind < records.ATTRIBUTE or kind > records.LAST_PERF_TYPE:
            self.unknown_types.add(kind)
        else:
            extend_header(self._header, kind, record)
