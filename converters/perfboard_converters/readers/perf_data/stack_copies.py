"""From a sample that holds registers and a copy of the stack, to an ordinary call chain."""

from __future__ import annotations

import struct
from functools import partial
from operator import itemgetter

from perfboard_converters.model import StackCut
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.call_chains import (
    CUT_ADDRESSES,
    USER_MARKER,
    AddressSpace,
    ChainDecoder,
)
from perfboard_converters.symbols.dso import PROBE_PAGE, DsoKind
from perfboard_converters.symbols.symbolizer import Symbolizer
from perfboard_converters.unwind.earlier_walks import EarlierWalks, slot_reader
from perfboard_converters.unwind.machines import AARCH64, ARM, X86_64, Machine
from perfboard_converters.unwind.process import Code, ProcessCode, address_bits
from perfboard_converters.unwind.registers import Registers
from perfboard_converters.unwind.walk import Sample, Walker

_ABI_32, _ABI_64 = 1, 2
_USER_BYTES = struct.pack("<Q", USER_MARKER)
_word_at, _two_words_at = struct.Struct("<Q").unpack_from, struct.Struct("<QQ").unpack_from
_pack_word, _pack_head = struct.Struct("<Q").pack, struct.Struct("<QQQ").pack

# perf's number for each register, in the order of DWARF's numbers.
_X86_64_NUMBERS = (0, 3, 2, 1, 4, 5, 6, 7, *range(16, 24), 8)
_ARM_ON_ARM64_NUMBERS = (*range(13), 31, 30, 32)
_X86_64_MASK, _ARM_MASK, _ARM64_MASK = 0xFF01FF, (1 << 16) - 1, (1 << 33) - 1


class _RegisterLayout:
    """Where a sample has a machine's registers, counted from its ABI.

    On a 64-bit kernel, the upper half of a 32-bit program's register holds anything.
    """

    def __init__(self, machine: Machine, perf_numbers: tuple[int, ...], mask: int) -> None:
        self.machine = machine
        self._offsets = [8 + 8 * (mask & (1 << n) - 1).bit_count() for n in perf_numbers]
        wanted = [self._offsets[n] for n in (machine.pc, machine.sp, machine.fp, machine.link or 0)]
        slots = [offset // machine.word_bytes for offset in wanted]
        self.read_main = slot_reader(slots, machine.word_format).unpack_from
        self.in_order = itemgetter(*map(sorted(slots).index, slots))  # pc, sp, fp, link register

    def read_all(self, record: bytes, at: int) -> Registers:
        read = struct.Struct(f"<{self.machine.word_format}").unpack_from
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
        self._earlier = EarlierWalks()
        self._stack_offset = 16 + 8 * event.user_registers.bit_count()  # from the ABI
        is_plain = not event.sample_type & (layout.READ | layout.RAW | layout.BRANCH_STACK)
        self._chain_at = event.fixed_size if is_plain else None

    def unwind(
        self, record: bytes, space: AddressSpace, skips_callers: bool = False
    ) -> tuple[bytes, int, int, int, int]:
        """The whole chain; then the start and end of the record's own chain, and of its copy.

        Raises struct.error if the record is too short for its fields.
        """
        chain_at = self._chain_at or self._event.chain_offset(record)
        count, abi = _two_words_at(record, chain_at)
        copy_at = chain_end = chain_at + 8 + 8 * count
        if count or not self._chain_at:
            copy_at = self._event.registers_offset(record, chain_end)
            (abi,) = _word_at(record, copy_at)
        if not abi:  # a kernel thread has no user part
            return record[chain_at:chain_end], chain_at, chain_end, copy_at, copy_at + 16
        stack_at = copy_at + self._stack_offset
        (asked_bytes,) = _word_at(record, stack_at - 8)
        copy_end = stack_at + (asked_bytes and asked_bytes + 8)
        (size_bytes,) = _word_at(record, copy_end - 8)
        registers, walker = self._layouts.get(abi), space.walker
        if registers is None:  # such as a 32-bit program on x86-64
            registers = next(iter(self._layouts.values()))
            pc = registers.read_all(record, copy_at)[registers.machine.pc]
            callers = _pack_word(CUT_ADDRESSES[StackCut.NO_TABLE])
        elif size_bytes > asked_bytes:
            raise struct.error
        elif skips_callers:
            pc = registers.in_order(registers.read_main(record, copy_at))[0]
            callers = _pack_word(CUT_ADDRESSES[StackCut.NOT_UNWOUND])
        else:
            if walker is None or walker.machine is not registers.machine:
                walker = space.walker = self._new_walker(registers.machine, space)
            pc, sp, fp, link = registers.in_order(registers.read_main(record, copy_at))
            callers = walker.recall(record, stack_at, size_bytes, pc, sp, fp, link)
            if not callers:
                copy = memoryview(record)[stack_at : stack_at + size_bytes // 8 * 8]
                stack = copy.cast(walker.machine.word_format)
                all_registers = partial(registers.read_all, record, copy_at)
                callers, cut = walker.walk(Sample(stack, pc, sp, fp, link, all_registers))
                # Within execve, the registers are still those of the program that has gone.
                is_old = cut and space.before_exec and not self._chains.locate(space, pc)
                if is_old or (cut is StackCut.TOO_DEEP and size_bytes < asked_bytes):
                    cut = StackCut.UNREADABLE
                callers += _pack_word(CUT_ADDRESSES[cut]) if cut else b""
        chain = _pack_head(2 + len(callers) // 8, USER_MARKER, pc) + callers
        if count:
            words = record[chain_at + 8 : chain_end].partition(_USER_BYTES)[0] + chain[8:]
            chain = _pack_word(len(words) // 8) + words
        return chain, chain_at, chain_end, copy_at, copy_end

    def _new_walker(self, machine: Machine, space: AddressSpace) -> Walker:
        bits = address_bits(machine, space.regions.bounds)
        return Walker(ProcessCode(machine, partial(self._find_code, space), bits), self._earlier)

    def _find_code(self, space: AddressSpace, address: int) -> Code | StackCut:
        place = self._chains.locate(space, address)
        if place is None:
            return StackCut.NO_CALLER
        dso, offset = place
        if dso.kind is DsoKind.JIT:
            return Code(None, address)
        if dso.path == PROBE_PAGE:
            return StackCut.IN_PROBE
        symbols = self._symbolizer.symbols(dso)
        if symbols.tables is None:  # every kernel builds its vDSO with frame pointers
            return Code(None, address) if dso.kind is DsoKind.VDSO else StackCut.NO_BINARY
        linked = symbols.linked_address(offset)
        return StackCut.NO_CALLER if linked is None else Code(symbols.tables, linked)
