"""What the samples say of each instruction, and sums of that over lines and functions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from perfboard_analyzer.annotate.code import BinaryCode
from perfboard_converters.model import NO_STACK, UNKNOWN, LocationTable, Samples

Key = TypeVar("Key", bound=Hashable)


@dataclass(slots=True)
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

    def _rows_reached(self) -> list[int]:
        reached = {NO_STACK}
        for row in self._counts:
            while row not in reached:
                reached.add(row)
                row = self._table.caller[row]
        return sorted(reached - {NO_STACK})

    def summed(
        self, code: BinaryCode, keys_at: Callable[[int, bool], Sequence[Key]]
    ) -> dict[Key, Cost]:
        """`keys_at(offset, is_leaf)` gives what an offset counts towards, the innermost last.

        A sample counts once in a total, however often recursion puts the key on its stack.
        """
        table, nothing = self._table, frozenset[Key]()
        costs: dict[Key, Cost] = defaultdict(Cost)
        above: dict[int, frozenset[Key]] = {}  # by row: the keys that it has as a caller
        for row in self._rows:  # callers come first
            outer = above.get(table.caller[row], nothing)
            is_inside = table.binary[row] != UNKNOWN and self._code[table.binary[row]] is code
            calling = keys_at(table.offset[row], False) if is_inside else ()
            if held := outer if outer.issuperset(calling) else outer.union(calling):
                above[row] = held
            if row in self._weights:
                own = keys_at(table.offset[row], True) if is_inside else ()
                for key in outer.union(own):
                    costs[key].total_weight += self._weights[row]
                if own:
                    costs[own[-1]].self_weight += self._weights[row]
                    costs[own[-1]].samples += self._counts[row]
        return dict(costs)
