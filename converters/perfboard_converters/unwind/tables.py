"""One binary's unwind information, from whichever of its files and sections has any."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from perfboard_converters.symbols.elf import PT_ARM_EXIDX, BadElfError, Elf, Section
from perfboard_converters.symbols.ranges import BEYOND, Ranges
from perfboard_converters.unwind import cfi
from perfboard_converters.unwind.cfi_program import rule_at
from perfboard_converters.unwind.cursor import Cursor
from perfboard_converters.unwind.expressions import evaluate
from perfboard_converters.unwind.image import Image
from perfboard_converters.unwind.machines import (
    ARM,
    LONGEST_CALL_BYTES,
    MACHINES,
    Machine,
    direct_call_distance,
    ends_in_call,
)
from perfboard_converters.unwind.rules import BadTableError, Kept, Rule, Saved

if TYPE_CHECKING:
    from perfboard_converters.unwind.arm_code import ArmCode
    from perfboard_converters.unwind.exidx import ExidxTable

_Table = TypeVar("_Table")

OUTERMOST = Rule(0, 0, 0, (Saved(0, Kept.NOWHERE),))
_PLT_SECTIONS = (b".plt", b".plt.sec", b".plt.got", b".iplt")
_PROGRAM_START_BYTES, _LOADER_START_BYTES = 64, 160
_LONGEST_PATTERN_BYTES = 9
_MAX_CACHED_ROWS = 50_000
_LONGEST_ASSEMBLY_BYTES = 8192  # of one function
_X86_SAVE_RAX, _X86_SET_FP = b"\x48\x89\x04\x24", b"\x48\x89\xe5"  # [rsp] = rax, and rbp = rsp
# What follows the call of a new thread's function in 32-bit ARM's `clone`: the system call `exit`.
_ARM_THREAD_ENDS = tuple(map(bytes.fromhex, ("0170a0e3 000000ef", "0127 00df", "4ff00107 00df")))


class UnwindTables:
    """Addresses are those of link time. A method may raise BadTableError or BadElfError."""

    def __init__(self, files: Sequence[Elf], path: str, is_program: bool) -> None:
        """`files` are one build: the binary, its debug files, or both."""
        self._files = files
        self.machine = MACHINES.get(files[0].machine) if files[0].order == "<" else None
        self._image = next((Image(elf) for elf in files if elf.has_code), None)
        is_loader = posixpath.basename(path).startswith(("ld-", "ld.", "ld64"))
        self._start_bytes = _LOADER_START_BYTES if is_loader else _PROGRAM_START_BYTES * is_program
        self._rows: Ranges[Rule | None] = Ranges(None)

    def function_at(self, address: int) -> tuple[int, int, int | None]:
        """The range over which the answer holds, and the function's start unless it is a gap."""
        start, end = -BEYOND, BEYOND
        for name in ("eh_frame", "_debug_frame", "_exidx"):
            if table := getattr(self, name):
                low, high, entry = table.find(address)
                start, end = max(start, low), min(end, high)
                if entry is not None:
                    return start, end, low
        return start, end, None

    def leaf_rule(self, address: int) -> Rule | None:
        """For an instruction that was about to run. None if nothing here covers it."""
        if self.machine is None:
            return None
        if rule := self._dwarf_rule(address):
            is_stub = rule.cfa_expression and self._is_in_plt(address)
            return _stub_rule(rule, self.machine, address) if is_stub else rule
        if self._is_in_plt(address):
            return self._plt_rule(address, self.machine)
        if rule := self.signal_rule(address):
            return rule
        if self._start_bytes and address == self._files[0].entry & ~1:
            return OUTERMOST
        code = self._arm_code
        rule = code.rule(address, code.is_thumb(address), is_leaf=True) if code else None
        return rule or self._exidx_rule(address)

    def extent_of_row(self, address: int) -> tuple[int, int]:
        """Only the address itself, unless a row of DWARF's was looked up for it."""
        start, end, rule = self._rows.find(address)
        return (start, end) if rule and not rule.cfa_expression else (address, address + 1)

    def return_rule(self, returned: int) -> Rule | None:
        """For the caller that a call returns to, whose low bit is set if that is Thumb code."""
        is_thumb = self.machine is ARM and bool(returned & 1)
        address = returned - is_thumb
        rule = self._dwarf_rule(address - 1) or self._exidx_rule(address - 1)
        # Some kernels describe their vDSO's trampoline by a frame record, which skips a function.
        if rule is None or (rule.is_signal and not rule.cfa_expression):
            rule = self.signal_rule(address) or rule
        if rule:
            return rule
        if 0 < address - (self._files[0].entry & ~1) <= self._start_bytes:
            return OUTERMOST
        if not self._arm_code:
            return None
        if self._code(address).startswith(_ARM_THREAD_ENDS):
            return OUTERMOST
        return self._arm_code.rule(address, is_thumb, is_leaf=False)

    def signal_rule(self, address: int) -> Rule | None:
        code, returns = self._code(address), self.machine.signal_returns if self.machine else ()
        return next((rule for start, rule in returns if code.startswith(start)), None)

    def follows_call(self, returned: int) -> bool | None:
        """None if the code is not at hand."""
        if not (self._image and self.machine):
            return None
        is_thumb = self.machine is ARM and bool(returned & 1)
        code = self._image.read(returned - is_thumb - LONGEST_CALL_BYTES, LONGEST_CALL_BYTES)
        return len(code) == LONGEST_CALL_BYTES and ends_in_call(self.machine, code, is_thumb)

    def may_call_uncovered_code(self, returned: int) -> bool:
        """Whether a call precedes this address, and is not plainly of a function with a table."""
        if self.machine and self._image:
            distance = direct_call_distance(self.machine, self._image.read(returned - 5, 5))
            if distance is not None:
                target = returned + distance
                return self._is_in_plt(target) or not self._dwarf_rule(target)
        return bool(self.follows_call(returned))

    def has_realigned_stack(self, address: int) -> bool:
        """For x86-64 code with no table: whether its prologue saved the unaligned stack pointer."""
        size = min(address - self.function_at(address)[0], _LONGEST_ASSEMBLY_BYTES)
        code = self._image.read_before(address, size) if self._image else b""
        return code.rpartition(_X86_SET_FP)[0].endswith(_X86_SAVE_RAX)

    def _code(self, address: int) -> bytes:
        return self._image.read(address, _LONGEST_PATTERN_BYTES) if self._image else b""

    def _is_in_plt(self, address: int) -> bool:
        return any(0 <= address - each.address < each.size for each in self._plt)

    def _plt_rule(self, address: int, machine: Machine) -> Rule:
        """A stub has no frame, but the first one pushes the link register for lazy binding."""
        if machine.plt_header:
            push, size_bytes, rule = machine.plt_header
            start = next(
                each.address for each in self._plt if 0 <= address - each.address < each.size
            )
            starts = (start, start + 4)  # a landing pad may come first
            if any(
                0 < address - at < size_bytes and self._code(at).startswith(push) for at in starts
            ):
                return rule
        return machine.frameless

    def _dwarf_rule(self, address: int) -> Rule | None:
        rule = self._rows.at(address)
        if rule is None:
            fde = self.eh_frame.find(address)[2] if self.eh_frame else None
            fde = fde or (self._debug_frame.find(address)[2] if self._debug_frame else None)
            if fde:
                if len(self._rows.bounds) > _MAX_CACHED_ROWS:
                    self._rows = Ranges(None)
                start, end, rule = rule_at(fde, address)
                self._rows.insert(start, end, rule)
        return rule

    def _exidx_rule(self, address: int) -> Rule | None:
        index = self._exidx.find(address)[2] if self._exidx else None
        return self._exidx.rule(index) if self._exidx and index is not None else None

    @cached_property
    def _plt(self) -> list[Section]:
        return [each for each in self._files[0].sections if each.name in _PLT_SECTIONS]

    @cached_property
    def eh_frame(self) -> cfi.CallFrameTable | None:
        image = self._image
        return _unless_damaged(lambda: cfi.eh_frame(image)) if image and self.machine else None

    @cached_property
    def _debug_frame(self) -> cfi.CallFrameTable | None:
        with_table = (elf for elf in self._files if elf.section(b".debug_frame"))
        elf = next(with_table, None)
        return _unless_damaged(lambda: cfi.debug_frame(elf)) if elf and self.machine else None

    @cached_property
    def _exidx(self) -> ExidxTable | None:
        image = self._image
        program = image.elf.program(PT_ARM_EXIDX) if image and self.machine is ARM else None
        if not (image and program):
            return None
        from perfboard_converters.unwind.exidx import ExidxTable

        return _unless_damaged(lambda: ExidxTable(image, program))

    @cached_property
    def _arm_code(self) -> ArmCode | None:
        if self.machine is not ARM or self._image is None:
            return None
        from perfboard_converters.unwind.arm_code import ArmCode

        return ArmCode(self._image)


def _stub_rule(rule: Rule, machine: Machine, address: int) -> Rule:
    """A PLT's expression adds to the stack pointer what the address alone decides."""
    registers, memory = {machine.sp: 0, machine.pc: address}, dict[int, int]()
    program = Cursor(rule.cfa_expression, machine.word_bytes)
    try:
        offset = evaluate(program, registers.__getitem__, memory.__getitem__)
    except KeyError:
        return rule
    return rule._replace(cfa_register=machine.sp, cfa_offset=offset, cfa_expression=b"")


def _unless_damaged(read: Callable[[], _Table | None]) -> _Table | None:
    """A table that cannot be opened covers nothing, so that it is tried only once."""
    with suppress(BadTableError, BadElfError):
        return read()
    return None
