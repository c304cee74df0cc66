"""A tracepoint's payloads, turned into a column for each field, a batch at a time."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import itemgetter

from perfboard_converters.columns import extend
from perfboard_converters.model import PayloadField, PayloadValue, Samples
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.header import text_at
from perfboard_converters.readers.perf_data.records import strided
from perfboard_core.tracepoints import (
    FieldFormat,
    FieldKind,
    Storage,
    Tracepoint,
)


class PayloadDecoder:
    """A payload that is too short for its format is counted, and reads as all zeros."""

    def __init__(self, event: EventAttr, tracepoint: Tracepoint, samples: Samples) -> None:
        self._event = event
        self._fields = [_FieldDecoder(each) for each in tracepoint.fields]
        self._fixed_size = max((each.offset + each.size for each in tracepoint.fields), default=0)
        samples.payload = {each.format.name: each.decoded for each in self._fields}

    def add(self, records: list[bytes]) -> int:
        """Returns how many were damaged."""
        payloads, size, damaged = list(map(self._event.payload, records)), self._fixed_size, 0
        if min(map(len, payloads), default=size) < size:
            damaged = sum(len(each) < size for each in payloads)
            payloads = [each if len(each) >= size else bytes(size) for each in payloads]
        # Rows that are a whole number of words long let any integer be cut out by a stride.
        padding = bytes(-size % 8)
        fixed_parts = padding.join([*map(itemgetter(slice(size)), payloads), b""])
        for field in self._fields:
            field.add(payloads, fixed_parts, size + len(padding))
        return damaged


class _PackedArrays(Sequence[PayloadValue]):
    """Arrays laid end to end.

    Many never repeat, as with the arguments of system calls, and a tuple is six times their size.
    """

    def __init__(self, typecode: str) -> None:
        self._typecode = typecode
        self._bytes = bytearray()
        self._bounds = array("q", [0])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> PayloadValue:  # type: ignore[override]
        items = array(self._typecode)
        start, end = self._bounds[index], self._bounds[index + 1]
        items.frombytes(self._bytes[start : end - (end - start) % items.itemsize])
        return tuple(items)

    def add(self, contents: list[bytes]) -> Sequence[int]:
        """Returns the index of each."""
        first = len(self)
        extend(self._bounds, list(accumulate(map(len, contents), initial=self._bounds.pop())))
        self._bytes += b"".join(contents)
        return range(first, len(self))


class _FieldDecoder:
    def __init__(self, field_format: FieldFormat) -> None:
        self.format = field_format
        self._arrays = _PackedArrays(field_format.typecode)
        self._strings: list[str] = []
        self._indexes: dict[bytes, int] = {}  # in `_strings`
        if field_format.kind is FieldKind.INTEGER:
            self.decoded = PayloadField(array(field_format.typecode))
        else:
            is_string = field_format.kind is FieldKind.STRING
            self.decoded = PayloadField(array("i"), self._strings if is_string else self._arrays)

    def add(self, payloads: list[bytes], fixed_parts: bytes, stride: int) -> None:
        column = self.decoded.column
        if self.format.kind is FieldKind.INTEGER:
            column.extend(strided(fixed_parts, self.format.offset, stride, self.format.typecode))
        else:
            add = self._add_strings if self.format.kind is FieldKind.STRING else self._arrays.add
            extend(column, add(list(self._contents(payloads, fixed_parts, stride))))

    def _add_strings(self, contents: list[bytes]) -> Sequence[int]:
        """Returns the index of each. Most are threads' names, which repeat."""
        for content in dict.fromkeys(contents):
            if content not in self._indexes:
                self._indexes[content] = len(self._strings)
                self._strings.append(text_at(content, 0))
        return list(map(self._indexes.__getitem__, contents))

    def _contents(self, payloads: list[bytes], fixed_parts: bytes, stride: int) -> Iterable[bytes]:
        offset, size, storage = self.format.offset, self.format.size, self.format.storage
        if storage in (Storage.FIXED, Storage.REST):
            return map(itemgetter(slice(offset, offset + size if size else None)), payloads)
        base = offset + size if storage is Storage.REL_LOC else 0
        starts, lengths = (strided(fixed_parts, offset + at, stride, "H") for at in (0, 2))
        return (
            payload[base + start : base + start + length]
            for payload, start, length in zip(payloads, starts, lengths, strict=True)
        )


def merge_payloads(
    first: dict[str, PayloadField], second: dict[str, PayloadField]
) -> dict[str, PayloadField]:
    """The rows of both, in the fields that they have in common."""
    merged = {}
    for name, field in first.items():
        other = second.get(name)
        if other is None or other.column.typecode != field.column.typecode:
            continue
        if field.values is None and other.values is None:
            merged[name] = PayloadField(field.column + other.column)
        elif field.values is not None and other.values is not None:
            moved = array("i", (index + len(field.values) for index in other.column))
            merged[name] = PayloadField(field.column + moved, [*field.values, *other.values])
    return merged
