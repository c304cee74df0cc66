"""One thread's CPU profile, put together from a trace's events."""

from __future__ import annotations

import re
import sys
from array import array
from itertools import accumulate
from typing import Any, NamedTuple

from perfboard_converters import columns
from perfboard_converters.model import TIME_UNIT, Samples
from perfboard_converters.readers.cpuprofile import timeline
from perfboard_converters.readers.cpuprofile.timeline import to_ns
from perfboard_converters.readers.cpuprofile.tree import CallTree, FrameIndexes, Node, extend_ids

_NODES_AT_ONCE = 256
_SIGN_BYTE = 3 if sys.byteorder == "little" else 0
_NEGATIVE = re.compile(rb"[\x80-\xff]")


class _Chunk(NamedTuple):
    written_us: float
    start: int
    end: int


class Recording:
    def __init__(self, frames: FrameIndexes, thread: int) -> None:
        self.tree = CallTree(frames)
        self.thread = thread
        self.start_us: float | None = None
        self.end_us: float | None = None
        self.sample_count = 0
        self.unpaired_count = 0
        self.period_ns = self.first_ns = self.last_ns = 0  # known once the samples are taken
        self._nodes: list[Node] = []
        self._node_ids = array("H")
        self._deltas_us: array[Any] = array("i")
        self._chunks: list[_Chunk] = []

    def add(
        self, written_us: float, nodes: list[Node], node_ids: list[int], deltas_us: list[Any]
    ) -> None:
        self._nodes += nodes
        if len(self._nodes) > _NODES_AT_ONCE:  # a chunk brings too few to be worth a call
            self._flush_nodes()
        if len(node_ids) != len(deltas_us):
            self.unpaired_count += max(len(node_ids) - len(deltas_us), 0)
            del node_ids[len(deltas_us) :], deltas_us[len(node_ids) :]
        if node_ids:
            start, self.sample_count = self.sample_count, self.sample_count + len(node_ids)
            self._chunks.append(_Chunk(written_us, start, self.sample_count))
            self._node_ids = extend_ids(self._node_ids, node_ids)
            self._deltas_us = timeline.extend_times(self._deltas_us, deltas_us)

    def _flush_nodes(self) -> None:
        self.tree.add(self._nodes)
        self._nodes.clear()

    def take_samples(self) -> Samples:
        """The samples, of which there must be some, in time order."""
        self._flush_nodes()
        self.tree.resolve()
        start_ns = self._order_chunks()
        end_ns = None if self.end_us is None else to_ns(self.end_us)
        if self._deltas_us.typecode == "i" and _untangle(self._deltas_us, self._node_ids):
            samples = self._samples_from_deltas(start_ns, end_ns)
        else:
            time_ns = timeline.sample_times(self._deltas_us, start_ns)
            stacks = timeline.sample_stacks(self.tree, self._node_ids)
            samples = timeline.timed_samples(time_ns, stacks, self.thread, end_ns)
        del self._deltas_us[:], self._node_ids[:]
        self.period_ns = samples.period_ns or 0
        self.first_ns, self.last_ns = samples.time_ns[0], samples.time_ns[-1]
        return samples

    def _order_chunks(self) -> int:
        """Returns the time that the first delta follows."""
        chunks = sorted(self._chunks)
        first = chunks[0]
        guessed_us = first.written_us - sum(self._deltas_us[first.start : first.end])
        if chunks != self._chunks:
            self._node_ids = _in_order(self._node_ids, chunks)
            self._deltas_us = _in_order(self._deltas_us, chunks)
        self._chunks.clear()
        return to_ns(guessed_us if self.start_us is None else self.start_us)

    def _samples_from_deltas(self, start_ns: int, end_ns: int | None) -> Samples:
        """Once the samples are in order, each one's weight is the next one's delta."""
        gaps_us = self._deltas_us[1:]
        period_ns = timeline.typical(gaps_us) * 1000
        samples = Samples(timeline.EVENT, TIME_UNIT, period_ns=period_ns)
        first_ns = next_ns = start_ns + self._deltas_us[0] * 1000
        timeline.check_range(first_ns, next_ns)
        for block in columns.blocks(gaps_us):
            weights = [us * 1000 for us in block]
            times = list(accumulate(weights, initial=next_ns))
            next_ns = times.pop()
            timeline.check_range(first_ns, next_ns)
            columns.extend(samples.time_ns, times)
            columns.extend(samples.weight, weights)
        samples.time_ns.append(next_ns)
        samples.weight.append(timeline.last_weight(next_ns, end_ns, period_ns))
        samples.stack = timeline.sample_stacks(self.tree, self._node_ids)
        samples.thread = array("i", [self.thread]) * len(samples)
        return samples


def _in_order(column: array[Any], chunks: list[_Chunk]) -> array[Any]:
    ordered = array(column.typecode)
    for chunk in chunks:
        ordered.extend(column[chunk.start : chunk.end])
    return ordered


def _untangle(deltas_us: array[int], node_ids: array[int]) -> bool:
    """Move each early sample back into place, unless that would take longer than a sort.

    V8's negative deltas are few and small. Each swap leaves every sample's time as it was.
    """
    swaps_left = count = len(deltas_us)
    for match in _NEGATIVE.finditer(deltas_us.tobytes()[_SIGN_BYTE::4], 1):
        row = match.start()
        while row < count and deltas_us[row] < 0:  # a swap may make the next delta negative
            at = row
            while at and (back_us := deltas_us[at]) < 0:
                before_us = deltas_us[at - 1] + back_us
                after_us = deltas_us[at + 1] + back_us if at + 1 < count else 0
                swaps_left -= 1
                if swaps_left < 0 or min(before_us, back_us, after_us) <= -(2**31):
                    return False
                deltas_us[at - 1], deltas_us[at] = before_us, -back_us
                if at + 1 < count:
                    deltas_us[at + 1] = after_us
                node_ids[at - 1], node_ids[at] = node_ids[at], node_ids[at - 1]
                at -= 1
            row += 1
    return True
