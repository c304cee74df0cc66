"""Makes a pass's live profiles, in a process of its own, by reading its recording as it grows.

`worker_messages.py` has its argument, its input and its output. It ends when its input does.
"""

import contextlib
import gc
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from perfboard_controller.follow.summary import Summary
from perfboard_controller.worker_messages import LiveLine, LiveOrder, LiveTask
from perfboard_controller.worker_process import step_aside, tell
from perfboard_converters.readers.perf_data.growing import (
    MAX_SAMPLES_PER_S,
    MAX_STACKS,
    GrowingRecording,
)
from perfboard_converters.symbols.dso import JIT_PATH
from perfboard_core.errors import InputError
from perfboard_proto import perfboard_pb2 as wire

NAME = "perfboard-live"
_CATCH_UP_S = 1  # a follower that joins late sees something after this long
_JIT_REREAD_S = 5
_ALLOCATIONS_PER_COLLECTION = 100_000  # its tables are large, and hold next to no cycles


class _Reading:
    """One file, from its start."""

    def __init__(self, path: bytes) -> None:
        self._stream = open(path, "rb", buffering=0)  # noqa: SIM115
        self.identity = os.fstat(self._stream.fileno())
        self.recording = GrowingRecording(self._stream)
        self._summary = Summary(self.recording.stacks)
        self._idle_count = self._unnamed_jit_count = 0
        self._next_reread_s = 0.0

    def advance(self, order: LiveOrder, only_pids: set[int] | None) -> wire.LiveProfileR:
        recording, deadline_s = self.recording, time.monotonic() + _CATCH_UP_S
        recording.only_pids, recording.window_ns = only_pids, order.window_ns
        while True:
            counts = recording.read_step(is_whole=order.is_last)
            self._idle_count += counts.pop(recording.idle_stack, 0)
            self._summary.add(counts)
            is_late = time.monotonic() > deadline_s and not order.is_last
            if is_late or not recording.is_behind:
                break
        profile = self._summary.to_message()
        self._watch_jit(profile)
        profile.IdleSamples = self._idle_count
        if note := " ".join(self._notes(profile, order)):
            profile.Note = note
        return profile

    def _watch_jit(self, profile: wire.LiveProfileR) -> None:
        count = sum(each.TotalSamples for each in profile.Functions if each.Name == JIT_PATH)
        if count > self._unnamed_jit_count and time.monotonic() >= self._next_reread_s:
            self._unnamed_jit_count = count
            self._next_reread_s = time.monotonic() + _JIT_REREAD_S
            self.recording.reread_jit_maps()

    def _notes(self, profile: wire.LiveProfileR, order: LiveOrder) -> Iterator[str]:
        recording = self.recording
        if recording.is_behind:
            yield "The earlier part of the recording is still being read."
        if recording.is_damaged and order.is_last:
            yield "The recording is damaged, and only its start was read."
        if not (order.is_flushed or order.is_last):
            yield (
                "This perf passes its samples on only when a buffer is half full, so they come "
                "late and in bursts. perf 5.9 or later passes them on as they come."
            )
        if recording.clock.needs_unwinding:
            yield "Raw stacks are unwound after the run, so until then a program has no callers."
        elif not recording.clock.call_graph:
            yield "No call chains are recorded, so functions have no callers."
        if recording.is_estimate:
            yield f"Counts are estimated from at most {MAX_SAMPLES_PER_S:,} samples a second."
        if recording.has_too_many_stacks:
            yield f"After {MAX_STACKS:,} different stacks, further ones are shown without callers."
        if recording.lost_count:
            yield f"perf lost {recording.lost_count:,} records."
        if self._unnamed_jit_count:
            yield "Generated code that was not yet in its program's map has no name."
        if profile.OmittedNodes:
            yield f"The {profile.OmittedNodes:,} smallest boxes are counted in their callers."


class _Follower:
    def __init__(self, task: LiveTask) -> None:
        self._task = task
        self._reading: _Reading | None = None
        self._only_pids: set[int] | None = None

    def answer(self, order: LiveOrder) -> wire.LiveProfileR:
        if order.only_pids is not None:
            self._only_pids = {*(self._only_pids or ()), *order.only_pids}
        if self._reading and self._reading.recording.is_damaged and order.is_last:
            self._reading = None  # it may only have met the closing notes too early
        try:
            self._open(order.paths)
        except InputError as error:  # at first, it has no header yet
            profile = wire.LiveProfileR(Samples=0)
            if order.is_last:
                profile.Note = f"The recording cannot be read: {error}."
        else:
            assert self._reading
            profile = self._reading.advance(order, self._only_pids)
        profile.RunId, profile.Phase = self._task.run_id, self._task.phase
        profile.IsFinal = order.is_last
        return profile

    def _open(self, paths: list[bytes]) -> None:
        """Where a pass has two perfs, the better one may give up: then the other's file is read."""
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                if not (self._reading and os.path.samestat(self._reading.identity, os.stat(path))):
                    self._reading = _Reading(path)
                return
        if self._reading is None:
            raise InputError("perf wrote nothing")


def main() -> None:
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    follower = _Follower(msgspec.json.decode(sys.argv[1], type=LiveTask))
    step_aside(yields_cpu=False)
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(NAME)
    told_cpu_s, yields_cpu = 0.0, False
    for line in sys.stdin.buffer:
        profile = follower.answer(msgspec.json.decode(line, type=LiveOrder))
        cpu_s = time.process_time()
        tell(LiveLine(profile.SerializeToString(), cpu_s - told_cpu_s))
        told_cpu_s = cpu_s
        # Not before, as on a busy board the first functions would then take many seconds.
        if profile.Samples and not yields_cpu:
            yields_cpu = True
            step_aside(yields_cpu=True)


if __name__ == "__main__":
    main()
