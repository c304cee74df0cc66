"""Saying what is missing from a recording, or had to be left out of it."""

from collections.abc import Iterator

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.readers.perf_data.replay import Replay
from perfboard_core.actions import change_duration, change_frequency
from perfboard_core.diagnostics import Action, Diagnostic, Origin, diagnose, skipped
from perfboard_core.events import OFF_CPU_TIME

_COPY_AGAIN = "copy or record it again"
_STOP_CLEANLY = "let perf end, or stop it with SIGINT, before reading its file"
_SKIPPED_RECORDS = {
    "damaged": ("damaged records were skipped, in whole or in part", _COPY_AGAIN),
    "unclaimed": ("samples of no known event were skipped", _COPY_AGAIN),
    "untimed switches": (
        "context switches with no time were skipped",
        "record with `perf record -T`",
    ),
}


def of_the_file(header: Header, scanners: list[RecordScanner]) -> Iterator[Diagnostic]:
    if header.unfinished:
        yield skipped(
            "the recorder was killed, or is still running: the samples that it had written were "
            "recovered, but its last ones, and the build ids, are missing",
            _STOP_CLEANLY,
        )
    elif header.missing_bytes:
        yield skipped(
            f"the file is cut off: {header.missing_bytes:,} bytes of records and the build ids are "
            "missing, and the samples before the cut were read",
            "copy it again for the rest",
            subject="cut off",
        )
    elif any(each.cut_off for each in scanners):
        message = "the file is cut off within a record, and the samples before the cut were read"
        yield skipped(message, _COPY_AGAIN, subject="cut off")
    elif header.notes_lost:
        message = (
            "the file's end is cut off or damaged, so event names and build ids may be missing"
        )
        yield skipped(message, _COPY_AGAIN, subject="cut off")
    if damaged := [each for each in scanners if each.damaged]:
        unread = sum(each.end - each.whole_until for each in damaged)
        message = f"the file is damaged: its last {unread:,} bytes of records could not be read"
        yield skipped(message, _COPY_AGAIN, subject="damaged file")
    if any(each.has_auxtrace for each in scanners):
        message = "the hardware trace (AUX data) in this file was skipped"
        yield skipped(message, "decode it with `perf script`")


def of_the_records(replay: Replay) -> Iterator[Diagnostic]:
    for kind, (fact, remedy) in _SKIPPED_RECORDS.items():
        if count := replay.counts[kind]:
            yield skipped(f"{fact}: {count:,}", remedy, subject=fact)
    if pids := sorted(replay.timed_out_pids):
        yield skipped(
            f"perf ran out of time while it listed the code of process {pids[0]}"
            + (f" and {len(pids) - 1} more" if len(pids) > 1 else "")
            + ", so samples in the rest of that code have no names, or lose their callers",
            "record with a longer `perf record --proc-map-timeout`, such as 5000",
            "start the program under the profiler",
            subject="proc map timeout",
        )
    if replay.unknown_types:
        types = ", ".join(map(str, sorted(replay.unknown_types)))
        message = f"records of unknown types ({types}) were skipped"
        yield skipped(message, "try a newer perfboard", subject="unknown records")


def of_the_samples(profile: ProfileBuilder, header: Header) -> Iterator[Diagnostic]:
    if not profile.has_wall_clock and list(profile.samples) != [OFF_CPU_TIME]:
        message = "the samples have no times, so they are laid end to end"
        yield skipped(message, "record with `perf record -T`")
    if not profile.samples:
        why, *remedies = _why_empty(profile, header)
        message = f"the recording holds no samples{why}"
        yield diagnose("few-samples", message, *remedies, origin=Origin.READING)


def _why_empty(
    profile: ProfileBuilder, header: Header
) -> tuple[str, Action] | tuple[str, Action, Action]:
    if header.unfinished or header.missing_bytes or not header.events:
        return ": it ends before the first one", Action(_COPY_AGAIN)
    if profile.lost_samples:
        return ": all were lost", change_frequency("lower the frequency")
    events = ", ".join(dict.fromkeys(e.name for e in header.events if "dummy" not in e.name))
    return (
        f" of {events or 'any event'}: the target was asleep, ended before the first sample, or "
        "never caused the event",
        change_duration("record for longer"),
        change_frequency("raise the frequency"),
    )
