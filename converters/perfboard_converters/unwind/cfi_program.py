"""Running an FDE's instructions, which say how the rule changes along its function."""

from collections.abc import Iterator
from functools import lru_cache

from perfboard_converters.symbols.ranges import BEYOND
from perfboard_converters.unwind.cfi import Cie, Fde
from perfboard_converters.unwind.cursor import Cursor
from perfboard_converters.unwind.rules import BadTableError, Kept, Rule, Saved

_MAX_REMEMBERED = 64
_MAX_SAVED = 256

# The DW_CFA_ codes. The first three hold their operand in their low six bits.
_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_NOP, _SET_LOC, _ADVANCE_1, _ADVANCE_2, _ADVANCE_4 = range(5)
_OFFSET_EXTENDED, _RESTORE_EXTENDED, _UNDEFINED, _SAME_VALUE, _REGISTER = range(5, 10)
_REMEMBER_STATE, _RESTORE_STATE, _DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET = range(10, 15)
_DEF_CFA_EXPRESSION, _EXPRESSION, _OFFSET_EXTENDED_SF, _DEF_CFA_SF = range(15, 19)
_DEF_CFA_OFFSET_SF, _VAL_OFFSET, _VAL_OFFSET_SF, _VAL_EXPRESSION = range(19, 23)
_NEGATE_RA_STATE_WITH_PC, _NEGATE_RA_STATE, _ARGS_SIZE, _NEGATIVE_OFFSET = range(0x2C, 0x30)

_ADVANCE_BYTES = {_ADVANCE_1: 1, _ADVANCE_2: 2, _ADVANCE_4: 4}
_FACTORED = {  # how the register is kept, whether the operand is signed, and its sign
    _OFFSET_EXTENDED: (Kept.AT_OFFSET, False, 1),
    _OFFSET_EXTENDED_SF: (Kept.AT_OFFSET, True, 1),
    _NEGATIVE_OFFSET: (Kept.AT_OFFSET, False, -1),
    _VAL_OFFSET: (Kept.AS_OFFSET, False, 1),
    _VAL_OFFSET_SF: (Kept.AS_OFFSET, True, 1),
}
_BY_EXPRESSION = {_EXPRESSION: Kept.AT_EXPRESSION, _VAL_EXPRESSION: Kept.AS_EXPRESSION}
_NO_EFFECT = (_NOP, _NEGATE_RA_STATE, _NEGATE_RA_STATE_WITH_PC)  # signatures are always stripped

_Cfa = tuple[int, int, bytes]  # a register and an offset, or an expression


def rule_at(fde: Fde, address: int) -> tuple[int, int, Rule]:
    """The rule, and the addresses from and up to which it holds."""
    if address >= fde.end:
        raise BadTableError
    row = _Row(fde, *_first_row(fde.cie, fde.program.word_bytes))
    start = row.run_past(address)
    return start, min(row.end, fde.end), row.rule()


def all_rules(fde: Fde) -> Iterator[Rule]:
    row = _Row(fde, *_first_row(fde.cie, fde.program.word_bytes))
    while row.end < fde.end:
        row.run_past(row.end)
        yield row.rule()


@lru_cache(256)
def _first_row(cie: Cie, word_bytes: int) -> tuple[_Cfa, dict[int, Saved]]:
    row = _Row(Fde(0, BEYOND, cie, Cursor(cie.program, word_bytes)), (-1, 0, b""), {})
    if row.run_past(0) or row.end != BEYOND:  # a CIE has no addresses to advance through
        raise BadTableError
    return row.cfa, row.saved


@lru_cache(1024)
def _at_offset(register: int, offset: int) -> Saved:
    return Saved(register, Kept.AT_OFFSET, offset)


class _Row:
    def __init__(self, fde: Fde, cfa: _Cfa, initial: dict[int, Saved]) -> None:
        self._fde = fde
        self._program = Cursor(fde.program.data, fde.program.word_bytes, fde.program.address)
        self._program.at = fde.program.at
        self._data_factor = fde.cie.data_factor
        self._initial = initial
        self._remembered: list[tuple[_Cfa, dict[int, Saved]]] = []
        self.cfa = cfa
        self.saved = initial.copy()
        self.end = fde.start

    def rule(self) -> Rule:
        (register, offset, expression), cie = self.cfa, self._fde.cie
        saved = tuple(self.saved.values())
        return Rule(register, offset, cie.return_register, saved, expression, cie.is_signal)

    def run_past(self, address: int) -> int:
        """Becomes the row that holds the address, and returns where that starts."""
        program, cie = self._program, self._fde.cie
        data, size = program.data, len(program.data)
        start = end = self.end
        while end <= address:
            start = end
            if program.at >= size:
                end = self._fde.end
                break
            code = data[program.at]
            program.at += 1
            if code >= _RESTORE:
                self._restore(code - _RESTORE)
            elif code >= _OFFSET:
                register = code - _OFFSET
                self.saved[register] = _at_offset(register, program.leb() * self._data_factor)
            elif code >= _ADVANCE:
                end += (code - _ADVANCE) * cie.code_factor
            elif code == _DEF_CFA_OFFSET:
                self.cfa = (self.cfa[0], program.leb(), b"")
            elif code in _ADVANCE_BYTES:
                end += program.number(_ADVANCE_BYTES[code]) * cie.code_factor
            elif code == _SET_LOC:
                end = max(end, program.pointer(cie.pointer_encoding))
            elif code not in _NO_EFFECT:
                self._run_rarer(code, program)
        self.end = end
        return start

    def _run_rarer(self, code: int, program: Cursor) -> None:
        register, offset, _ = self.cfa
        if code == _DEF_CFA:
            self.cfa = (program.leb(), program.leb(), b"")
        elif code == _DEF_CFA_SF:
            self.cfa = (program.leb(), program.leb(signed=True) * self._data_factor, b"")
        elif code == _DEF_CFA_REGISTER:
            self.cfa = (program.leb(), offset, b"")
        elif code == _DEF_CFA_OFFSET_SF:
            self.cfa = (register, program.leb(signed=True) * self._data_factor, b"")
        elif code == _DEF_CFA_EXPRESSION:
            self.cfa = (register, offset, program.block())
        elif code == _REMEMBER_STATE and len(self._remembered) < _MAX_REMEMBERED:
            self._remembered.append((self.cfa, self.saved.copy()))
        elif code == _RESTORE_STATE and self._remembered:
            self.cfa, self.saved = self._remembered.pop()
        elif code == _ARGS_SIZE:
            program.leb()
        elif len(self.saved) < _MAX_SAVED:
            self._set_register(code, program.leb(), program)
        else:
            raise BadTableError

    def _set_register(self, code: int, register: int, program: Cursor) -> None:
        if code in _FACTORED:
            kept, is_signed, sign = _FACTORED[code]
            offset = sign * program.leb(is_signed) * self._data_factor
            self.saved[register] = Saved(register, kept, offset)
        elif code in _BY_EXPRESSION:
            self.saved[register] = Saved(register, _BY_EXPRESSION[code], 0, program.block())
        elif code == _REGISTER:
            self.saved[register] = Saved(register, Kept.IN_REGISTER, program.leb())
        elif code == _UNDEFINED:
            self.saved[register] = Saved(register, Kept.NOWHERE)
        elif code == _SAME_VALUE:
            self.saved.pop(register, None)
        elif code == _RESTORE_EXTENDED:
            self._restore(register)
        else:
            raise BadTableError

    def _restore(self, register: int) -> None:
        if initial := self._initial.get(register):
            self.saved[register] = initial
        else:
            self.saved.pop(register, None)
