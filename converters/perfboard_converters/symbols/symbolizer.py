"""Turning an offset in a binary into frames, and remembering what that took."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from perfboard_converters.model import Binary, Frame, FrameKind, MissingSymbols, SourceLine
from perfboard_converters.symbols.demangle import Demangler
from perfboard_converters.symbols.dso import (
    DELETED,
    PROBE_PAGE,
    Dso,
    DsoKind,
    RecordingHost,
    shown_path,
)
from perfboard_converters.symbols.files import ByFileOffset, FileFinder, SymbolFiles, linked_address
from perfboard_converters.symbols.jit import find_jit_map
from perfboard_converters.symbols.kernel import KernelFinder
from perfboard_converters.symbols.ranges import (
    NO_SYMBOLS,
    Ranges,
    SymbolSource,
    find_in_any,
    listed_symbols,
)
from perfboard_core.actions import GIVE_SYMBOLS
from perfboard_core.diagnostics import Action, Diagnostic, merged, skipped
from perfboard_core.errors import InputError

if TYPE_CHECKING:
    from perfboard_converters.symbols.bundle_format import SavedBinary
    from perfboard_converters.symbols.debuginfod import Debuginfod
    from perfboard_converters.unwind.tables import UnwindTables

_MAX_DIAGNOSTICS = 8

Frames = tuple[Frame, ...]  # a function, then any that were inlined into it
FramesAndLines = tuple[Frames, tuple[SourceLine, ...]]  # the line that each frame has reached


class DsoSymbols:
    """One binary's names. Its files are not opened while the board's own names suffice."""

    def __init__(
        self,
        dso: Dso,
        saved: SymbolFiles | None,
        search: Callable[[], SymbolFiles],
        demangle: Demangler,
    ) -> None:
        self._dso = dso
        self._demangle = demangle
        self._saved = saved
        self._search = search
        in_kernel = dso.kind in (DsoKind.KERNEL, DsoKind.MODULE)
        library = dso.path.removesuffix(DELETED)
        name = library if library.startswith("[") else f"[{posixpath.basename(library)}]"
        kind = FrameKind.KERNEL if in_kernel else FrameKind.CODE
        self._unnamed = Frame(name, library, kind=kind, resolved=False)
        self._has_unnamed = False
        self._hits = Ranges("")
        self._unnamed_hits = Ranges("")

    @cached_property
    def files(self) -> SymbolFiles:
        return self._search()

    def look_up(self, offset: int) -> tuple[int, int, Frame]:
        """The function at an offset, and the range over which it stays the same."""
        symbol = self._saved.sources[0].find(offset) if self._saved else NO_SYMBOLS
        if not symbol[2]:
            symbol = find_in_any(self.files.sources, offset, symbol)
        start, end, name = symbol
        if name:
            self._hits.insert(start, end, name)
            return start, end, self._frame(name)
        self._has_unnamed = True
        start, end, distance = find_in_any(self._unnamed_sources, offset, symbol)
        if not distance:
            return start, end, self._unnamed
        self._unnamed_hits.insert(start, end, distance)
        name = posixpath.basename(self._unnamed.library) + distance
        return start, end, self._unnamed._replace(name=name)

    @cached_property
    def tables(self) -> UnwindTables | None:
        """None where no file of the binary was found."""
        from perfboard_converters.unwind.tables import UnwindTables

        files, dso = self.files, self._dso
        has_files = files.elves and files.segments
        return UnwindTables(files.elves, dso.path, dso.is_program) if has_files else None

    @cached_property
    def _unnamed_sources(self) -> list[SymbolSource]:
        sources = self._saved.unnamed if self._saved else []
        if self._dso.kind is not DsoKind.FILE or self.tables is None:
            return sources
        from perfboard_converters.symbols.unnamed import UnnamedFunctions

        functions = UnnamedFunctions(self.tables, self.files.elves[0])
        return [*sources, ByFileOffset(lambda: [functions], self.files.segments)]

    def _frame(self, symbol: str, file: str = "", line: int = 0, inlined: bool = False) -> Frame:
        unnamed = self._unnamed
        return Frame(self._demangle(symbol), unnamed.library, file, line, 0, unnamed.kind, inlined)

    def read_lines(self, tool: str, wanted: Iterable[int]) -> dict[int, FramesAndLines]:
        """The frames, with their source, at offsets whose functions have been looked up."""
        from perfboard_converters.symbols.lines import read_scopes

        linked = {offset: self.linked_address(offset) for offset in wanted}
        offsets = {address: offset for offset, address in linked.items() if address is not None}
        starts = {
            address: address - offset + self._hits.find(offset)[0]
            for address, offset in offsets.items()
        }
        scopes = read_scopes(tool, self.files.line_file, sorted({*starts, *starts.values()}))
        frames = {}
        for address, offset in offsets.items():
            if scope := scopes.get(address):
                outer = (scopes.get(starts[address]) or scope)[0]
                function = self._frame(self._hits.at(offset), outer.file, outer.line)
                inlined = [inner for inner in scope[1:] if inner.name]
                frames[offset] = (
                    (function, *(self._frame(*inner[:3], inlined=True) for inner in inlined)),
                    tuple(each.reached for each in (scope[0], *inlined)),
                )
        return frames

    def linked_address(self, offset: int) -> int | None:
        if self._dso.kind is DsoKind.KERNEL:
            return offset + self.files.line_shift
        return linked_address(self.files.segments, offset)

    def to_binary(self) -> Binary:
        dso, mapping = self._dso, self._dso.first_mapping
        if dso.kind is not DsoKind.FILE:  # a module's offsets count from where it was loaded
            mapping = mapping._replace(offset=0)
        return Binary(
            self._unnamed.library,
            (self._saved or self.files).build_id,
            self._why_missing() if self._has_unnamed else None,
            None if dso.kind in (DsoKind.KERNEL, DsoKind.JIT) else mapping,
            dso.is_program,
        )

    def _why_missing(self) -> MissingSymbols | None:
        """If this machine has nothing at all, the board's reason says more."""
        files = self.files
        if self._saved and files.missing and not files.sources and not files.replaced:
            return self._saved.missing
        return files.missing

    def to_saved(self) -> SavedBinary:
        from perfboard_converters.symbols.bundle_format import SavedBinary

        hits = ([each for each in hits if each[2]] for hits in (self._hits, self._unnamed_hits))
        return SavedBinary.of(self._dso, self._saved or self.files, *hits)


class Symbolizer:
    def __init__(
        self,
        host: RecordingHost,
        kernel: Dso,
        symfs: Iterable[Path],
        saved: Iterable[SavedBinary],
        debuginfod: Debuginfod | None = None,
    ) -> None:
        self._diagnostics: list[Diagnostic] = []
        self._files = FileFinder(host, symfs, self._diagnostics.append, debuginfod)
        self._kernel = KernelFinder(self._files, kernel)
        self._saved = {binary.key: binary for binary in saved}
        self._demangle = Demangler()
        self.used: dict[str, DsoSymbols] = {}  # by key

    def symbols(self, dso: Dso) -> DsoSymbols:
        symbols = self.used.get(dso.key)
        if symbols is None:
            saved = self._from_bundle(dso)
            symbols = DsoSymbols(dso, saved, lambda: self._search(dso, saved), self._demangle)
            self.used[dso.key] = symbols
        return symbols

    def read_lines(
        self, tool: str, wanted: Mapping[Dso, Collection[int]]
    ) -> dict[Dso, dict[int, FramesAndLines]]:
        """For each binary that has debug information, the frames at those of its offsets."""
        readable = [dso for dso in wanted if self.find_lines(self.symbols(dso))]
        if not readable:
            message = "--lines found no debug information"
            remedy = Action("build with -g, and give the unstripped files", GIVE_SYMBOLS.flag)
            self._diagnostics.append(skipped(message, remedy))
        frames = {}
        for dso in readable:
            try:
                frames[dso] = self.symbols(dso).read_lines(tool, wanted[dso])
            except InputError as error:
                remedy = Action("install a newer llvm-symbolizer, or check the debug file")
                self._diagnostics.append(skipped(shown_path(str(error)), remedy))
        return frames

    def find_lines(self, symbols: DsoSymbols) -> bool:
        """Whether a binary has debug information, which may first have to be downloaded."""
        return self._files.find_lines(symbols.files)

    def running_build_id(self, kernel_code: Dso) -> str:
        return self._kernel.running_build_id(kernel_code)

    @property
    def used_unchecked_file(self) -> bool:
        return self._files.used_unchecked

    def release(self) -> None:
        """Free the tables now: cycles would keep them while a writer needs the room."""
        self.used.clear()
        self._saved.clear()
        del self._kernel

    def diagnostics(self) -> Iterator[Diagnostic]:
        distinct = merged(self._diagnostics)
        yield from distinct[:_MAX_DIAGNOSTICS]
        if len(distinct) > _MAX_DIAGNOSTICS:
            yield skipped(
                f"there are like warnings for {len(distinct) - _MAX_DIAGNOSTICS} more binaries",
                "fix those that are listed to see the rest",
                subject="more binaries",
            )
        if self._demangle.needs_pycxxfilt:
            remedy = "install pycxxfilt, on Python 3.11 or later"
            yield skipped("some names are left mangled", remedy)

    def _from_bundle(self, dso: Dso) -> SymbolFiles | None:
        saved = self._saved.get(dso.key)
        if saved is None:
            return None
        if saved.replaced:
            self._files.warn_of_change(
                dso, f"{saved.path} had been replaced on the board by the time that it was read"
            )
        return saved.to_files()

    def _search(self, dso: Dso, saved: SymbolFiles | None) -> SymbolFiles:
        if dso.path == PROBE_PAGE:
            return SymbolFiles([listed_symbols([(0, 1 << 64, "[probed instruction]")])])
        if dso.kind is DsoKind.FILE:
            return self._files.find(dso, saved)
        if dso.kind is DsoKind.JIT:
            return find_jit_map(dso, self._files, saved=bool(saved))
        if saved:
            dso = replace(dso, build_id=saved.build_id)
        find = {
            DsoKind.KERNEL: self._kernel.find_core,
            DsoKind.MODULE: self._kernel.find_module,
            DsoKind.VDSO: self._kernel.find_vdso,
        }
        return find[dso.kind](dso, bool(saved))
