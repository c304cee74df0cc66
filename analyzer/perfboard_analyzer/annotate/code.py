"""A sampled binary's functions, source lines and instructions, by offset."""

import os
from collections.abc import Collection, Iterable
from functools import cached_property

from perfboard_analyzer.annotate.disassembly import (
    UNDECODED,
    Disassembler,
    Instruction,
    NoDisassemblerError,
)
from perfboard_analyzer.names import base_name, spelled
from perfboard_converters.model import Binary, Frame, FrameKind, MissingSymbols
from perfboard_converters.symbols.elf import BadElfError, Elf
from perfboard_converters.symbols.lines import find_tool
from perfboard_converters.symbols.source_checksums import source_checksums
from perfboard_converters.symbols.symbolizer import DsoSymbols, FramesAndLines, Symbolizer
from perfboard_core.actions import GIVE_SYMBOLS
from perfboard_core.diagnostics import Action, Diagnostic, skipped
from perfboard_core.errors import InputError

_MAX_FUNCTION_BYTES = 1 << 20
_GIVE_THE_BINARY = Action("give a folder that holds the build that ran", GIVE_SYMBOLS.flag)
_NAME_A_SERVER = "name a server that has it in DEBUGINFOD_URLS"


class BinaryCode:
    """What cannot be had is left out, with the reason among the diagnostics."""

    def __init__(self, binary: Binary, symbols: DsoSymbols, symbolizer: Symbolizer) -> None:
        self.binary = binary
        self.name = base_name(binary.path)
        self.binary_diagnostics: list[Diagnostic] = []  # they hold for all of its functions
        self.diagnostics: list[Diagnostic] = []
        self._scopes: dict[int, FramesAndLines] = {}
        self._symbols = symbols
        self._symbolizer = symbolizer

    @property
    def elves(self) -> list[Elf]:
        return self._symbols.files.elves

    @property
    def debug_file_bytes(self) -> int:
        file = self._symbols.files.line_file
        return os.path.getsize(file) if file else 0

    def function_at(self, offset: int) -> Frame:
        return self._symbols.look_up(offset)[2]

    def named_since(self, name: str, offsets: Iterable[int]) -> str | None:
        """The real name of the sampled function that was `libz.so.1+0x4f10` while it had none."""
        binary, _, distance = name.rpartition("+")
        if binary == self.name and self.elves:
            base = self.elves[0].image_base
            for offset in offsets:
                start, _, function = self._symbols.look_up(offset)
                address = self.address_of(offset) - offset + start
                if function.resolved and f"{address - base:#x}" == distance:
                    return function.name
        return None

    def address_of(self, offset: int) -> int:
        address = self._symbols.linked_address(offset)
        return offset if address is None else address

    def require_files(self, function: Frame) -> None:
        if self.elves:
            return
        files, path, name = self._symbols.files, self.binary.path, spelled(function.name)
        if not self.binary.mapping and function.kind is not FrameKind.KERNEL:
            raise InputError(
                f"{name} is generated code, which is in no file and cannot be annotated: "
                "`perfboard analyze --function` shows its callers and callees"
            )
        if function.kind is FrameKind.KERNEL and self.binary.mapping:
            raise InputError(
                f"{name} is in the kernel module {path}, and modules cannot be annotated: "
                "use `perf annotate`, or build the module into the kernel"
            )
        build = f" (build id {self.binary.build_id})" if self.binary.build_id else ""
        if function.kind is FrameKind.KERNEL:
            raise InputError(
                f"{name} is in the kernel, whose vmlinux{build} is not on this machine: "
                "give the folder that holds it with --symfs DIR"
            )
        state = "is not on this machine"
        if files.missing is MissingSymbols.OTHER_BUILD:
            state = "was found only as another build, which is never used"
        remedy = _GIVE_THE_BINARY.with_flag() + (f", or {_NAME_A_SERVER}" if build else "")
        raise InputError(f"{name} is in {path}{build}, which {state}: {remedy}")

    def scopes(self, offsets: Collection[int]) -> dict[int, FramesAndLines]:
        """At each offset, its function and those inlined there, with their lines if known."""
        if not all(offset in self._scopes for offset in offsets):
            self._scopes |= self._read_scopes(offsets)
        return {offset: self._scopes[offset] for offset in offsets}

    def _read_scopes(self, offsets: Collection[int]) -> dict[int, FramesAndLines]:
        functions, end = {}, -1
        for offset in sorted(offsets):
            if offset >= end:
                _, end, function = self._symbols.look_up(offset)
            functions[offset] = function
        scopes: dict[int, FramesAndLines] = {at: ((each,), ()) for at, each in functions.items()}
        if self._lines_tool:
            named = [offset for offset, function in functions.items() if function.resolved]
            try:
                scopes |= self._symbols.read_lines(self._lines_tool, named)
            except InputError as error:
                remedy = "install a newer llvm-symbolizer, or check the debug file"
                self.diagnostics.append(skipped(str(error), remedy))
        return scopes

    @cached_property
    def source_checksums(self) -> dict[str, set[bytes]]:
        with_lines = next((elf for elf in self.elves if elf.has_lines), None)
        return source_checksums(with_lines) if with_lines else {}

    @cached_property
    def _lines_tool(self) -> str | None:
        if not self._symbolizer.find_lines(self._symbols):
            return None
        try:
            return find_tool()
        except InputError:
            message = "source lines need llvm-symbolizer or addr2line, and neither is on PATH"
            self.binary_diagnostics.append(skipped(message, "install llvm or binutils"))
            return None

    def explain_missing_lines(self, function: Frame) -> None:
        if self._lines_tool or not self._symbols.files.line_file:
            name = spelled(function.name)
            message = f"{self.name} has no debug information for {name}, so no lines"
            remedy = Action("build with -g, and give the unstripped file", GIVE_SYMBOLS.flag)
            self.diagnostics.append(skipped(message, remedy, _NAME_A_SERVER))

    def disassemble(
        self, offsets: Collection[int], sampled: Collection[int]
    ) -> dict[int, Instruction]:
        """By offset, all of each function that holds one of `offsets`."""
        instructions = {}
        try:
            disassembler = Disassembler(self.elves)
            parts = []  # all are read first, since one that is too long makes the others useless
            ranges = {self._symbols.look_up(at)[:2]: at for at in offsets}
            room_bytes = _MAX_FUNCTION_BYTES
            for (start, end), inside in sorted(ranges.items()):
                shift = self.address_of(inside) - inside
                address, code = self._read(start + shift, end + shift, inside + shift, room_bytes)
                room_bytes -= len(code)
                parts.append((start, end, shift, address, code))
            for start, end, shift, address, code in parts:
                for each in disassembler.decode(code, address, (at + shift for at in sampled)):
                    instructions[each.address - shift] = self._with_target(each, shift, start, end)
        except NoDisassemblerError as error:
            reason, *remedies = error.args
            self.diagnostics.append(skipped(f"there is no disassembly: {reason}", *remedies))
            return {}
        if disassembler.guessed_set:
            message = (
                f"no symbol of {self.name} says whether this code is ARM or Thumb, so it was read "
                f"as {disassembler.guessed_set}, which it looks like"
            )
            self.diagnostics.append(skipped(message, GIVE_SYMBOLS))
        if any(each.text.startswith(UNDECODED) for each in instructions.values()):
            message = (
                f"the bytes marked {UNDECODED} are data or instructions that capstone does not "
                "know, and those after them may be misread, up to the next one with samples"
            )
            self.diagnostics.append(skipped(message, "check them with the toolchain's objdump"))
        return instructions

    def _read(self, start: int, end: int, inside: int, room_bytes: int) -> tuple[int, bytes]:
        """The part of a range of addresses that is in the same segment as `inside`."""
        for elf in (elf for elf in self.elves if elf.has_code):
            for offset, address, size in elf.segments:
                if address <= inside < address + size:
                    start, end = max(start, address), min(end, address + size)
                    if end - start > room_bytes:
                        size_bytes = _MAX_FUNCTION_BYTES - room_bytes + end - start
                        reason = f"{size_bytes:,} bytes are too many for one function"
                        raise NoDisassemblerError(reason, GIVE_SYMBOLS)
                    try:
                        return start, elf.read(offset + start - address, end - start)
                    except BadElfError:
                        reason = f"{elf.source!s:.200} is cut off or cannot be read"
                        raise NoDisassemblerError(reason, _GIVE_THE_BINARY) from None
        reason = f"the files that were found for {self.name} have its symbols but not this code"
        raise NoDisassemblerError(reason, _GIVE_THE_BINARY, _NAME_A_SERVER)

    def _with_target(self, each: Instruction, shift: int, start: int, end: int) -> Instruction:
        """With the name of the function that it leaves for."""
        if each.target is None or start <= each.target - shift < end:
            return each
        function = self.function_at(each.target - shift)
        if function.name.startswith("["):  # it says only which library
            return each
        return each._replace(text=f"{each.text} <{spelled(function.name)}>")


def sampled_code(binaries: Iterable[Binary], symbolizer: Symbolizer) -> list[BinaryCode]:
    """For each of a profile's binaries. Copies of one build at one path share theirs."""
    symbols = {each.to_binary(): each for each in symbolizer.used.values()}
    builds: dict[object, BinaryCode] = {}
    return [
        builds.setdefault(
            (binary.path, binary.build_id) if binary.build_id else binary,
            BinaryCode(binary, symbols[binary], symbolizer),
        )
        for binary in binaries
    ]
