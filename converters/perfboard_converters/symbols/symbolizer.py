"""Turning a place in a binary into frames, and remembering what that took."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from perfboard_converters.model import Frame, FrameKind
from perfboard_converters.symbols.binary import DELETED, Binary, BinaryKind, Found, Origin
from perfboard_converters.symbols.demangle import Demangler
from perfboard_converters.symbols.files import FileFinder, linked_address
from perfboard_converters.symbols.jit import find_jit_map
from perfboard_converters.symbols.kernel import KernelFinder
from perfboard_converters.symbols.ranges import NO_SYMBOLS, Ranges, find_in_any, listed_symbols
from perfboard_core.errors import InputError

if TYPE_CHECKING:
    from perfboard_converters.symbols.bundle_format import SavedBinary

_MAX_WARNINGS = 8

Frames = tuple[Frame, ...]  # a function, then any that were inlined into it


class BinarySymbols:
    """One binary's names. Its files are not opened while the board's own names suffice."""

    def __init__(
        self, binary: Binary, saved: Found | None, search: Callable[[], Found], demangle: Demangler
    ) -> None:
        self.binary = binary
        self._demangle = demangle
        self._saved = saved
        self._search = search
        self._found: Found | None = None
        in_kernel = binary.kind in (BinaryKind.KERNEL, BinaryKind.MODULE)
        library = binary.path.removesuffix(DELETED)
        name = library if library.startswith("[") else f"[{posixpath.basename(library)}]"
        kind = FrameKind.KERNEL if in_kernel else FrameKind.CODE
        self.unknown: Frames = (Frame(name, library, kind=kind, resolved=False),)
        self._hits = Ranges("")
        self.wanted_offsets: set[int] | None = None  # gathered when lines are to be read
        self._with_lines: dict[int, Frames] = {}

    @property
    def found(self) -> Found:
        if self._found is None:
            self._found = self._search()
        return self._found

    @property
    def lack(self) -> str:
        found = self.found
        if self._saved and found.lack and not found.sources and not found.replaced:
            return self._saved.lack
        return found.lack

    def look_up(self, offset: int) -> tuple[int, int, Frames]:
        """The frames at an offset, and the range over which they stay the same."""
        symbol = self._saved.sources[0].find(offset) if self._saved else NO_SYMBOLS
        if not symbol[2]:
            symbol = find_in_any(self.found.sources, offset, symbol)
        start, end, name = symbol
        if not name:
            return start, end, self.unknown
        self._hits.insert(start, end, name)
        if self.wanted_offsets is None:
            return start, end, (self._frame(name),)
        self.wanted_offsets.add(offset)
        return offset, offset + 1, self._with_lines.get(offset) or (self._frame(name),)

    def _frame(self, symbol: str, file: str = "", line: int = 0, inlined: bool = False) -> Frame:
        unknown = self.unknown[0]
        return Frame(self._demangle(symbol), unknown.library, file, line, 0, unknown.kind, inlined)

    def read_lines(self, tool: str) -> None:
        from perfboard_converters.symbols.lines import read_scopes

        linked = {offset: self._linked(offset) for offset in self.wanted_offsets or ()}
        offsets = {address: offset for offset, address in linked.items() if address is not None}
        starts = {
            address: address - offset + self._hits.find(offset)[0]
            for address, offset in offsets.items()
        }
        scopes = read_scopes(tool, self.found.line_file, sorted({*starts, *starts.values()}))
        for address, offset in offsets.items():
            if scope := scopes.get(address):
                outer = (scopes.get(starts[address]) or scope)[0]
                self._with_lines[offset] = (
                    self._frame(self._hits.at(offset), outer.file, outer.line),
                    *(self._frame(*inner, inlined=True) for inner in scope[1:] if inner.name),
                )

    def _linked(self, offset: int) -> int | None:
        if self.binary.kind is BinaryKind.KERNEL:
            return offset + self.found.line_shift
        return linked_address(self.found.segments, offset)

    def to_saved(self) -> SavedBinary:
        from perfboard_converters.symbols.bundle_format import SavedBinary

        found = self._saved or self.found
        symbols = [symbol for symbol in self._hits if symbol[2]]
        return SavedBinary(
            self.binary.key,
            self.binary.path,
            found.build_id,
            found.segments,
            found.debug_link,
            symbols,
            found.lack,
            found.replaced,
        )


class Symbolizer:
    def __init__(self, symfs: Iterable[Path], saved: Iterable[SavedBinary], lines: bool) -> None:
        self.warnings: list[str] = []
        self.files = FileFinder(Origin(), symfs, self.warnings.append)
        self.kernel = KernelFinder(self.files)
        self._saved = {binary.key: binary for binary in saved}
        self.lines = lines
        self._demangle = Demangler()
        self.used: dict[str, BinarySymbols] = {}

    def symbols(self, binary: Binary) -> BinarySymbols:
        symbols = self.used.get(binary.key)
        if symbols is None:
            known = self._known(binary)
            symbols = BinarySymbols(
                binary, known, lambda: self._search(binary, known), self._demangle
            )
            symbols.wanted_offsets = set() if self.lines else None
            self.used[binary.key] = symbols
        return symbols

    def read_lines(self, tool: str) -> None:
        """Add lines to every place that has been asked for, for when it is asked for again."""
        used = [each for each in self.used.values() if each.wanted_offsets and each.found.line_file]
        for symbols in used:
            try:
                symbols.read_lines(tool)
            except InputError as error:
                self.warnings.append(str(error))
        if not used:
            self.warnings.append(
                "--lines found no debug information: build with -g, and give the unstripped "
                "files with --symfs."
            )

    def release(self) -> None:
        """Free the tables now: cycles would keep them while a writer needs the room."""
        self.used.clear()
        self._saved.clear()
        self.kernel = KernelFinder(self.files)

    def all_warnings(self) -> Iterator[str]:
        distinct = list(dict.fromkeys(self.warnings))
        yield from distinct[:_MAX_WARNINGS]
        if len(distinct) > _MAX_WARNINGS:
            yield f"There are like warnings for {len(distinct) - _MAX_WARNINGS} more binaries."
        if self._demangle.fell_short:
            yield "Some names are left mangled: install pycxxfilt, on Python 3.11 or later."

    def _known(self, binary: Binary) -> Found | None:
        saved = self._saved.get(binary.key)
        if saved is None:
            return None
        if saved.replaced:
            self.warnings.append(
                f"{saved.path} had been replaced on the board by the time that it was read, so "
                "only the build that ran, given with --symfs, can name its functions."
            )
        return Found(
            [listed_symbols(saved.symbols)],
            saved.build_id,
            saved.segments,
            saved.debug_link,
            lack=saved.lack,
            replaced=saved.replaced,
        )

    def _search(self, binary: Binary, known: Found | None) -> Found:
        if binary.kind is BinaryKind.FILE:
            return self.files.find(binary, known)
        if binary.kind is BinaryKind.JIT:
            return find_jit_map(binary, self.files, saved=bool(known))
        if known:
            binary = replace(binary, build_id=known.build_id)
        find = {
            BinaryKind.KERNEL: self.kernel.find_core,
            BinaryKind.MODULE: self.kernel.find_module,
            BinaryKind.VDSO: self.kernel.find_vdso,
        }
        return find[binary.kind](binary, bool(known))
