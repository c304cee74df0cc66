"""Writing a profile to files, each of which appears whole or not at all."""

import dataclasses
import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from perfboard_converters.model import TIME_UNIT, Profile, Samples
from perfboard_converters.options import Progress
from perfboard_converters.select import main_samples
from perfboard_converters.tables import rows_by_thread, take
from perfboard_converters.writers.cpuprofile import write_cpuprofile
from perfboard_converters.writers.folded import write_folded
from perfboard_converters.writers.job import DEFAULT_MAX_TRACE_BYTES, Job
from perfboard_core import events
from perfboard_core.diagnostics import Diagnostic, merged
from perfboard_core.errors import InputError
from perfboard_core.files import atomic_file


def _write_pprof(job: Job, stream: BinaryIO) -> None:
    from perfboard_converters.writers.pprof import write_pprof  # no other format needs protobuf

    write_pprof(job, stream)


def _write_trace(job: Job, stream: BinaryIO, has_samples: bool = False) -> None:
    from perfboard_converters.writers import trace  # it is large, and imports are slow on a board

    (trace.write_trace_samples if has_samples else trace.write_trace)(job, stream)


_WRITERS: dict[str, Callable[[Job, BinaryIO], None]] = {
    "trace": _write_trace,
    "trace-samples": partial(_write_trace, has_samples=True),
    "cpuprofile": write_cpuprofile,
    "pprof": _write_pprof,
    "folded": write_folded,
}
FORMATS = tuple(_WRITERS)
SUFFIXES = {".json": "trace", ".cpuprofile": "cpuprofile", ".pb.gz": "pprof", ".folded": "folded"}

MAX_THREAD_FILES = 16
_BUSY_SHARE = 0.01  # of the samples


def format_of(path: Path) -> str:
    for suffix, name in SUFFIXES.items():
        if path.name.lower().endswith(suffix):
            return name
    raise InputError(
        f"cannot tell a format from the name {path}: end it in {', '.join(SUFFIXES)}, or use --to"
    )


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """A file that the user named. It appears whole or not at all, unless it is a stream."""
    with ExitStack() as stack:
        try:
            # A rename would destroy a device or a pipe.
            stream = stack.enter_context(path.open("ab") if is_stream(path) else atomic_file(path))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        yield stream


def is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe, or an open file's other name, such as /dev/stdout."""
    if path.is_symlink() and path.parent.resolve().parts[1:2] in (("dev",), ("proc",)):
        return True
    return path.exists() and not path.is_file()


def write(
    profile: Profile,
    stream: BinaryIO,
    to: str,
    *,
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES,
    progress: Progress | None = None,
) -> list[Diagnostic]:
    """Write the selected or default event in one of FORMATS, and return what the writer found."""
    samples = main_samples(profile)
    job = Job(profile, Samples("", TIME_UNIT) if samples is None else samples)
    job.max_trace_bytes, job.progress = max_trace_bytes, progress
    has_events = profile.source_format == to == "trace" and (profile.spans or profile.marks)
    if not (samples or profile.slices or has_events or profile.warnings):
        message = "the input holds no samples, so the output has none"
        job.warn("empty output", message, "record for longer, while the program is at work")
    try:
        _WRITERS[to](job, stream)
    except (OverflowError, struct.error) as error:
        raise InputError(
            "the input's times or periods do not fit in 64 bits, so it is damaged: record it again"
        ) from error
    return job.diagnostics


def write_pass_files(
    profile: Profile,
    folder: Path,
    stem: str,
    *,
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES,
    progress: Progress | None = None,
) -> tuple[list[Path], list[Diagnostic]]:
    """Write `<stem>.json` and each `<stem>*.cpuprofile`. Returns them, and as `write` does."""
    paths, found = [], []
    for suffix, part in _pass_parts(profile):
        paths.append(folder / f"{stem}{suffix}")
        with atomic_output(paths[-1]) as stream:
            to = format_of(paths[-1])
            found += write(part, stream, to, max_trace_bytes=max_trace_bytes, progress=progress)
    return paths, merged(found)


def pass_files_bytes(profile: Profile, progress: Progress | None = None) -> int:
    """The size of what `write_pass_files` would write, found without writing it."""
    with io.BufferedWriter(counter := _ByteCounter()) as stream:
        for suffix, part in _pass_parts(profile):
            write(part, stream, format_of(Path(f"pass{suffix}")), progress=progress)
    return counter.size_bytes


class _ByteCounter(io.RawIOBase):
    size_bytes = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        self.size_bytes += len(data)
        return len(data)


def _pass_parts(profile: Profile) -> Iterator[tuple[str, Profile]]:
    yield ".json", profile
    yield ".cpuprofile", profile
    main = main_samples(profile)
    if main is not None and main.unit == TIME_UNIT:
        for thread, samples in _busy_threads(profile, main):
            part = dataclasses.replace(profile, samples={main.event: samples})
            yield f".thread-{profile.threads[thread].tid}.cpuprofile", part
    names: set[str] = set()
    for event, samples in profile.samples.items():
        if samples and samples is not main and not samples.is_scheduling_log:
            name = _file_name(events.plain_name(event))
            name = name if name not in names else _file_name(f"{event}-{len(names)}")
            names.add(name)
            yield f".event-{name}.cpuprofile", dataclasses.replace(profile, selected_event=event)


def _busy_threads(profile: Profile, samples: Samples) -> Iterator[tuple[int, Samples]]:
    """Where several were sampled, the busiest threads other than the idle task."""
    rows_of = rows_by_thread(samples.thread)
    busy = {
        profile.threads[thread].tid: thread  # a tid that was used twice keeps its busier thread
        for thread in sorted(rows_of, key=lambda thread: len(rows_of[thread]))
        if profile.threads[thread].tid > 0
    }
    working = sum(len(rows_of[thread]) for thread in busy.values())
    for thread in list(busy.values())[::-1][:MAX_THREAD_FILES]:
        if len(rows_of) > 1 and len(rows_of[thread]) >= _BUSY_SHARE * working:
            yield thread, take(samples, rows_of[thread])


def _file_name(event: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", event)[:80]
