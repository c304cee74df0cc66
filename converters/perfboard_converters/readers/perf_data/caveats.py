"""Saying what a recording lacks, or what had to be left out of it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

from perfboard_converters.model import Caveat, Frame, Profile
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.readers.perf_data.replay import Replay
from perfboard_converters.symbols.symbolizer import Symbolizer

_NOTABLE_SHARE = 0.01
_MAX_NAMED_BINARIES = 5
_MAX_COUNTED_SAMPLES = 50_000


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


def about_the_samples(profile: Profile, header: Header) -> Iterator[str | Caveat]:
    if profile.lost_samples:
        yield Caveat(
            "lost-samples",
            f"perf lost {profile.lost_samples:,} samples, so busy stretches are under-counted: "
            "lower the frequency, or give perf a larger buffer (-m).",
        )
    if profile.throttle_count:
        yield Caveat(
            "throttled",
            f"The kernel throttled sampling {profile.throttle_count:,} times, so some CPU time has "
            "no samples: lower the frequency.",
        )
    if not profile.has_wall_clock:
        yield "The samples have no times, so they are laid end to end: record with `-T`."
    if not profile.samples:
        yield Caveat("few-samples", _why_empty(profile, header))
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


def about_missing_names(
    profile: Profile, symbolizer: Symbolizer, only_pids: Sequence[int] | None
) -> Iterator[Caveat]:
    """Name the binaries whose lack of symbols hides a notable share of the samples."""
    table = profile.stacks
    if not profile.samples or all(frame.resolved for frame in table.frames):
        return
    samples = next(iter(profile.samples.values()))
    stacks: Sequence[int] = samples.stack
    if only_pids is not None:
        family = profile.family_threads(only_pids)
        stacks = list(compress(stacks, map(family.__contains__, samples.thread)))
    if not stacks:
        return
    counted = stacks[:: len(stacks) // _MAX_COUNTED_SAMPLES + 1]
    unnamed: Counter[Frame] = Counter()
    for stack, count in Counter(counted).items():
        if not (leaf := table.leaf(stack)).resolved:
            unnamed[leaf] += count
    lacks = {
        symbols.unknown[0]: symbols.lack
        for symbols in symbolizer.used.values()
        if unnamed[symbols.unknown[0]] >= _NOTABLE_SHARE * len(counted) and symbols.lack
    }
    worst = sorted(lacks, key=unnamed.__getitem__, reverse=True)[:_MAX_NAMED_BINARIES]
    if worst:
        listed = ", ".join(f"{frame.library} ({lacks[frame]})" for frame in worst)
        share = sum(unnamed[frame] for frame in worst) / len(counted)
        yield Caveat(
            "unknown-symbols",
            f"About {share:.0%} of the samples, before any filter, have no function name, in "
            f"{listed}. "
            "Give a folder that holds the symbols with --symfs.",
        )
