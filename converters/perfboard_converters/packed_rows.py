"""A list of tuples that is held compressed, for the spans and marks that a program wrote.

There may be over a million, and as Python objects they take several times the size of their text.
Columns would not do, since their names and `args` may all differ. So each row is marshalled, and
rows are compressed in small blocks. Reading in order is quick; a row out of order costs its block.
"""

from __future__ import annotations

import heapq
import marshal
import operator
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise, starmap
from typing import Any, TypeVar, overload

Row = TypeVar("Row", bound=tuple[Any, ...])
Key = Callable[[Row], Any]

_BLOCK_BYTES = 16 * 1024  # a merge holds one block of every run
_RUN_BLOCKS = 32  # sorted at once, as objects
_FEW_BLOCKS = 64


class PackedRows(Sequence[Row]):
    def __init__(self, make_row: Callable[[Any], Row], rows: Iterable[Row] = ()) -> None:
        """`make_row` takes a plain tuple, as a NamedTuple's `_make` does."""
        self._make_row = make_row
        self._clear()
        for row in rows:
            self.append(row)

    def _clear(self) -> None:
        self._blocks: list[bytes] = []
        self._starts = [0]  # each block's first row, and then the tail's
        self._tail: list[bytes] = []  # rows that do not yet fill a block
        self._tail_bytes = 0

    def append(self, row: Row) -> None:
        self._append_encoded(marshal.dumps(tuple(row)))

    def _append_encoded(self, encoded: bytes) -> None:
        self._tail.append(encoded)
        self._tail_bytes += len(encoded)
        if self._tail_bytes >= _BLOCK_BYTES:
            self._blocks.append(_pack(self._tail))
            self._starts.append(len(self))
            self._tail, self._tail_bytes = [], 0

    def __len__(self) -> int:
        return self._starts[-1] + len(self._tail)

    def __iter__(self) -> Iterator[Row]:
        return self._decoded(chain(chain.from_iterable(map(_unpack, self._blocks)), self._tail))

    def _decoded(self, encoded: Iterable[bytes]) -> Iterator[Row]:
        return map(self._make_row, map(marshal.loads, encoded))

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...

    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return list(self._at(range(len(self))[index]))
        return next(self._at([range(len(self))[index]]))

    def __reversed__(self) -> Iterator[Row]:
        return self._at(reversed(range(len(self))))

    def _at(self, indexes: Iterable[int]) -> Iterator[Row]:
        held, encoded = -1, self._tail
        for index in indexes:
            if (block := bisect_right(self._starts, index) - 1) != held:
                held, encoded = block, self._encoded_rows(block)
            yield self._make_row(marshal.loads(encoded[index - self._starts[block]]))

    def __setitem__(self, index: int, row: Row) -> None:
        index = range(len(self))[index]
        block = bisect_right(self._starts, index) - 1
        encoded = self._encoded_rows(block)
        encoded[index - self._starts[block]] = marshal.dumps(tuple(row))
        if encoded is not self._tail:
            self._blocks[block] = _pack(encoded)

    def _encoded_rows(self, block: int) -> list[bytes]:
        return _unpack(self._blocks[block]) if block < len(self._blocks) else self._tail

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | PackedRows):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def sort(self, *, key: Key[Row]) -> None:
        """A stable merge sort, which frees blocks as fast as it makes them."""
        if _is_sorted(self, key):
            return
        unsorted = self._take_blocks()
        runs = []
        while unsorted:
            blocks = [unsorted.popleft() for _ in range(min(_RUN_BLOCKS, len(unsorted)))]
            for _, encoded in sorted(self._keyed(deque(blocks), key), key=operator.itemgetter(0)):
                self._append_encoded(encoded)
            runs.append(self._keyed(self._take_blocks(), key))
        for _, encoded in heapq.merge(*runs, key=operator.itemgetter(0)):
            self._append_encoded(encoded)

    def _keyed(self, blocks: deque[bytes], key: Key[Row]) -> Iterator[tuple[Any, bytes]]:
        while blocks:
            encoded = _unpack(blocks.popleft())
            yield from zip(map(key, self._decoded(encoded)), encoded, strict=True)

    def _take_blocks(self) -> deque[bytes]:
        blocks = deque([*self._blocks, _pack(self._tail)])
        self._clear()
        return blocks

    def drain(self) -> Iterator[Row]:
        """Each row in order, leaving this empty, and freeing its memory on the way."""
        blocks = self._take_blocks()
        while blocks:
            yield from self._decoded(_unpack(blocks.popleft()))

    def with_rows(self, rows: Iterable[Row]) -> PackedRows[Row]:
        return PackedRows(self._make_row, rows)

    def unpacked_if_few(self) -> list[Row] | PackedRows[Row]:
        """A list is quicker to read again and again."""
        return list(self) if len(self._blocks) < _FEW_BLOCKS else self


def rows_where(rows: Sequence[Row], is_kept: Callable[[Row], bool]) -> Sequence[Row]:
    """Many packed rows stay packed."""
    kept = filter(is_kept, rows)
    return rows.with_rows(kept).unpacked_if_few() if isinstance(rows, PackedRows) else list(kept)


def in_order(rows: Sequence[Row], key: Key[Row]) -> Sequence[Row]:
    """The rows themselves if they are sorted, as a reader leaves them."""
    return rows if _is_sorted(rows, key) else sorted(rows, key=key)


def _is_sorted(rows: Iterable[Row], key: Key[Row]) -> bool:
    return all(starmap(operator.le, pairwise(map(key, rows))))


def _pack(encoded: list[bytes]) -> bytes:
    return zlib.compress(marshal.dumps(encoded), 1)


def _unpack(block: bytes) -> list[bytes]:
    encoded: list[bytes] = marshal.loads(zlib.decompress(block))
    return encoded
