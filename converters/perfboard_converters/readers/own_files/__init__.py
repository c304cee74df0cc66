"""Undoing what our writers did to fit a profile into a viewer's format."""

import dataclasses

import msgspec

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.provenance import FORMAT, Provenance
from perfboard_converters.readers.own_files.annotations import restore_annotations
from perfboard_converters.readers.own_files.earlier_names import restore_earlier_names
from perfboard_converters.readers.own_files.from_slices import restore_from_slices
from perfboard_converters.readers.own_files.from_v8 import restore_v8_samples
from perfboard_core.diagnostics import Diagnostic, Origin, skipped

METADATA_KEY = "perfboard"
_CONVERT_AGAIN = "convert the recording again"


def restore(builder: ProfileBuilder) -> None:
    """Turn what a JSON reader made of one of our own files into the profile that it came from."""
    provenance = _provenance(builder)
    if provenance is None:
        return
    restore_annotations(builder, provenance)
    if provenance.form == "slices":
        restore_from_slices(builder, provenance)
    elif provenance.form != "copied-slices":
        restore_v8_samples(builder, provenance)
    restore_earlier_names(builder, provenance)
    if provenance.form != "cpuprofile":
        builder.start_ns = provenance.start_ns - provenance.origin_ns
        builder.end_ns = provenance.end_ns - provenance.origin_ns
        if provenance.tracing_started_ns is not None:
            started_ns = provenance.tracing_started_ns - provenance.origin_ns
            builder.trace = dataclasses.replace(builder.trace, started_ns=started_ns)
        times_ns = [t for s in builder.samples.values() for t in (*s.time_ns[:1], *s.time_ns[-1:])]
        builder.start_ns = min([builder.start_ns, *times_ns])
        builder.end_ns = max([builder.start_ns, builder.end_ns, *times_ns])
    if provenance.hides_unknown_time:
        builder.trace = dataclasses.replace(builder.trace, hides_unknown_time=True)
    builder.has_wall_clock = provenance.wall_clock
    builder.lost_samples = provenance.lost_samples
    builder.throttle_count = provenance.throttle_count
    builder.metadata = provenance.board | builder.metadata
    builder.diagnostics += _diagnostics(provenance)
    _check_count(builder, provenance)


def _provenance(builder: ProfileBuilder) -> Provenance | None:
    written = builder.metadata.pop(METADATA_KEY, None)
    if isinstance(written, dict) and written.get("format") == FORMAT:
        try:
            return msgspec.convert(written, Provenance)
        except msgspec.ValidationError as error:
            fault = f"is damaged ({error})"
    else:
        fault = "is of another version"
    message = (
        f"what perfboard noted in this file {fault}, so it was read as any other tool's file: "
        "its unit, threads and libraries may be wrong"
    )
    builder.warn(skipped(message, _CONVERT_AGAIN, subject="provenance"))
    return None


def _diagnostics(provenance: Provenance) -> list[Diagnostic]:
    if not provenance.diagnostics:  # an older file has only sentences, with the remedies in them
        return [
            Diagnostic("conversion", text, "", origin=Origin.READING, subject=text)
            for text in provenance.warnings
        ]
    # What the writer left out of the file is now missing from the input.
    return [
        msgspec.structs.replace(each, origin=Origin.READING)
        if each.origin is Origin.WRITING
        else each
        for each in provenance.diagnostics
    ]


def _check_count(builder: ProfileBuilder, provenance: Provenance) -> None:
    found = len(builder.samples.get(provenance.event or "", ()))
    if found < provenance.sample_count and provenance.form != "copied-slices":
        message = (
            f"the file was written with {provenance.sample_count:,} samples and now holds "
            f"{found:,}: it has been edited or damaged"
        )
        builder.warn(skipped(message, _CONVERT_AGAIN, subject="sample count"))
