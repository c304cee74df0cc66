"""One event's sample records, turned into columns a batch at a time.

A loop in Python for each sample would cost more than all the rest, so the work is left to `map`,
`join` and strided slices.
"""

from __future__ import annotations

import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Protocol

from perfboard_converters.columns import extend
from perfboard_converters.model import COUNT_UNIT, NO_STACK, TIME_UNIT, UNKNOWN, Samples, StackCut
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.call_chains import (
    GUEST_MARKER,
    KERNEL_MARKER,
    USER_MARKER,
    AddressSpace,
    ChainDecoder,
    FrameLimit,
    UserStack,
    is_cut,
    user_frame_count,
)
from perfboard_converters.readers.perf_data.payloads import PayloadDecoder
from perfboard_converters.readers.perf_data.record_fields import MAX_TIME_NS
from perfboard_converters.readers.perf_data.records import strided
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_core.events import OFF_CPU_TIME

if TYPE_CHECKING:
    from perfboard_converters.readers.perf_data.stack_copies import CopyUnwinder

_MAX_WEIGHT = 1 << 44  # five hours in one sample
_UNTIMED_STEP_NS = 1_000_000
_MARKERS_BY_MODE = {1: KERNEL_MARKER, 3: GUEST_MARKER, 4: GUEST_MARKER, 5: GUEST_MARKER}
_PLAIN_FIELDS = (1 << 10) - 1 | layout.IDENTIFIER  # those up to the call chain
_one_address_chain = struct.Struct("<QQQ").pack


class UserStacks(Protocol):
    """Samples' user stacks that were found elsewhere."""

    is_checked: bool  # no stack runs on through a file that had been replaced

    def find(self, chains: ChainDecoder, space: AddressSpace, tid: int, time_ns: int) -> UserStack:
        """Empty if the sample has none."""


class SampleDecoder:
    def __init__(self, event: EventAttr, tasks: Tasks, chains: ChainDecoder) -> None:
        event.check_decodable()
        self.event = event
        self._tasks = tasks
        self._chains = chains
        self.samples = Samples(
            event.name,
            TIME_UNIT if event.is_clock or event.name == OFF_CPU_TIME else COUNT_UNIT,
            period_ns=_period_ns(event),
            is_complete=event.is_complete,
            call_graph=event.call_graph,
            user_only=bool(event.flags & layout.EXCLUDE_KERNEL),
        )
        self.pending: list[bytes] = []
        self.user_stacks: UserStacks | None = None
        self.unwinder: CopyUnwinder | None = None
        self.payloads: PayloadDecoder | None = None
        self.damaged = 0
        self.out_of_order = False
        self._size = event.fixed_size
        self._ip_at = event.offset(layout.IP)
        time_at = event.offset(layout.TIME)
        # A time's bytes, reversed, sort as it does, and cost less to get than a number.
        self._time_of = itemgetter(slice(time_at + 7, time_at - 1, -1)) if time_at else None
        exclusions = event.flags & (layout.EXCLUDE_KERNEL_CHAIN | layout.EXCLUDE_KERNEL)
        self._lacks_kernel_leaf = exclusions == layout.EXCLUDE_KERNEL_CHAIN
        self._chain_of = self._chain_reader()
        self._frame_limit = FrameLimit(event) if event.call_graph == "fp" else None
        self._batch: list[bytes] = []
        self._batch_tasks: list[int] = []
        self._batch_row = 0
        self._resolved = 0  # how many of the batch have their locations

    def sort_pending(self) -> int:
        """Returns the latest time among them."""
        if min(map(len, self.pending), default=self._size) < self._size:
            self._keep(lambda record: len(record) >= self._size)
        if not (self._time_of and self.pending):
            return 0
        self.pending.sort(key=self._time_of)
        if self._time_ns(self.pending[-1]) > MAX_TIME_NS:
            self._keep(lambda record: self._time_ns(record) <= MAX_TIME_NS)
        return self._time_ns(self.pending[-1]) if self.pending else 0

    def time_after(self, count: int) -> int:
        """The time by which this many of the sorted, pending samples have been taken."""
        if self._time_of is None or count >= len(self.pending):
            return MAX_TIME_NS
        return self._time_ns(self.pending[count])

    def begin_batch(self, until_ns: int) -> None:
        """Fill every column but the locations, which depend on the maps of the moment."""
        count = len(self.pending)
        if self._time_of:
            count = bisect_right(self.pending, until_ns.to_bytes(8, "big"), key=self._time_of)
        self._batch = self.pending[:count]
        del self.pending[:count]
        heads = self._heads()
        weights = self._column(heads, layout.PERIOD)
        if not all(0 <= weight <= _MAX_WEIGHT for weight in set(weights)):
            sound = zip(self._batch, weights, strict=True)
            self._batch = [record for record, weight in sound if 0 <= weight <= _MAX_WEIGHT]
            self.damaged += count - len(self._batch)
            heads = self._heads()
            weights = self._column(heads, layout.PERIOD)
        self._batch_row, self._resolved = len(self.samples), 0
        self._batch_tasks = self._column(heads, layout.TID).tolist()
        self._extend_columns(heads, weights)

    def resolve_before(self, time_ns: int) -> int:
        """Find the locations of the batch up to this time. Returns the time of the next sample."""
        times, row = self.samples.time_ns, self._batch_row
        first, last = self._resolved, len(self._batch)
        if self._time_of:
            last = bisect_left(times, time_ns, row + first) - row
        if last > first:
            self._resolved = last
            extend(self.samples.location, self._locations(first, last))
        return times[row + last] if last < len(self._batch) else MAX_TIME_NS + 1

    def end_batch(self) -> None:
        self.resolve_before(MAX_TIME_NS + 1)
        self._chains.store_rows()
        if self.payloads:
            self.damaged += self.payloads.add(self._batch)
        self._batch = []

    def _time_ns(self, record: bytes) -> int:
        return int.from_bytes(self._time_of(record), "big") if self._time_of else 0

    def _keep(self, is_sound: Callable[[bytes], bool]) -> None:
        sound = list(filter(is_sound, self.pending))
        self.damaged += len(self.pending) - len(sound)
        self.pending[:] = sound

    def _heads(self) -> bytes:
        return b"".join(map(itemgetter(slice(self._size)), self._batch))

    def _column(self, heads: bytes, sample_field: int, code: str = "q") -> array[int]:
        offset = self.event.offset(sample_field)
        return strided(heads, offset, self._size, code) if offset else array(code)

    def _extend_columns(self, heads: bytes, weights: array[int]) -> None:
        samples, count, row = self.samples, len(self._batch), self._batch_row
        times = self._column(heads, layout.TIME)
        if not self._time_of:
            step = samples.period_ns or _UNTIMED_STEP_NS
            times = array("q", range(row * step, (row + count) * step, step))
        if times and row and times[0] < samples.time_ns[-1]:
            self.out_of_order = True
        samples.time_ns.extend(times)
        extend(samples.thread, self._threads())
        samples.weight.extend(weights or array("q", [_fixed_weight(self.event)]) * count)
        samples.cpu.extend(self._column(heads, layout.CPU, "h") or array("h", [UNKNOWN]) * count)

    def _threads(self) -> Sequence[int]:
        return self._tasks.thread_indexes(self._batch_tasks)

    def _locations(self, first: int, last: int) -> list[int]:
        batch, tasks = self._batch[first:last], self._batch_tasks[first:last]
        spaces = self._tasks.spaces(tasks)
        if self.user_stacks:
            rows = list(map(self._unwound_row, batch, spaces, tasks))
        elif self.unwinder:
            rows = self._chains.rows(spaces, map(self._unwound_chain, batch, spaces))
        elif self._frame_limit and max(map(len, batch)) >= self._frame_limit.shortest_bytes:
            rows = self._chains.rows(spaces, self._frame_limit.mark(map(self._chain_of, batch)))
        else:
            rows = self._chains.rows(spaces, map(self._chain_of, batch))
        if NO_STACK in rows:
            for index, row in enumerate(rows):
                if row == NO_STACK:
                    rows[index] = self._leaf_row(batch[index], spaces[index])
        return rows

    def _row(self, space: AddressSpace, chain: bytes) -> int:
        return self._chains.rows([space], [chain])[0]

    def _leaf_row(self, record: bytes, space: AddressSpace) -> int:
        row = self._row(space, self._leaf_chain(record))
        return row if row != NO_STACK else self._row(space, _one_address_chain(2, USER_MARKER, 0))

    def _unwound_row(self, record: bytes, space: AddressSpace, task: int) -> int:
        source = self.user_stacks
        user = source.find(self._chains, space, task >> 32, self._time_ns(record)) if source else ()
        if self.unwinder and (not user or isinstance(user[-1], StackCut)):
            # This machine may have tables that the board did not.
            chain = self._unwound_chain(record, space)
            if user_frame_count(chain) > len(user) or not (user and is_cut(chain)):
                return self._row(space, chain)
        if source and user:
            return self._chains.unwound_row(self._chain_of(record), user, source.is_checked)
        return self._row(space, self._chain_of(record))

    def _unwound_chain(self, record: bytes, space: AddressSpace) -> bytes:
        assert self.unwinder
        try:
            chain = self.unwinder.unwind(record, space)[0]
        except (struct.error, OverflowError):
            self.damaged += 1
            return b""
        return self._with_kernel_leaf(record, chain) if self._lacks_kernel_leaf else chain

    def _chain_reader(self) -> Callable[[bytes], bytes]:
        event = self.event
        if not event.sample_type & layout.CALLCHAIN:
            return self._leaf_chain
        if self._lacks_kernel_leaf:
            return lambda record: self._with_kernel_leaf(record, self._embedded_chain(record))
        plain = _PLAIN_FIELDS & ~layout.READ | (layout.REGS_USER if event.has_link_register else 0)
        if event.sample_type & ~plain:
            return self._embedded_chain
        return itemgetter(slice(self._size, None))

    def _leaf_chain(self, record: bytes) -> bytes:
        at = self._ip_at
        address = int.from_bytes(record[at : at + 8], "little") if at else 0
        return _one_address_chain(2, _MARKERS_BY_MODE.get(record[4] & 7, USER_MARKER), address)

    def _embedded_chain(self, record: bytes) -> bytes:
        start = self.event.chain_offset(record)
        end = start + 8 + 8 * int.from_bytes(record[start : start + 8], "little")
        if self.event.has_link_register and not self.event.sample_type & layout.RAW:
            end += 16 if any(record[end : end + 8]) else 0
        return record[start:end]

    def _with_kernel_leaf(self, record: bytes, chain: bytes) -> bytes:
        if _MARKERS_BY_MODE.get(record[4] & 7) != KERNEL_MARKER:
            return chain
        count = int.from_bytes(chain[:4], "little") + 2
        return count.to_bytes(8, "little") + self._leaf_chain(record)[8:] + chain[8:]


def _period_ns(event: EventAttr) -> int | None:
    if not 0 < event.rate <= _MAX_WEIGHT:
        return None
    if event.flags & layout.FREQUENCY:
        steady = event.is_clock or event.type not in (layout.SOFTWARE, layout.TRACEPOINT)
        return max(1_000_000_000 // event.rate, 1) if steady else None
    return event.rate if event.is_clock else None


def _fixed_weight(event: EventAttr) -> int:
    """What a sample stands for when it does not say."""
    if event.is_clock:
        return _period_ns(event) or 1
    return event.rate if not event.flags & layout.FREQUENCY and 0 < event.rate < _MAX_WEIGHT else 1
