"""How to get from a frame's registers to its caller's, whichever kind of table said so."""

import enum
from typing import NamedTuple


class BadTableError(Exception):
    """An unwind table is damaged, or uses something that no compiler emits."""


class Kept(enum.IntEnum):  # rules are hashed often, and a plain Enum does that in Python
    """Where the caller's value of a register is. The CFA is the caller's stack pointer."""

    NOWHERE = enum.auto()
    AT_OFFSET = enum.auto()  # in memory, this far from the CFA
    AS_OFFSET = enum.auto()  # it is the CFA plus this
    IN_REGISTER = enum.auto()
    AT_EXPRESSION = enum.auto()
    AS_EXPRESSION = enum.auto()


class Saved(NamedTuple):
    register: int
    kept: Kept
    offset: int = 0  # or the other register
    expression: bytes = b""


class Rule(NamedTuple):
    """Registers have DWARF's numbers. One that is not among `saved` keeps its value."""

    cfa_register: int
    cfa_offset: int
    return_register: int
    saved: tuple[Saved, ...] = ()
    cfa_expression: bytes = b""  # replaces the register and the offset
    is_signal: bool = False  # the caller was interrupted, and made no call

    @property
    def is_outermost(self) -> bool:
        return Saved(self.return_register, Kept.NOWHERE) in self.saved

    def slot_offset(self, register: int) -> int | None:
        """How far from the CFA the register was stored, if it was."""
        for each in self.saved:
            if each.register == register and each.kept is Kept.AT_OFFSET:
                return each.offset
        return None


def stored_at(offsets: dict[int, int]) -> tuple[Saved, ...]:
    """For registers that are in memory, each at its offset from the CFA."""
    return tuple(Saved(register, Kept.AT_OFFSET, at) for register, at in sorted(offsets.items()))
