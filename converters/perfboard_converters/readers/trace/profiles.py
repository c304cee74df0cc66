"""CPU profiles inside a trace: `Profile` with its `ProfileChunk`s, and the old `CpuProfile`."""

from __future__ import annotations

from array import array
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from perfboard_converters import columns
from perfboard_converters.model import TIME_UNIT, Profile, Samples
from perfboard_converters.readers.cpuprofile import timeline
from perfboard_converters.readers.cpuprofile.timeline import Microseconds, to_ns
from perfboard_converters.readers.cpuprofile.tree import (
    CallTree,
    FrameIndexes,
    HeadNode,
    Node,
    extend_ids,
    flatten,
)
from perfboard_converters.readers.trace.event import (
    Event,
    Id,
    ThreadIndexes,
    decode_args,
    second_id_of,
)

PROFILE_NAMES = frozenset({"Profile", "ProfileChunk", "CpuProfile"})


class _CpuProfile(msgspec.Struct, rename="camel", gc=False):
    nodes: list[Node] = []
    head: HeadNode | None = None
    samples: list[int] = []
    time_deltas: list[Microseconds] = []
    timestamps: list[Microseconds] = []
    start_time: Microseconds | None = None
    end_time: Microseconds | None = None


class _Data(msgspec.Struct, rename="camel", gc=False):
    cpu_profile: _CpuProfile | None = None
    time_deltas: list[Microseconds] = []
    start_time: Microseconds | None = None
    end_time: Microseconds | None = None


class _Args(msgspec.Struct, gc=False):
    data: _Data = msgspec.field(default_factory=_Data)


_ARGS = msgspec.json.Decoder(_Args)


class _Chunk(NamedTuple):
    written_us: float
    start: int
    end: int


class _Recording:
    """One thread's profile, put together from its events."""

    def __init__(self, frames: FrameIndexes, thread: int) -> None:
        self.tree = CallTree(frames)
        self.thread = thread
        self.start_us: float | None = None
        self.end_us: float | None = None
        self.node_ids = array("H")
        self.deltas_us: array[Any] = array("i")
        self.chunks: list[_Chunk] = []
        self.unpaired_count = 0

    def add(self, written_us: float, part: _CpuProfile, deltas_us: list[Any]) -> None:
        if nodes := flatten(part.head) if part.head else part.nodes:
            self.tree.add(nodes)
        count = min(len(part.samples), len(deltas_us))
        self.unpaired_count += len(part.samples) - count
        if count:
            self.chunks.append(_Chunk(written_us, len(self.node_ids), len(self.node_ids) + count))
            self.node_ids = extend_ids(self.node_ids, part.samples[:count])
            self.deltas_us = timeline.extend_times(self.deltas_us, deltas_us[:count])

    def samples(self) -> Samples:
        chunks = sorted(self.chunks)
        node_ids, deltas_us = (_in_order(c, chunks) for c in (self.node_ids, self.deltas_us))
        start_us = self.start_us
        if start_us is None:
            start_us = chunks[0].written_us - sum(self.deltas_us[chunks[0].start : chunks[0].end])
        self.tree.resolve()
        return timeline.samples_from_deltas(
            deltas_us,
            to_ns(start_us),
            timeline.sample_stacks(self.tree, node_ids),
            self.thread,
            None if self.end_us is None else to_ns(self.end_us),
        )


def _in_order(column: array[Any], chunks: list[_Chunk]) -> array[Any]:
    ordered = array(column.typecode)
    for chunk in chunks:
        ordered.extend(column[chunk.start : chunk.end])
    return ordered


class ProfileReader:
    def __init__(self, profile: Profile, threads: ThreadIndexes) -> None:
        self._profile = profile
        self._threads = threads
        self._frames = FrameIndexes(profile.stacks)
        self._recordings: dict[tuple[Id, ...], _Recording] = {}
        self._unreadable_count = 0

    def add(self, event: Event, written_us: float) -> None:
        args = decode_args(event, _ARGS)
        if args is None:
            self._unreadable_count += 1
            return
        data, thread = args.data, self._threads[event.pid, event.tid]
        is_whole = event.name == "CpuProfile"
        key = (len(self._recordings),) if is_whole else (event.pid, event.id, second_id_of(event))
        recording = self._recordings.get(key)
        if recording is None:
            recording = self._recordings[key] = _Recording(self._frames, thread)
        if event.name == "Profile":  # chunks come from the profiler's own thread
            recording.thread = thread
            recording.start_us = written_us if data.start_time is None else data.start_time
        if data.end_time is not None:
            recording.end_us = data.end_time
        if (part := data.cpu_profile) is None:
            return
        if part.timestamps:
            recording.start_us = 0
            part.time_deltas = [b - a for a, b in pairwise([0, *part.timestamps])]
        elif is_whole:
            recording.start_us, recording.end_us = part.start_time, part.end_time
        recording.add(written_us, part, data.time_deltas or part.time_deltas)

    def finish(self) -> None:
        if self._unreadable_count:
            self._profile.warn(f"Damaged profile events were skipped: {self._unreadable_count:,}.")
        parts = []
        for key in list(self._recordings):
            recording = self._recordings.pop(key)
            if recording.chunks:
                parts.append(recording.samples())
            self._warn_of_gaps(recording)
        if not parts:
            return
        self._warn_of_overlaps(parts)
        samples = parts[0]
        if len(parts) > 1:
            samples = Samples(timeline.EVENT, TIME_UNIT, period_ns=max(parts, key=len).period_ns)
            columns.merge_samples(parts, samples)
        self._profile.samples[samples.event] = samples

    def _warn_of_gaps(self, recording: _Recording) -> None:
        warn = self._profile.warn
        which = f"The CPU profile of process {self._profile.threads[recording.thread].pid}"
        if recording.chunks and recording.start_us is None:
            warn(f"{which} has no `Profile` event, so its thread and start are estimates.")
        if recording.tree.missing_ids:
            warn(
                f"{which} refers to unknown node ids ({len(recording.tree.missing_ids):,}): chunks "
                "are missing from the trace, so some stacks and times are incomplete."
            )
        if recording.unpaired_count:
            warn(f"{which} has {recording.unpaired_count:,} samples with no time, left out.")

    def _warn_of_overlaps(self, parts: list[Samples]) -> None:
        stretches = sorted((part.thread[0], part.time_ns[0], part.time_ns[-1]) for part in parts)
        for (thread, _, end_ns), (next_thread, start_ns, _) in pairwise(stretches):
            if thread == next_thread and start_ns < end_ns:
                self._profile.warn(
                    f"Two CPU profiles sampled thread {self._profile.threads[thread].tid} at "
                    "once, so its time counts twice; record with one profiler at a time."
                )
