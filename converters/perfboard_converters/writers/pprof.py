"""Writing pprof's gzipped protocol buffer.

Messages that follow each other in a stream are read as one, with their lists joined. So the profile
is written in parts, and is never held whole.
"""

from __future__ import annotations

import gzip
import re
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from typing import BinaryIO

from perfboard_converters.locations import Location, split_innermost
from perfboard_converters.model import (
    NO_STACK,
    TIME_UNIT,
    Binary,
    Frame,
    Profile,
    Samples,
    SourceLine,
    Thread,
)
from perfboard_converters.tables import gather, rows_by_thread
from perfboard_converters.thread_names import split_by_name
from perfboard_converters.writers import pprof_pb2 as pb
from perfboard_converters.writers.job import Job

_SAMPLES_IN_A_PART = 2048
_ADDRESS_BITS = (1 << 64) - 1
_NOT_A_PROGRAM = re.compile(r"^\[|\.(so|ko)(\.|$)")


def write_pprof(job: Job, stream: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as packed:
        try:
            for part in _Encoder(job.profile).parts(job.samples):
                packed.write(part.SerializeToString())
        except ValueError as error:  # protobuf's word for a number that is out of range
            raise OverflowError(str(error)) from error


@dataclass(eq=False)
class _MappedRange:
    """A binary's one mapping, in which the offsets from every process become addresses."""

    id: int
    binary: Binary
    bias: int = 0  # from an offset to an address
    offsets: range = range(0)
    weight: int = 0  # of the samples that have it anywhere in their stacks

    def __post_init__(self) -> None:
        if first := self.binary.mapping:
            self.bias = first.start - first.offset
            self.offsets = range(first.offset, first.offset + first.size)

    def address(self, offset: int) -> int:
        """The range grows to hold it."""
        if offset not in self.offsets:
            known = self.offsets or range(offset, offset)
            self.offsets = range(min(known.start, offset), max(known.stop, offset + 1))
        return (offset + self.bias) & _ADDRESS_BITS

    def rank(self) -> tuple[bool, bool, int]:
        """Highest for the main binary. Only a recording says which binaries are programs."""
        return self.binary.is_program, not _NOT_A_PROGRAM.search(self.binary.path), self.weight


class _Encoder:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._part = pb.Profile()
        self._strings = {"": 0}
        self._function_ids: dict[Frame, int] = {}
        self._mappings: dict[Binary, _MappedRange] = {}
        self._location_ids: dict[tuple[int, int, tuple[int, ...]], int] = {}
        self._mapping_of: list[_MappedRange | None] = [None]  # by location id
        # For a stack and a row that have callees: the location's id, and those of its caller.
        self._callers: dict[tuple[int, int], tuple[int, int, int]] = {}

    def parts(self, samples: Samples) -> Iterator[pb.Profile]:
        threads, samples = split_by_name(self._profile.threads, samples)
        for index, rows in rows_by_thread(samples.thread).items():
            labels = self._labels(threads[index])
            stacks, weights = gather(samples.stack, rows), gather(samples.weight, rows)
            locations = gather(samples.location, rows) if samples.location else repeat(NO_STACK)
            counts: Counter[tuple[int, int]] = Counter()
            sums: Counter[tuple[int, int]] = Counter()
            alike = Counter(zip(stacks, locations, weights, strict=False))
            for (stack, row, weight), count in alike.items():
                counts[stack, row] += count
                sums[stack, row] += count * weight
            for place, count in counts.items():
                self._add_sample(*place, count, sums[place], labels)
                if len(self._part.sample) == _SAMPLES_IN_A_PART:
                    yield self._part
                    self._part = pb.Profile()
        self._add_mappings()
        self._describe(samples)
        self._part.string_table.extend(text.encode(errors="replace") for text in self._strings)
        yield self._part

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))

    def _labels(self, thread: Thread) -> list[pb.Label]:
        labels = {"thread": thread.name, "pid": str(thread.pid), "tid": str(thread.tid)}
        return [pb.Label(key=self._string(k), str=self._string(v)) for k, v in labels.items() if v]

    def _add_sample(
        self, stack: int, row: int, count: int, weight: int, labels: list[pb.Label]
    ) -> None:
        location_id, stack, row = self._step(stack, row)
        ids = [location_id]
        while stack != NO_STACK:
            if (stack, row) not in self._callers:
                self._callers[stack, row] = self._step(stack, row)
            location_id, stack, row = self._callers[stack, row]
            ids.append(location_id)
        for mapping in filter(None, set(map(self._mapping_of.__getitem__, ids))):
            mapping.weight += weight
        self._part.sample.add(location_id=ids, value=(count, weight), label=labels)

    def _step(self, stack: int, row: int) -> tuple[int, int, int]:
        location, stack, row = split_innermost(self._profile, stack, row)
        return self._location_id(location), stack, row

    def _location_id(self, location: Location) -> int:
        library = location.frames[0].library
        mapping = self._mapping(location.binary or Binary(library)) if library else None
        address = mapping.address(location.offset) if mapping and location.binary else 0
        frames, lines = location.frames, [frame.line for frame in location.frames]
        if location.lines:
            frames = tuple(map(_in_file, frames, location.lines))
            lines = [reached.line for reached in location.lines]
        function_ids = tuple(map(self._function_id, frames))
        key = (mapping.id if mapping else 0, address, function_ids)
        if key not in self._location_ids:
            number = self._location_ids[key] = len(self._mapping_of)
            self._mapping_of.append(mapping)
            added = self._part.location.add(id=number, mapping_id=key[0], address=address)
            for function_id, line in zip(function_ids[::-1], lines[::-1], strict=True):
                added.line.add(function_id=function_id, line=line)
        return self._location_ids[key]

    def _mapping(self, binary: Binary) -> _MappedRange:
        if binary not in self._mappings:
            self._mappings[binary] = _MappedRange(len(self._mappings) + 1, binary)
        return self._mappings[binary]

    def _function_id(self, frame: Frame) -> int:
        if frame not in self._function_ids:
            number = self._function_ids[frame] = len(self._function_ids) + 1
            # With no system name pprof shows the name as it is, and does not strip templates.
            name, file = self._string(frame.name), self._string(frame.file)
            self._part.function.add(id=number, name=name, filename=file, start_line=frame.line)
        return self._function_ids[frame]

    def _add_mappings(self) -> None:
        for each in sorted(self._mappings.values(), key=_MappedRange.rank, reverse=True):
            self._part.mapping.add(
                id=each.id,
                memory_start=(each.offsets.start + each.bias) & _ADDRESS_BITS,
                memory_limit=(each.offsets.stop + each.bias) & _ADDRESS_BITS,
                file_offset=each.offsets.start if each.binary.mapping else 0,
                filename=self._string(each.binary.path),
                build_id=self._string(each.binary.build_id),
                # So that pprof keeps these names, and does not look for the binary.
                has_functions=True,
                has_filenames=True,
                has_line_numbers=True,
                has_inline_frames=True,
            )

    def _describe(self, samples: Samples) -> None:
        profile, part = self._profile, self._part
        name = self._string(samples.event if samples.event not in ("", "samples") else "weight")
        unit = self._string("nanoseconds" if samples.unit == TIME_UNIT else "count")
        part.sample_type.add(type=self._string("samples"), unit=self._string("count"))
        part.period_type.CopyFrom(part.sample_type.add(type=name, unit=unit))
        part.default_sample_type = name
        part.period = sum(samples.weight) // max(len(samples), 1)
        part.duration_nanos = (profile.end_ns - profile.start_ns) * profile.has_wall_clock
        if 0 < (started_ns := _unix_start_ns(profile)) < 1 << 63:
            part.time_nanos = started_ns
        part.comment.extend(map(self._string, profile.warnings))


def _in_file(frame: Frame, reached: SourceLine) -> Frame:
    """A pprof line has no file of its own, so code that a function includes is another function."""
    return frame if reached.file in ("", frame.file) else frame._replace(file=reached.file, line=0)


def _unix_start_ns(profile: Profile) -> int:
    """From the most exact source that there is, or 0."""
    if profile.epoch_offset_ns is not None:
        return profile.start_ns + profile.epoch_offset_ns
    if profile.run:
        return round(profile.run.manifest.started_at * 1e9)
    # perf writes its file as it ends. On another machine, the file's time is that of the copy.
    is_recording = profile.source_format == "perf.data" and profile.has_wall_clock
    is_original = is_recording and profile.metadata.get("hostname") == socket.gethostname()
    if is_original and profile.source_path:
        with suppress(OSError):
            return profile.source_path.stat().st_mtime_ns - (profile.end_ns - profile.start_ns)
    return 0
