"""What the samples say of each instruction, and sums of that over lines and functions."""

import enum
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from perfboard_analyzer.annotate.code import BinaryCode
from perfboard_converters.model import NO_STACK, UNKNOWN, FrameKind, LocationTable, Samples

Key = TypeVar("Key", bound=Hashable)


class Role(enum.Enum):
    """What the code at an offset was doing when a sample was taken."""

    SAMPLED = enum.auto()
    CALLING = enum.auto()
    ENTERING_KERNEL = enum.auto()  # by a system call, a fault or an interrupt


@dataclass
class Cost:
    samples: int = 0  # those behind `self_weight`
    self_weight: int = 0
    total_weight: int = 0


class AddressCosts:
    """One event's samples, by the offsets of their stacks in each binary."""

    def __init__(self, table: LocationTable, samples: Samples, code: Sequence[BinaryCode]) -> None:
        self._table = table
        self._code = code  # by the table's index of a binary
        self._counts = Counter(samples.location)  # these two by row
        self._weights: Counter[int] = Counter()
        for row, weight in zip(samples.location, samples.weight, strict=True):
            self._weights[row] += weight
        self.leaves: dict[BinaryCode, Counter[int]] = defaultdict(Counter)  # weights, by offset
        self.offsets: dict[BinaryCode, set[int]] = defaultdict(set)  # of callers too
        self._rows = self._rows_reached()
        for row in self._rows:
            if table.binary[row] != UNKNOWN:
                binary = code[table.binary[row]]
                self.offsets[binary].add(table.offset[row])
                if row in self._weights:
                    self.leaves[binary][table.offset[row]] += self._weights[row]
        self._kernel = {index for index, each in enumerate(code) if self._is_kernel(each)}

    def _is_kernel(self, code: BinaryCode) -> bool:
        offset = next(iter(self.offsets.get(code, ())), None)
        return offset is not None and code.function_at(offset).kind is FrameKind.KERNEL

    def _rows_reached(self) -> list[int]:
        reached = {NO_STACK}
        for row in self._counts:
            while row not in reached:
                reached.add(row)
                row = self._table.caller[row]
        return sorted(reached - {NO_STACK})

    def summed(
        self, code: BinaryCode, keys_at: Callable[[int, Role], Sequence[Key]]
    ) -> dict[Key, Cost]:
        """`keys_at` gives what an offset in this binary counts towards, the innermost last.

        A sample counts once in a total, however often recursion puts the key on its stack.
        """
        table, nothing = self._table, frozenset[Key]()
        inside = {index for index, each in enumerate(self._code) if each is code}
        entered = set() if self._kernel & inside else self._kernel
        costs: dict[Key, Cost] = defaultdict(Cost)
        of_callers: dict[int, frozenset[Key]] = {}  # by row
        for row in self._rows:  # callers come first
            caller = table.caller[row]
            outer = of_callers.get(caller, nothing)
            if caller != NO_STACK and table.binary[caller] in inside:
                role = Role.ENTERING_KERNEL if table.binary[row] in entered else Role.CALLING
                keys = keys_at(table.offset[caller], role)
                outer = outer if outer.issuperset(keys) else outer.union(keys)
            if outer:
                of_callers[row] = outer
            if row in self._weights:
                is_inside = table.binary[row] in inside
                own = keys_at(table.offset[row], Role.SAMPLED) if is_inside else ()
                for key in outer.union(own):
                    costs[key].total_weight += self._weights[row]
                if own:
                    costs[own[-1]].self_weight += self._weights[row]
                    costs[own[-1]].samples += self._counts[row]
        return dict(costs)
