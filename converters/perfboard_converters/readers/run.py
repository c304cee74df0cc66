"""Reading one pass of a run's folder, with the usage, markers and trigger that belong to it."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Mark, Profile, RunInfo
from perfboard_converters.options import ReadOptions
from perfboard_converters.provenance import BOARD_FACTS
from perfboard_converters.readers import snapshot
from perfboard_converters.readers.markers import read_markers
from perfboard_converters.readers.source import open_input
from perfboard_converters.readers.usage import read_usage_frames
from perfboard_converters.select import keep_range, keep_threads
from perfboard_core.diagnostics import Diagnostic, skipped
from perfboard_core.errors import InputError
from perfboard_core.manifest import UNFINISHED, Pass
from perfboard_core.run_files import MARKERS, REPORT_PAGE, USAGE, trace_name
from perfboard_core.run_folder import RunFolder

CONVERTED_FILES = "converted files"  # the subject of a warning that converting makes untrue
_FOREVER_NS = 2**62
_MAX_NAMED_FILES = 3
_NOTABLE_LEAD_NS = 50_000_000  # cutting copies every table


def read_run(
    path: Path, options: ReadOptions, load_file: Callable[[Path, ReadOptions], Profile]
) -> Profile:
    folder = RunFolder.open(path)
    manifest, recorded = folder.manifest, folder.choose_pass(options.run_pass)
    data = folder.file(recorded.data)
    if data is None:
        raise InputError(
            f"{path} has no {recorded.data}, the recording of its pass '{recorded.name}': "
            "fetch the run again once it has ended, or name one of its Trace files"
        )
    profile = load_file(data, dataclasses.replace(options, run_pass=None))
    start_ns, end_ns = _bounds_ns(recorded, profile)
    if recorded.latency and recorded.ended_by == "trigger":
        whole_ns = snapshot.whole_from_ns(profile, recorded)
        profile = snapshot.drop_earlier_switches(profile, whole_ns)
        start_ns = min(max(start_ns, whole_ns), end_ns)
    if recorded.window_ns:
        last_ns = min(end_ns, profile.end_ns)
        profile = keep_range(profile, min(max(start_ns, profile.start_ns), last_ns), last_ns)
    elif recorded.latency and profile.start_ns + _NOTABLE_LEAD_NS < start_ns < profile.end_ns:
        # Of two perfs, this one was already recording the whole board while the other started.
        profile = keep_range(profile, start_ns, profile.end_ns)
    if manifest.trigger:
        profile = snapshot.with_delay(profile, recorded, manifest.trigger)
    builder = ProfileBuilder.extending(profile)
    builder.diagnostics += _check_files(folder)
    if markers := folder.file(MARKERS):
        with open_input(markers, warn=builder.warn) as stream:
            is_growing = manifest.status == "recording"
            read_markers(stream, builder, start_ns, end_ns, is_growing=is_growing)
    usage = folder.file(USAGE)
    totals = read_usage_frames(usage, builder, start_ns, end_ns) if usage else []
    if trigger := manifest.trigger:
        args = {"rule": trigger.rule, "detail": trigger.detail}
        builder.marks.append(Mark(f"trigger: {trigger.rule}", trigger.time_ns, args=args))
        builder.marks.sort(key=lambda mark: mark.time_ns)
    _cover_annotations(builder, start_ns, end_ns)
    if recorded.window_ns and recorded.ended_by == "duration":  # perf was attached throughout
        builder.start_ns, builder.end_ns = start_ns, end_ns
    for key in BOARD_FACTS:
        if (fact := getattr(manifest.board, key)) is not None:
            builder.metadata.setdefault(key, fact)
    run = RunInfo(manifest, recorded, totals)
    profile = dataclasses.replace(builder.build(), run=run)
    if trigger:
        lost = snapshot.check_trigger(profile, recorded, trigger)
        profile = dataclasses.replace(profile, diagnostics=[*profile.diagnostics, *lost])
    if recorded.only_pids is None:
        return profile
    target = keep_threads(profile, profile.family_threads(recorded.only_pids))
    # The daemon kept only the target's markers, whichever process they claim to be of.
    target = dataclasses.replace(target, spans=profile.spans, marks=profile.marks)
    return dataclasses.replace(target, run=dataclasses.replace(run, whole_board=profile))


def _check_files(folder: RunFolder) -> Iterator[Diagnostic]:
    """By their sizes only: hashes would cost as much as the reading."""
    if folder.manifest.status in UNFINISHED:
        return  # the daemon has yet to bring the list up to date
    recorded: list[str] = []
    converted: list[str] = []
    for listed in folder.manifest.files:
        path = folder.path / Path(listed.name).name
        size = path.stat().st_size if os.path.isfile(path) else None
        may_change = folder.manifest.conversion_pending and size is not None
        if size != listed.size and not may_change:
            state = "is missing" if size is None else f"has {size:,} bytes, not {listed.size:,}"
            is_converted = listed.name.startswith(trace_name("", "")) or listed.name == REPORT_PAGE
            (converted if is_converted else recorded).append(f"{listed.name:.80} {state}")
    if recorded:
        message = f"{_differences(recorded)}, so what it held may be missing here"
        yield skipped(message, "fetch the run again", subject="recorded files")
    if converted:
        message = f"{_differences(converted)}, which does not change these figures"
        remedies = "make it again with `perfboard convert RUN`", "fetch the run again"
        yield skipped(message, *remedies, subject=CONVERTED_FILES)


def _differences(files: list[str]) -> str:
    more = len(files) - _MAX_NAMED_FILES
    named = "; ".join(files[:_MAX_NAMED_FILES]) + (f"; and {more} more" if more > 0 else "")
    return f"the run is not as its manifest lists it ({named})"


def _bounds_ns(recorded: Pass, profile: Profile) -> tuple[int, int]:
    if recorded.window_ns:
        return min(recorded.window_ns), max(recorded.window_ns)
    start_ns = profile.start_ns if recorded.start_ns is None else recorded.start_ns
    return start_ns, recorded.end_ns or profile.end_ns or _FOREVER_NS


def _cover_annotations(builder: ProfileBuilder, start_ns: int, end_ns: int) -> None:
    """Widen the profile's time to hold them, since a sleeping target leaves no records."""
    times_ns = [t for c in builder.counters for t in (*c.time_ns[:1], *c.time_ns[-1:])]
    times_ns += (mark.time_ns for mark in (*builder.marks[:1], *builder.marks[-1:]))
    if builder.spans:  # which, like the marks, are in time order
        times_ns.append(builder.spans[0].start_ns)
        times_ns.append(max(span.start_ns + span.duration_ns for span in builder.spans))
    if times_ns:
        edges_ns = [min(max(t, start_ns), end_ns) for t in (min(times_ns), max(times_ns))]
        edges_ns += [builder.start_ns, builder.end_ns] if builder.end_ns else []
        builder.start_ns, builder.end_ns = min(edges_ns), max(edges_ns)
