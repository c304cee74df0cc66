"""Compact JSON, in parts, so that a writer never holds a whole file."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO, TypeVar

import msgspec
import orjson

from perfboard_converters import columns

_BLOCK_ITEMS = 2048
_SURROGATE = re.compile("[\ud800-\udfff]")
_Item = TypeVar("_Item")


def dumps(value: object, enc_hook: Callable[[Any], Any] | None = None) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=enc_hook)
    except UnicodeEncodeError:
        return msgspec.json.encode(_without_surrogates(value), enc_hook=enc_hook)


def _without_surrogates(value: Any) -> Any:
    """Python keeps the stray bytes of a file's name as surrogates, which UTF-8 cannot hold."""
    if type(value) is str:
        return _SURROGATE.sub("?", value)
    if isinstance(value, list | tuple):
        return list(map(_without_surrogates, value))
    if isinstance(value, dict):
        return dict(map(_without_surrogates, value.items()))
    if isinstance(value, msgspec.Struct):
        return type(value)(**_without_surrogates(msgspec.structs.asdict(value)))
    return value


def struct_parts(value: msgspec.Struct) -> Iterator[bytes]:
    """Arrays in it become lists a block at a time, since they may run to megabytes."""
    arrays: list[array[int]] = []

    def leave_gap(numbers: "array[int]") -> msgspec.Raw:
        arrays.append(numbers)
        return msgspec.Raw(b"[\0%d\0]" % (len(arrays) - 1))  # JSON itself never holds this byte

    first, *rest = dumps(value, leave_gap).split(b"\0")
    yield first
    for gap, following in zip(rest[::2], rest[1::2], strict=True):
        for index, part in enumerate(number_parts([arrays[int(gap)]])):
            yield b"," + part if index else part
        yield following


def numerals(numbers: list[int]) -> bytes:
    """The numbers, with commas between. orjson is the quickest at these."""
    return orjson.dumps(numbers)[1:-1]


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
    return (numerals(block) for numbers in arrays for block in columns.blocks(numbers))
