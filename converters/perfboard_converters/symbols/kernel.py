"""Symbols of the kernel, its modules and the vDSO."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path

from perfboard_converters.model import MissingSymbols
from perfboard_converters.symbols.dso import Dso
from perfboard_converters.symbols.elf import (
    SHT_SYMTAB,
    Elf,
    build_id_in_notes,
    open_elf,
    same_build,
)
from perfboard_converters.symbols.elf_symbols import first_table
from perfboard_converters.symbols.files import FileFinder, SymbolFiles, describe_files
from perfboard_converters.symbols.ranges import ShiftedSymbols, Symbol
from perfboard_core.diagnostics import skipped

_MAX_FUNCTION_BYTES = 1 << 20  # kallsyms has no sizes; further than this is another region
_LINE = re.compile(rb"([0-9a-f]+) (\S) (\S+)(?:\t\[(\S+)\])?")


class Kallsyms:
    """The text of /proc/kallsyms, searched as it is: parsing it all would cost far more."""

    def __init__(self, text: bytes) -> None:
        self._width = text.find(b" ")
        # The core kernel comes sorted; modules follow it in any order, at lower addresses too.
        modules_at = text.rfind(b"\n", 0, text.find(b"\t")) + 1 if b"\t" in text else len(text)
        modules = sorted(text[modules_at:].splitlines(True), key=itemgetter(slice(self._width)))
        self._parts = (text[:modules_at], b"".join(modules))

    def address_of(self, name: str) -> int | None:
        text = self._parts[0]
        position = text.find(f" {name}\n".encode())
        line = _LINE.match(text, text.rfind(b"\n", 0, position) + 1) if position >= 0 else None
        return int(line[1], 16) if line else None

    def find(self, address: int) -> Symbol:
        wanted = b"%0*x" % (max(self._width, 1), address)
        best, end = None, None
        for text in filter(None, self._parts):
            position = self._first_line_above(text, wanted)
            below = position and _LINE.match(text, text.rfind(b"\n", 0, position - 1) + 1)
            if below and (best is None or below[1] > best[1]):
                best, above = below, _LINE.match(text, position)
                end = int(above[1], 16) if above else None
        if best is None or best[2] not in b"tTwW" or best[3].endswith((b"_etext", b"_einittext")):
            return address, address + 1, ""
        start = int(best[1], 16)
        end = min(end, start + _MAX_FUNCTION_BYTES) if end else start + 4096
        if address >= end:
            return address, address + 1, ""
        return start, end, best[3].decode(errors="replace")

    def _first_line_above(self, text: bytes, wanted: bytes) -> int:
        low, high = 0, len(text)
        while low < high:
            line = text.rfind(b"\n", 0, (low + high) // 2) + 1
            if text[line : line + self._width] > wanted:
                high = line
            else:
                low = text.find(b"\n", line) + 1 or len(text)
        return low


def parse_kallsyms(text: bytes) -> Kallsyms | None:
    """None if the addresses are hidden. Arm's `$x` and `$d` markers are not functions."""
    if not re.search(rb"(?m)^0*[1-9a-f]", text[: 1 << 16]):
        return None
    return Kallsyms(re.sub(rb"(?m)^\w+ \w \$.*\n", b"", text) if b"$" in text else text)


def module_name(path: str) -> str:
    return posixpath.basename(path).strip("[]").partition(".ko")[0].replace("-", "_")


class KernelFinder:
    def __init__(self, files: FileFinder, core: Dso, system: Path = Path("/")) -> None:
        self._files = files
        self._system = system  # holds the running kernel's proc and sys
        self._core = core

    def find_core(self, dso: Dso, saved: bool) -> SymbolFiles:
        """`saved` says that the board has already given what its kallsyms holds."""
        found = SymbolFiles(build_id=dso.build_id)
        if not saved and (live := self._live) is not None:
            found.build_id = self._running_build_id
            found.sources.append(ShiftedSymbols(live, self._shift(live.address_of(dso.anchor))))
        self._add_vmlinux(dso, found)
        if not found.sources and not saved:
            self._add_copied_kallsyms(dso, found)
        if not found.sources:
            hidden = self._is_running and self._running_kallsyms is None
            found.missing = MissingSymbols.HIDDEN if hidden else MissingSymbols.NOT_FOUND
        return found

    def running_build_id(self, dso: Dso) -> str:
        """That of this machine's kernel, or of its module of that name."""
        if dso is self._core:
            return self._running_build_id
        notes = f"sys/module/{module_name(dso.path)}/notes/.note.gnu.build-id"
        return build_id_in_notes(_read(self._system / notes))

    def find_module(self, dso: Dso, saved: bool) -> SymbolFiles:
        found = SymbolFiles(build_id=dso.build_id)
        name = module_name(dso.path)
        loaded_id = self.running_build_id(dso)
        same = not (loaded_id and dso.build_id) or same_build(loaded_id, dso.build_id)
        if not saved and same and (base := self._module_bases.get(name)) and self._live:
            found.build_id = loaded_id or dso.build_id
            found.sources.append(ShiftedSymbols(self._live, base))
        if found.build_id:
            path = re.sub(r"\.ko\.\w+$", ".ko", dso.path)
            folder, file = posixpath.split(path)
            paths = (path, f"{folder}/.debug/{file}", f"/usr/lib/debug{path}", f"/{name}.ko")
            files = self._matching(found, paths, ("debug", "elf"))
            if table := first_table(files, SHT_SYMTAB):
                found.sources.append(table)
        found.missing = None if found.sources else MissingSymbols.NOT_FOUND
        return found

    def find_vdso(self, dso: Dso, saved: bool) -> SymbolFiles:
        found = SymbolFiles(build_id=dso.build_id)
        own = None if saved else _own_vdso(dso.first_mapping.start)
        files = []
        if own and (same_build(own.build_id, dso.build_id) if dso.build_id else self._is_running):
            found.build_id = own.build_id
            files.append(own)
        if found.build_id:
            folder = f"/lib/modules/{self._files.host.kernel_release}/vdso"
            paths = [f"{folder}/{name}.so" for name in ("vdso", "vdso64", "vdso32")]
            candidates = [found for path in paths for found in self._files.under_symfs(path)]
            candidates += self._files.by_build_id(found.build_id, ("vdso",))
            files += self._files.matching(candidates, found.build_id)[0]
        describe_files(dso.first_mapping, found, files)
        found.missing = None  # nobody ships more than its exported names
        return found

    def _matching(
        self, found: SymbolFiles, paths: tuple[str, ...], cached: tuple[str, ...]
    ) -> list[Elf]:
        offered = [candidate for path in paths for candidate in self._files.under_symfs(path)]
        right, wrong = self._files.matching(offered, found.build_id)
        local = [*map(Path, paths), *self._files.by_build_id(found.build_id, cached)]
        right += self._files.matching(local, found.build_id)[0]
        if wrong and not right:
            self._files.warn_of_mismatch(wrong[0], found.build_id)
        return right

    def _add_vmlinux(self, dso: Dso, found: SymbolFiles) -> None:
        if not found.build_id:
            return
        files = self._matching(found, tuple(self._vmlinux_paths()), ("elf",))
        table = first_table(files, SHT_SYMTAB)
        if table and (anchor := table.address_of(dso.anchor) or _image_start(files, dso)):
            found.elves, found.line_shift = files, self._shift(anchor)
            found.sources.append(ShiftedSymbols(table, found.line_shift))
            found.line_file = next((str(elf.source) for elf in files if elf.has_lines), "")

    def _vmlinux_paths(self) -> Iterator[str]:
        release = self._files.host.kernel_release
        for folder in ("/boot", "/boot/.debug", "/usr/lib/debug/boot"):
            yield from (f"{folder}/vmlinux-{release}", f"{folder}/vmlinux")
        yield f"/usr/lib/debug/lib/modules/{release}/vmlinux"
        yield f"/lib/modules/{release}/build/vmlinux"

    def _add_copied_kallsyms(self, dso: Dso, found: SymbolFiles) -> None:
        cached = self._files.by_build_id(dso.build_id, ("kallsyms",)) if dso.build_id else ()
        copies = [path for path in cached if path.name == "kallsyms"]
        offered = list(self._files.under_symfs("/proc/kallsyms"))
        for path in copies + offered:
            if table := parse_kallsyms(_read(path)):
                shift = self._shift(table.address_of(dso.anchor))
                found.sources.append(ShiftedSymbols(table, shift))
                if path in offered:
                    self._files.used_unchecked = True
                    message = f"{path} was used unchecked, as it has no build id"
                    self._files.warn(skipped(message, "give the kernel's vmlinux in its place"))
                return

    def _shift(self, anchor: int | None) -> int:
        """How far the kernel has moved since the recording: it may be placed anew at each boot."""
        recorded = self._core.first_mapping.offset
        return anchor - recorded if anchor and recorded else 0

    @cached_property
    def _running_build_id(self) -> str:
        return build_id_in_notes(_read(self._system / "sys/kernel/notes"))

    @cached_property
    def _running_kallsyms(self) -> Kallsyms | None:
        return parse_kallsyms(_read(self._system / "proc/kallsyms"))

    @property
    def _live(self) -> Kallsyms | None:
        return self._running_kallsyms if self._is_running else None

    @cached_property
    def _is_running(self) -> bool:
        """Whether the recorded kernel is the one that runs here."""
        host, core = self._files.host, self._core
        if core.build_id and self._running_build_id:
            return same_build(core.build_id, self._running_build_id)
        if not host.may_be_here:
            return False
        if host.kernel_release:
            return host.kernel_release.encode() == self._release.strip()
        # A killed recorder leaves only where the kernel's code began and ended.
        table = self._running_kallsyms
        if table is None:
            return not core.first_mapping.offset
        _, start, size, anchor = core.first_mapping
        ends = (table.address_of("_etext"), table.address_of("_edata"))
        return table.address_of(core.anchor) == anchor and (start + size in ends or size >> 32 > 0)

    @property
    def _release(self) -> bytes:
        return _read(self._system / "proc/sys/kernel/osrelease")

    @cached_property
    def _module_bases(self) -> dict[str, int]:
        text = _read(self._system / "proc/modules").decode(errors="replace")
        return {m[1]: int(m[2], 16) for m in re.finditer(r"(?m)^(\S+) .* 0x([0-9a-f]+)", text)}


def _image_start(files: list[Elf], dso: Dso) -> int | None:
    """`_text` is the image's first byte, and on Arm its section need not be marked as code."""
    head = files[0].section(b".head.text") or files[0].section(b".text")
    return head.address if head and dso.anchor == "_text" else None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if os.path.isfile(path) else b""
    except OSError:
        return b""


def _own_vdso(recorded_at: int) -> Elf | None:
    """This process's vDSO, unless the recorded process had another word size."""
    line = re.search(rb"(?m)^(\w+)-(\w+) .*\[vdso\]$", _read(Path("/proc/self/maps")))
    if line is None:
        return None
    start, end = int(line[1], 16), int(line[2], 16)
    if (start >> 32 == 0) == (recorded_at >> 32 == 0):
        with suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:
            memory.seek(start)
            return open_elf(memory.read(end - start))
    return None
