"""Numbering the places in code, and learning each binary's functions as samples hit them.

A place is a frame's index. With `--lines` it stands for a frame and those inlined into it.
"""

from __future__ import annotations

from collections.abc import Callable

from perfboard_converters.model import Frame, StackTable
from perfboard_converters.symbols.binary import Binary
from perfboard_converters.symbols.ranges import Ranges
from perfboard_converters.symbols.symbolizer import Frames, Symbolizer

UNLEARNED = -1
UNKNOWN_FRAME = Frame("[unknown]", resolved=False)

Placed = tuple[Binary, int]  # with an offset in it


class Learned(Ranges[int]):
    """The places at a binary's offsets, shared by every process that maps it."""

    __slots__ = ("_find", "binary")

    def __init__(self, binary: Binary | None, find: Callable[[int], tuple[int, int, int]]) -> None:
        super().__init__(UNLEARNED)
        self.binary = binary
        self._find = find

    def learn(self, offset: int) -> int:
        start, end, place = self._find(offset)
        self.insert(start, end, place)
        return place

    def place(self, offset: int) -> int:
        place = self.at(offset)
        return self.learn(offset) if place == UNLEARNED else place


Region = tuple[int, Learned, list[int], list[int]]
"""Mapped code: what turns an address into an offset, its places, and their two lists again."""


class Places:
    def __init__(self, table: StackTable, symbolizer: Symbolizer) -> None:
        self._table = table
        self._symbolizer = symbolizer
        self._learned: dict[Binary, Learned] = {}
        self._inlined: dict[Frames, int] = {}
        self._frames_at: list[tuple[int, ...]] = []
        self.unnamed: set[int] = set()
        self.push = self._push_inlined if symbolizer.lines else table.add_stack

    def of(self, binary: Binary) -> Learned:
        if binary not in self._learned:

            def find(offset: int) -> tuple[int, int, int]:
                start, end, frames = self._symbolizer.symbols(binary).look_up(offset)
                return start, end, self.number(frames)

            self._learned[binary] = Learned(binary, find)
        return self._learned[binary]

    def region(self, binary: Binary, bias: int) -> Region:
        learned = self.of(binary)
        return bias, learned, learned.bounds, learned.values

    def fixed(self, frame: Frame) -> Region:
        """A region that is one frame throughout."""
        learned = Learned(None, lambda _: (-1, 1 << 64, self.number((frame,))))
        return 0, learned, learned.bounds, learned.values

    def number(self, frames: Frames) -> int:
        if self._symbolizer.lines:
            place = self._inlined.setdefault(frames, len(self._inlined))
            if place == len(self._frames_at):
                self._frames_at.append(tuple(map(self._table.add_frame, frames)))
        else:
            place = self._table.add_frame(frames[0])
        if not frames[0].resolved:
            self.unnamed.add(place)
        return place

    def function(self, place: int) -> int:
        """The frame that holds the place, whatever was inlined there."""
        return self._frames_at[place][0] if self._symbolizer.lines else place

    def _push_inlined(self, parent: int, frame_index: int) -> int:
        for frame in self._frames_at[frame_index]:
            parent = self._table.add_stack(parent, frame)
        return parent
