"""The MD5 of each source file, from the headers of DWARF 5 line tables.

Clang writes them and GCC does not. No symbolizer prints them, and llvm-dwarfdump only along with
every row of every table.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from perfboard_converters.symbols.elf import MAX_SECTION_BYTES, BadElfError, Elf, string_at
from perfboard_converters.symbols.lines import tidy_path
from perfboard_converters.unwind.cursor import Cursor
from perfboard_converters.unwind.rules import BadTableError

_PATH, _DIRECTORY_INDEX, _MD5 = 1, 2, 5
_FORM_STRING, _FORM_BLOCK, _FORM_STRP, _FORM_UDATA, _FORM_LINE_STRP = 0x08, 0x09, 0x0E, 0x0F, 0x1F
_FORM_BYTES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}  # data1 to data16
_STRING_SECTIONS = {_FORM_LINE_STRP: b".debug_line_str", _FORM_STRP: b".debug_str"}
_DWARF64 = 0xFFFFFFFF

_Entry = dict[int, int | bytes]  # by type of content


def source_checksums(elf: Elf) -> dict[str, set[bytes]]:
    """By path. There are several where a file was changed in the middle of a build."""
    if elf.order != "<":  # a cursor reads only little-endian numbers
        return {}
    reader = _HeaderReader(elf)
    section = Cursor(_unpacked(elf, b".debug_line"), elf.word_bytes)
    checksums = defaultdict(set)
    with suppress(BadTableError):  # which is also how the section ends
        while True:
            length, offset_bytes = section.number(4), 4
            if length == _DWARF64:
                length, offset_bytes = section.number(8), 8
            table = Cursor(section.take(length), elf.word_bytes)
            with suppress(BadTableError):
                for path, checksum in reader.files(table, offset_bytes):
                    checksums[path].add(checksum)
    return dict(checksums)


class _HeaderReader:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._strings: dict[int, bytes] = {}  # by form

    def files(self, table: Cursor, offset_bytes: int) -> Iterator[tuple[str, bytes]]:
        if table.number(2) != 5:
            return
        table.take(2 + offset_bytes + 5)  # sizes, and the parameters of the line program
        table.take(max(table.number(1) - 1, 0))  # the lengths of its opcodes
        folders = [_path(entry) for entry in self._entries(table, offset_bytes)]
        for entry in self._entries(table, offset_bytes):
            index, checksum = entry.get(_DIRECTORY_INDEX, 0), entry.get(_MD5)
            if not isinstance(checksum, bytes):
                return
            # An assembler writes zeros for a file that it was given no checksum for.
            if isinstance(index, int) and index < len(folders) and any(checksum):
                path = posixpath.join(folders[0], folders[index] if index else "", _path(entry))
                yield tidy_path(path), checksum

    def _entries(self, table: Cursor, offset_bytes: int) -> Iterator[_Entry]:
        layout = [(table.leb(), table.leb()) for _ in range(table.number(1))]
        count = table.leb()
        for _ in range(count if layout else 0):
            yield {content: self._value(table, form, offset_bytes) for content, form in layout}

    def _value(self, table: Cursor, form: int, offset_bytes: int) -> int | bytes:
        if form in _STRING_SECTIONS:
            if form not in self._strings:
                self._strings[form] = _unpacked(self._elf, _STRING_SECTIONS[form])
            return string_at(self._strings[form], table.number(offset_bytes))
        if form == _FORM_STRING:
            return table.take(len(string_at(table.data, table.at)) + 1)[:-1]
        if form == _FORM_UDATA:
            return table.leb()
        if form == _FORM_BLOCK:
            return table.block()
        if form not in _FORM_BYTES:
            raise BadTableError
        size = _FORM_BYTES[form]
        return table.take(size) if size == 16 else table.number(size)


def _path(entry: _Entry) -> str:
    path = entry.get(_PATH)
    return path.decode(errors="replace") if isinstance(path, bytes) else ""


def _unpacked(elf: Elf, name: bytes) -> bytes:
    """Nothing for a section that is missing or damaged."""
    with suppress(BadElfError):
        return elf.unpacked_content(elf.section(name), MAX_SECTION_BYTES)
    return b""
