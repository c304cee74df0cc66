"""Address ranges in which a later entry replaces whatever it overlaps."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

Value = TypeVar("Value")


class Ranges(Generic[Value]):
    def __init__(self) -> None:
        self._starts: list[int] = []
        self.entries: list[tuple[int, int, Value]] = []  # start, end, value; sorted and disjoint

    def copy(self) -> Ranges[Value]:
        twin: Ranges[Value] = Ranges()
        twin._starts, twin.entries = self._starts.copy(), self.entries.copy()
        return twin

    def find(self, address: int) -> tuple[int, int, Value] | None:
        row = bisect_right(self._starts, address) - 1
        return self.entries[row] if row >= 0 and address < self.entries[row][1] else None

    def insert(self, start: int, end: int, value: Value) -> None:
        if end <= start:
            return
        first, last = bisect_left(self._starts, start), bisect_left(self._starts, end)
        pieces = [(start, end, value)]
        if last and (above := self.entries[last - 1])[1] > end:
            pieces.append((end, above[1], above[2]))
        if first and (below := self.entries[first - 1])[1] > start:
            pieces.insert(0, (below[0], start, below[2]))
            first -= 1
        self.entries[first:last] = pieces
        self._starts[first:last] = [piece[0] for piece in pieces]


class Symbol(NamedTuple):
    start: int
    end: int
    name: str  # as the binary has it, so possibly mangled


class SymbolSource(Protocol):
    def find(self, address: int) -> Symbol | None: ...


class ListedSymbols:
    """Symbols from a list, where the last one to claim an address wins."""

    def __init__(self, symbols: Iterable[tuple[int, int, str]]) -> None:
        self._ranges: Ranges[str] = Ranges()
        for symbol in symbols:
            self._ranges.insert(*symbol)

    def find(self, address: int) -> Symbol | None:
        entry = self._ranges.find(address)
        return Symbol(*entry) if entry else None


class ShiftedSymbols(NamedTuple):
    """Symbols whose addresses are `shift` above the ones asked for."""

    source: SymbolSource
    shift: int

    def find(self, address: int) -> Symbol | None:
        symbol = self.source.find(address + self.shift)
        if symbol is None:
            return None
        return Symbol(symbol.start - self.shift, symbol.end - self.shift, symbol.name)
