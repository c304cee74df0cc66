"""Finding the function at an address of an ELF file."""

import struct
from array import array
from bisect import bisect_left, bisect_right
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from perfboard_converters.symbols import elf as elf_format
from perfboard_converters.symbols.elf import BadElfError, Elf, Section, open_elf, string_at
from perfboard_converters.symbols.ranges import ListedSymbols, Symbol, SymbolSource

_STT_NOTYPE, _STT_FUNC, _STT_GNU_IFUNC = 0, 2, 10
_STB_GLOBAL, _STB_WEAK = 1, 2
_IS_CODE = bytes(info & 15 in (_STT_NOTYPE, _STT_FUNC, _STT_GNU_IFUNC) for info in range(256))
_MAX_NESTED_LABELS = 8
_MAX_MINI_DEBUG_BYTES = 64 << 20


class _Entry(NamedTuple):
    name_at: int
    address: int
    size: int
    info: int
    section: int


class _Table:
    """A symbol table left packed: only the entries that samples hit become objects."""

    def __init__(self, elf: Elf, section: Section) -> None:
        if section.link >= len(elf.sections):
            raise BadElfError
        self._wide = elf.wide
        self._row = struct.Struct(elf.order + ("IBxHQQ" if elf.wide else "IIIBxH"))
        self._rows = elf.read(section.offset, section.size - section.size % self._row.size)
        self._strings = elf.content(elf.sections[section.link])
        self.count = len(self._rows) // self._row.size

    def entry(self, row: int) -> _Entry:
        fields = self._row.unpack_from(self._rows, row * self._row.size)
        return _Entry(fields[0], *fields[3:], *fields[1:3]) if self._wide else _Entry(*fields)

    def name(self, entry: _Entry) -> str:
        return string_at(self._strings, entry.name_at).decode(errors="replace")

    def column(self, wide_layout: str, narrow_layout: str) -> list[int]:
        layout = self._row.format[0] + (wide_layout if self._wide else narrow_layout)
        return [value for (value,) in struct.iter_unpack(layout, self._rows)]

    def code_rows(self) -> list[int]:
        infos = self._rows[4 if self._wide else 12 :: self._row.size]
        return list(compress(range(self.count), infos.translate(_IS_CODE)))


class ElfSymbols:
    """The functions of one symbol table, by link-time address."""

    def __init__(self, elf: Elf, section: Section) -> None:
        self._table = table = _Table(elf, section)
        # With only the exported names, what follows a label may be any number of other functions.
        self._complete = section.type == elf_format.SHT_SYMTAB
        self._code = _code_sections(elf)
        addresses = table.column("8xQ8x", "4xI8x")
        if elf.machine == elf_format.EM_ARM:
            addresses = [address & ~1 for address in addresses]  # the low bit marks Thumb code
        sections = table.column("6xH16x", "14xH")
        rows = [row for row in table.code_rows() if sections[row] in self._code]
        rows.sort(key=addresses.__getitem__)
        self._rows = array("I", rows)
        self._starts = array("Q", map(addresses.__getitem__, rows))

    def find(self, address: int) -> Symbol | None:
        last = following = bisect_right(self._starts, address)
        floor = labels = 0
        while last and labels < _MAX_NESTED_LABELS:
            start = self._starts[last - 1]
            first = bisect_left(self._starts, start)
            if aliases := self._named(first, last):
                entry, name = max(aliases, key=_preference)
                end = self._end(start, entry, following)
                if address < end:
                    # A version, as in `@@GLIBC_2.17`, would show only where debug files are.
                    return Symbol(max(start, floor), end, name.partition("@")[0] or name)
                floor = max(floor, end)
                labels += 1
            last = first
        return None

    def address_of(self, name: str) -> int | None:
        for start, row in zip(self._starts, self._rows, strict=True):
            if self._table.name(self._table.entry(row)) == name:
                return start
        return None

    def _named(self, first: int, last: int) -> list[tuple[_Entry, str]]:
        """These entries, without local labels and Arm's `$x` and `$d` markers."""
        entries = map(self._table.entry, self._rows[first:last])
        named = [(entry, self._table.name(entry)) for entry in entries]
        return [pair for pair in named if pair[1] and not pair[1].startswith(("$", ".L"))]

    def _end(self, start: int, entry: _Entry, following: int) -> int:
        """Where the symbol ends, or gives way to the next one."""
        end = start + entry.size
        if not entry.size and self._complete:
            section = self._code[entry.section]
            end = section.address + section.size
        while following < len(self._starts) and self._starts[following] < end:
            if self._named(following, following + 1):
                return self._starts[following]
            following += 1
        return end


def _code_sections(elf: Elf) -> dict[int, Section]:
    # In a kernel module every section starts at zero, and only .text is at a known place.
    return {
        index: section
        for index, section in enumerate(elf.sections)
        if section.flags & elf_format.SHF_EXECINSTR
        and (elf.type != elf_format.ET_REL or section.name == b".text")
    }


def _preference(alias: tuple[_Entry, str]) -> tuple[int, ...]:
    """Which of several names for one address to show. The order is perf's, so that names agree."""
    entry, name = alias
    binding = entry.info >> 4
    underscores = len(name) - len(name.lstrip("_"))
    return entry.size > 0, binding != _STB_WEAK, binding == _STB_GLOBAL, -underscores, len(name)


def symbol_sources(files: list[Elf]) -> list[SymbolSource]:
    """The tables to search, best first, given a binary and its debug files."""
    sources: list[SymbolSource] = []
    for elf in files:
        with suppress(BadElfError):
            if elf.has_code:
                sources.append(ListedSymbols(_plt_stubs(elf)))
                break
    full = first_table(files, elf_format.SHT_SYMTAB)
    if full:
        return [*sources, full]
    compressed = [inner for elf in files if (inner := _mini_debug_info(elf))]
    tables = (
        first_table(files, elf_format.SHT_DYNSYM),
        first_table(compressed, elf_format.SHT_SYMTAB),
    )
    return [*sources, *filter(None, tables)]


def first_table(files: list[Elf], section_type: int) -> ElfSymbols | None:
    for elf in files:
        with suppress(BadElfError):
            if section := elf.table(section_type):
                return ElfSymbols(elf, section)
    return None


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


def _plt_stubs(elf: Elf) -> list[Symbol]:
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
        Symbol(start + index * sizes[0], start + (index + 1) * sizes[0], f"{name}@plt")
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
        table.name(table.entry(symbol)) if symbol < table.count else ""
        for symbol, kind in slots
        if kind in shape.relocations
    ]
