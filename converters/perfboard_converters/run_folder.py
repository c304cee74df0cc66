"""Reading one pass of a run's folder, with the usage, markers and trigger that belong to it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from perfboard_converters.errors import InputError
from perfboard_converters.manifest import Manifest, Pass, read_manifest
from perfboard_converters.model import Mark, Profile, RunInfo
from perfboard_converters.options import ReadOptions
from perfboard_converters.provenance import BOARD_FACTS
from perfboard_converters.readers.markers import read_markers
from perfboard_converters.readers.source import open_input
from perfboard_converters.readers.usage import read_usage
from perfboard_converters.select import keep_range, keep_threads

_FOREVER_NS = 2**62


def read_run(
    folder: Path, options: ReadOptions, load_file: Callable[[Path, ReadOptions], Profile]
) -> Profile:
    manifest = read_manifest(folder)
    recording = manifest.find_pass(options.run_pass)
    data = manifest.file(recording.data)
    if data is None:
        raise InputError(
            f"{folder} has no {recording.data}, the recording of its pass '{recording.name}': "
            "fetch the run again once it has ended, or name one of its Trace files"
        )
    only_pids = None if recording.only_pids is None else tuple(recording.only_pids)
    profile = load_file(data, dataclasses.replace(options, run_pass=None, only_pids=only_pids))
    start_ns, end_ns = _bounds_ns(recording, profile)
    if recording.window_ns:
        last_ns = min(end_ns, profile.end_ns)
        profile = keep_range(profile, min(max(start_ns, profile.start_ns), last_ns), last_ns)

    if markers := manifest.file("markers.jsonl"):
        with open_input(markers, warn=profile.warn) as stream:
            read_markers(stream, profile, start_ns, end_ns)
    usage = manifest.file("usage.json")
    totals = read_usage(usage.read_bytes(), profile, start_ns, end_ns) if usage else []
    if trigger := manifest.contents.trigger:
        args = {"rule": trigger.rule, "detail": trigger.detail}
        profile.marks.append(Mark(f"trigger: {trigger.rule}", trigger.time_ns, args=args))
        profile.marks.sort(key=lambda mark: mark.time_ns)
    _cover_annotations(profile, start_ns, end_ns)
    _attach(profile, manifest, recording, totals)
    if only_pids is not None and profile.run:
        run = dataclasses.replace(profile.run, whole_board=profile)
        profile = keep_threads(profile, profile.family_threads(only_pids))
        profile.run = run
    return profile


def _bounds_ns(recording: Pass, profile: Profile) -> tuple[int, int]:
    if recording.window_ns:
        return min(recording.window_ns), max(recording.window_ns)
    start_ns = profile.start_ns if recording.start_ns is None else recording.start_ns
    return start_ns, recording.end_ns or profile.end_ns or _FOREVER_NS


def _cover_annotations(profile: Profile, start_ns: int, end_ns: int) -> None:
    """Widen the profile's time to hold them, since a sleeping target leaves no records."""
    times_ns = [t for c in profile.counters for t in (*c.time_ns[:1], *c.time_ns[-1:])]
    times_ns += (mark.time_ns for mark in profile.marks)
    times_ns += (t for s in profile.spans for t in (s.start_ns, s.start_ns + s.duration_ns))
    if times_ns:
        edges_ns = [min(max(t, start_ns), end_ns) for t in (min(times_ns), max(times_ns))]
        edges_ns += [profile.start_ns, profile.end_ns] if profile.end_ns else []
        profile.start_ns, profile.end_ns = min(edges_ns), max(edges_ns)


def _attach(
    profile: Profile, manifest: Manifest, recording: Pass, totals: list[dict[str, object]]
) -> None:
    entry = manifest.json["passes"][manifest.contents.passes.index(recording)]
    profile.run = RunInfo(manifest.json, entry, totals)
    for key in BOARD_FACTS:
        if isinstance(fact := manifest.contents.board.get(key), str):
            profile.metadata.setdefault(key, fact)
