"""Saying what a recording lacks, or what had to be left out of it."""

import re
from collections import Counter
from collections.abc import Iterator

from perfboard_converters.model import Profile
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.readers.perf_data.replay import Replay
from perfboard_core.diagnostics import Diagnostic, Origin, diagnose


def about_the_file(header: Header, scanner: RecordScanner) -> Iterator[str]:
    unread = header.data_end - scanner.whole_until
    if header.unfinished:
        yield (
            "The recorder was killed, or is still running. The samples that it had written were "
            "recovered; its last ones, and the build ids, are missing."
        )
    elif header.missing_bytes:
        yield (
            f"The file is cut off: {header.missing_bytes:,} bytes of records and the build ids are "
            "missing. The samples before the cut were read; copy it again for the rest."
        )
    elif scanner.cut_off:
        yield "The file is cut off within a record. The samples before the cut were read."
    elif header.notes_lost:
        yield "The file's end is cut off or damaged, so event names and build ids may be missing."
    if scanner.damaged:
        yield f"The file is damaged: its last {unread:,} bytes of records could not be read."
    if scanner.has_auxtrace:
        yield "The hardware trace (AUX data) in this file was skipped: `perf script` decodes it."


def about_the_records(replay: Replay) -> Iterator[str]:
    if count := replay.counts["damaged"]:
        yield f"Damaged records were skipped, in whole or in part: {count:,}."
    if count := replay.counts["unclaimed"]:
        yield f"Samples of no known event were skipped: {count:,}."
    if count := replay.counts["untimed switches"]:
        yield f"Context switches with no time were skipped: {count:,}."
    if replay.unknown_types:
        types = ", ".join(map(str, sorted(replay.unknown_types)))
        yield f"Records of unknown types ({types}) were skipped: a newer perfboard may read them."


def about_the_samples(profile: Profile, header: Header) -> Iterator[str | Diagnostic]:
    if not profile.has_wall_clock:
        yield "The samples have no times, so they are laid end to end: record with `-T`."
    if not profile.samples:
        yield diagnose(
            "few-samples", _why_empty(profile, header), "record again", origin=Origin.READING
        )
    per_pmu = Counter(m[1] for name in profile.samples if (m := re.match(r"\w+/(.+)/", name)))
    for event in (event for event, count in per_pmu.items() if count > 1):
        yield (
            f"{event} was sampled as one event for each kind of core, and each covers only its "
            "own cores: choose one with --event, or record them under one `name=`."
        )


def _why_empty(profile: Profile, header: Header) -> str:
    if header.unfinished or header.missing_bytes or not header.events:
        return "The recording holds no samples: it ends before the first one."
    if profile.lost_samples:
        return "The recording holds no samples: all were lost."
    events = ", ".join(dict.fromkeys(e.name for e in header.events if "dummy" not in e.name))
    return (
        f"The recording holds no samples of {events or 'any event'}: the target was asleep, ended "
        "before the first sample, or never caused the event. Record for longer, or at a higher "
        "frequency."
    )
