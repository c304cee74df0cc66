"""The members of a .cpuprofile, in whatever order they come."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from typing import Any

import msgspec

from perfboard_converters import columns
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import COUNT_UNIT, TIME_UNIT, Samples
from perfboard_converters.readers.cpuprofile import times
from perfboard_converters.readers.cpuprofile.narrow_arrays import extend_ids, extend_times
from perfboard_converters.readers.cpuprofile.tree import (
    CallTree,
    FrameIndexes,
    HeadNode,
    Node,
    flatten,
)
from perfboard_converters.readers.json_cursor import Cursor
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError

MAX_HIT_COUNTS = 20_000_000  # a few bytes of `hitCount` must not ask for gigabytes
_UNTIMED_STEP_NS = 1_000_000
_SAVE_AGAIN = "save the whole profile, with one of its `timeDeltas` for each sample"


class CpuProfileReader:
    def __init__(self) -> None:
        self._builder = ProfileBuilder("cpuprofile")
        self._tree = CallTree(FrameIndexes(self._builder.stacks))
        self._node_ids = array("H")
        self._times_us: dict[str, array[Any]] = {}  # timeDeltas, timestamps
        self._members: Mapping[str, Any] = {}
        self._is_old_format = False
        self._unfinished_key = ""

    @property
    def has_nodes(self) -> bool:
        return bool(self._tree.ids)

    def read_member(self, key: str, cursor: Cursor) -> bool:
        """Read this key's value, if it is one of the format's."""
        first = cursor.peek()
        self._unfinished_key = key
        if key == "nodes" and first == b"[":
            self._read_nodes(cursor)
        elif key == "head" and first == b"{":
            self._tree.add(flatten(cursor.value(HeadNode, "the call tree in `head`")))
            self._is_old_format = True
        elif key == "samples" and first == b"[" and cursor.first_element() != b"{":
            for run in cursor.number_runs(int, key, "node ids"):
                self._node_ids = extend_ids(self._node_ids, run)
        elif key in ("timeDeltas", "timestamps") and first == b"[":
            self._times_us[key] = array("i")
            for run in cursor.number_runs(times.Microseconds, key, "times"):
                self._times_us[key] = extend_times(self._times_us[key], run)
        elif key == "$perfboard":
            self._builder.metadata["perfboard"] = cursor.value(Any, "`$perfboard`")
        else:
            return False
        self._unfinished_key = ""
        return True

    def _read_nodes(self, cursor: Cursor) -> None:
        if cursor.first_element() not in (b"{", b"]", b""):
            raise InputError(
                "`nodes` does not hold a call tree, so this is no .cpuprofile (it may be a heap "
                "snapshot); record a CPU profile instead"
            )
        for nodes, rejected in cursor.object_runs(Node, b'"callFrame"'):
            if rejected:
                raise InputError(f"`nodes` is not the call tree of a .cpuprofile: {rejected[0]}")
            self._tree.add(nodes)

    def finish(self, is_cut_off: bool, members: Mapping[str, Any]) -> ProfileBuilder:
        """`members` has the file's other keys, since a trace may have a `startTime` too."""
        self._members = members
        builder, tree = self._builder, self._tree
        tree.resolve()
        builder.metadata["nodes"] = len(tree.ids)
        if not self._node_ids:
            self._take_hit_counts()
        stacks = tree.stacks(self._node_ids)
        del self._node_ids
        if tree.missing_ids and not is_cut_off:
            raise InputError(
                f"the profile refers to node {min(tree.missing_ids)}, an unknown id that no node "
                "has; record or save it again"
            )
        builder.threads[builder.add_thread(0, 0)].name = "main"
        samples = self._samples(stacks, is_cut_off)
        builder.samples[samples.event] = samples
        return builder

    def _take_hit_counts(self) -> None:
        if sum(self._tree.hit_counts) > MAX_HIT_COUNTS:
            raise InputError(
                f"the profile has no `samples`, and its hit counts add up to more than the limit "
                f"of {MAX_HIT_COUNTS:,}; record it again with samples"
            )
        self._node_ids = array("Q")
        for node_id, hits in zip(self._tree.ids, self._tree.hit_counts, strict=True):
            self._node_ids.extend(array("Q", [node_id]) * hits)
        self._times_us.clear()

    def _bound_ns(self, key: str) -> int | None:
        if (written := self._members.get(key)) is None:
            return None
        try:
            bound = msgspec.convert(written, times.Microseconds, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"`{key}` cannot be used: {error}") from None
        bound_us = bound * (1e6 if self._is_old_format else 1)
        if abs(bound_us) > times.MAX_US:
            raise InputError(f"`{key}` must be in seconds in a profile with a `head`")
        return times.to_ns(bound_us)

    def _samples(self, stacks: array[int], is_cut_off: bool) -> Samples:
        """A sample takes 17 bytes here and not 26, with a byte for its one thread and no CPU.

        A file spends as little as 9 bytes on one, and 500 MB of them must fit in a gigabyte.
        """
        builder = self._builder
        start_ns, end_ns = self._bound_ns("startTime"), self._bound_ns("endTime")
        if "timeDeltas" in self._times_us:
            time_ns = times.sample_times(self._times_us.pop("timeDeltas"), start_ns or 0)
        else:
            time_ns = times.sample_times(self._times_us.pop("timestamps", array("i")), None)
            if time_ns and end_ns is not None and end_ns < time_ns[-1]:
                start_ns = end_ns = None  # rounded to whole seconds, or on another clock
        if len(time_ns) > len(stacks):
            if is_cut_off or len(time_ns) == len(stacks) + 1:
                end_ns = time_ns[len(stacks)]
            else:
                message = f"{len(time_ns) - len(stacks):,} times have no sample"
                builder.warn(skipped(message, _SAVE_AGAIN, subject="times without samples"))
            del time_ns[len(stacks) :]
        last_until_ns = end_ns
        if len(time_ns) < len(stacks):
            if not self._estimate_times(time_ns, len(stacks), start_ns, end_ns):
                return self._counted_samples(stacks)
            last_until_ns = time_ns.pop()
        columns.sort_by_time(time_ns, stacks)
        weights, period_ns = times.sample_lengths(time_ns, last_until_ns)
        threads = array("b", [0]) * len(stacks)
        known_ns = [t for t in (start_ns, end_ns, *time_ns[:1], *time_ns[-1:]) if t is not None]
        builder.start_ns, builder.end_ns = min(known_ns, default=0), max(known_ns, default=0)
        return Samples(
            times.EVENT, TIME_UNIT, time_ns, threads, stacks, weights, period_ns=period_ns or None
        )

    def _estimate_times(
        self, time_ns: array[int], count: int, start_ns: int | None, end_ns: int | None
    ) -> bool:
        """Space the samples that have no time evenly, and add the time at which the last ends."""
        known, missing = len(time_ns), count - len(time_ns)
        last_ns = time_ns[-1] if known else start_ns
        if last_ns is None:
            return False
        steps = self._whole_count(count) - max(known - 1, 0)
        if end_ns is not None and missing <= steps <= end_ns - last_ns:
            step_ns = (end_ns - last_ns) // steps
        elif known > 1 and known <= last_ns - time_ns[0] < 2**62 // count:
            step_ns = (last_ns - time_ns[0]) // (known - 1)
        else:
            return False
        first_ns = last_ns + step_ns if known else last_ns
        time_ns.extend(range(first_ns, first_ns + (missing + 1) * step_ns, step_ns))
        self._builder.has_wall_clock = bool(known)
        message = (
            f"{missing:,} of {count:,} samples have no time, and were taken to be evenly spaced"
        )
        self._builder.warn(skipped(message, _SAVE_AGAIN, subject="samples without times"))
        return True

    def _whole_count(self, count: int) -> int:
        """How many samples lie between the start and the end; 0 if a cut has hidden that."""
        if self._unfinished_key == "samples":
            return sum(self._tree.hit_counts)
        return 0 if self._unfinished_key == "nodes" else count

    def _counted_samples(self, stacks: array[int]) -> Samples:
        self._builder.has_wall_clock = False
        message = "the profile holds no times, so its figures are counts of samples"
        self._builder.warn(skipped(message, _SAVE_AGAIN))
        count = len(stacks)
        time_ns = array("q", range(0, count * _UNTIMED_STEP_NS, _UNTIMED_STEP_NS))
        threads, weights = array("b", [0]) * count, array("q", [1]) * count
        return Samples(times.EVENT, COUNT_UNIT, time_ns, threads, stacks, weights)
