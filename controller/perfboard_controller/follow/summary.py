"""A call tree's counts, kept up to date as samples come, and cut to the size of a message.

The cost of an update follows the stacks that were sampled, and that of a message its size. Neither
grows with the length of the recording.
"""

from __future__ import annotations

import heapq
from array import array
from collections import Counter
from collections.abc import Mapping

from perfboard_converters.model import NO_STACK, FrameKind, StackTable
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_CHUNK_BYTES, wire_text

MAX_NODES = 2000
MAX_HOTTEST = 200  # functions that are listed even if none of their nodes is


class Summary:
    def __init__(self, stacks: StackTable) -> None:
        self.sample_count = 0
        self.self_samples: Counter[int] = Counter()  # by frame
        self._total_samples: Counter[int] = Counter()  # by frame
        self._stacks = stacks
        self._node_samples = array("q")  # by stack, with its callees'
        self._is_recursive = bytearray()  # by stack: its function is among its callers too
        self._node_count = 0  # of those that have samples
        # A caller has at least its callee's samples, so the nodes above any floor form a tree.
        self._floor = 0
        self._shown: set[int] = set()
        self._functions: dict[int, wire.LiveFunction] = {}  # by frame

    def add(self, counts: Mapping[int, int]) -> None:
        """`counts` is new samples, by stack."""
        self._add_new_nodes()
        parents, frames, samples = self._stacks.parent, self._stacks.frame, self._node_samples
        added = dict(counts)
        for stack, count in counts.items():
            self.sample_count += count
            self.self_samples[frames[stack]] += count
            while (stack := parents[stack]) != NO_STACK and stack not in added:
                added[stack] = 0
        for stack in sorted(added, reverse=True):  # callees first
            count = added[stack]
            if (parent := parents[stack]) != NO_STACK:
                added[parent] += count
            if not self._is_recursive[stack]:
                self._total_samples[frames[stack]] += count
            self._node_count += not samples[stack]
            samples[stack] += count
            if samples[stack] > self._floor:
                self._shown.add(stack)

    def _add_new_nodes(self) -> None:
        parents, frames = self._stacks.parent, self._stacks.frame
        for stack in range(len(self._node_samples), len(parents)):
            frame, caller = frames[stack], parents[stack]
            while caller != NO_STACK and frames[caller] != frame:
                caller = parents[caller]
            self._is_recursive.append(caller != NO_STACK)
            self._node_samples.append(0)

    def to_message(self) -> wire.LiveProfileR:
        most_nodes, most_hottest = MAX_NODES, MAX_HOTTEST
        while (message := self._describe(most_nodes, most_hottest)).ByteSize() > MAX_CHUNK_BYTES:
            most_nodes, most_hottest = most_nodes // 2, most_hottest // 2
        return message

    def _largest_nodes(self, most: int) -> list[int]:
        """In the order of the table, in which a caller comes before its callees."""
        nodes, samples = sorted(self._shown), self._node_samples
        if len(nodes) <= most:
            return nodes
        ranked = sorted(nodes, key=samples.__getitem__, reverse=True)  # among equals, callers first
        if len(nodes) > 2 * MAX_NODES:
            self._floor = samples[ranked[MAX_NODES]] - 1
            self._shown = {each for each in nodes if samples[each] > self._floor}
        return sorted(ranked[:most])

    def _describe(self, most_nodes: int, most_hottest: int) -> wire.LiveProfileR:
        parents, frames, own = self._stacks.parent, self._stacks.frame, self.self_samples
        nodes = self._largest_nodes(most_nodes)
        hottest = heapq.nlargest(most_hottest, own, key=own.__getitem__)
        listed = sorted({*hottest, *map(frames.__getitem__, nodes)})
        listed.sort(key=self._total_samples.__getitem__, reverse=True)
        listed.sort(key=own.__getitem__, reverse=True)
        function_at = {frame: index for index, frame in enumerate(listed)}
        node_at = {NO_STACK: -1} | {stack: index for index, stack in enumerate(nodes)}
        return wire.LiveProfileR(
            Samples=self.sample_count,
            Functions=map(self._function, listed),
            NodeParent=[node_at[parents[stack]] for stack in nodes],
            NodeFunction=[function_at[frames[stack]] for stack in nodes],
            NodeSamples=map(self._node_samples.__getitem__, nodes),
            OmittedFunctions=len(self._total_samples) - len(listed),
            OmittedNodes=self._node_count - len(nodes),
        )

    def _function(self, index: int) -> wire.LiveFunction:
        if (function := self._functions.get(index)) is None:
            frame = self._stacks.frames[index]
            function = self._functions[index] = wire.LiveFunction(
                Name=wire_text(frame.name),
                Library=wire_text(frame.library),
                IsKernel=frame.kind is FrameKind.KERNEL,
            )
        function.SelfSamples = self.self_samples.get(index, 0)
        function.TotalSamples = self._total_samples[index]
        return function
