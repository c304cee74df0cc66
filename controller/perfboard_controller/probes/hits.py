"""The hits of probes, from the kernel: only the target's, in time order, and none across a loss."""

import mmap
import os
import struct
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import NamedTuple

from perfboard_controller.perf import live_events, tracefs
from perfboard_controller.perf.live_events import PAYLOAD_AT, SAMPLE_HEAD, LiveEvents

_BUFFER_BYTES = 1 << 20  # for each CPU; some 14,000 hits
_FULL_MARGIN_BYTES = 256
_read_type = struct.Struct("<H").unpack_from


class RawHit(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    event_id: int
    values: tuple[int, ...]  # the probe's arguments


class Batch(NamedTuple):
    hits: list[RawHit]
    lost_ns: int = 0  # for so long after the last of them, hits are missing


class Hits:
    """Its methods raise OSError."""

    def __init__(self) -> None:
        self._events = LiveEvents(_BUFFER_BYTES // mmap.PAGESIZE)
        self._layouts: dict[int, struct.Struct] = {}
        self._held: list[RawHit] = []
        self._whole_from_ns = 0
        self.descriptors = self._events.descriptors
        self.unfollow = self._events.remove
        self._keepers: dict[int, int] = {}  # descriptors, by the id of each event

    def close(self) -> None:
        self._events.close()
        while self._keepers:
            os.close(self._keepers.popitem()[1])

    def learn(self, event: str) -> int:
        """The id of an event whose arguments are all of 64 bits."""
        found = tracefs.find_tracepoint(event)
        if found is None:
            raise FileNotFoundError(2, f"tracefs does not list {event}")
        event_id, tracepoint = found
        own = [each for each in tracepoint.fields if not each.name.startswith(("common_", "__"))]
        self._layouts[event_id] = struct.Struct(f"<{PAYLOAD_AT + own[0].offset}x{len(own)}Q")
        return event_id

    def follow(self, event_id: int, tids: Iterable[int] | None) -> list[int]:
        """These threads and all that they start, or with None every other process."""
        self._keep(event_id)
        if tids is None:
            return self._events.add(event_id, condition=f"common_pid != {os.getpid()}")
        opened: list[int] = []
        for tid in tids:
            try:
                opened += self._events.add(event_id, tid)
            except ProcessLookupError:
                continue
            except OSError:
                self.unfollow(opened)
                raise
        return opened

    def _keep(self, event_id: int) -> None:
        """An event's last descriptor is slow to close, and the next probe would stay meanwhile.

        So the last is that of a thread that has exited, which keeps a breakpoint in no process.
        """
        if event_id not in self._keepers:
            with ThreadPoolExecutor(1) as thread:
                self._keepers[event_id] = thread.submit(live_events.open_idle, event_id, 0).result()

    def read(self) -> Batch:
        # A later hit may be read from one CPU before an earlier one is written on another.
        horizon_ns = time.monotonic_ns()
        buffers = self._events.read()
        read_ns = time.monotonic_ns()
        hits, full_at_ns = self._held, read_ns
        for data in buffers:
            own = self._decode(data)
            hits += own
            # The kernel reports a loss only with the next record, which is too late for pairing.
            if own and len(data) > _BUFFER_BYTES - _FULL_MARGIN_BYTES:
                full_at_ns = min(full_at_ns, own[-1].time_ns)
        hits = sorted(
            (hit for hit in hits if hit.time_ns >= self._whole_from_ns), key=itemgetter(0)
        )
        if full_at_ns < read_ns:
            self._held, self._whole_from_ns = [], read_ns
            return Batch([hit for hit in hits if hit.time_ns <= full_at_ns], read_ns - full_at_ns)
        self._held = [hit for hit in hits if hit.time_ns > horizon_ns]
        return Batch(hits[: len(hits) - len(self._held)])

    def _decode(self, data: bytes) -> list[RawHit]:
        hits, own_pid = [], os.getpid()
        for kind, record in live_events.split_records(data):
            if kind == live_events.SAMPLE:
                pid, tid, time_ns = SAMPLE_HEAD.unpack_from(record)
                (event_id,) = _read_type(record, PAYLOAD_AT)
                values = self._layouts[event_id].unpack_from(record)
                if pid != own_pid:  # the kernel's filter knows only the first thread
                    hits.append(RawHit(time_ns, pid, tid, event_id, values))
        return hits
