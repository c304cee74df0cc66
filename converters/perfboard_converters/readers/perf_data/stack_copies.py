"""From a sample that holds registers and a copy of the stack, to an ordinary call chain."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import Literal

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
from perfboard_converters.unwind.registers import Registers
from perfboard_converters.unwind.walk import Walker

_ABI_32, _ABI_64 = 1, 2
_USER_BYTES = struct.pack("<Q", USER_MARKER)
_word_at = struct.Struct("<Q").unpack_from

# perf's number for each register, in the order of DWARF's numbers.
_X86_64_NUMBERS = (0, 3, 2, 1, 4, 5, 6, 7, *range(16, 24), 8)
_ARM_ON_ARM64_NUMBERS = (*range(13), 31, 30, 32)
_X86_64_MASK, _ARM_MASK, _ARM64_MASK = 0xFF01FF, (1 << 16) - 1, (1 << 33) - 1


class _RegisterLayout:
    """Where a sample has a machine's registers."""

    def __init__(self, machine: Machine, perf_numbers: tuple[int, ...], mask: int) -> None:
        self.machine = machine
        # On a 64-bit kernel, the upper half of a 32-bit program's register holds anything.
        self.word: Literal["Q", "I"] = "Q" if machine.word_bytes == 8 else "I"
        self._offsets = [8 * (mask & (1 << number) - 1).bit_count() for number in perf_numbers]
        wanted = [self._offsets[n] for n in (machine.pc, machine.sp, machine.fp, machine.link or 0)]
        ordered = sorted(wanted)
        ends = [0, *(offset + machine.word_bytes for offset in ordered)]
        fields = "".join(f"{at - end}x{self.word}" for at, end in zip(ordered, ends, strict=False))
        self.read_main = struct.Struct(f"<{fields}").unpack_from
        self.in_order = itemgetter(*map(ordered.index, wanted))  # pc, sp, fp and the link register

    def read_all(self, record: bytes, at: int) -> Registers:
        read = struct.Struct(f"<{self.word}").unpack_from
        return {n: read(record, at + offset)[0] for n, offset in enumerate(self._offsets)}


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
    return {abi: _RegisterLayout(*each, mask) for abi, each in numbers.items()}


def can_unwind(event: EventAttr, arch: str) -> bool:
    needed = layout.CALLCHAIN | layout.REGS_USER | layout.STACK_USER
    return event.sample_type & needed == needed and bool(_register_layouts(event, arch))


class CopyUnwinder:
    """For one event's samples."""

    def __init__(
        self, event: EventAttr, arch: str, chains: ChainDecoder, symbolizer: Symbolizer
    ) -> None:
        self._event = event
        self._chains = chains
        self._symbolizer = symbolizer
        self._layouts = _register_layouts(event, arch)
        self._registers_bytes = 8 * event.user_registers.bit_count()
        is_plain = not event.sample_type & (layout.READ | layout.RAW | layout.BRANCH_STACK)
        self._chain_at = event.fixed_size if is_plain else None

    def unwind(self, record: bytes, space: AddressSpace) -> tuple[bytes, int, int, int, int]:
        """The whole chain; then the start and end of the record's own chain, and of its copy.

        Raises struct.error if the record is too short for its fields.
        """
        chain_at = self._chain_at or self._event.chain_offset(record)
        copy_at = chain_end = chain_at + 8 + 8 * _word_at(record, chain_at)[0]
        if self._chain_at is None:
            copy_at = self._event.registers_offset(record, chain_end)
        (abi,) = _word_at(record, copy_at)
        stack_at = copy_at + 16 + (abi and self._registers_bytes)
        (asked_bytes,) = _word_at(record, stack_at - 8)
        copy_end = stack_at + (asked_bytes and asked_bytes + 8)
        if not abi:  # a kernel thread has no user part
            return record[chain_at:chain_end], chain_at, chain_end, copy_at, copy_end
        (copied_bytes,) = _word_at(record, copy_end - 8)
        stack_end = (
            stack_at + (copied_bytes if copied_bytes < asked_bytes else asked_bytes) // 8 * 8
        )
        registers, walker, at = self._layouts.get(abi), space.walker, copy_at + 8
        if registers is None:
            frames, cut = self._leaf_of_another_machine(record, at)
        else:
            if walker is None or walker.machine is not registers.machine:
                walker = space.walker = self._new_walker(registers.machine, space)
            pc, sp, fp, link = registers.in_order(registers.read_main(record, at))
            stack = memoryview(record)[stack_at:stack_end].cast(registers.word)
            frames, cut = walker.walk(
                stack, pc, sp, fp, link, lambda: registers.read_all(record, at)
            )
        if cut:
            is_short = cut is StackCut.TOO_DEEP and copied_bytes < asked_bytes
            frames.append(CUT_ADDRESSES[StackCut.UNREADABLE if is_short else cut])
        count = len(frames) + 1
        chain = _packer(count + 1)(count, USER_MARKER, *frames)
        if kernel := record[chain_at + 8 : chain_end].partition(_USER_BYTES)[0]:
            chain = _packer(1)(count + len(kernel) // 8) + kernel + chain[8:]
        return chain, chain_at, chain_end, copy_at, copy_end

    def _leaf_of_another_machine(self, record: bytes, at: int) -> tuple[list[int], StackCut | None]:
        """Such as a 32-bit program on x86-64."""
        registers = next(iter(self._layouts.values()))
        return [registers.read_all(record, at)[registers.machine.pc]], StackCut.NO_TABLE

    def _new_walker(self, machine: Machine, space: AddressSpace) -> Walker:
        """A kernel's addresses have 39 to 52 bits, and libraries are mapped near the top."""
        bounds = space.regions.bounds
        bits = (bounds[-1] - 1).bit_length() if bounds and machine is AARCH64 else 64
        return Walker(ProcessCode(machine, partial(self._find_code, space), min(bits, 64)))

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
def _packer(word_count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{word_count}Q").pack
