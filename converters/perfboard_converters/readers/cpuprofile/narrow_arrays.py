"""Holding V8's node ids and times as they are read, in the fewest bytes that fit.

They become samples only once the whole call tree is known. Until then they usually take 6 bytes a
sample, where the types that fit any file would take 16.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from typing import Any

from perfboard_converters import columns
from perfboard_core.errors import InputError


def extend_ids(ids: array[int], more: list[int]) -> array[int]:
    try:
        return extend_widening(ids, more, "HIQ")
    except struct.error:
        raise InputError(
            "the profile's call tree is damaged: `samples` holds something that is not a node id; "
            "record or save it again"
        ) from None


def extend_times(times_us: array[Any], more: list[Any]) -> array[Any]:
    return extend_widening(times_us, more, "iqd")


def extend_widening(column: array[Any], values: Sequence[Any], typecodes: str) -> array[Any]:
    """The column with the values added, as the first of the types that can hold them all."""
    try:
        columns.extend(column, values)
    except struct.error:
        wider = typecodes.partition(column.typecode)[2]
        if not wider:
            raise
        return extend_widening(array(wider[0], column), values, wider)
    return column
