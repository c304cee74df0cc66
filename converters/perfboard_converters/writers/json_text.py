"""Compact JSON, in parts, so that a writer never holds a whole file."""

import json
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO, TypeVar

import msgspec
import orjson

from perfboard_converters import columns

_BLOCK_ITEMS = 2048
_Item = TypeVar("_Item")


def dumps(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # a name that is not Unicode, or an integer beyond 64 bits
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace")


def struct_parts(value: msgspec.Struct) -> Iterator[bytes]:
    """Arrays in it become lists a block at a time, since they may run to megabytes."""
    arrays: list[array[int]] = []

    def leave_gap(numbers: "array[int]") -> msgspec.Raw:
        arrays.append(numbers)
        return msgspec.Raw(b"[\0]")  # JSON itself never holds this byte

    try:
        first, *rest = msgspec.json.encode(value, enc_hook=leave_gap).split(b"\0")
    except UnicodeError:
        yield dumps(msgspec.to_builtins(value, enc_hook=list))
        return
    yield first
    for numbers, following in zip(arrays, rest, strict=True):
        for index, part in enumerate(number_parts([numbers])):
            yield b"," + part if index else part
        yield following


def blocks(items: Iterable[_Item], size: int = _BLOCK_ITEMS) -> Iterator[list[_Item]]:
    iterator = iter(items)
    while block := list(islice(iterator, size)):
        yield block


def write_list(stream: BinaryIO, parts: Iterable[bytes]) -> None:
    """Write a list of which each part is one element, or several with commas between."""
    stream.write(b"[")
    separator = b""
    for part in parts:
        stream.write(separator)
        stream.write(part)
        separator = b","
    stream.write(b"]")


def number_parts(arrays: Iterable["array[int]"]) -> Iterator[bytes]:
    return (dumps(block)[1:-1] for numbers in arrays for block in columns.blocks(numbers))
