"""Knowing a stack again without walking it.

A walk that was all steps depends only on the words that it read. If a later stack has the same
words in the same places, which one call tells, it has the same callers. Nothing here is a guess.
"""

import struct
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

_MAX_WORDS = 60_000  # about 5 MiB
_MAX_FOR_A_FRAME = 8


class EarlierWalk(NamedTuple):
    """From the frame of the sampled function's caller, outwards."""

    read: Callable[[bytes, int], tuple[int, ...]]  # given where that frame begins
    size_bytes: int  # from there to the last word that is read
    words: tuple[int, ...]
    fp: int | None  # that caller's frame pointer, if it was used before any other was read
    callers: bytes


class EarlierWalks:
    """One for all processes, so that its size is bounded however many there are."""

    def __init__(self) -> None:
        # By the walker, the frame's address and the return address into it; the latest first.
        self.by_frame: dict[tuple[object, int, int], list[EarlierWalk]] = {}
        self._room = _MAX_WORDS

    def add(self, frame: tuple[object, int, int], walk: EarlierWalk) -> None:
        self._room -= len(walk.words) + 8
        if self._room < 0:
            self.by_frame.clear()
            self._room = _MAX_WORDS
        self.by_frame[frame] = [walk, *self.by_frame.get(frame, ())][:_MAX_FOR_A_FRAME]


def slot_reader(slots: Iterable[int], word: str) -> struct.Struct:
    """It reads the words at these indexes."""
    size = struct.calcsize(word)
    gaps = [size * (high - low - 1) for low, high in pairwise([-1, *sorted(slots)])]
    return struct.Struct("<" + f"%dx{word}" * len(gaps) % tuple(gaps))
