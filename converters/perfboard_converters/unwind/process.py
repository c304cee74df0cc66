"""The rule at any address of one process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from perfboard_converters.model import StackCut
from perfboard_converters.symbols.elf import BadElfError
from perfboard_converters.unwind.machines import AARCH64, ARM, Machine
from perfboard_converters.unwind.rules import BadTableError, Rule
from perfboard_converters.unwind.tables import UnwindTables

_MAX_CACHED_RULES = 50_000


class Code(NamedTuple):
    tables: UnwindTables | None  # None for generated code
    address: int  # in the binary


def address_bits(machine: Machine, mapping_bounds: Sequence[int]) -> int:
    """An arm64 kernel's addresses have 36 to 52 bits, and libraries are mapped near the top."""
    if machine is not AARCH64 or not mapping_bounds:
        return 64
    return min(max((mapping_bounds[-1] - 1).bit_length(), 36), 64)


class ProcessCode:
    def __init__(
        self, machine: Machine, find: Callable[[int], Code | StackCut], address_bits: int
    ) -> None:
        self.machine = machine
        self.address_mask = (1 << address_bits) - 1  # above it, arm64 may keep a signature
        self._find = find
        self._rules: dict[int, Rule | StackCut | None] = {}  # a leaf's under its address, inverted
        self._ways_back: dict[int, bool] = {}

    def rule(self, pc: int, is_leaf: bool) -> Rule | StackCut | None:
        """None for code that no table covers. Unless it is a leaf's, `pc` is a return address."""
        key = ~pc if is_leaf else pc
        if key not in self._rules:
            if len(self._rules) > _MAX_CACHED_RULES:
                self._rules.clear()
            try:
                self._rules[key] = self._find_rule(pc, is_leaf)
            except BadTableError:
                self._rules[key] = StackCut.NO_TABLE
            except BadElfError:
                self._rules[key] = StackCut.NO_BINARY
        return self._rules[key]

    def extent_of_leaf_rule(self, pc: int) -> tuple[int, int]:
        """The addresses around it that are known to have the rule that was just found."""
        code = self._find(pc)
        if isinstance(code, StackCut) or not code.tables:
            return pc, pc + 1
        start, end = code.tables.extent_of_row(code.address)
        return start - code.address + pc, end - code.address + pc

    def is_way_back_to_tables(self, pc: int) -> bool:
        """Whether code that has a table may have called code that has none, to return here."""
        if (answer := self._ways_back.get(pc)) is None:
            if len(self._ways_back) > _MAX_CACHED_RULES:
                self._ways_back.clear()
            answer = self._ways_back[pc] = self._find_way_back(pc)
        return answer

    def _find_way_back(self, pc: int) -> bool:
        code = self._find(pc)
        if isinstance(code, StackCut) or not code.tables:
            return False
        with suppress(BadTableError, BadElfError):
            is_covered = isinstance(self.rule(pc, is_leaf=False), Rule)
            return is_covered and code.tables.may_call_uncovered_code(code.address)
        return False

    def has_realigned_stack(self, pc: int) -> bool:
        code = self._find(pc)
        if isinstance(code, StackCut) or not code.tables:
            return False
        with suppress(BadTableError, BadElfError):
            return code.tables.has_realigned_stack(code.address)
        return False

    def may_be_return_address(self, word: int) -> bool:
        code = self._find(word)
        if isinstance(code, StackCut):
            return code is not StackCut.NO_CALLER
        with suppress(BadElfError):
            return not code.tables or code.tables.follows_call(code.address) is not False
        return True

    def may_follow_uncovered_code(self, pc: int) -> bool:
        """For a return address in a frame record. If it follows the call of a function that has a
        table, the record is that function's, and taking it would skip callers."""
        rule = self.rule(pc, is_leaf=False)
        if isinstance(rule, Rule):
            return rule.is_signal or self.is_way_back_to_tables(pc)
        return rule is not StackCut.NO_CALLER

    def _find_rule(self, pc: int, is_leaf: bool) -> Rule | StackCut | None:
        code = self._find(pc)
        if isinstance(code, StackCut):
            return code
        tables, address = code
        if tables is None:
            return None
        if tables.machine is not self.machine:
            return StackCut.NO_TABLE
        if is_leaf:
            return tables.leaf_rule(address)
        rule = tables.return_rule(address)
        # ARM's tables are not exact, and its rules are often inferred, so each result is checked.
        needs_call = self.machine is ARM and not (rule and rule.is_signal)
        return StackCut.NO_CALLER if needs_call and tables.follows_call(address) is False else rule
