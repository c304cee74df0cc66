"""Writing pprof's gzipped protocol buffer. The field numbers are those of its profile.proto."""

import gzip
from collections.abc import Iterator
from typing import BinaryIO

from perfboard_converters.model import NO_STACK, TIME_UNIT, Frame, Profile
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.json_text import blocks
from perfboard_converters.writers.totals import Total, totals

_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING = range(1, 7)
_DURATION_NS, _PERIOD_TYPE, _PERIOD, _COMMENT, _DEFAULT_SAMPLE_TYPE = range(10, 15)


def write_pprof(job: Job, stream: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as packed:
        for block in blocks(_Encoder(job.profile).fields(job)):
            packed.write(b"".join(block))


class _Encoder:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._strings = {"": 0}
        self._location_ids: dict[int, bytes] = {}  # by frame index, for the frames in use
        self._mapping_ids: dict[str, int] = {}

    def fields(self, job: Job) -> Iterator[bytes]:
        profile, samples = self._profile, job.samples
        name = self._string(samples.event if samples.event not in ("", "samples") else "weight")
        unit = self._string("nanoseconds" if samples.unit == TIME_UNIT else "count")
        yield _field(_SAMPLE_TYPE, _message(self._string("samples"), self._string("count")))
        yield _field(_SAMPLE_TYPE, _message(name, unit))
        yield from map(self._sample, totals(samples))
        for index in self._location_ids:
            yield self._location(index + 1, profile.stacks.frames[index])
        for library, mapping_id in self._mapping_ids.items():
            # It claims functions, files and lines, so that pprof does not look for the binary.
            mapping = _message(mapping_id, 0, 0, 0, self._string(library), 0, 1, 1, 1, 1)
            yield _field(_MAPPING, mapping)
        yield _field(_DURATION_NS, (profile.end_ns - profile.start_ns) * profile.has_wall_clock)
        yield _field(_PERIOD_TYPE, _message(name, unit))
        yield _field(_PERIOD, sum(samples.weight) // max(len(samples), 1))
        yield _field(_DEFAULT_SAMPLE_TYPE, name)
        yield from (_field(_COMMENT, self._string(warning)) for warning in profile.warnings)
        yield from (_field(_STRING, text.encode(errors="replace")) for text in self._strings)

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))

    def _sample(self, total: Total) -> bytes:
        stacks, thread = self._profile.stacks, self._profile.threads[total.thread]
        locations, stack = [], total.stack
        while stack != NO_STACK:
            index = stacks.frame[stack]
            if index not in self._location_ids:
                self._location_ids[index] = _varint(index + 1)
            locations.append(self._location_ids[index])
            stack = stacks.parent[stack]
        labels = {"thread": thread.name, "pid": str(thread.pid), "tid": str(thread.tid)}
        sample = _message(b"".join(locations), _varint(total.samples) + _varint(total.weight))
        for key, value in labels.items():
            sample += _field(3, _message(self._string(key), self._string(value))) if value else b""
        return _field(_SAMPLE, sample)

    def _location(self, number: int, frame: Frame) -> bytes:
        """A location and its function, which share a number."""
        ids = self._mapping_ids
        mapping_id = ids.setdefault(frame.library, len(ids) + 1) if frame.library else 0
        # With no system name pprof shows the name as it is, and does not strip templates.
        function = _message(
            number, self._string(frame.name), 0, self._string(frame.file), frame.line
        )
        location = _message(number, mapping_id, 0, _message(number, frame.line))
        return _field(_LOCATION, location) + _field(_FUNCTION, function)


def _message(*values: int | bytes) -> bytes:
    """A message whose fields are numbered from 1."""
    return b"".join(_field(number, value) for number, value in enumerate(values, 1) if value)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    if not 0 <= value < 2**63:
        raise OverflowError(f"pprof cannot hold {value}")
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
