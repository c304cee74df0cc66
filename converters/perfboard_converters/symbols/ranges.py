"""Address ranges in which a later entry replaces whatever it overlaps."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

Value = TypeVar("Value")

BEYOND = 1 << 65  # above any address, and negated below any
Symbol = tuple[int, int, str]
"""A start, an end and a name, possibly mangled. With no name, it is a gap between symbols."""
NO_SYMBOLS: Symbol = (-BEYOND, BEYOND, "")


class Ranges(Generic[Value]):
    """`values[bisect_right(bounds, address)]` is the value at an address, for hot loops."""

    __slots__ = ("bounds", "values")

    def __init__(self, elsewhere: Value) -> None:
        self.bounds: list[int] = []
        self.values = [elsewhere]

    def copy(self) -> Ranges[Value]:
        twin = Ranges(self.values[0])
        twin.bounds, twin.values = self.bounds.copy(), self.values.copy()
        return twin

    def at(self, address: int) -> Value:
        return self.values[bisect_right(self.bounds, address)]

    def find(self, address: int) -> tuple[int, int, Value]:
        bounds = self.bounds
        row = bisect_right(bounds, address)
        end = bounds[row] if row < len(bounds) else BEYOND
        return bounds[row - 1] if row else -BEYOND, end, self.values[row]

    def insert(self, start: int, end: int, value: Value) -> None:
        if start < end:
            first, last = bisect_left(self.bounds, start), bisect_right(self.bounds, end)
            self.values[first : last + 1] = (self.values[first], value, self.values[last])
            self.bounds[first:last] = (start, end)

    def __iter__(self) -> Iterator[tuple[int, int, Value]]:
        return zip(self.bounds, self.bounds[1:], self.values[1:], strict=False)


class SymbolSource(Protocol):
    def find(self, address: int) -> Symbol:
        """The symbol or the gap that holds the address, so that its neighbours need no search."""


def listed_symbols(symbols: Iterable[Symbol]) -> Ranges[str]:
    """The last symbol to claim an address wins."""
    ranges = Ranges("")
    for symbol in symbols:
        ranges.insert(*symbol)
    return ranges


class ShiftedSymbols(NamedTuple):
    """Symbols whose addresses are `shift` above the ones asked for."""

    source: SymbolSource
    shift: int

    def find(self, address: int) -> Symbol:
        start, end, name = self.source.find(address + self.shift)
        return start - self.shift, end - self.shift, name


def find_in_any(sources: Iterable[SymbolSource], address: int, within: Symbol) -> Symbol:
    """The first source's name for the address, over the range in which that stays the answer."""
    start, end, name = within
    for source in sources:
        if name:
            break
        low, high, name = source.find(address)
        start, end = low if low > start else start, high if high < end else end
    return start, end, name
