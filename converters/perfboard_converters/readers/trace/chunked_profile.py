"""One thread's CPU profile, put together from a trace's events."""

from __future__ import annotations

import re
import sys
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from perfboard_converters import columns
from perfboard_converters.merging import ROW_WORDS, pack_rows, pack_words, thread_word
from perfboard_converters.model import TIME_UNIT, Samples
from perfboard_converters.readers.cpuprofile import times
from perfboard_converters.readers.cpuprofile.narrow_arrays import extend_ids, extend_times
from perfboard_converters.readers.cpuprofile.times import to_ns
from perfboard_converters.readers.cpuprofile.tree import CallTree, FrameIndexes, Node

_NODES_AT_ONCE = 64
BLOCK_ROWS = 1024  # the merge holds a block of every profile, of which there may be hundreds
_SIGN_BYTE = 3 if sys.byteorder == "little" else 0
_NEGATIVE = re.compile(rb"[\x80-\xff]")


class ChunkedProfile:
    """Holds V8's own deltas and node ids, 6 bytes a sample, until the samples are merged."""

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
        self._word_of_node: dict[int, int] = {}
        self._deltas_us: array[Any] = array("i")
        self._chunk_times_us = array("d")  # when each was written
        self._chunk_bounds = array("q", [0])  # its first row, and the row after the last chunk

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
            self.sample_count += len(node_ids)
            self._chunk_times_us.append(written_us)
            self._chunk_bounds.append(self.sample_count)
            self._node_ids = extend_ids(self._node_ids, node_ids)
            self._deltas_us = extend_times(self._deltas_us, deltas_us)

    def _flush_nodes(self) -> None:
        self.tree.add(self._nodes)
        self._nodes.clear()

    def packed_rows(self) -> Iterator[bytes]:
        """The samples, of which there must be some, in time order. This can be done only once."""
        self._flush_nodes()
        self.tree.resolve()
        start_ns = self._order_chunks()
        end_ns = None if self.end_us is None else to_ns(self.end_us)
        if self._deltas_us.typecode == "i" and _fix_negative_deltas(
            self._deltas_us, self._node_ids
        ):
            yield from self._blocks_from_deltas(start_ns, end_ns)
        else:
            yield pack_rows(self._sorted_samples(start_ns, end_ns))
        del self._deltas_us[:], self._node_ids[:]
        self._word_of_node.clear()

    def _order_chunks(self) -> int:
        """Returns the time that the first delta follows."""
        written = list(zip(self._chunk_times_us, pairwise(self._chunk_bounds), strict=True))
        chunks = sorted(written)
        written_us, (start, end) = chunks[0]
        guessed_us = written_us - sum(self._deltas_us[start:end])
        if chunks != written:
            self._node_ids = _in_order(self._node_ids, chunks)
            self._deltas_us = _in_order(self._deltas_us, chunks)
        return to_ns(guessed_us if self.start_us is None else self.start_us)

    def _blocks_from_deltas(self, start_ns: int, end_ns: int | None) -> Iterator[bytes]:
        """Once the samples are in order, each one's weight is the next one's delta.

        Unlike sorting, this never holds a whole profile's samples beside the merged ones.
        """
        deltas_us = self._deltas_us
        self.period_ns = times.typical(memoryview(deltas_us)[1:]) * 1000
        self.first_ns = self.last_ns = start_ns + deltas_us[0] * 1000
        for first in range(0, len(deltas_us), BLOCK_ROWS):
            after = first + BLOCK_ROWS
            weights = [us * 1000 for us in deltas_us[first + 1 : after + 1]]
            times_ns = list(accumulate(weights, initial=self.last_ns))
            self.last_ns = times_ns[-1]
            times.check_range(self.first_ns, self.last_ns)
            if after < len(deltas_us):
                times_ns.pop()  # it begins the next block
            else:
                weights.append(times.last_weight(self.last_ns, end_ns, self.period_ns))
            words = weights * ROW_WORDS
            words[0::3], words[1::3] = times_ns, weights
            words[2::3] = self._last_words(self._node_ids[first:after].tolist())
            yield pack_words(words)

    def _last_words(self, node_ids: list[int]) -> Sequence[int]:
        try:
            return columns.pick(self._word_of_node, node_ids)
        except KeyError:
            new = array(self._node_ids.typecode, {*node_ids}.difference(self._word_of_node))
            words = map(thread_word(self.thread).__add__, self.tree.stacks(new))
            self._word_of_node.update(zip(new, words, strict=True))
            return columns.pick(self._word_of_node, node_ids)

    def _sorted_samples(self, start_ns: int, end_ns: int | None) -> Samples:
        block = Samples(times.EVENT, TIME_UNIT, stack=self.tree.stacks(self._node_ids))
        block.thread = array("i", [self.thread]) * len(block.stack)
        block.time_ns = times.sample_times(self._deltas_us, start_ns)
        columns.sort_by_time(block.time_ns, block.stack)
        lengths_ns, self.period_ns = times.sample_lengths(block.time_ns, end_ns)
        block.weight = array("q", lengths_ns)
        self.first_ns, self.last_ns = block.time_ns[0], block.time_ns[-1]
        return block


def _in_order(column: array[Any], chunks: list[tuple[float, tuple[int, int]]]) -> array[Any]:
    ordered = array(column.typecode)
    for _, (start, end) in chunks:
        ordered.extend(column[start:end])
    return ordered


def _fix_negative_deltas(deltas_us: array[int], node_ids: array[int]) -> bool:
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
