"""CPU profiles inside a trace: `Profile` with its `ProfileChunk`s, and the old `CpuProfile`."""

from __future__ import annotations

from itertools import pairwise

import msgspec

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.merging import merge_samples
from perfboard_converters.model import TIME_UNIT, Samples
from perfboard_converters.readers.cpuprofile import times
from perfboard_converters.readers.cpuprofile.times import Microseconds
from perfboard_converters.readers.cpuprofile.tree import (
    FrameIndexes,
    HeadNode,
    Node,
    flatten,
)
from perfboard_converters.readers.trace.chunked_profile import ChunkedProfile
from perfboard_converters.readers.trace.event import (
    Event,
    Id,
    ThreadIndexes,
    decode_args,
    second_id_of,
)
from perfboard_core.diagnostics import skipped

PROFILE_NAMES = frozenset({"Profile", "ProfileChunk", "CpuProfile"})
_KEEP_EVENTS = "record a shorter trace, so that its buffer keeps every event"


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
    def __init__(self, builder: ProfileBuilder, threads: ThreadIndexes) -> None:
        self._builder = builder
        self._threads = threads
        self._frames = FrameIndexes(builder.stacks)
        self._profiles: dict[tuple[Id, ...], ChunkedProfile] = {}
        self._unreadable_count = 0

    def add(self, event: Event, written_us: float) -> None:
        args = decode_args(event, _ARGS)
        if args is None:
            self._unreadable_count += 1
            return
        data, thread = args.data, self._threads[event.pid, event.tid]
        is_whole = event.name == "CpuProfile"
        key = (len(self._profiles),) if is_whole else (event.pid, event.id, second_id_of(event))
        profile = self._profiles.get(key)
        if profile is None:
            profile = self._profiles[key] = ChunkedProfile(self._frames, thread)
        if event.name == "Profile":  # chunks come from the profiler's own thread
            profile.thread = thread
            profile.start_us = written_us if data.start_time is None else data.start_time
        if data.end_time is not None:
            profile.end_us = data.end_time
        if (part := data.cpu_profile) is None:
            return
        if part.timestamps:
            profile.start_us = 0
            part.time_deltas = [b - a for a, b in pairwise([0, *part.timestamps])]
        elif is_whole:
            profile.start_us, profile.end_us = part.start_time, part.end_time
        nodes = flatten(part.head) if part.head else part.nodes
        profile.add(written_us, nodes, part.samples, data.time_deltas or part.time_deltas)

    def finish(self) -> None:
        if self._unreadable_count:
            message = f"damaged profile events were skipped: {self._unreadable_count:,}"
            self._builder.warn(skipped(message, "record the trace again", subject="profile events"))
        sampled = [profile for profile in self._profiles.values() if profile.sample_count]
        if sampled:
            streams = [profile.packed_rows() for profile in sampled]
            samples = merge_samples(streams, Samples(times.EVENT, TIME_UNIT))
            samples.period_ns = max(sampled, key=lambda each: each.sample_count).period_ns or None
            self._builder.samples[samples.event] = samples
        for profile in self._profiles.values():
            self._warn_of_gaps(profile)
        self._warn_of_overlaps(sampled)

    def _warn_of_gaps(self, profile: ChunkedProfile) -> None:
        warn, pid = self._builder.warn, self._builder.threads[profile.thread].pid
        which = f"the CPU profile of process {pid}"
        if profile.sample_count and profile.start_us is None:
            message = f"{which} has no `Profile` event, so its thread and start are estimates"
            warn(skipped(message, _KEEP_EVENTS))
        if profile.tree.missing_ids:
            message = (
                f"{which} refers to unknown node ids ({len(profile.tree.missing_ids):,}): chunks "
                "are missing from the trace, so some stacks and times are incomplete"
            )
            warn(skipped(message, _KEEP_EVENTS, subject=f"unknown nodes in {pid}"))
        if profile.unpaired_count:
            message = f"{which} has {profile.unpaired_count:,} samples with no time, left out"
            warn(skipped(message, "record the trace again", subject=f"untimed samples in {pid}"))

    def _warn_of_overlaps(self, profiles: list[ChunkedProfile]) -> None:
        stretches = sorted((each.thread, each.first_ns, each.last_ns) for each in profiles)
        for (thread, _, end_ns), (next_thread, start_ns, _) in pairwise(stretches):
            if thread == next_thread and start_ns < end_ns:
                message = (
                    f"two CPU profiles sampled thread {self._builder.threads[thread].tid} at "
                    "once, so its time counts twice"
                )
                self._builder.warn(skipped(message, "record with one profiler at a time"))
