"""DWARF expressions, as unwind tables use them: in PLT stubs, signal frames and aligned stacks."""

import operator
from collections.abc import Callable

from perfboard_converters.unwind.cursor import Cursor
from perfboard_converters.unwind.rules import BadTableError

_MAX_STEPS = 256

# The DW_OP_ codes.
_DEREF, _CONSTU, _CONSTS, _DUP, _DROP, _OVER, _PICK, _SWAP, _ROT = 0x06, *range(0x10, 0x18)
_PLUS_UCONST, _BRA, _SKIP, _BREGX, _DEREF_SIZE, _NOP = 0x23, 0x28, 0x2F, 0x92, 0x94, 0x96
_CONSTANTS, _LITERALS, _REGISTERS = range(0x08, 0x10), range(0x30, 0x50), range(0x70, 0x90)
_UNARY: dict[int, Callable[[int], int]] = {0x19: abs, 0x1F: operator.neg, 0x20: operator.invert}
_ON_UNSIGNED: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),
    0x25: lambda value, bits: value >> min(bits, 64),
    0x27: operator.xor,
}
_ON_SIGNED: dict[int, Callable[[int, int], int]] = {
    0x1B: lambda left, right: abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1),
    0x26: lambda value, bits: value >> min(abs(bits), 64),
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}


def evaluate(
    program: Cursor, register: Callable[[int], int], word_at: Callable[[int], int], *first: int
) -> int:
    """`first` is on the stack at the start. What the two callbacks raise is passed on."""
    stack, sign = list(first), 1 << 8 * program.word_bytes - 1
    for _ in range(_MAX_STEPS):
        if program.at == len(program.data) and stack:
            return stack[-1]
        code = program.number(1)
        if code in _REGISTERS or code == _BREGX:
            number = program.leb() if code == _BREGX else code - _REGISTERS[0]
            stack.append(register(number) + program.leb(signed=True))
        elif code in (_DEREF, _DEREF_SIZE) and stack:
            size = program.word_bytes if code == _DEREF else program.number(1)
            stack.append(word_at(stack.pop()) & (1 << 8 * size) - 1)
        else:
            try:
                _compute(code, program, stack, sign)
            except (IndexError, ZeroDivisionError) as error:
                raise BadTableError from error
        if stack:
            stack[-1] &= 2 * sign - 1
    raise BadTableError


def _compute(code: int, program: Cursor, stack: list[int], sign: int) -> None:
    if code in _LITERALS:
        stack.append(code - _LITERALS[0])
    elif code in _CONSTANTS:
        stack.append(program.number(1 << (code - _CONSTANTS[0]) // 2, signed=bool(code & 1)))
    elif code in (_CONSTU, _CONSTS):
        stack.append(program.leb(signed=code == _CONSTS))
    elif code == _PLUS_UCONST:
        stack[-1] += program.leb()
    elif code in _UNARY:
        stack[-1] = _UNARY[code]((stack[-1] ^ sign) - sign)
    elif code in _ON_UNSIGNED:
        right = stack.pop()
        stack[-1] = _ON_UNSIGNED[code](stack[-1], right)
    elif code in _ON_SIGNED:
        right = (stack.pop() ^ sign) - sign
        stack[-1] = _ON_SIGNED[code]((stack[-1] ^ sign) - sign, right)
    elif code in (_DUP, _OVER, _PICK):
        stack.append(stack[-1 - (program.number(1) if code == _PICK else code == _OVER)])
    elif code == _DROP:
        stack.pop()
    elif code == _SWAP:
        stack[-2], stack[-1] = stack[-1], stack[-2]
    elif code == _ROT:
        stack[-3], stack[-2], stack[-1] = stack[-1], stack[-3], stack[-2]
    elif code in (_SKIP, _BRA):
        distance = program.number(2, signed=True)
        if code == _SKIP or stack.pop():
            program.at += distance
        if program.at < 0:
            raise BadTableError
    elif code != _NOP:
        raise BadTableError
