"""Reading a .cpuprofile or a trace, distinguished by their keys, without holding the file."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.collector import collector_paused
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.cpuprofile.file import CpuProfileReader
from perfboard_converters.readers.gaps import separate_gaps
from perfboard_converters.readers.json_cursor import Cursor, CutOff
from perfboard_converters.readers.trace.file import TraceReader
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError

_KINDS = "perfboard reads .cpuprofile and trace_event JSON"
_CUT_OFF = skipped(
    "the file is cut off; the figures cover only what it holds", "save or copy it again"
)
_KEYS_SHOWN = 6
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')


def read_json(stream: BinaryIO, options: ReadOptions) -> Profile:
    """No option applies to JSON; progress is the stream's to report."""
    cursor = Cursor(stream)
    with collector_paused():
        first = cursor.peek()
        if first not in (b"[", b"{"):
            raise InputError(f"this is not a JSON object or array; {_KINDS}")
        builder, is_cut_off = _read_event_array(cursor) if first == b"[" else _read_object(cursor)
    if is_cut_off:
        builder.diagnostics.insert(0, _CUT_OFF)  # it explains many of the others
    elif cursor.peek():
        message = f"whatever follows the JSON, from byte {cursor.offset:,}, was not read"
        builder.warn(skipped(message, "keep each profile in its own file", subject="trailing text"))
    if "perfboard" in builder.metadata:  # if ours is empty, it carries the recording's reason
        from perfboard_converters.readers.own_files import restore

        restore(builder)
    else:
        separate_gaps(builder)
        _warn_if_empty(builder)
    return builder.build()


def _warn_if_empty(builder: ProfileBuilder) -> None:
    if builder.source_format == "cpuprofile" and not any(builder.samples.values()):
        message = (
            "the profile holds no samples: the profiler may have been stopped before the first one"
        )
        builder.warn(skipped(message, "record for longer"))
    elif not builder.samples and not builder.metadata["trace"]["events"]:
        remedies = ("record for longer", "record more categories")
        builder.warn(skipped("the trace holds no events", *remedies))


def _read_event_array(cursor: Cursor) -> tuple[ProfileBuilder, bool]:
    """What was read, and whether the file is cut off."""
    trace = TraceReader()
    try:
        trace.read_events(cursor)
    except CutOff:
        return trace.finish("unterminated"), True
    return trace.finish("array"), False


def _read_object(cursor: Cursor) -> tuple[ProfileBuilder, bool]:
    """What was read, and whether the file is cut off."""
    trace, cpuprofile = TraceReader(), CpuProfileReader()
    keys: list[str] = []
    is_cut_off = False
    try:
        # A trace's metadata may have any name, such as `nodes`, and may precede its events.
        events_follow = cursor.is_near(_EVENTS_KEY)
        for key in _keys(cursor, trace):
            if not trace.read_member(key, cursor) and (
                events_follow or trace.has_events or not cpuprofile.read_member(key, cursor)
            ):
                trace.members.read(key, cursor)
            if len(keys) < _KEYS_SHOWN:
                keys.append(key[:40])
    except CutOff:
        is_cut_off = True
    if trace.has_events or trace.has_samples:
        return trace.finish("object"), is_cut_off
    if cpuprofile.has_nodes:
        return cpuprofile.finish(is_cut_off, trace.members.values), is_cut_off
    if is_cut_off:
        raise InputError("the JSON is cut off before any profile or trace in it; save it again")
    found = f"begins with the keys {', '.join(keys)}" if keys else "is empty"
    raise InputError(
        f"this JSON object {found}, and has no call tree in `nodes` or `head` and no "
        f"`traceEvents`; {_KINDS}"
    )


def _keys(cursor: Cursor, trace: TraceReader) -> Iterator[str]:
    """The inspector's `Profiler.stop` wraps its result in `profile`, and scripts save it so."""
    for key in cursor.keys():  # noqa: SIM118
        if key == "profile" and not trace.has_events and cursor.peek() == b"{":
            yield from cursor.keys()
        else:
            yield key
