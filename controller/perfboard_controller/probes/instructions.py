"""Machine code, as far as placing a probe needs it: where instructions start, and where they lead.

x86-64 needs a disassembler to find the starts, and so capstone. On Arm they are four bytes
apart and a few masks tell the branches, so an Arm board needs nothing installed.
"""

import enum
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from perfboard_converters.symbols.elf import EM_AARCH64, EM_ARM, EM_X86_64
from perfboard_converters.symbols.functions import UnusableFunctionError


class Flow(enum.Enum):
    ON = enum.auto()  # to the next instruction
    CALL = enum.auto()
    BRANCH = enum.auto()  # to its target, or on
    JUMP = enum.auto()
    RETURN = enum.auto()
    STOP = enum.auto()  # a trap, or data


class Instruction(NamedTuple):
    address: int
    size_bytes: int
    flow: Flow
    target: int | None = None  # None also where a register has it
    # Otherwise some kernels refuse a probe on it, or run it wrongly.
    takes_probe: bool = True
    # A probe after it sees the same stack pointer and return address.
    can_be_passed: bool = False
    popped_bytes: int = 0  # by a 32-bit ARM return, which also takes the frame down
    operand_address: int | None = None  # one that it computes from its own

    @property
    def end(self) -> int:
        return self.address + self.size_bytes


def decode(machine: int, code: bytes, address: int) -> list[Instruction]:
    """As many as can be decoded from the start."""
    return list({EM_X86_64: _x86, EM_AARCH64: _arm64, EM_ARM: _arm}[machine](code, address))


# The kernel refuses a lock or segment prefix, and takes some VEX and EVEX opcodes for branches.
_X86_UNSAFE = re.compile(rb"[\x64-\x67\xf2\xf3]*[\xf0\x26\x2e\x36\x3e\xc4\xc5\x62\x8f]")
_X86_TRAPS = ("ud0", "ud1", "ud2", "hlt", "int3", "int", "int1")
_X86_NUMBER = re.compile(r"0x[0-9a-f]+|\d")
_X86_RELATIVE = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")


def _x86(code: bytes, address: int) -> Iterator[Instruction]:
    try:
        import capstone
    except ImportError:
        cause = "x86-64 code needs a disassembler, and the board has none"
        fix = "install perfboard there with pip, as the bundle has no room for capstone"
        raise UnusableFunctionError(cause, fix) from None
    engine = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    for at, size, words, operands in engine.disasm_lite(code, address):
        mnemonic, flow = words.rpartition(" ")[2], Flow.ON
        if mnemonic == "ret":
            flow = Flow.RETURN
        elif mnemonic == "call":
            flow = Flow.CALL
        elif mnemonic.startswith(("j", "loop", "xbegin")):
            flow = Flow.JUMP if mnemonic == "jmp" else Flow.BRANCH
        elif mnemonic in _X86_TRAPS:
            flow = Flow.STOP
        is_direct = flow not in (Flow.ON, Flow.RETURN) and _X86_NUMBER.fullmatch(operands)
        is_unsafe = _X86_UNSAFE.match(code, at - address) or mnemonic in ("syscall", "xbegin")
        uses_stack = "sp" in operands or mnemonic.startswith(("push", "pop", "enter", "leave"))
        relative = _X86_RELATIVE.search(operands)
        distance = int("".join(relative.groups("")) or "0", 0) if relative else None
        yield Instruction(
            at,
            size,
            flow,
            int(operands, 0) if is_direct else None,
            takes_probe=not is_unsafe and flow is not Flow.STOP,
            can_be_passed=flow is Flow.ON and not uses_stack and mnemonic != "syscall",
            operand_address=None if distance is None else at + size + distance,
        )


def _signed(word: int, low: int, bits: int) -> int:
    value = word >> low & (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def _words(code: bytes, address: int) -> Iterator[tuple[int, int]]:
    for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) & ~3])):
        yield address + 4 * index, word


def _arm64(code: bytes, address: int) -> Iterator[Instruction]:
    literals: set[int] = set()
    for at, word in _words(code, address):
        if at in literals or word >> 16 == 0 or (word >> 24 == 0xD4 and word & 3 != 1):  # udf, brk
            yield Instruction(at, 4, Flow.STOP, takes_probe=False)
        elif word & 0x7C000000 == 0x14000000:  # b, bl
            flow = Flow.CALL if word >> 31 else Flow.JUMP
            yield Instruction(at, 4, flow, at + 4 * _signed(word, 0, 26))
        elif word >> 24 == 0x54 or word & 0x7E000000 == 0x34000000:  # b.cond, cbz, cbnz
            yield Instruction(at, 4, Flow.BRANCH, at + 4 * _signed(word, 5, 19))
        elif word & 0x7E000000 == 0x36000000:  # tbz, tbnz
            yield Instruction(at, 4, Flow.BRANCH, at + 4 * _signed(word, 5, 14))
        elif word >> 25 == 0b1101011:  # br, blr and ret; the kernel has none with authentication
            flow = {1: Flow.CALL, 2: Flow.RETURN}.get(word >> 21 & 7, Flow.JUMP)
            yield Instruction(at, 4, flow, takes_probe=not word & 0x800)
        elif (
            word & 0x3B000000 == 0x18000000
        ):  # a literal's load, which Linux before 6.12 fakes badly
            literal = at + 4 * _signed(word, 5, 19)
            is_vector, size_code = word >> 26 & 1, word >> 30
            size_bytes = 4 << size_code if is_vector or size_code == 1 else 4
            literals.update(range(literal, literal + size_bytes, 4))
            can_be_passed = bool(is_vector) or word & 31 != 30
            yield Instruction(at, 4, Flow.ON, takes_probe=False, can_be_passed=can_be_passed)
        elif word & 0x9F000000 == 0x10000000:  # adr
            distance = 4 * _signed(word, 5, 19) + (word >> 29 & 3)
            yield Instruction(at, 4, Flow.ON, operand_address=at + distance)
        elif word >> 24 == 0xD5:  # hints such as bti and paciasp, barriers and system registers
            can_be_passed = word & 31 != 30
            yield Instruction(at, 4, Flow.ON, takes_probe=False, can_be_passed=can_be_passed)
        else:
            # svc, an exclusive load or store, or one of the three steps of a copy
            is_unsafe = word >> 24 == 0xD4 or word & 0x3F000000 == 0x08000000
            is_unsafe |= word & 0xFB200C00 == 0x19000400
            yield Instruction(at, 4, Flow.ON, takes_probe=not is_unsafe)


def _arm(code: bytes, address: int) -> Iterator[Instruction]:
    """The kernel reports a probe on a conditional instruction only when the condition holds."""
    for at, word in _words(code, address):
        condition, rest = word >> 28, word & 0x0FFFFFFF
        jump = Flow.JUMP if condition == 0xE else Flow.BRANCH
        if condition == 0xF:  # such as pld, and blx to Thumb code
            is_call = rest >> 25 == 0b101
            yield Instruction(at, 4, Flow.CALL if is_call else Flow.ON, None, False, not is_call)
        elif rest >> 25 == 0b101:  # b, bl
            flow = Flow.CALL if rest >> 24 & 1 else jump
            yield Instruction(at, 4, flow, at + 8 + 4 * _signed(word, 0, 24))
        elif rest in (0x12FFF1E, 0x1A0F00E):  # bx lr, and mov pc, lr
            yield Instruction(at, 4, Flow.RETURN)
        elif rest == 0x49DF004:  # pop {pc}
            yield Instruction(at, 4, Flow.RETURN, popped_bytes=4)
        elif rest & 0xFFF8000 == 0x8BD8000:  # pop {..., pc}
            yield Instruction(at, 4, Flow.RETURN, popped_bytes=4 * (rest & 0xFFFF).bit_count())
        elif rest & 0xFFFFFF0 == 0x12FFF30:  # blx with a register
            yield Instruction(at, 4, Flow.CALL)
        elif (rest & 0x800F000 == 0xF000 and rest >> 16 != 0x320) or rest & 0xE108000 == 0x8108000:
            yield Instruction(at, 4, jump, takes_probe=False)  # whatever else may write to pc
        else:
            yield Instruction(at, 4, Flow.ON, takes_probe=condition == 0xE)
