"""The parts of an ELF file that naming and unwinding need.

pyelftools takes longer to import, and to walk one symbol table, than a whole conversion may.
"""

from __future__ import annotations

import io
import os
import struct
import weakref
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

MAX_SECTION_BYTES = 1 << 30
_SMALL_STRINGS_BYTES = 1 << 18
_MAX_NAME_BYTES = 1 << 16

SHT_SYMTAB, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 7, 8, 11
SHF_EXECINSTR, _SHF_COMPRESSED = 4, 0x800
ET_REL = 1
EM_386, EM_ARM, EM_X86_64, EM_AARCH64, EM_RISCV = 3, 40, 62, 183, 243
PT_LOAD, PT_DYNAMIC, PT_INTERP, _PT_NOTE = range(1, 5)
PT_GNU_EH_FRAME, PT_ARM_EXIDX = 0x6474E550, 0x70000001
_PF_X = 1
_ZLIB = 1
_NT_GNU_BUILD_ID = 3


class BadElfError(Exception):
    """Not an ELF file, a damaged one, or one that cannot be read."""


class Section(NamedTuple):
    name: bytes
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Program(NamedTuple):
    """A program header."""

    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int


class Segment(NamedTuple):
    """Loaded code."""

    offset: int
    address: int
    size: int


class Elf:
    """A file's headers. It is opened afresh for each read, as a recording can name thousands."""

    def __init__(self, source: Path | bytes) -> None:
        self.source = source
        self._identity: tuple[int, ...] | None = None
        try:
            self._read_headers()
        except struct.error as error:
            raise BadElfError from error

    def read(self, offset: int, size: int) -> bytes:
        try:
            with self._open() as stream:
                self._check_unchanged(stream)
                if size > MAX_SECTION_BYTES or offset + size > stream.seek(0, os.SEEK_END):
                    raise BadElfError
                stream.seek(offset)
                return stream.read(size)
        except OSError as error:
            raise BadElfError from error

    def content(self, section: Section | None) -> bytes:
        if section is None or section.type == SHT_NOBITS:
            return b""
        return self.read(section.offset, section.size)

    def unpacked_content(self, section: Section | None, limit_bytes: int) -> bytes:
        """Debug sections are often compressed. Empty for any method but zlib."""
        if section is None or section.size > limit_bytes:
            return b""
        data = self.content(section)
        if not section.flags & _SHF_COMPRESSED:
            return data
        if data[:4] != struct.pack(self.order + "I", _ZLIB):
            return b""
        try:
            return zlib.decompressobj().decompress(data[3 * self.word_bytes :], limit_bytes)
        except zlib.error as error:
            raise BadElfError from error

    def string_reader(self, section: Section) -> Callable[[int], bytes]:
        """A large program's names run to megabytes, so those stay on disk until they are hit."""
        if section.size < _SMALL_STRINGS_BYTES or isinstance(self.source, bytes):
            return partial(string_at, self.content(section))
        self.read(section.offset + section.size, 0)  # checks that it lies within the file
        try:
            stream = self.source.open("rb", buffering=0)
        except OSError as error:
            raise BadElfError from error

        def read_string(offset: int) -> bytes:
            stream.seek(section.offset + offset)
            text, ended, _ = stream.read(512).partition(b"\0")
            return text if ended else string_at(text + stream.read(_MAX_NAME_BYTES), 0)

        weakref.finalize(read_string, stream.close)
        return read_string

    def section(self, name: bytes) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def table(self, section_type: int) -> Section | None:
        return next((section for section in self.sections if section.type == section_type), None)

    def program(self, program_type: int) -> Program | None:
        return next((each for each in self.programs if each.type == program_type), None)

    @property
    def image_base(self) -> int:
        """The link-time address of its first loaded byte."""
        return min((each.address for each in self.programs if each.type == PT_LOAD), default=0)

    @property
    def word_bytes(self) -> int:
        return 8 if self.wide else 4

    @property
    def has_code(self) -> bool:
        """False for a separate debug file, whose segments' file offsets mean nothing."""
        text = self.section(b".text")
        return text is None or text.type != SHT_NOBITS

    @property
    def has_lines(self) -> bool:
        return bool(self.section(b".debug_info") or self.section(b".zdebug_info"))

    def _open(self) -> BinaryIO:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")

    def _check_unchanged(self, stream: BinaryIO) -> None:
        """A program may be rebuilt while it is being recorded."""
        if isinstance(self.source, Path):
            status = os.fstat(stream.fileno())
            identity = (status.st_ino, status.st_size, status.st_mtime_ns)
            self._identity = self._identity or identity
            if identity != self._identity:
                raise BadElfError

    def _read_headers(self) -> None:
        header = self.read(0, 64)
        if not header.startswith(b"\x7fELF"):
            raise BadElfError
        self.wide = header[4] == 2
        self.order = ">" if header[5] == 2 else "<"
        layout = "16xHH4xQQQ8xH2xHH" if self.wide else "16xHH4xIII8xH2xHH"
        fields = struct.unpack_from(self.order + layout, header)
        self.type: int = fields[0]
        self.machine: int = fields[1]
        self.entry: int = fields[2]
        programs_at, sections_at, program_count, section_count, names_index = fields[3:]
        self.sections = self._read_sections(sections_at, section_count, names_index)
        notes = [(note.offset, note.size) for note in self.sections if note.type == SHT_NOTE]
        self.segments: list[Segment] = []
        self.programs = self._read_programs(programs_at, program_count)
        for kind, flags, offset, address, _, size in self.programs:
            if kind == PT_LOAD and flags & _PF_X:
                self.segments.append(Segment(offset, address, size))
            elif kind == _PT_NOTE and not self.sections:
                notes.append((offset, size))
        found = (build_id_in_notes(self.read(*note), self.order) for note in notes)
        self.build_id = next(filter(None, found), "")
        name, _, rest = self.content(self.section(b".gnu_debuglink")).partition(b"\0")
        self.debug_link = os.path.basename(name.decode(errors="replace"))
        self.debug_crc = struct.unpack(self.order + "I", rest[-4:])[0] if name else 0

    def _rows(self, layout: str, offset: int, count: int) -> list[tuple[int, ...]]:
        row = struct.Struct(self.order + layout)
        return list(row.iter_unpack(self.read(offset, count * row.size)))

    def _read_programs(self, offset: int, count: int) -> list[Program]:
        if self.wide:
            return [Program(*row) for row in self._rows("IIQQ8xQQ8x", offset, count)]
        rows = self._rows("III4xIII4x", offset, count)
        return [Program(row[0], row[5], *row[1:5]) for row in rows]

    def _read_sections(self, offset: int, count: int, names_index: int) -> list[Section]:
        if names_index >= count:
            return []
        rows = self._rows("IIQQQQI20x" if self.wide else "IIIIIII12x", offset, count)
        names = self.read(*rows[names_index][4:6])
        return [Section(string_at(names, row[0], 64), *row[1:]) for row in rows]


def open_elf(source: Path | bytes) -> Elf | None:
    """None for anything but a sound, regular ELF file: opening a device or a FIFO could block."""
    try:
        return Elf(source) if isinstance(source, bytes) or os.path.isfile(source) else None
    except BadElfError:
        return None


def string_at(strings: bytes, offset: int, limit: int = _MAX_NAME_BYTES) -> bytes:
    end = strings.find(b"\0", offset, offset + limit)
    return strings[offset : end if end >= 0 else offset + limit]


def build_id_in_notes(notes: bytes, order: str = "=") -> str:
    position = 0
    while position + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from(order + "III", notes, position)
        value_at = position + 12 + (name_size + 3 & ~3)
        if kind == _NT_GNU_BUILD_ID and notes[position + 12 : value_at] == b"GNU\0":
            return notes[value_at : value_at + size].hex()
        position = value_at + (size + 3 & ~3)
    return ""


def same_build(first: str, second: str) -> bool:
    """perf keeps 20 bytes of a build id, and before 5.11 pads a shorter one with zeros."""
    return first[:40].ljust(40, "0") == second[:40].ljust(40, "0")
