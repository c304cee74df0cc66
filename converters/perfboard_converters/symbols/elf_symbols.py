"""Finding the function at an address of an ELF file."""

from __future__ import annotations

import struct
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple

from perfboard_converters.symbols import elf as elf_format
from perfboard_converters.symbols.elf import BadElfError, Elf, Section, open_elf
from perfboard_converters.symbols.ranges import BEYOND, Ranges, Symbol, SymbolSource, listed_symbols

_STT_NOTYPE, _STT_FUNC, _STT_GNU_IFUNC = 0, 2, 10
_STB_GLOBAL, _STB_WEAK = 1, 2
_IS_FUNCTION = bytes(info & 15 in (_STT_FUNC, _STT_GNU_IFUNC) for info in range(256))
_IS_LABEL = bytes(info & 15 == _STT_NOTYPE for info in range(256))
_SHT_VERSIONS = 0x6FFFFFFF
_MAX_MINI_DEBUG_BYTES = 64 << 20


class _Table:
    """A symbol table as columns, cut from its bytes by strided slices."""

    def __init__(self, elf: Elf, section: Section) -> None:
        if section.link >= len(elf.sections):
            raise BadElfError
        row_size, word = (24, "Q") if elf.wide else (16, "I")
        rows = elf.read(section.offset, section.size - section.size % row_size)

        def column(code: str, wide_offset: int, narrow_offset: int) -> array[int]:
            cells = array(code, rows)
            first = (wide_offset if elf.wide else narrow_offset) // cells.itemsize
            cells = cells[first :: row_size // cells.itemsize]
            if (elf.order == "<") != (sys.byteorder == "little"):
                cells.byteswap()
            return cells

        self._string = elf.string_reader(elf.sections[section.link])
        self._labels: dict[int, bool] = {}  # by name, which all markers of a kind share
        self.names_at = column("I", 0, 0)
        self.addresses, self.sizes = column(word, 8, 4), column(word, 16, 8)
        self.sections = column("H", 6, 14)
        self.infos = rows[4 if elf.wide else 12 :: row_size]

    def name(self, row: int) -> str:
        return self._string(self.names_at[row]).decode(errors="replace")

    def rows(self, is_wanted: bytes) -> Iterator[int]:
        return compress(count(), self.infos.translate(is_wanted))

    def is_label(self, row: int) -> bool:
        """False for the assembler's own labels, and Arm's `$x` and `$d` markers."""
        at = self.names_at[row]
        if at not in self._labels:
            name = self._string(at)
            self._labels[at] = bool(name) and not name.startswith((b"$", b".L"))
        return self._labels[at]


class ElfSymbols:
    """The functions of one symbol table, by link-time address."""

    def __init__(self, elf: Elf, section: Section) -> None:
        self._table = table = _Table(elf, section)
        # With only the exported names, what follows a label may be any number of other functions.
        self._complete = section.type == elf_format.SHT_SYMTAB
        self._code = code = _code_sections(elf)
        addresses, sections = table.addresses, table.sections
        if elf.machine == elf_format.EM_ARM:  # the low bit marks Thumb code
            addresses = array("Q", [address & ~1 for address in addresses])
        rows = [row for row in table.rows(_IS_FUNCTION) if sections[row] in code]
        rows += [r for r in table.rows(_IS_LABEL) if sections[r] in code and table.is_label(r)]
        rows.sort(key=addresses.__getitem__)
        self._rows = array("I", rows)
        self._starts = array("Q", [*map(addresses.__getitem__, rows)])

    def find(self, address: int) -> Symbol:
        starts, table = self._starts, self._table
        last = bisect_right(starts, address)
        following = starts[last] if last < len(starts) else BEYOND
        if not last:
            return -BEYOND, following, ""
        start, row = starts[last - 1], self._rows[last - 1]
        if last > 1 and starts[last - 2] == start:
            row = max(self._rows[bisect_left(starts, start) : last], key=self._preference)
        end = start + table.sizes[row]
        if end == start and self._complete:
            section = self._code[table.sections[row]]
            end = max(section.address + section.size, start)
        if address >= end:
            return end, following, ""
        # A version, as in `@@GLIBC_2.17`, would show only where debug files are.
        return start, min(end, following), table.name(row).partition("@")[0]

    def address_of(self, name: str) -> int | None:
        for start, row in zip(self._starts, self._rows, strict=True):
            if self._table.name(row) == name:
                return start
        return None

    def _preference(self, row: int) -> tuple[int, ...]:
        """Which of several names for one address to show. The order is perf's, so names agree."""
        name, binding = self._table.name(row), self._table.infos[row] >> 4
        underscores = len(name) - len(name.lstrip("_"))
        is_sized = self._table.sizes[row] > 0
        return is_sized, binding != _STB_WEAK, binding == _STB_GLOBAL, -underscores, len(name)


def _code_sections(elf: Elf) -> dict[int, Section]:
    # In a kernel module every section starts at zero, and only .text is at a known place.
    return {
        index: section
        for index, section in enumerate(elf.sections)
        if section.flags & elf_format.SHF_EXECINSTR
        and (elf.type != elf_format.ET_REL or section.name == b".text")
    }


def symbol_sources(files: list[Elf]) -> list[SymbolSource]:
    """The tables to search, best first, given a binary and its debug files."""
    tables = [first_table(files, elf_format.SHT_SYMTAB)]
    if tables[0] is None:
        compressed = [inner for elf in files if (inner := _mini_debug_info(elf))]
        tables = [
            first_table(files, elf_format.SHT_DYNSYM),
            first_table(compressed, elf_format.SHT_SYMTAB),
        ]
    stubs = [_PltSymbols(elf) for elf in files if elf.has_code][:1]
    return [*filter(None, tables), *stubs]


def first_table(files: list[Elf], section_type: int) -> ElfSymbols | None:
    for elf in files:
        with suppress(BadElfError):
            if section := elf.table(section_type):
                return ElfSymbols(elf, section)
    return None


class FunctionSymbol(NamedTuple):
    name: str
    address: int
    size: int
    is_indirect: bool  # an IFUNC: its code returns the address of the real function
    is_old_version: bool  # kept for programs that were linked long ago


def function_symbols(files: list[Elf], word: bytes) -> list[FunctionSymbol]:
    """Those of a binary and its debug files whose names hold the word. Raises BadElfError."""
    tables = [(elf, table) for elf in files if (table := elf.table(elf_format.SHT_SYMTAB))][:1]
    if not tables:
        compressed = [inner for elf in files if (inner := _mini_debug_info(elf))]
        kinds = ((files[:1], elf_format.SHT_DYNSYM), (compressed, elf_format.SHT_SYMTAB))
        tables = [
            (elf, table) for some, kind in kinds for elf in some if (table := elf.table(kind))
        ]
    return [symbol for elf, table in tables for symbol in _functions_with(elf, table, word)]


def _functions_with(elf: Elf, section: Section, word: bytes) -> Iterator[FunctionSymbol]:
    table, code = _Table(elf, section), _code_sections(elf)
    strings = elf.content(elf.sections[section.link])
    is_dynamic = section.type == elf_format.SHT_DYNSYM
    versions = elf.content(elf.table(_SHT_VERSIONS)) if is_dynamic else b""
    high_bytes = versions[elf.order == "<" :: 2]
    for row in table.rows(_IS_FUNCTION) if word in strings else ():
        text = elf_format.string_at(strings, table.names_at[row])
        if word in text and table.sections[row] in code:
            name, at, version = text.decode(errors="replace").partition("@")
            is_old = high_bytes[row : row + 1] >= b"\x80" or bool(at and version[:1] != "@")
            is_indirect = table.infos[row] & 15 == _STT_GNU_IFUNC
            yield FunctionSymbol(name, table.addresses[row], table.sizes[row], is_indirect, is_old)


def _mini_debug_info(elf: Elf) -> Elf | None:
    """The compressed symbol table that Fedora, and Yocto on request, leave in a stripped file."""
    section = elf.section(b".gnu_debugdata")
    if section is None:
        return None
    try:
        import lzma
    except ImportError:  # a board's Python may be built without it
        return None
    try:
        return open_elf(
            lzma.LZMADecompressor().decompress(elf.content(section), _MAX_MINI_DEBUG_BYTES)
        )
    except (lzma.LZMAError, BadElfError):
        return None


class _PltShape(NamedTuple):
    header_size: int
    stub_sizes: tuple[int, ...]  # largest first
    relocations: tuple[int, int]  # JUMP_SLOT and IRELATIVE: the kinds that have a stub


_PLT_SHAPES = {
    elf_format.EM_386: _PltShape(16, (16,), (7, 42)),
    elf_format.EM_X86_64: _PltShape(16, (16,), (7, 37)),
    elf_format.EM_ARM: _PltShape(20, (16, 12), (22, 160)),
    elf_format.EM_AARCH64: _PltShape(32, (24, 16), (1026, 1032)),
    elf_format.EM_RISCV: _PltShape(32, (16,), (5, 58)),
}


class _PltSymbols:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        sections = [each for each in elf.sections if each.name in (b".plt", b".plt.sec")]
        self._start = min((each.address for each in sections), default=0)
        self._end = max((each.address + each.size for each in sections), default=0)

    def find(self, address: int) -> Symbol:
        if address < self._start:
            return -BEYOND, self._start, ""
        return self._stubs.find(address) if address < self._end else (self._end, BEYOND, "")

    @cached_property
    def _stubs(self) -> Ranges[str]:
        try:
            return listed_symbols(plt_stubs(self._elf))
        except BadElfError:
            return Ranges("")


def plt_stubs(elf: Elf) -> list[Symbol]:
    """`name@plt` for each stub, which lie in the order of their GOT slots."""
    shape = _PLT_SHAPES.get(elf.machine)
    plt = elf.section(b".plt")
    if shape is None or plt is None:
        return []
    names = _plt_names(elf, shape)
    # One further stub's worth of room may be the trampoline for thread-local variables.
    spare = {size: plt.size - shape.header_size - size * len(names) for size in shape.stub_sizes}
    sizes = [size for size in spare if spare[size] == 0] or [
        size for size in spare if spare[size] in (16, 24, 32)
    ]
    if not sizes:
        return []
    starts = [plt.address + shape.header_size]
    if second := elf.section(b".plt.sec"):
        starts.append(second.address)
    return [
        (start + index * sizes[0], start + (index + 1) * sizes[0], f"{name}@plt")
        for start in starts
        for index, name in enumerate(names)
        if name
    ]


def _plt_names(elf: Elf, shape: _PltShape) -> list[str]:
    with_addends = elf.section(b".rela.plt")
    relocations = elf.content(with_addends or elf.section(b".rel.plt"))
    dynamic = elf.table(elf_format.SHT_DYNSYM)
    word, type_bits = ("Q", 32) if elf.wide else ("I", 8)
    row = struct.Struct(elf.order + word * (3 if with_addends else 2))
    if dynamic is None or len(relocations) % row.size:
        return []
    table = _Table(elf, dynamic)
    slots = [divmod(fields[1], 1 << type_bits) for fields in sorted(row.iter_unpack(relocations))]
    return [
        table.name(symbol) if symbol < len(table.infos) else ""
        for symbol, kind in slots
        if kind in shape.relocations
    ]


def arm_code_marks(files: list[Elf]) -> dict[int, str]:
    """By address, where ARM (`a`), Thumb (`t`) or A64 (`x`) code starts, or data (`d`) among it."""
    marks: dict[int, str] = {}
    for elf in files:
        for section_type in (elf_format.SHT_DYNSYM, elf_format.SHT_SYMTAB):
            with suppress(BadElfError):
                if section := elf.table(section_type):
                    marks.update(_code_marks(elf, _Table(elf, section)))
    return marks


def _code_marks(elf: Elf, table: _Table) -> Iterator[tuple[int, str]]:
    code = _code_sections(elf)
    if elf.machine == elf_format.EM_ARM:
        for row in table.rows(_IS_FUNCTION):
            if table.sections[row] in code:
                yield table.addresses[row] & ~1, "t" if table.addresses[row] & 1 else "a"
    for row in table.rows(_IS_LABEL):
        if table.sections[row] in code and table.name(row)[:2] in ("$a", "$t", "$x", "$d"):
            yield table.addresses[row], table.name(row)[1]
