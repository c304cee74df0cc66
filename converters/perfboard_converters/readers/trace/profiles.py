"""CPU profiles inside a trace: `Profile` with its `ProfileChunk`s, and the old `CpuProfile`."""

from __future__ import annotations

from itertools import pairwise

import msgspec

from perfboard_converters.interleaving import interleave
from perfboard_converters.model import Profile
from perfboard_converters.readers.cpuprofile import timeline
from perfboard_converters.readers.cpuprofile.timeline import Microseconds
from perfboard_converters.readers.cpuprofile.tree import (
    FrameIndexes,
    HeadNode,
    Node,
    flatten,
)
from perfboard_converters.readers.trace.event import (
    Event,
    Id,
    ThreadIndexes,
    decode_args,
    second_id_of,
)
from perfboard_converters.readers.trace.recording import Recording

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


_ARGS = msgspec.json.Decoder(_Args, strict=False)


class ProfileReader:
    def __init__(self, profile: Profile, threads: ThreadIndexes) -> None:
        self._profile = profile
        self._threads = threads
        self._frames = FrameIndexes(profile.stacks)
        self._recordings: dict[tuple[Id, ...], Recording] = {}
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
            recording = self._recordings[key] = Recording(self._frames, thread)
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
        nodes = flatten(part.head) if part.head else part.nodes
        recording.add(written_us, nodes, part.samples, data.time_deltas or part.time_deltas)

    def finish(self) -> None:
        if self._unreadable_count:
            self._profile.warn(f"Damaged profile events were skipped: {self._unreadable_count:,}.")
        sampled = [recording for recording in self._recordings.values() if recording.sample_count]
        if sampled:
            parts = [recording.take_samples() for recording in sampled]
            samples = self._profile.samples[timeline.EVENT] = interleave(timeline.EVENT, parts)
            samples.period_ns = max(sampled, key=lambda r: r.sample_count).period_ns or None
        for recording in self._recordings.values():
            self._warn_of_gaps(recording)
        self._warn_of_overlaps(sampled)

    def _warn_of_gaps(self, recording: Recording) -> None:
        warn = self._profile.warn
        which = f"The CPU profile of process {self._profile.threads[recording.thread].pid}"
        if recording.sample_count and recording.start_us is None:
            warn(f"{which} has no `Profile` event, so its thread and start are estimates.")
        if recording.tree.missing_ids:
            warn(
                f"{which} refers to unknown node ids ({len(recording.tree.missing_ids):,}): chunks "
                "are missing from the trace, so some stacks and times are incomplete."
            )
        if recording.unpaired_count:
            warn(f"{which} has {recording.unpaired_count:,} samples with no time, left out.")

    def _warn_of_overlaps(self, recordings: list[Recording]) -> None:
        stretches = sorted((r.thread, r.first_ns, r.last_ns) for r in recordings)
        for (thread, _, end_ns), (next_thread, start_ns, _) in pairwise(stretches):
            if thread == next_thread and start_ns < end_ns:
                self._profile.warn(
                    f"Two CPU profiles sampled thread {self._profile.threads[thread].tid} at "
                    "once, so its time counts twice; record with one profiler at a time."
                )
