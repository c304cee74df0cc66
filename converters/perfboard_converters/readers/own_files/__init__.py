"""Undoing what our writers did to fit a profile into a viewer's format."""

import msgspec

from perfboard_converters.model import Profile
from perfboard_converters.provenance import FORMAT, Provenance
from perfboard_converters.readers.own_files.annotations import restore_annotations
from perfboard_converters.readers.own_files.slices import restore_from_slices
from perfboard_converters.readers.own_files.v8 import restore_v8_samples

METADATA_KEY = "perfboard"


def restore(profile: Profile) -> None:
    """Turn what a JSON reader made of one of our own files into the profile that it came from."""
    provenance = _provenance(profile)
    if provenance is None:
        return
    restore_annotations(profile, provenance)
    if provenance.form == "slices":
        restore_from_slices(profile, provenance)
    elif provenance.form != "copied-slices":
        restore_v8_samples(profile, provenance)
    if provenance.form != "cpuprofile":
        profile.start_ns = provenance.start_ns - provenance.origin_ns
        profile.end_ns = provenance.end_ns - provenance.origin_ns
        times_ns = [t for s in profile.samples.values() for t in (*s.time_ns[:1], *s.time_ns[-1:])]
        profile.start_ns = min([profile.start_ns, *times_ns])
        profile.end_ns = max([profile.start_ns, profile.end_ns, *times_ns])
    profile.has_wall_clock = provenance.wall_clock
    profile.lost_samples = provenance.lost_samples
    profile.throttle_count = provenance.throttle_count
    profile.metadata = provenance.board | profile.metadata
    for warning in provenance.warnings:
        profile.warn(warning)
    _check_count(profile, provenance)


def _provenance(profile: Profile) -> Provenance | None:
    written = profile.metadata.pop(METADATA_KEY, None)
    if isinstance(written, dict) and written.get("format") == FORMAT:
        try:
            return msgspec.convert(written, Provenance)
        except msgspec.ValidationError as error:
            fault = f"is damaged ({error})"
    else:
        fault = "is of another version"
    profile.warn(
        f"What perfboard noted in this file {fault}, so it was read as any other tool's file: "
        "its unit, threads and libraries may be wrong. Convert the recording again."
    )
    return None


def _check_count(profile: Profile, provenance: Provenance) -> None:
    found = len(profile.samples.get(provenance.event or "", ()))
    if found < provenance.sample_count and provenance.form != "copied-slices":
        profile.warn(
            f"The file was written with {provenance.sample_count:,} samples and now holds "
            f"{found:,}: it has been edited or damaged."
        )
