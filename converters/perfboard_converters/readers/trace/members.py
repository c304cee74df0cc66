"""A trace's other top-level keys, which say what was traced, and on what."""

from dataclasses import replace
from typing import Any

from perfboard_converters import json_values
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.readers.json_cursor import Cursor
from perfboard_core.diagnostics import skipped

METADATA = "metadata"
_MAX_TOTAL_BYTES = 16 << 20
_MAX_KEYS = 10_000


class MemberReader:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self.values: dict[str, Any] = {}
        self._omitted: list[str] = []
        self._room_bytes = _MAX_TOTAL_BYTES
        self._key_count = 0

    def read(self, key: str, cursor: Cursor) -> None:
        if key != METADATA or cursor.peek() != b"{":
            self._keep(self.values, key, cursor)
            return
        # Key by key, since DevTools may put whole source maps beside the small facts.
        facts: dict[str, Any] = {}
        for inner in cursor.keys():  # noqa: SIM118
            if inner == "perfboard":
                self._builder.metadata[inner] = cursor.value(Any, "`metadata.perfboard`")
            elif inner == "sourceMaps" and cursor.peek() == b"[":
                from perfboard_converters.readers.trace.saved_maps import read_saved_maps

                read_saved_maps(cursor, self._builder)
            else:
                self.values[METADATA] = facts
                self._keep(facts, inner, cursor)

    def _keep(self, members: dict[str, Any], key: str, cursor: Cursor) -> None:
        self._key_count += 1
        room_bytes = self._room_bytes - len(key) if self._key_count <= _MAX_KEYS else 0
        text = cursor.small_value(min(json_values.MAX_VALUE_BYTES, room_bytes)) or b""
        try:
            members[key] = json_values.decode_value(text)
            self._room_bytes -= len(key) + len(text)
        except ValueError:
            if len(self._omitted) < _MAX_KEYS:
                self._omitted.append(key[:100])

    def finish(self) -> None:
        builder = self._builder
        builder.trace = replace(builder.trace, members=self.values, omitted_members=self._omitted)
        if self.values.get("systemTraceEvents") or "systemTraceEvents" in self._omitted:
            message = "the kernel's events in `systemTraceEvents` were not analyzed"
            builder.warn(skipped(message, "open the trace in Perfetto to see them"))
