"""The few ARM and Thumb instructions that move the stack pointer or change the flow of control.

Any other is passed over. A disassembler would tell no more, and the board has none.
"""

import re
from collections.abc import Iterator
from operator import mul
from typing import NamedTuple

SP, LR, PC = 13, 14, 15
_ALWAYS = 14
_ADD, _SUB, _MOV = 4, 2, 13  # ARM's codes for data processing

_THUMB_PUSH_TOPS, _ARM_PUSH_TOPS = re.compile(rb"[\xb5\xe9\xf8]"), re.compile(rb"[\xe1\xe5\xe9]")

# By a word's top byte. Most ARM words have one of these, and few Thumb words do.
_ARM_VOTES = bytes(
    3 if top in (0xE0, 0xE1, 0xE2, 0xE3, 0xE5) else 0xE0 <= top < 0xF0 or 0xF2 <= top <= 0xF5
    for top in range(256)
)
# Hand-written ARM, such as memset, may be nearly all conditional. It reaches ARM's `bx lr` with
# none of Thumb's returns, moves or 32-bit branches on the way.
_REACHES_ARM_RETURN = re.compile(
    rb"(?s)(?:(?!(..)?(\x70\x47|.[\xbd\x46]|\xbd\xe8|.[\xf0\xf7].[\x90-\xbf]))....){0,24}?"
    rb"\x1e\xff\x2f[\x01\x11\x21\x31\x41\x51\x81\x91\xa1\xb1\xc1\xd1\xe1]"
)
_MODE_WEIGHTS = [1 / (2 + abs(distance)) for distance in range(-32, 32)]
_LEAST_ARM_VOTE = 0.9 * sum(_MODE_WEIGHTS)
MODE_WINDOW_BYTES = 4 * len(_MODE_WEIGHTS)


class Set(NamedTuple):
    """target = source + amount. With no source, the value is not known."""

    target: int
    source: int | None
    amount: int = 0


class Transfer(NamedTuple):
    """Registers to or from consecutive words at sp + offset, after which sp moves by `step`."""

    is_load: bool
    registers: tuple[int, ...]
    offset: int
    step: int


class Jump(NamedTuple):
    target: int
    is_conditional: bool = False


class Call(NamedTuple):
    pass


class Literal(NamedTuple):
    """The instruction reads a word here, which is therefore not code."""

    address: int


class JumpTable(NamedTuple):
    entry_bytes: int
    index_register: int


class Trap(NamedTuple):
    pass


Effect = Set | Transfer | Jump | Call | Literal | JumpTable | Trap | None
_TAIL_CALL = Set(PC, LR)  # to the frame, it is the same as a return


def looks_like_thumb(code_around: bytes) -> bool:
    """A sample does not say which mode the CPU was in, so MODE_WINDOW_BYTES around it vote."""
    votes = code_around[3::4].translate(_ARM_VOTES)
    is_arm = sum(map(mul, _MODE_WEIGHTS, votes)) >= _LEAST_ARM_VOTE
    is_arm |= votes[len(_MODE_WEIGHTS) // 2 :][:4].count(3) >= 3  # it may follow Thumb code
    return not (is_arm or _REACHES_ARM_RETURN.match(code_around, MODE_WINDOW_BYTES // 2))


def thumb_case_count(before: bytes, register: int) -> int:
    """From the check of a switch's range, which ends these bytes. Any table has one case."""
    for branch_bytes in (2, 4):
        check = before[:-branch_bytes]
        if check[-1:] == bytes([0x28 | register]) and register < 8:
            return check[-2] + 1
        if check[-4:-2] == bytes([0xB0 | register, 0xF1]) and check[-1] == 0x0F:
            return check[-2] + 1
    return 1


def begins_literals(address: int, code: bytes) -> bool:
    """For 10 bytes after a call in Thumb code. Literals are aligned, and mostly small numbers."""
    if address & 2 and code[:2] not in (b"\x00\xbf", b"\0\0"):
        return False
    for at in (address & 2, (address & 2) + 4):
        word = code[at : at + 4].ljust(4)
        if abs(int.from_bytes(word, "little", signed=True)) >= 1 << 22:
            return False
        if thumb_size(word) == 2:  # otherwise the word may be one instruction
            return True
    return False


def is_computed_goto(before: bytes) -> bool:
    """For a jump through a register, after these 4 bytes. Only a label lacks Thumb's low bit."""
    return before[1:3] == b"\xf0\x01" and before[0] >> 4 == 4


def is_thumb_word_switch(before: bytes) -> bool:
    """The same for 6 bytes: an offset is loaded from the table that follows, and added to it."""
    return before[1::4] == b"\xf8\x44" and before[0] >> 4 == 5 and before[2] >> 4 == 2


def distances_to_pushes(code: bytes, is_thumb: bool) -> Iterator[int]:
    """Back from the end, to each instruction that may be a push. It saves decoding them all."""
    step, telling_bytes = (2, _THUMB_PUSH_TOPS) if is_thumb else (4, _ARM_PUSH_TOPS)
    return (step * found.end() for found in telling_bytes.finditer(code[::-step]))


def thumb_size(code: bytes) -> int:
    return 4 if code[1] >= 0xE8 else 2


def thumb_conditional_count(code: bytes) -> int:
    """How many of the instructions that follow an IT makes conditional; 0 for any other."""
    mask = code[0] & 15
    return 5 - (mask & -mask).bit_length() if code[1] == 0xBF and mask else 0


def arm_condition(code: bytes) -> int | None:
    return code[3] >> 4 if code[3:] and code[3] >> 4 < _ALWAYS else None


def _listed(mask: int) -> tuple[int, ...]:
    return tuple(register for register in range(16) if mask >> register & 1)


def _signed(value: int, bits: int) -> int:
    return value - ((value >> bits - 1 & 1) << bits)


def _push(mask: int) -> Transfer:
    size = 4 * mask.bit_count()
    return Transfer(False, _listed(mask), -size, -size)


def _pop(mask: int) -> Transfer:
    return Transfer(True, _listed(mask), 0, 4 * mask.bit_count())


def _indexed(
    is_load: int, registers: tuple[int, ...], amount: int, before: int, up: int, writes_back: int
) -> Transfer:
    amount = amount if up else -amount
    return Transfer(bool(is_load), registers, amount if before else 0, amount * bool(writes_back))


def decode_thumb(address: int, code: bytes) -> Effect:
    half = code[0] | code[1] << 8
    if thumb_size(code) == 4:
        return _decode_thumb_32(address, half, code[2] | code[3] << 8)
    top, low_register = half >> 11, half >> 8 & 7
    if half & 0xFF00 == 0xB000:
        return Set(SP, SP, 4 * (half & 0x7F) * (-1 if half & 0x80 else 1))
    if half & 0xFE00 == 0xB400:
        return _push(half & 0xFF | (half & 0x100) << LR - 8)
    if half & 0xFE00 == 0xBC00:
        return _pop(half & 0xFF | (half & 0x100) << PC - 8)
    if half & 0xF500 == 0xB100:  # cbz, cbnz
        return Jump(address + 4 + (half >> 2 & 0x3E | half >> 3 & 0x40), is_conditional=True)
    if half == 0x4778:  # `bx pc` begins a PLT stub or a veneer
        return _TAIL_CALL
    if half & 0xFF00 == 0x4700:  # bx, blx
        return Call() if half & 0x80 else Set(PC, half >> 3 & 15)
    if half & 0xFD00 == 0x4400:  # mov and add, with any registers
        return Set(half & 7 | half >> 4 & 8, half >> 3 & 15 if half & 0x200 else None)
    if half & 0xFC00 == 0x1C00:
        return Set(half & 7, half >> 3 & 7, (half >> 6 & 7) * (-1 if half & 0x200 else 1))
    if top in (6, 7):
        return Set(low_register, low_register, (half & 0xFF) * (-1 if top == 7 else 1))
    if top == 21:
        return Set(low_register, SP, 4 * (half & 0xFF))
    if top == 9:
        return Literal((address + 4 & ~3) + 4 * (half & 0xFF))
    if half >> 8 in (0xDE, 0xBE):
        return Trap()
    if half >> 12 == 13 and half >> 8 != 0xDF:
        return Jump(address + 4 + 2 * _signed(half & 0xFF, 8), is_conditional=True)
    return Jump(address + 4 + 2 * _signed(half & 0x7FF, 11)) if top == 28 else None


def _decode_thumb_32(address: int, first: int, second: int) -> Effect:
    if first >> 11 == 30:
        if second & 0x8000:
            return _thumb_branch(address, first, second)
        return _thumb_immediate(first, second)
    loaded, base = second >> 12, first & 15
    if first in (0xE92D, 0xE8BD):
        return _push(second) if first == 0xE92D else _pop(second)
    if first & 0xFFF0 == 0xE8D0 and second & 0xFFE0 == 0xF000:
        return JumpTable(1 + (second >> 4 & 1), second & 15) if base == PC else Trap()
    if first & 0xFE4F == 0xE84D and first & 0x120:  # ldrd, strd
        pair, amount = (loaded, second >> 8 & 15), 4 * (second & 0xFF)
        return _indexed(first & 0x10, pair, amount, first & 0x100, first & 0x80, first & 0x20)
    if first & 0xFFEF == 0xF84D and second & 0x800:
        flags = (second & 0x400, second & 0x200, second & 0x100)
        return _indexed(first & 0x10, (loaded,), second & 0xFF, *flags)
    if first & 0xFFEF == 0xF8CD and loaded >= LR:
        return Transfer(bool(first & 0x10), (loaded,), second & 0xFFF, 0)
    if first & 0xFF70 == 0xF850 and loaded in (SP, PC):
        return Set(loaded, None)
    if first == 0xF8DF:
        return Literal((address + 4 & ~3) + (second & 0xFFF))
    if first & 0xFE00 == 0xEA00 and second >> 8 & 15 == SP:  # arithmetic on registers
        return Set(SP, second & 15 if first == 0xEA4F and not second & 0x70F0 else None)
    return _vector_transfer(first << 16 | second) if first >> 12 == 14 else None


def _thumb_branch(address: int, first: int, second: int) -> Effect:
    if second & 0x4000:
        return Call()
    sign, j1, j2 = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1
    if second & 0x1000:
        high = sign << 2 | (j1 ^ sign ^ 1) << 1 | j2 ^ sign ^ 1
        halves = high << 21 | (first & 0x3FF) << 11 | second & 0x7FF
        return Jump(address + 4 + 2 * _signed(halves, 24))
    if first >> 7 & 7 == 7:  # barriers and hints
        return Trap() if first >> 4 == 0xF7F else None
    halves = (sign << 2 | j2 << 1 | j1) << 17 | (first & 0x3F) << 11 | second & 0x7FF
    return Jump(address + 4 + 2 * _signed(halves, 20), is_conditional=True)


def _thumb_immediate(first: int, second: int) -> Effect:
    target = second >> 8 & 15
    value = (first & 0x400) << 1 | second >> 4 & 0x700 | second & 0xFF
    if target == PC:  # a comparison
        return None
    if first & 0xFBE0 in (0xF100, 0xF1A0):
        if value >> 10:  # a byte that is rotated
            value = (0x80 | value & 0x7F) << 32 - (value >> 7) & 0xFFFFFFFF
        elif value >> 8:  # a byte that is repeated, which no frame's size is
            return Set(target, None)
    elif first & 0xFBF0 not in (0xF200, 0xF2A0):
        return Set(target, None)
    return Set(target, first & 15, -value if first & 0x80 else value)


def _vector_transfer(word: int) -> Effect:
    """vpush and vpop, which both modes encode alike."""
    sign = {0x0D2D0A00: -1, 0x0CBD0A00: 1}.get(word & 0x0FBF0E00)
    return Set(SP, SP, sign * 4 * (word & 0xFF)) if sign else None


def decode_arm(address: int, code: bytes) -> Effect:
    """As if its condition held."""
    word = int.from_bytes(code, "little")
    kind, base, target = word >> 25 & 7, word >> 16 & 15, word >> 12 & 15
    is_load, before, up = word & 1 << 20, word & 1 << 24, word & 1 << 23
    writes_back = word & 1 << 21 or not before
    if word >> 28 == 15:
        return Call() if kind == 5 else None
    if kind == 5:
        return Call() if before else Jump(address + 8 + 4 * _signed(word & 0xFFFFFF, 24))
    if word & 0x0FFFFFD0 == 0x012FFF10:  # bx, blx
        return Call() if word & 0x20 else Set(PC, word & 15)
    if word & 0x0FFFF010 == 0x008FF000:  # `add pc, pc, index`, into a switch or an unrolled loop
        return Jump(address + 8)
    if word & 0x0FF000F0 == 0x07F000F0:
        return Trap()
    if word >> 16 & 0xFFF in (0x92D, 0x8BD):
        return _pop(word & 0xFFFF) if is_load else _push(word & 0xFFFF)
    if kind == 4:
        return Trap() if is_load and word & (1 << PC | 1 << SP) else None
    if kind == 2 and base == SP and not word & 1 << 22:
        return _indexed(is_load, (target,), word & 0xFFF, before, up, writes_back)
    if word & 0xFFFFF000 == 0xE5BCF000:  # the end of a PLT stub
        return _TAIL_CALL
    if kind in (2, 3) and is_load and target == PC and not (kind == 3 and word & 0x10):
        return Set(PC, None)
    if kind == 2 and base == PC and up:
        return Literal(address + 8 + (word & 0xFFF))
    if word & 0x0E5F00D0 == 0x004D00D0:  # ldrd, strd
        amount = word >> 4 & 0xF0 | word & 15
        return _indexed(not word & 0x20, (target, target + 1), amount, before, up, writes_back)
    return _arm_arithmetic(word) if kind < 2 else _vector_transfer(word)


def _arm_arithmetic(word: int) -> Effect:
    operation, target, is_immediate = word >> 21 & 15, word >> 12 & 15, word & 1 << 25
    if 8 <= operation < 12 or (not is_immediate and word & 0x90 == 0x90):
        return None  # comparisons, multiplications and the rarer loads and stores
    if is_immediate and operation in (_ADD, _SUB):
        value = (word & 0xFF) * 0x100000001 >> 2 * (word >> 8 & 15) & 0xFFFFFFFF
        return Set(target, word >> 16 & 15, value if operation == _ADD else -value)
    is_plain_move = operation == _MOV and not is_immediate and not word & 0xFF0
    return Set(target, word & 15 if is_plain_move else None)
