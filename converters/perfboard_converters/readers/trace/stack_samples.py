"""Samples in a trace's top-level `samples` and `stackFrames`, as Hermes writes them."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Annotated

import msgspec

from perfboard_converters import columns
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.merging import merge_samples, pack_rows
from perfboard_converters.model import (
    COUNT_UNIT,
    GC_FRAME,
    IDLE_FRAME,
    NO_STACK,
    TIME_UNIT,
    Frame,
    Samples,
)
from perfboard_converters.readers.cpuprofile import times
from perfboard_converters.readers.cpuprofile.tree import ANONYMOUS, MISSING_FRAME, SPECIAL_FRAMES
from perfboard_converters.readers.json_cursor import Cursor
from perfboard_converters.readers.trace.event import Id, ThreadIndexes
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError

_Position = Annotated[int, msgspec.Meta(ge=0, le=2**32)] | None
_WITH_PLACE = re.compile(r"(.*?)\((.*):\d+:\d+\)", re.DOTALL)  # of the call, not of the function


class _StackFrame(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    category: str = ""
    parent: int | str | None = None
    func_line: _Position = None
    func_column: _Position = None

    @property
    def is_root(self) -> bool:
        return self.parent is None and self.name in ("[root]", "(root)")

    def frame(self) -> Frame:
        if self.name.startswith("[GC"):
            return GC_FRAME
        placed = _WITH_PLACE.fullmatch(self.name)
        name, file = placed.groups() if placed else (self.name, "")
        place = (file, self.func_line or 0, self.func_column or 0)
        return SPECIAL_FRAMES.get(name) or Frame(name or ANONYMOUS, "", *place)


class _Sample(msgspec.Struct, gc=False):
    ts: times.Microseconds
    sf: int | str
    pid: Id = 0
    tid: Id = 0
    name: str | None = None  # of the event that was counted
    weight: Annotated[int, msgspec.Meta(ge=0, le=2**44)] = 1


class StackSampleReader:
    def __init__(self, builder: ProfileBuilder, threads: ThreadIndexes) -> None:
        self._builder = builder
        self._threads = threads
        self._frames: dict[str, _StackFrame] = {}
        # Until the frames are known, a sample's stack is the number of its frame's id.
        self._numbers: dict[str, int] = {}
        self._samples: dict[str, dict[int, Samples]] = defaultdict(dict)  # by event and thread
        self._stack_of_id: dict[str, int] = {}
        self.ends_ns: list[int] = []  # of each thread's last sample, once finished
        self._rejected_count = 0
        self._missing_ids: set[str] = set()

    @property
    def has_samples(self) -> bool:
        return bool(self._samples and self._frames)

    def read_member(self, key: str, cursor: Cursor) -> bool:
        first = cursor.peek()
        if key == "stackFrames" and first == b"{":
            self._frames = cursor.value(dict[str, _StackFrame], "`stackFrames`")
        elif key == "stackFrames" and first == b"[":
            listed = cursor.value(list[_StackFrame], "`stackFrames`")
            self._frames = {str(at): frame for at, frame in enumerate(listed)}
        elif key == "samples" and first == b"[" and cursor.first_element() == b"{":
            for samples, rejected in cursor.object_runs(_Sample, b'"sf"'):
                self._rejected_count += len(rejected)
                for sample in samples:
                    self._add(sample)
        else:
            return False
        return True

    def _add(self, sample: _Sample) -> None:
        thread, of_event = self._threads[sample.pid, sample.tid], self._samples[sample.name or ""]
        if thread not in of_event:
            of_event[thread] = Samples("", "")
        number = self._numbers.setdefault(str(sample.sf), len(self._numbers))
        of_event[thread].append(times.to_ns(sample.ts), thread, number, sample.weight)

    def finish(self) -> None:
        stacks = list(map(self._sampled_stack, self._numbers))
        for name, by_thread in self._samples.items():
            samples = _merged(name, list(by_thread.values()), stacks)
            if samples.unit == TIME_UNIT:
                self.ends_ns += (each.time_ns[-1] + each.weight[-1] for each in by_thread.values())
            while samples.event in self._builder.samples:  # V8's own profile has the name
                samples.event += "-samples"
            self._builder.samples[samples.event] = samples
        warn, remedy = self._builder.warn, "give each a `ts`, and an `sf` that is in `stackFrames`"
        if self._rejected_count:
            message = f"unusable entries of `samples` were skipped: {self._rejected_count:,}"
            warn(skipped(message, remedy, subject="unusable samples"))
        if self._missing_ids:
            message = f"`samples` refer to unknown frames ({len(self._missing_ids):,})"
            warn(skipped(message, remedy, subject="unknown frames"))

    def _sampled_stack(self, frame_id: str) -> int:
        """A sample of the root alone was taken while no script ran."""
        table, known = self._builder.stacks, self._stack_of_id
        path: dict[str, _StackFrame] = {}
        while frame_id not in known:
            if frame_id in path:
                raise InputError(f"the callers of `stackFrames` {frame_id[:40]!r} form a cycle")
            if (frame := self._frames.get(frame_id)) is None:
                self._missing_ids.add(frame_id)
                known[frame_id] = table.add_path([MISSING_FRAME])
            elif frame.parent is None:
                known[frame_id] = table.add_path([] if frame.is_root else [frame.frame()])
            else:
                path[frame_id], frame_id = frame, str(frame.parent)
        stack = known[frame_id]
        for frame_id, frame in reversed(path.items()):
            stack = known[frame_id] = table.add_path([frame.frame()], stack)
        return table.add_path([IDLE_FRAME]) if stack == NO_STACK else stack


def _merged(name: str, threads: list[Samples], stacks: list[int]) -> Samples:
    """Weights other than 1 count a named event. Otherwise a sample lasts until the next."""
    is_count = bool(name) and any(each.weight.count(1) < len(each) for each in threads)
    merged = Samples(name, COUNT_UNIT) if is_count else Samples(name or times.EVENT, TIME_UNIT)
    for samples in sorted(threads, key=len):
        columns.sort_by_time(samples.time_ns, samples.stack, samples.weight)
        columns.overwrite(samples.stack, 0, columns.pick(stacks, samples.stack))
        if not is_count:
            lengths_ns, period_ns = times.sample_lengths(samples.time_ns, None)
            columns.overwrite(samples.weight, 0, lengths_ns)
            merged.period_ns = period_ns or None
    return merge_samples([[pack_rows(samples)] for samples in threads], merged)
