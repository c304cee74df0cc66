"""The source maps that DevTools saves in a trace's `metadata.sourceMaps`."""

from dataclasses import replace
from typing import Any

import msgspec

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.readers.json_cursor import Cursor
from perfboard_core.diagnostics import Action, skipped

_MAX_TOTAL_BYTES = 128 << 20


class _Map(msgspec.Struct, rename="camel", omit_defaults=True):
    """Without the sources' text, which is most of a map. It is checked when it is used."""

    source_root: Any = None
    sources: Any = None
    names: Any = None
    mappings: Any = None
    sections: Any = None


class _Entry(msgspec.Struct, rename="camel"):
    url: str
    source_map: _Map


def read_saved_maps(cursor: Cursor, builder: ProfileBuilder) -> None:
    maps: dict[str, bytes] = {}
    size_bytes = left_out = 0
    for entries, rejected in cursor.object_runs(_Entry, b'"sourceMap"'):
        left_out += len(rejected)
        for entry in entries:
            text = msgspec.json.encode(entry.source_map)
            if size_bytes + len(entry.url) + len(text) > _MAX_TOTAL_BYTES:
                left_out += 1
            else:
                maps[entry.url] = text
                size_bytes += len(entry.url) + len(text)
    builder.trace = replace(builder.trace, source_maps=maps)
    if left_out:
        message = (
            f"{left_out:,} of the trace's source maps were left out, as they are damaged or past "
            f"the limit of {_MAX_TOTAL_BYTES >> 20} MiB in all"
        )
        remedy = Action("give the build's own", "--source-map")
        builder.warn(skipped(message, remedy, subject="saved source maps"))
