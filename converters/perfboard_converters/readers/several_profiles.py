"""Several .cpuprofile files as the threads of one program, as `node --cpu-prof` writes them.

V8's times count from the machine's boot, and a file does not say which boot. Node's file names
do: they hold the date at which the profile began, so date minus time is equal within one boot.
"""

from __future__ import annotations

import dataclasses
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from perfboard_converters import columns
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.merging import merge_samples, pack_rows
from perfboard_converters.model import Gap, Profile, Samples, Thread
from perfboard_converters.readers.source import JSON_START, open_input
from perfboard_converters.tables import gather
from perfboard_converters.trace_model import TraceRecords
from perfboard_core.diagnostics import Diagnostic, skipped
from perfboard_core.errors import InputError

_NODE_NAME = re.compile(r"CPU\.(\d{8}\.\d{6})\.(\d{1,9})\.(\d{1,9})\.\d+\.cpuprofile(\.gz)?")
_BOOT_SLACK_NS = 10 * 10**9  # a name has whole seconds, and the date may be corrected meanwhile
_NAMES_SHOWN = 4
_ONE_PROGRAM = "give only the profiles of one run of the program"

LoadFile = Callable[[Path], Profile]


class _Member(NamedTuple):
    path: Path
    profile: Profile


def read_several(paths: Sequence[Path], load_file: LoadFile) -> Profile:
    """Each path is a .cpuprofile, or a folder of them."""
    builder, members = ProfileBuilder("cpuprofile"), []
    for path in paths:
        members += (
            _read_folder(path, load_file, builder) if path.is_dir() else [_read(path, load_file)]
        )
    seen: set[Path] = set()
    for member in members:
        if member.path.resolve() in seen:
            raise InputError(f"{member.path} is given twice, so it would count twice: give it once")
        seen.add(member.path.resolve())
    members.sort(key=lambda member: member.profile.start_ns)
    _combine(members, builder)
    return dataclasses.replace(builder.build(), member_paths=[m.path.absolute() for m in members])


def _read(path: Path, load_file: LoadFile) -> _Member:
    profile = load_file(path)
    if profile.source_format != "cpuprofile":
        raise InputError(
            f"{path} is {'a trace' if profile.source_format == 'trace' else 'from perf'}, and "
            "only .cpuprofile files can be read together: give it alone, or use `compare`"
        )
    return _Member(path, profile)


def _read_folder(folder: Path, load_file: LoadFile, builder: ProfileBuilder) -> list[_Member]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    members, others, faults = [], [], []
    names = {path.name for path in paths}
    for path in paths:
        if path.name.endswith(".cpuprofile.gz") and path.stem in names:
            message = f"{path.name} was left out as a copy of {path.stem}"
            builder.warn(skipped(message, "keep only one of them", subject=str(path)))
            continue
        is_named_so = ".cpuprofile" in path.suffixes
        if not (path.is_file() and (is_named_so or _may_be_profile(path))):
            others.append(path.name)
            continue
        try:
            members.append(_read(path, load_file))
        except InputError as error:
            if is_named_so:
                faults.append(str(error))
            else:
                others.append(path.name)
    if not members:
        raise InputError(
            faults[0]
            if faults
            else f"{folder} is a folder with no manifest.json and no .cpuprofile, so it is not a "
            "run and holds no profiles: name a run's own folder, or a file"
        )
    for fault in faults:
        builder.warn(skipped(f"a profile was left out, as {fault}", "record it again"))
    if others:
        more = f" and {len(others) - _NAMES_SHOWN:,} more" if others[_NAMES_SHOWN:] else ""
        listed = ", ".join(others[:_NAMES_SHOWN]) + more
        message = f"what is no .cpuprofile in {folder} was left out: {listed}"
        builder.warn(skipped(message, "keep the profiles in a folder of their own"))
    return members


def _may_be_profile(path: Path) -> bool:
    """Going by its beginning, so that no large file is read only to be left out."""
    with suppress(InputError), open_input(path) as stream:
        head = stream.peek()
        has_key = any(key in head for key in (b'"nodes"', b'"head"', b'"samples"', b'"timeDeltas"'))
        return has_key and bool(JSON_START.match(head)) and b'"ph"' not in head
    return False


def _combine(members: list[_Member], builder: ProfileBuilder) -> None:
    shifts_ns = _place_in_time(members, builder)
    streams, sampled = [], []
    for member, shift_ns, threads in zip(members, shifts_ns, _threads(members), strict=True):
        profile = member.profile
        first = len(builder.threads)
        builder.threads += threads
        stacks = builder.stacks.add_table(profile.stacks, profile.stacks.frames)
        for samples in filter(None, profile.samples.values()):
            streams.append(_packed_rows(samples, shift_ns, first, stacks))
            sampled.append(samples)
        builder.gaps += (
            Gap(gap.thread + first, gap.start_ns + shift_ns, gap.end_ns + shift_ns)
            for gap in profile.gaps
        )
        if profile.trace.hides_unknown_time:
            builder.trace = TraceRecords(hides_unknown_time=True)
        builder.lost_samples += profile.lost_samples
        builder.diagnostics += (_of_file(member.path, each) for each in profile.diagnostics)
        builder.end_ns = max(builder.end_ns, profile.end_ns + shift_ns)
    builder.gaps.sort(key=lambda gap: gap.start_ns)
    if len(events := {f"{samples.event} in {samples.unit}" for samples in sampled}) > 1:
        raise InputError(
            f"the profiles measure different things ({', '.join(sorted(events))}), which cannot "
            f"be added up: {_ONE_PROGRAM}"
        )
    if sampled:
        most = max(sampled, key=len)
        merged = Samples(most.event, most.unit, period_ns=most.period_ns)
        builder.samples[most.event] = merge_samples(streams, merged)


def _of_file(path: Path, found: Diagnostic) -> Diagnostic:
    return replace(
        found, message=f"{path.name}: {found.message}", subject=f"{path}: {found.subject}"
    )


def _packed_rows(
    samples: Samples, shift_ns: int, first_thread: int, stacks: array[int]
) -> Iterator[bytes]:
    for start in range(0, len(samples), columns.BLOCK_ROWS):
        rows = slice(start, start + columns.BLOCK_ROWS)
        times = array("q", map(shift_ns.__add__, samples.time_ns[rows]))
        threads = array("i", map(first_thread.__add__, samples.thread[rows]))
        weights = array("q", samples.weight[rows])
        yield pack_rows(
            Samples("", "", times, threads, gather(stacks, samples.stack[rows]), weights)
        )


def _threads(members: list[_Member]) -> Iterator[list[Thread]]:
    """Each member's, with ids that no other has. A file that has none gives its name."""
    named = [[_named(member.path, each) for each in member.profile.threads] for member in members]
    spare_tids = count(max((each.tid for threads in named for each in threads), default=0) + 1)
    taken = {(0, 0)}
    for threads in named:
        for thread in threads:
            if (thread.pid, thread.tid) in taken:
                thread.tid = next(spare_tids)
            taken.add((thread.pid, thread.tid))
        yield threads


def _named(path: Path, thread: Thread) -> Thread:
    if thread.pid or thread.tid:  # one of our own files
        return dataclasses.replace(thread)
    if name := _NODE_NAME.fullmatch(path.name):
        pid, tid = int(name[2]), int(name[3])
        return Thread(pid, tid, "worker" if tid else "main", "node")
    return Thread(0, 0, path.name.removesuffix(".gz").removesuffix(".cpuprofile"))


def _place_in_time(members: list[_Member], builder: ProfileBuilder) -> list[int]:
    """What to add to each member's times: nothing if they share a clock."""
    profiles = [member.profile for member in members]
    builder.start_ns = builder.end_ns = profiles[0].start_ns
    reach_ns = accumulate((profile.end_ns for profile in profiles), max)
    breaks = sum(each.start_ns > end for each, end in zip(profiles[1:], reach_ns, strict=False))
    boots_ns = [boot_ns for boot_ns in map(_boot_ns, members) if boot_ns is not None]
    is_dated = len(boots_ns) == len(members)
    if is_dated:
        is_shared = max(boots_ns) - min(boots_ns) <= _BOOT_SLACK_NS
    else:  # a tool that counts each profile from 0 makes all of them overlap
        is_shared = not breaks and sum(profile.start_ns == 0 for profile in profiles) < 2
    if is_shared and all(profile.has_wall_clock for profile in profiles):
        if breaks:
            message = (
                f"the profiles fall into {breaks + 1} separate stretches of time, so they may be "
                "of several runs, which are added up"
            )
            builder.warn(skipped(message, _ONE_PROGRAM, subject="several runs"))
        elif not is_dated and len(members) > 1:
            message = "the profiles overlap in time, so they were taken to be on one clock"
            builder.warn(skipped(message, "keep Node's names for them, which tell"))
        return [0] * len(members)
    builder.has_wall_clock = False
    if len(members) > 1:
        message = (
            "the profiles are not known to share a clock, so they lie end to end: their times add "
            "up, but there is no timeline"
        )
        builder.warn(skipped(message, _ONE_PROGRAM))
    starts_ns = accumulate((p.end_ns - p.start_ns for p in profiles), initial=builder.start_ns)
    return [start_ns - p.start_ns for p, start_ns in zip(profiles, starts_ns, strict=False)]


def _boot_ns(member: _Member) -> int | None:
    """The local date at which the profile's clock read 0."""
    if name := _NODE_NAME.fullmatch(member.path.name):
        with suppress(ValueError):
            began = datetime.strptime(name[1], "%Y%m%d.%H%M%S").replace(tzinfo=timezone.utc)
            return int(began.timestamp()) * 10**9 - member.profile.start_ns
    return None
