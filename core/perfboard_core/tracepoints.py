"""The formats of tracepoints: the text of tracefs' `format` files, which perf copies whole."""

import enum
import re
from typing import NamedTuple

_MAGIC = b"\x17\x08Dtracing"
_MAX_PAYLOAD_BYTES = 8192  # the kernel's own limit
_FORMAT = re.compile(
    r"name: (\w{1,99})\nID: (\d{1,9})\nformat:\n((?:\t[^\n]*\n|\n){0,200})", re.ASCII
)
_FIELD = re.compile(
    r"\tfield:([^;\n]{1,200});\s*offset:(\d{1,5});\s*size:(\d{1,5});(?:\s*signed:(\d);)?", re.ASCII
)
_DECLARATION = re.compile(r"(?P<type>.*?)\b(?P<name>\w+)(?:\[(?P<length>[^\]]*)\])?", re.ASCII)
_INTEGER_BYTES = (1, 2, 4, 8)
_NAMED_BYTES = {"short": 2, "int": 4, "unsigned": 4, "pid_t": 4}


class Storage(enum.Enum):
    """Where a field's bytes are."""

    FIXED = "fixed"
    DATA_LOC = "__data_loc"  # the field holds their offset in the payload, and their length
    REL_LOC = "__rel_loc"  # likewise, but the offset is from the field's end
    REST = "rest"  # from the field to the payload's end


class FieldKind(enum.Enum):
    INTEGER = "integer"
    STRING = "string"
    ARRAY = "array"  # of integers; anything else, such as a struct, is an array of bytes


class FieldFormat(NamedTuple):
    name: str
    offset: int
    size: int
    storage: Storage
    kind: FieldKind
    item_bytes: int
    signed: bool

    @property
    def typecode(self) -> str:
        """Of one item, for `array`."""
        code = "bhiq"[_INTEGER_BYTES.index(self.item_bytes)]
        return code if self.signed else code.upper()


class Tracepoint(NamedTuple):
    name: str  # without its subsystem
    fields: list[FieldFormat]


def parse_tracing_data(data: bytes) -> dict[int, Tracepoint]:
    """The tracepoints by id. They are found by their text, so damage between them is harmless."""
    # The magic is followed by a version, the byte order and the size of a long.
    after_version = data[len(_MAGIC) : 32].partition(b"\0")[2]
    long_bytes = 4 if after_version[1:2] == b"\4" else 8
    return {
        int(number): Tracepoint(name, _parse_fields(fields, long_bytes))
        for name, number, fields in _FORMAT.findall(data.decode(errors="replace"))
    }


def _parse_fields(text: str, long_bytes: int) -> list[FieldFormat]:
    fields: dict[str, FieldFormat] = {}
    for declaration, offset, size, signed in _FIELD.findall(text):
        parts = _DECLARATION.fullmatch(declaration.strip())
        if parts and int(offset) + int(size) <= _MAX_PAYLOAD_BYTES:
            layout = _layout(parts["type"], parts["length"], int(size), long_bytes)
            field = FieldFormat(parts["name"], int(offset), int(size), *layout, signed == "1")
            fields.setdefault(field.name, field)
    return list(fields.values())


def _layout(
    c_type: str, length: str | None, size: int, long_bytes: int
) -> tuple[Storage, FieldKind, int]:
    words = re.findall(r"\w+|\*", c_type)
    storage = Storage.FIXED if size else Storage.REST
    if size == 4 and words[:1] in (["__data_loc"], ["__rel_loc"]):
        storage = Storage(words[0])
    if storage is Storage.FIXED and length is None:
        is_integer = size in _INTEGER_BYTES
        return (storage, FieldKind.INTEGER, size) if is_integer else (storage, FieldKind.ARRAY, 1)
    if "char" in words and not {"*", "unsigned", "signed"} & set(words):
        return storage, FieldKind.STRING, 1
    # A length may be a C expression, such as TASK_COMM_LEN; then only the type can tell.
    count = int(length) if length and length.isdecimal() and size else 0
    item_bytes = size // count if count else _type_bytes(words, long_bytes)
    fits = item_bytes in _INTEGER_BYTES and (storage is not Storage.FIXED or not size % item_bytes)
    return storage, FieldKind.ARRAY, item_bytes if fits else 1


def _type_bytes(words: list[str], long_bytes: int) -> int:
    if words.count("long") == 2:
        return 8
    if "*" in words or "long" in words:
        return long_bytes
    last = words[-1] if words else ""
    if bits := re.fullmatch(r"_*(?:[us]|[bl]e|u?int)(8|16|32|64)(?:_t)?", last):
        return int(bits[1]) // 8
    return _NAMED_BYTES.get("short" if "short" in words else last, 1)
