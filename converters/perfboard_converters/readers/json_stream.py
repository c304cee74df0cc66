"""Reading a .cpuprofile or a trace, told apart by their keys, without holding the file."""

from collections.abc import Iterator
from typing import BinaryIO

from perfboard_converters.collector import collector_paused
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.cpuprofile.file import CpuProfileReader
from perfboard_converters.readers.json_cursor import Cursor, CutOff
from perfboard_converters.readers.trace.file import TraceReader
from perfboard_core.errors import InputError

_KINDS = "perfboard reads .cpuprofile and trace_event JSON"
_CUT_OFF = "The file is cut off; the figures cover only what it holds."
_KEYS_SHOWN = 6


def read_json(stream: BinaryIO, options: ReadOptions) -> Profile:
    """No option applies to JSON; progress is the stream's to report."""
    cursor = Cursor(stream)
    with collector_paused():
        first = cursor.peek()
        if first == b"[":
            profile = _read_event_array(cursor)
        elif first == b"{":
            profile = _read_object(cursor)
        else:
            raise InputError(f"this is not a JSON object or array; {_KINDS}")
    if _CUT_OFF not in profile.warnings and cursor.peek():
        profile.warn(f"Whatever follows the JSON, from byte {cursor.offset:,}, was not read.")
    if "perfboard" not in profile.metadata:  # our own files carry the recording's reason
        _warn_if_empty(profile)
    return profile


def _warn_if_empty(profile: Profile) -> None:
    if profile.source_format == "cpuprofile" and not any(profile.samples.values()):
        profile.warn(
            "The profile holds no samples: the profiler may have been stopped before the first "
            "one. Record for longer."
        )
    elif profile.source_format == "trace" and not profile.metadata["trace"]["events"]:
        profile.warn("The trace holds no events. Record for longer, or with more categories.")


def _read_event_array(cursor: Cursor) -> Profile:
    trace = TraceReader()
    try:
        trace.read_events(cursor)
    except CutOff:
        return _warn_cut_off(trace.finish("unterminated"))
    return trace.finish("array")


def _read_object(cursor: Cursor) -> Profile:
    trace, cpuprofile = TraceReader(), CpuProfileReader()
    keys: list[str] = []
    is_trace = is_cut_off = False
    try:
        for key in _keys(cursor):
            is_trace |= key == "traceEvents"
            if not (trace.read_member(key, cursor) or cpuprofile.read_member(key, cursor)):
                cursor.skip_value()
            if len(keys) < _KEYS_SHOWN:
                keys.append(key[:40])
    except CutOff:
        is_cut_off = True
    if is_trace:
        profile = trace.finish("object")
    elif cpuprofile.has_nodes:
        profile = cpuprofile.finish(is_cut_off)
    elif is_cut_off:
        raise InputError("the JSON is cut off before any profile or trace in it; save it again")
    else:
        found = f"begins with the keys {', '.join(keys)}" if keys else "is empty"
        raise InputError(
            f"this JSON object {found}, and has no call tree in `nodes` or `head` and no "
            f"`traceEvents`; {_KINDS}"
        )
    return _warn_cut_off(profile) if is_cut_off else profile


def _keys(cursor: Cursor) -> Iterator[str]:
    """The inspector's `Profiler.stop` wraps its result in `profile`, and scripts save it so."""
    for key in cursor.keys():  # noqa: SIM118
        if key == "profile" and cursor.peek() == b"{":
            yield from cursor.keys()
        else:
            yield key


def _warn_cut_off(profile: Profile) -> Profile:
    others, profile.diagnostics = profile.diagnostics, ()
    profile.warn(_CUT_OFF)
    profile.diagnostics = [*profile.diagnostics, *others]
    return profile
