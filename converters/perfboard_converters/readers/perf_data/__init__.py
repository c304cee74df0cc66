"""Reading perf's own recordings, with no need for perf."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from perfboard_converters.model import Binary, MissingSymbols, Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data.attributes import UndecodableError
from perfboard_converters.readers.perf_data.reading import Reader, Reading
from perfboard_converters.symbols.bundle import bundle_path
from perfboard_core.errors import InputError

if TYPE_CHECKING:
    from perfboard_converters.symbols.bundle_format import Bundle

_MISSING = dict(
    zip(("stripp", "not fo", "anothe", "its de", "no /tm", "hidden"), MissingSymbols, strict=True)
)


def read_perf_data(path: Path, options: ReadOptions) -> Profile:
    """Names come from the bundle beside the file, from `options.symfs` and from this machine."""
    for root in options.symfs:
        if not root.is_dir():
            raise InputError(f"--symfs {root} is not a folder")
    bundle, bundle_problem = _open_bundle(path)
    reader = Reader(path, options, bundle)
    reading = None
    try:
        reading = _read(reader)
        profile = reading.profile
    except UndecodableError as reason:
        from perfboard_converters.readers.perf_data.fallback import read_through_perf

        profile = read_through_perf(path, options, str(reason))
    if reading and any(event.samples_its_group for event in reading.header.events):
        _add_group_members(profile, reader)
    profile.binaries = [
        Binary(each.unknown[0].library, each.binary.build_id, _MISSING.get(each.lack[:6]))
        for each in reader.symbolizer.used.values()
        if each.unknown[0] in profile.stacks._frame_indexes
    ]
    for warning in (*bundle_problem, *reader.symbolizer.all_warnings()):
        profile.warn(warning)
    if options.save_symbols:
        _save_bundle(reader, reading)
    reader.symbolizer.release()
    return profile


def _read(reader: Reader) -> Reading:
    if reader.options.lines:
        from perfboard_converters.symbols.lines import find_tool

        tool = find_tool()
        Reading(reader)  # to learn the addresses, so that each binary is asked about only once
        reader.symbolizer.read_lines(tool)
    return Reading(reader)


def _add_group_members(profile: Profile, reader: Reader) -> None:
    from perfboard_converters.readers.perf_data.fallback import adopt_samples, read_through_perf

    reason = "each sample carries the counts of a group of events"
    try:
        adopt_samples(profile, read_through_perf(reader.path, reader.options, reason))
    except InputError as error:
        profile.warn(f"Only each group's leader was read. For the rest, {error}")


def _open_bundle(data_path: Path) -> tuple[Bundle | None, list[str]]:
    path = bundle_path(data_path)
    if not path.is_file():
        return None, []
    from perfboard_converters.symbols.bundle_format import read_bundle

    try:
        return read_bundle(path, data_path), []
    except InputError as error:
        return None, [f"{path.name} was not used: {error}."]


def _save_bundle(reader: Reader, reading: Reading | None) -> None:
    from perfboard_converters.symbols.bundle_format import FORMAT, Bundle, fingerprint, write_bundle

    used = reader.symbolizer.used
    bundle = Bundle(FORMAT, fingerprint(reader.path), [each.to_saved() for each in used.values()])
    if reading and reading.noted_stacks:
        bundle.unwound = reading.noted_stacks.to_saved(used)
    write_bundle(bundle, bundle_path(reader.path))
