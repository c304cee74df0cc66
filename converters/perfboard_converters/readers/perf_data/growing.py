"""Reading a perf.data file while it is still being written, for its CPU time by stack.

It is the ordinary reader, taken a step at a time. Each step decodes the records that have come,
names the locations that are new, and counts the samples of the CPU clock. No sample is kept, and
the table of locations is emptied now and then, so memory does not grow with the recording's length.

Naming is the same pass as for a finished file, so both give a function the same name.

Its cost follows the rate of samples, which many CPUs or a high frequency make large. So beyond a
limit, it decodes only one in so many, drawn at random: a fixed stride would always meet one CPU.
"""

from __future__ import annotations

import os
import random
import struct
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import IDLE_FRAME, NO_STACK, Samples, StackTable
from perfboard_converters.readers.idle import idle_or_work
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.call_chains import ChainDecoder
from perfboard_converters.readers.perf_data.header import read_header
from perfboard_converters.readers.perf_data.mappings import Dsos
from perfboard_converters.readers.perf_data.record_fields import MAX_TIME_NS
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.readers.perf_data.replay import Replay
from perfboard_converters.readers.perf_data.samples import SampleDecoder
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_converters.symbols.dso import DsoKind, RawLocations, RecordingHost
from perfboard_converters.symbols.naming import _NOT_LOOKED_UP, _Names
from perfboard_converters.symbols.ranges import Ranges
from perfboard_converters.symbols.symbolizer import Symbolizer
from perfboard_core.errors import InputError

MAX_STACKS = 100_000
MAX_SAMPLES_PER_S = 2500
_LEAST_RATE_NS = 200_000_000  # that a rate is measured over
_MAX_LOCATIONS = 100_000
_STEP_BYTES = 4 << 20
_JOINED_ROUND_BYTES = 1 << 16
_DATA_SIZE = struct.Struct("<48xQ")  # in the header; 0 until the writer has finished
_PASSED_KINDS = frozenset((records.SAMPLE, records.SWITCH, records.SWITCH_CPU_WIDE))
_record_head = struct.Struct("<I2xH").unpack_from


class _Chains(ChainDecoder):
    def restart(self) -> None:
        """Forget every row. The code that they were in keeps its numbers."""
        self.clear_caches()
        self.locations = RawLocations(code=self.locations.code)
        self._unmapped_caller = None
        self.store_rows()


class _Scanner(RecordScanner):
    def _scan_samples(self, block: bytes, position: int) -> tuple[int, int, bytes]:
        """It passes over context switches, which on a busy board outnumber the samples."""
        keep, last_head = self.samples.append, len(block) - 8
        while position <= last_head:
            kind, size = _record_head(block, position)
            if kind not in _PASSED_KINDS or size < 8 or position + size > len(block):
                break
            if kind == records.SAMPLE:
                keep(block[position : position + size])
            position += size
        return super()._scan_samples(block, position)


class _ClockReplay(Replay):
    """It keeps the samples of one event."""

    clock: EventAttr

    def advance(self, scanner: RecordScanner) -> None:
        """Play what no later record can come before."""
        stream: Iterator[tuple[int, bytes]] = iter(scanner)
        while (kind := self._take_until_pause(scanner, stream)) is not None:
            # Rounds are joined, as each has a fixed cost, but not the last few: they are the news.
            is_recent = scanner.end - scanner.whole_until < _JOINED_ROUND_BYTES
            is_due = is_recent or scanner.whole_until - self._round_began > _JOINED_ROUND_BYTES
            if kind == records.FINISHED_ROUND and is_due:
                self._round_began = scanner.whole_until
                self._queue_samples(scanner.samples)
                latest_ns = self._sort()
                self._play(self._safe_until_ns)
                self._safe_until_ns = latest_ns

    def play_all(self, scanner: RecordScanner) -> None:
        self._queue_samples(scanner.samples)
        self._sort()
        self._play(MAX_TIME_NS)

    def _pending(self, event: EventAttr) -> list[bytes]:
        return super()._pending(event) if event is self.clock else _DISCARDED


class _Discarded(list[bytes]):
    def append(self, sample: bytes) -> None:
        pass


_DISCARDED = _Discarded()


class _ThinningDecoder(SampleDecoder):
    one_in = 1
    _spare_count = 0  # of samples that were too few for another draw

    def begin_batch(self, until_ns: int) -> None:
        if self.one_in > 1:
            count = bisect_right(self.pending, until_ns, key=self._time_ns)
            kept_count, self._spare_count = divmod(count + self._spare_count, self.one_in)
            kept = sorted(random.sample(range(count), min(kept_count, count)))
            self.pending[:count] = [self.pending[index] for index in kept]
        super().begin_batch(until_ns)

    def take_samples(self) -> Samples:
        """Those since the last call, by whose rate `one_in` is then set for the next."""
        samples, self.samples = self.samples, Samples(self.samples.event, self.samples.unit)
        if samples and (length_ns := samples.time_ns[-1] - samples.time_ns[0]) > _LEAST_RATE_NS:
            rate_hz = len(samples) * self.one_in * 10**9 // length_ns
            self.one_in = 1 + rate_hz // MAX_SAMPLES_PER_S
        return samples


class _GrowingNames(_Names):
    """The stack of each row of a table that is still growing."""

    def __init__(self, raw: RawLocations, symbolizer: Symbolizer, stacks: StackTable) -> None:
        super().__init__(raw, symbolizer)
        self.stack_of_row = array("i")
        self.is_full = False
        self._stacks = stacks
        self._frame_indexes: dict[int, int] = {}  # in `stacks`, by the number of the frames

    def name_new_rows(self) -> None:
        raw, table, first = self._raw, self._table, len(self._of_row)
        self._known += (Ranges(_NOT_LOOKED_UP) for _ in raw.code[len(self._known) :])
        self._of_row.extend(map(self._look_up, table.binary[first:], table.offset[first:]))
        self.restore_unnamed_returns()
        self.drop_false_callers()
        stacks, of_row, indexes = self._stacks, self.stack_of_row, self._frame_indexes
        self.is_full = len(stacks) >= MAX_STACKS
        for caller, number in zip(table.caller[first:], self._of_row[first:], strict=True):
            if (frame := indexes.get(number)) is None:
                frame = indexes[number] = stacks.add_frame(self._frames[number][0])
            parent = NO_STACK if caller == NO_STACK or self.is_full else of_row[caller]
            of_row.append(stacks.add_stack(parent, frame))
        for row in raw.idle_rows:
            of_row[row] = idle_or_work(stacks, of_row[row])
        for rows in (raw.return_rows, raw.link_rows, raw.idle_rows):
            del rows[:]


class GrowingRecording:
    """A file that perf or the unwinder is writing on this machine."""

    def __init__(self, stream: BinaryIO) -> None:
        """Raises InputError until the file has its header."""
        self._stream = stream
        header = self._header = read_header(stream)
        clocks = [event for event in header.events if event.is_clock]
        if not clocks:
            raise InputError("it has no samples of the CPU clock")
        self.clock = clocks[0]
        self.stacks = StackTable()
        self.idle_stack = self.stacks.add_path([IDLE_FRAME])
        self.only_pids: set[int] | None = None  # with their descendants
        self.window_ns: tuple[int, int] | None = None
        self.is_behind = False  # more of the file is waiting
        self.is_estimate = False  # as some samples were passed over
        self.has_too_many_stacks = False  # so that later samples have no callers
        self._profile, self._dsos = ProfileBuilder("perf.data"), Dsos(header)
        chains = self._chains = _Chains(self._dsos.kernel)
        tasks = self._tasks = Tasks(self._profile, self._dsos, chains)
        here = os.uname()
        host = RecordingHost(here.nodename, here.release, here.machine, written_ns=MAX_TIME_NS)
        self._symbolizer = Symbolizer(host, self._dsos.kernel, (), ())
        self._names = _GrowingNames(chains.locations, self._symbolizer, self.stacks)
        self._scanner = _Scanner(stream, header)
        self._decoder = _ThinningDecoder(self.clock, tasks, chains)
        self._replay = _ClockReplay(Path(), header, self._profile, tasks, lambda _: self._decoder)
        self._replay.clock = self.clock

    @property
    def lost_count(self) -> int:
        return self._replay.counts["lost"]

    @property
    def is_damaged(self) -> bool:
        """A step that meets perf's closing notes, before the header says where they are, is too."""
        return self._scanner.damaged

    def read_step(self, *, is_whole: bool) -> Counter[int]:
        """The samples that have come since the last step, by their stack."""
        if self.is_damaged:
            self.is_behind = False
            return Counter()
        header, scanner, file = self._header, self._scanner, self._stream.fileno()
        file_bytes = os.fstat(file).st_size
        (data_bytes,) = _DATA_SIZE.unpack(os.pread(file, _DATA_SIZE.size, 0))
        end = min(header.data_start + data_bytes, file_bytes) if data_bytes else file_bytes
        has_grown = end > scanner.whole_until
        header.data_end = min(end, scanner.whole_until + _STEP_BYTES)
        self.is_behind = header.data_end < end
        self._replay.advance(scanner)
        # No further round would come to release the last samples of a target that sleeps.
        if not self.is_behind and (is_whole or not has_grown):
            self._replay.play_all(scanner)
        self._names.name_new_rows()
        self.has_too_many_stacks |= self._names.is_full
        one_in, rows = self._decoder.one_in, self._kept_rows(self._decoder.take_samples())
        counts = Counter(map(self._names.stack_of_row.__getitem__, rows))
        if one_in > 1:
            self.is_estimate = True
            counts = Counter({stack: count * one_in for stack, count in counts.items()})
        if len(self._chains.locations.table) > _MAX_LOCATIONS:
            self._restart_locations()
        return counts

    def _kept_rows(self, samples: Samples) -> Iterator[int]:
        (start_ns, end_ns), threads = self.window_ns or (0, MAX_TIME_NS), set(samples.thread)
        if (pids := self.only_pids) is not None:
            known = self._profile.threads
            threads = {each for each in threads if self._tasks.descends_from(known[each].pid, pids)}
        columns = zip(samples.location, samples.thread, samples.time_ns, strict=True)
        return (row for row, thread, at in columns if thread in threads and start_ns <= at < end_ns)

    def reread_jit_maps(self) -> None:
        """A running program adds to its map. Only later samples get the new names."""
        used = self._symbolizer.used
        maps = [key for key in used if self._dsos.by_key[key].kind is DsoKind.JIT]
        maps = [key for key in maps if used[key].files.sources]
        for key in maps:
            del used[key]
        if maps:
            self._restart_locations()

    def _restart_locations(self) -> None:
        self._chains.restart()
        self._names = _GrowingNames(self._chains.locations, self._symbolizer, self.stacks)
