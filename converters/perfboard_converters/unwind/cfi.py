"""DWARF's call frame information: finding a function's entry in .eh_frame or .debug_frame.

An FDE describes one function, and refers to a CIE for what many functions share.
"""

from __future__ import annotations

import struct
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from perfboard_converters.symbols.elf import PT_GNU_EH_FRAME, Elf
from perfboard_converters.symbols.ranges import BEYOND
from perfboard_converters.unwind.cursor import OMITTED, Cursor
from perfboard_converters.unwind.image import Image
from perfboard_converters.unwind.rules import BadTableError

MAX_TABLE_BYTES = 64 << 20
_MAX_ENTRY_BYTES = 1 << 20
_LONG_FORMAT = 0xFFFFFFFF
_USUAL_INDEX = 0x3B  # pairs of signed 32-bit offsets from the index's own address
_USUAL_POINTER = 0x1B  # a signed 32-bit offset from its own address
_USUAL_FDE = struct.Struct("<IIiib")  # its size, its CIE, the function, and the augmentation's size

Read = Callable[[int, int], bytes]


class Cie(NamedTuple):
    code_factor: int
    data_factor: int
    return_register: int
    pointer_encoding: int
    has_augmentation_data: bool
    is_signal: bool
    program: bytes


class Fde(NamedTuple):
    start: int
    end: int
    cie: Cie
    program: Cursor


class CallFrameTable:
    def __init__(self, read: Read, word_bytes: int, is_eh_frame: bool) -> None:
        self._read = read
        self._word_bytes = word_bytes
        self._is_eh_frame = is_eh_frame
        self._cies: dict[int, Cie] = {}
        self._origin = 0  # from which both of the next two count
        self._starts: Sequence[int] = ()  # of the functions, in order
        self._places: Sequence[int] = ()  # of their FDEs

    def __len__(self) -> int:
        return len(self._starts)

    def fde(self, index: int) -> Fde:
        return self._parse_fde(self._origin + self._places[index])

    def find(self, address: int) -> tuple[int, int, Fde | None]:
        """The function at an address, or else the gap between two, with its start and end."""
        index = bisect_right(self._starts, address - self._origin)
        following = self._origin + self._starts[index] if index < len(self) else BEYOND
        if not index:
            return -BEYOND, following, None
        fde = self.fde(index - 1)
        if not fde.start <= address < following:  # the index is not in order
            raise BadTableError
        if address >= fde.end:
            return fde.end, following, None
        return fde.start, min(fde.end, following), fde

    def use_index(self, origin: int, pairs: array[int]) -> None:
        self._origin, self._starts, self._places = origin, pairs[::2], pairs[1::2]

    def build_index(self, start: int, end: int) -> None:
        """For a table that came without one. Whatever precedes any damage is kept."""
        found = []
        with suppress(BadTableError):
            for place in self._fde_places(start, end):
                fde = self._parse_fde(place)
                if 0 < fde.start < fde.end:  # the linker sets a discarded function's to zero
                    found.append((fde.start, place))
        found.sort()
        self._starts = array("Q", [function for function, _ in found])
        self._places = array("Q", [place for _, place in found])

    def _fde_places(self, place: int, end: int) -> Iterator[int]:
        while place < end:
            entry, cie_place = self._entry(place)
            if cie_place is not None:
                yield place
            place = entry.address + len(entry.data)

    def _entry(self, place: int) -> tuple[Cursor, int | None]:
        """An entry's body, and for an FDE the place of its CIE."""
        head = Cursor(self._read(place, 12), self._word_bytes)
        size, id_bytes = head.number(4), 4
        if size == _LONG_FORMAT:
            size, id_bytes = head.number(8), 4 if self._is_eh_frame else 8
        if size > _MAX_ENTRY_BYTES:
            raise BadTableError
        entry = Cursor(self._read(place + head.at, size), self._word_bytes, place + head.at)
        link = entry.number(id_bytes)
        if self._is_eh_frame:
            return entry, entry.address - link if link else None
        return entry, None if link == (1 << 8 * id_bytes) - 1 else link

    def _parse_usual_fde(self, place: int) -> Fde | None:
        """One in the form that linkers write, of a CIE that is known, takes a fifth of the time."""
        head = self._read(place, _USUAL_FDE.size)
        if len(head) < _USUAL_FDE.size or not self._is_eh_frame:
            return None
        size, link, start, length, extra_bytes = _USUAL_FDE.unpack(head)
        cie, skipped = self._cies.get(place + 4 - link), _USUAL_FDE.size + extra_bytes
        if not (cie and cie.pointer_encoding == _USUAL_POINTER and cie.has_augmentation_data):
            return None
        if not skipped <= 4 + size <= _MAX_ENTRY_BYTES or min(extra_bytes, length) < 0:
            return None
        start = (start + place + 8) & (1 << 8 * self._word_bytes) - 1
        program = self._read(place + skipped, 4 + size - skipped)
        return Fde(start, start + length, cie, Cursor(program, self._word_bytes, place + skipped))

    def _parse_fde(self, place: int) -> Fde:
        if usual := self._parse_usual_fde(place):
            return usual
        entry, cie_place = self._entry(place)
        if cie_place is None or cie_place < 0:
            raise BadTableError
        cie = self._cies.get(cie_place)
        if cie is None:
            cie = self._cies[cie_place] = _parse_cie(*self._entry(cie_place))
        start = entry.pointer(cie.pointer_encoding)
        size = entry.pointer(cie.pointer_encoding & 15)
        if cie.has_augmentation_data:
            entry.block()
        return Fde(start, start + size, cie, entry)


def _parse_cie(entry: Cursor, its_cie: int | None) -> Cie:
    version = entry.number(1)
    augmentation = entry.data[entry.at :].partition(b"\0")[0]
    has_data = augmentation.startswith(b"z")
    if its_cie is not None or version not in (1, 3, 4) or (augmentation and not has_data):
        raise BadTableError
    entry.take(len(augmentation) + (3 if version == 4 else 1))
    code_factor, data_factor = entry.leb(), entry.leb(signed=True)
    return_register = entry.number(1) if version == 1 else entry.leb()
    data, encoding = Cursor(entry.block() if has_data else b"", entry.word_bytes), 0
    for letter in augmentation.decode("latin-1"):
        if letter == "R":
            encoding = data.number(1)
        elif letter == "L":
            data.take(1)
        elif letter == "P":
            data.pointer(data.number(1) & 15)
    is_signal, program = b"S" in augmentation, entry.data[entry.at :]
    return Cie(code_factor, data_factor, return_register, encoding, has_data, is_signal, program)


def eh_frame(image: Image) -> CallFrameTable | None:
    """It is found through the program headers, which even `sstrip` leaves."""
    elf = image.elf
    table = CallFrameTable(image.read, elf.word_bytes, is_eh_frame=True)
    if index := elf.program(PT_GNU_EH_FRAME):
        head = Cursor(image.read(index.address, 32), elf.word_bytes, index.address)
        _, start_encoding, count_encoding, pair_encoding = head.take(4)
        if pair_encoding == _USUAL_INDEX and OMITTED not in (start_encoding, count_encoding):
            head.pointer(start_encoding)
            size = head.pointer(count_encoding) * struct.calcsize("ii")
            if size > MAX_TABLE_BYTES:
                raise BadTableError
            pairs = image.read_all(index.address + head.at, size)
            table.use_index(index.address, array("i", pairs))
            return table
    section = elf.section(b".eh_frame")  # a static program is often linked with no index
    if section is None or section.size > MAX_TABLE_BYTES:
        return None
    table.build_index(section.address, section.address + section.size)
    return table


def debug_frame(elf: Elf) -> CallFrameTable | None:
    data = elf.unpacked_content(elf.section(b".debug_frame"), MAX_TABLE_BYTES)
    if not data:
        return None
    table = CallFrameTable(lambda at, size: data[at : at + size], elf.word_bytes, False)
    table.build_index(0, len(data))
    return table
