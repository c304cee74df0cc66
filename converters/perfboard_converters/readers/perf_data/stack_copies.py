"""From a sample that holds registers and a copy of the stack, to an ordinary call chain."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import NamedTuple

from perfboard_converters.model import StackCut
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.call_chains import (
    CUT_ADDRESSES,
    USER_MARKER,
    AddressSpace,
    ChainDecoder,
)
from perfboard_converters.symbols.dso import DsoKind
from perfboard_converters.symbols.symbolizer import Symbolizer
from perfboard_converters.unwind.machines import AARCH64, ARM, X86_64, Machine
from perfboard_converters.unwind.process import Code, ProcessCode
from perfboard_converters.unwind.walk import Walker

_ABI_32, _ABI_64 = 1, 2
_USER_BYTES = struct.pack("<Q", USER_MARKER)
_word_at = struct.Struct("<Q").unpack_from
_pack_word = struct.Struct("<Q").pack

# perf's number for each register, in the order of DWARF's numbers.
_X86_64_NUMBERS = (0, 3, 2, 1, 4, 5, 6, 7, *range(16, 24), 8)
_ARM_ON_ARM64_NUMBERS = (*range(13), 31, 30, 32)
_X86_64_MASK, _ARM_MASK, _ARM64_MASK = 0xFF01FF, (1 << 16) - 1, (1 << 33) - 1


class _RegisterLayout(NamedTuple):
    machine: Machine
    slots: tuple[int, ...]  # where each of DWARF's registers is among those of a sample
    main: Callable[[tuple[int, ...]], tuple[int, int, int, int]]  # picks pc, sp, fp and link


def _register_layouts(event: EventAttr, arch: str) -> dict[int, _RegisterLayout]:
    """By a sample's ABI. A killed perf does not note the architecture, but its registers tell."""
    mask = event.user_registers
    numbers: dict[int, tuple[Machine, tuple[int, ...]]] = {}
    if mask & _ARM64_MASK == _ARM64_MASK and arch.startswith(("aarch64", "arm")) == bool(arch):
        numbers = {_ABI_64: (AARCH64, tuple(range(33))), _ABI_32: (ARM, _ARM_ON_ARM64_NUMBERS)}
    elif mask == _ARM_MASK and arch.startswith(("aarch64", "arm")) == bool(arch):
        numbers = {_ABI_32: (ARM, tuple(range(16)))}
    elif (
        mask & _X86_64_MASK == _X86_64_MASK and arch == "x86_64" * bool(arch) and not mask >> 24 & 1
    ):
        numbers = {_ABI_64: (X86_64, _X86_64_NUMBERS)}
    layouts = {}
    for abi, (machine, perf_numbers) in numbers.items():
        slots = tuple((mask & (1 << number) - 1).bit_count() for number in perf_numbers)
        main = (machine.pc, machine.sp, machine.fp, machine.link or 0)
        layouts[abi] = _RegisterLayout(machine, slots, itemgetter(*(slots[each] for each in main)))
    return layouts


def can_unwind(event: EventAttr, arch: str) -> bool:
    needed = layout.CALLCHAIN | layout.REGS_USER | layout.STACK_USER
    return event.sample_type & needed == needed and bool(_register_layouts(event, arch))


class Unwound(NamedTuple):
    """A sample's whole chain, and where the parts that it replaces lie in the record."""

    chain: bytes
    chain_at: int
    chain_end: int
    copy_at: int
    copy_end: int


class CopyUnwinder:
    """For one event's samples."""

    def __init__(
        self, event: EventAttr, arch: str, chains: ChainDecoder, symbolizer: Symbolizer
    ) -> None:
        self._event = event
        self._chains = chains
        self._symbolizer = symbolizer
        self._layouts = _register_layouts(event, arch)
        self._read_registers = struct.Struct(f"<{event.user_registers.bit_count()}Q").unpack_from
        self._registers_bytes = 8 * event.user_registers.bit_count()

    def unwind(self, record: bytes, space: AddressSpace) -> Unwound:
        """Raises struct.error if the record is too short for its fields."""
        event = self._event
        chain_at = event.chain_offset(record)
        chain_end = chain_at + 8 + 8 * _word_at(record, chain_at)[0]
        copy_at = event.registers_offset(record, chain_end)
        (abi,) = _word_at(record, copy_at)
        stack_at = copy_at + 16 + (self._registers_bytes if abi else 0)
        (asked_bytes,) = _word_at(record, stack_at - 8)
        copy_end = stack_at + (asked_bytes and asked_bytes + 8)
        copied_bytes = min(asked_bytes and _word_at(record, copy_end - 8)[0], asked_bytes)
        words = record[chain_at + 8 : chain_end]
        if abi:  # a kernel thread has no user part
            stack = memoryview(record)[stack_at : stack_at + copied_bytes // 8 * 8]
            frames, cut = self._walk(abi, self._read_registers(record, copy_at + 8), stack, space)
            if cut is StackCut.TOO_DEEP and copied_bytes < asked_bytes:
                cut = StackCut.UNREADABLE
            if cut:
                frames.append(CUT_ADDRESSES[cut])
            words = words.partition(_USER_BYTES)[0] + _packer(len(frames))(USER_MARKER, *frames)
        chain = _pack_word(len(words) >> 3) + words
        return Unwound(chain, chain_at, chain_end, copy_at, copy_end)

    def _walk(
        self, abi: int, values: tuple[int, ...], stack: memoryview, space: AddressSpace
    ) -> tuple[list[int], StackCut | None]:
        registers = self._layouts.get(abi)
        if registers is None:  # such as a 32-bit program on x86-64
            return [next(iter(self._layouts.values())).main(values)[0]], StackCut.NO_TABLE
        machine, walker = registers.machine, space.walker
        if machine is ARM:  # on a 64-bit kernel, the upper halves hold anything
            values = tuple([value & 0xFFFFFFFF for value in values])
        if walker is None or walker.machine is not machine:
            bits = space.regions.bounds[-1].bit_length() if space.regions.bounds else 64
            find = partial(self._find_code, space)
            code = ProcessCode(machine, find, bits if machine is AARCH64 else 64)
            walker = space.walker = Walker(code)
        pc, sp, fp, link = registers.main(values)
        return walker.walk(
            stack.cast("I") if machine is ARM else stack.cast("Q"),
            pc,
            sp,
            fp,
            link,
            lambda: {number: values[slot] for number, slot in enumerate(registers.slots)},
        )

    def _find_code(self, space: AddressSpace, address: int) -> Code | StackCut:
        place = self._chains.locate(space, address)
        if place is None:
            return StackCut.NO_CALLER
        dso, offset = place
        if dso.kind is DsoKind.JIT:
            return Code(None, address)
        symbols = self._symbolizer.symbols(dso)
        if symbols.tables is None:  # every kernel builds its vDSO with frame pointers
            return Code(None, address) if dso.kind is DsoKind.VDSO else StackCut.NO_BINARY
        linked = symbols.linked_address(offset)
        return StackCut.NO_CALLER if linked is None else Code(symbols.tables, linked)


@cache
def _packer(frame_count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{frame_count + 1}Q").pack
