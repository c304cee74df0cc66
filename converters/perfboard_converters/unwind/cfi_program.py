"""Running an FDE's instructions, which say how the rule changes along its function."""

from collections.abc import Iterator

from perfboard_converters.unwind.cfi import Fde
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


def rule_at(fde: Fde, address: int) -> tuple[int, int, Rule]:
    """The rule, and the addresses from and up to which it holds."""
    row = _Row(fde)
    start = fde.start
    for end in row.ends():
        if end > address:
            return start, min(end, fde.end), row.rule()
        start = end
    raise BadTableError


def all_rules(fde: Fde) -> Iterator[Rule]:
    row = _Row(fde)
    return (row.rule() for _ in row.ends())


class _Row:
    def __init__(self, fde: Fde) -> None:
        self._fde = fde
        self._data_factor = fde.cie.data_factor
        self._cfa = (-1, 0, b"")  # a register and an offset, or an expression
        self._saved: dict[int, Saved] = {}
        self._initial: dict[int, Saved] = {}
        self._remembered: list[tuple[tuple[int, int, bytes], dict[int, Saved]]] = []

    def rule(self) -> Rule:
        (register, offset, expression), cie = self._cfa, self._fde.cie
        saved = tuple(self._saved.values())
        return Rule(register, offset, cie.return_register, saved, expression, cie.is_signal)

    def ends(self) -> Iterator[int]:
        """Runs the instructions, and pauses with the address at which each row ends."""
        fde, program = self._fde, self._fde.program
        for _ in self._run(Cursor(fde.cie.program, program.word_bytes)):
            raise BadTableError
        self._initial = self._saved.copy()
        rest = program.data[program.at :]
        yield from self._run(Cursor(rest, program.word_bytes, program.address + program.at))
        yield fde.end

    def _run(self, program: Cursor) -> Iterator[int]:
        address, cie, data = self._fde.start, self._fde.cie, program.data
        while program.at < len(data):
            code = data[program.at]
            program.at += 1
            if code >= _RESTORE:
                self._restore(code - _RESTORE)
            elif code >= _OFFSET:
                register, offset = code - _OFFSET, program.leb() * self._data_factor
                self._saved[register] = Saved(register, Kept.AT_OFFSET, offset)
            elif code >= _ADVANCE:
                yield (address := address + (code - _ADVANCE) * cie.code_factor)
            elif code == _DEF_CFA_OFFSET:
                self._cfa = (self._cfa[0], program.leb(), b"")
            elif code in _ADVANCE_BYTES:
                yield (address := address + program.number(_ADVANCE_BYTES[code]) * cie.code_factor)
            elif code == _SET_LOC:
                yield (address := max(address, program.pointer(cie.pointer_encoding)))
            elif code not in _NO_EFFECT:
                self._run_rarer(code, program)

    def _run_rarer(self, code: int, program: Cursor) -> None:
        register, offset, _ = self._cfa
        if code == _DEF_CFA:
            self._cfa = (program.leb(), program.leb(), b"")
        elif code == _DEF_CFA_SF:
            self._cfa = (program.leb(), program.leb(signed=True) * self._data_factor, b"")
        elif code == _DEF_CFA_REGISTER:
            self._cfa = (program.leb(), offset, b"")
        elif code == _DEF_CFA_OFFSET_SF:
            self._cfa = (register, program.leb(signed=True) * self._data_factor, b"")
        elif code == _DEF_CFA_EXPRESSION:
            self._cfa = (register, offset, program.block())
        elif code == _REMEMBER_STATE and len(self._remembered) < _MAX_REMEMBERED:
            self._remembered.append((self._cfa, self._saved.copy()))
        elif code == _RESTORE_STATE and self._remembered:
            self._cfa, self._saved = self._remembered.pop()
        elif code == _ARGS_SIZE:
            program.leb()
        elif len(self._saved) < _MAX_SAVED:
            self._set_register(code, program.leb(), program)
        else:
            raise BadTableError

    def _set_register(self, code: int, register: int, program: Cursor) -> None:
        if code in _FACTORED:
            kept, is_signed, sign = _FACTORED[code]
            offset = sign * program.leb(is_signed) * self._data_factor
            self._saved[register] = Saved(register, kept, offset)
        elif code in _BY_EXPRESSION:
            self._saved[register] = Saved(register, _BY_EXPRESSION[code], 0, program.block())
        elif code == _REGISTER:
            self._saved[register] = Saved(register, Kept.IN_REGISTER, program.leb())
        elif code == _UNDEFINED:
            self._saved[register] = Saved(register, Kept.NOWHERE)
        elif code == _SAME_VALUE:
            self._saved.pop(register, None)
        elif code == _RESTORE_EXTENDED:
            self._restore(register)
        else:
            raise BadTableError

    def _restore(self, register: int) -> None:
        if initial := self._initial.get(register):
            self._saved[register] = initial
        else:
            self._saved.pop(register, None)
