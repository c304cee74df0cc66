"""From a call chain's bytes to a row in the table of locations.

A chain is a count and that many words, innermost first, and on arm64 maybe the link register.
Words near 2**64 are markers, which say whose addresses follow. A chain that our unwinder could not
finish ends in one of CUT_ADDRESSES, which perf takes for an address in no mapping.

Most of the reader's time is spent here, so the work is done once for each distinct part. A process
caches the row of each whole chain, and that of each run of return addresses. Callers' rows are
shared between all processes. A leaf gets a new row for each new chain, with no check for an equal
one: a system-wide recording has a new leaf for most of its samples, and an index of them would cost
several times the memory of the table. The caches are emptied when they are full, which costs time
and some repeated rows, and changes no result.
"""

from __future__ import annotations

import struct
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from perfboard_converters.columns import extend
from perfboard_converters.model import NO_STACK, Frame, StackCut
from perfboard_converters.readers.perf_data.attributes import EXCLUDE_KERNEL_CHAIN, EventAttr
from perfboard_converters.symbols.dso import CALL_BYTES, Dso, RawLocations
from perfboard_converters.symbols.ranges import Ranges

if TYPE_CHECKING:
    from perfboard_converters.unwind.walk import Walker

_WORD = 1 << 64
KERNEL_MARKER, USER_MARKER, GUEST_MARKER = _WORD - 128, _WORD - 512, _WORD - 2048
_FIRST_MARKER, _DEFERRED_MARKER = _WORD - 4095, _WORD - 640
_FIRST_CUT = 0xFFFF_FFFF_DEAD_0000
CUT_ADDRESSES = {cut: _FIRST_CUT + number for number, cut in enumerate(StackCut)}
CUTS_BY_ADDRESS = {address: cut for cut, address in CUT_ADDRESSES.items()}
_KERNEL_BYTES, _USER_BYTES = struct.pack("<Q", KERNEL_MARKER), struct.pack("<Q", USER_MARKER)
_CODE_ADDRESS_BITS = (1 << 48) - 1  # above them, arm64 may keep a pointer's signature
_DEFAULT_MAX_FRAMES = 127  # kernel.perf_event_max_stack
_CACHE_BYTES = 6 << 20
_SHARED_CACHE_BYTES = 12 << 20
_CACHE_ENTRY_BYTES = 100
_chain_head = struct.Struct("<QQQ").unpack_from
_chain_of_two = struct.Struct("<QQQQ").unpack
_word_at = struct.Struct("<Q").unpack_from

_UNMAPPED, _GUEST = 0, 1  # the first entries of `RawLocations.code`
_FIRST_CODE = (Frame("[unknown]", resolved=False), Frame("[guest]", resolved=False))

Region = tuple[int, int]
"""Mapped code: its index in `RawLocations.code`, and what turns an address into an offset."""
_NO_REGION = (_UNMAPPED, 0)

DsoOffset = tuple[Dso, int]
UserStack = tuple[DsoOffset | StackCut | None, ...]  # innermost first

_Place = tuple[int, int, int]  # what a row holds: its caller, its code and its offset


@dataclass(eq=False, slots=True)
class AddressSpace:
    """A process's code, and the rows of what was sampled in it since that last changed."""

    regions: Ranges[Region] = field(default_factory=lambda: Ranges(_NO_REGION))
    before_exec: Ranges[Region] | None = None
    is_idle: bool = False  # process 0
    chain_rows: dict[bytes, int] = field(default_factory=dict)
    caller_rows: dict[bytes, int] = field(default_factory=dict)  # by return addresses
    walker: Walker | None = None

    def clear_caches(self) -> None:
        self.chain_rows.clear()
        self.caller_rows.clear()

    def forget_code(self) -> None:
        """For when its mappings change, or it ends."""
        self.clear_caches()
        self.walker = None

    def exec(self) -> None:
        self.before_exec, self.regions = self.regions, Ranges(_NO_REGION)
        self.forget_code()


class ChainDecoder:
    def __init__(self, kernel: Dso) -> None:
        self.locations = RawLocations(code=[*_FIRST_CODE])
        self._new_rows: list[_Place] = []  # a block at a time is far cheaper to add to the table
        self._stored_count = 0
        self._code_indexes: dict[Dso | Frame, int] = {}
        self._kernel_regions = Ranges((self.index_of(kernel), 0))
        # Rows that are shared, apart by how naming must treat them.
        self._exact: dict[_Place, int] = {}
        self._returns: dict[_Place, int] = {}
        self._after_links: dict[_Place, int] = {}
        self._unwound: dict[_Place, int] = {}
        self._unwound_chains: dict[tuple[bytes, UserStack], int] = {}
        self._kernel_rows: dict[bytes, dict[int, int]] = {}  # by return addresses, then by caller
        self._unmapped_caller: int | None = None  # the row of a lone one, once it is seen
        self._caching: set[AddressSpace] = set()
        self._room = _CACHE_BYTES
        self._shared_room = _SHARED_CACHE_BYTES  # apart, since these outlive any process
        self.damaged = 0

    def index_of(self, code: Dso | Frame) -> int:
        index = self._code_indexes.setdefault(code, len(self.locations.code))
        if index == len(self.locations.code):
            self.locations.code.append(code)
        return index

    def add_kernel_code(self, start: int, end: int, region: Region) -> None:
        self._kernel_regions.insert(start, end, region)
        self._clear_space_caches()
        self._kernel_rows.clear()
        self._unwound_chains.clear()

    def locate(self, space: AddressSpace, address: int) -> DsoOffset | None:
        index, bias = space.regions.at(address)
        code = self.locations.code[index]
        return (code, address + bias) if isinstance(code, Dso) else None

    def mapped(self, space: AddressSpace) -> Iterable[Dso]:
        codes = (self.locations.code[index] for index, _ in space.regions.values)
        return (code for code in codes if isinstance(code, Dso))

    def rows(self, spaces: Iterable[AddressSpace], chains: Iterable[bytes]) -> list[int]:
        """The innermost row of each chain, or NO_STACK if it holds no address."""
        rows = []
        for space, chain in zip(spaces, chains, strict=True):
            row = space.chain_rows.get(chain)
            rows.append(self._add_chain(space, chain) if row is None else row)
        return rows

    def store_rows(self) -> None:
        """Move the rows that were handed out so far into the table."""
        table = self.locations.table
        columns = (table.caller, table.binary, table.offset)
        for column, values in zip(columns, zip(*self._new_rows, strict=True), strict=False):
            extend(column, values)
        self._new_rows.clear()
        self._stored_count = len(table)

    def unwound_row(self, chain: bytes, user: UserStack, is_checked: bool) -> int:
        """The chain's kernel part, called from user frames that were found elsewhere."""
        kernel = chain[16:].partition(_USER_BYTES)[0] if chain[8:16] == _KERNEL_BYTES else b""
        row = self._unwound_chains.get((kernel, user))
        if row is None:
            row, marks = NO_STACK, None if is_checked else self.locations.unwound_rows
            for place in reversed(user):
                if isinstance(place, StackCut):
                    code, offset = self.index_of(place.frame), CUT_ADDRESSES[place]
                else:
                    code, offset = (self.index_of(place[0]), place[1]) if place else _NO_REGION
                row = self._shared(self._unwound, (row, code, offset), marks)
            if len(kernel) >= 8:
                row = self._kernel_leaf(row, _word_at(kernel)[0], kernel[8:])
            self._use_shared_room(len(kernel) + 2 * _CACHE_ENTRY_BYTES)
            self._unwound_chains[kernel, user] = row
        return row

    def _add_chain(self, space: AddressSpace, chain: bytes) -> int:
        """The commonest kind of chain, which is all in user code, is decoded inline."""
        size = len(chain)
        self._room -= size + _CACHE_ENTRY_BYTES
        if self._room < 0:
            self._clear_space_caches()
        if not space.chain_rows:
            self._caching.add(space)
        if size == 32:
            count, context, address, lone = _chain_of_two(chain)
        else:
            count, context, address = _chain_head(chain) if size >= 24 else (0, 0, 0)
            lone = _FIRST_MARKER
        if context == USER_MARKER and size == 8 + 8 * count:
            bounds, regions, caller = space.regions.bounds, space.regions.values, None
            # Without frame pointers, the one caller is mostly junk that will not be seen again.
            if lone < _FIRST_CUT and regions[bisect_right(bounds, lone)] is _NO_REGION:
                caller = self._unmapped_caller
            if caller is None and (caller := space.caller_rows.get(chain[24:])) is None:
                caller = self._add_callers(space, chain[24:])
            code, bias = regions[bisect_right(bounds, address)]
            row = self._stored_count + len(self._new_rows)
            self._new_rows.append((caller, code, address + bias))
        else:
            row = self._add_any_chain(space, chain)
            if space.is_idle and row != NO_STACK:
                self.locations.idle_rows.append(row)
        space.chain_rows[chain] = row
        return row

    def _add_any_chain(self, space: AddressSpace, chain: bytes) -> int:
        count, context, address = _chain_head(chain.ljust(24, b"\0"))
        end = 8 + 8 * count
        if end > len(chain):
            self.damaged += 1
            return NO_STACK
        link = chain[end + 8 : end + 16]
        if context == USER_MARKER and count > 1:
            return self._user_part(space, chain[16:end], link, is_leaf=True)
        split = chain.find(_USER_BYTES, 24, end)
        if split < 0:
            split = end
        if context != KERNEL_MARKER or count < 2 or split % 8 or address >= _FIRST_MARKER:
            return self._add_mixed_chain(space, chain[8:end])
        user = chain[split + 8 : end]
        row = self._user_part(space, user, link, is_leaf=False) if user else NO_STACK
        return self._kernel_leaf(row, address, chain[24:split])

    def _add_callers(self, space: AddressSpace, callers: bytes) -> int:
        """The outermost address is taken as it is, since it is seldom a true return."""
        row, is_return = NO_STACK, False
        bounds, regions = space.regions.bounds, space.regions.values
        for address in _words(callers)[::-1]:
            code, bias = regions[bisect_right(bounds, address)]
            known, marks = self._exact, None
            if code == _UNMAPPED:
                if address >= _FIRST_MARKER:
                    continue
                place = row, code, 0  # junk, and so not worth a row for each value
                if cut := CUTS_BY_ADDRESS.get(address):
                    place, is_return = (row, self.index_of(cut.frame), address), True
            elif is_return and (offset := address + bias - CALL_BYTES) >= 0:
                place, known, marks = (row, code, offset), self._returns, self.locations.return_rows
            else:
                place, is_return = (row, code, address + bias), True
            row = known.get(place) or self._shared(known, place, marks)
        if len(callers) == 8 and row != NO_STACK and not is_return:
            self._unmapped_caller = row
        self._room -= len(callers) + _CACHE_ENTRY_BYTES
        space.caller_rows[callers] = row
        return row

    def _user_part(self, space: AddressSpace, words: bytes, link: bytes, is_leaf: bool) -> int:
        callers, (address,) = words[8:], _word_at(words)
        caller = space.caller_rows.get(callers)
        if caller is None:
            caller = self._add_callers(space, callers)
        code, bias = space.regions.at(address)
        is_alone = not callers or _word_at(callers)[0] in CUTS_BY_ADDRESS
        if code == _UNMAPPED and space.before_exec and is_alone:
            code, bias = space.before_exec.at(address)  # execve has yet to leave the old program
        known, marks = self._exact, None
        if link and link[:6] != callers[:6]:
            returned = int.from_bytes(link, "little") & _CODE_ADDRESS_BITS
            link_code, link_bias = space.regions.at(returned)
            if link_code != _UNMAPPED:
                offset = max(returned + link_bias - CALL_BYTES, 0)
                caller = self._shared(self._exact, (caller, link_code, offset))
                known, marks = self._after_links, self.locations.link_rows
        if is_leaf:
            return self._add_row((caller, code, address + bias), marks)
        return self._shared(known, (caller, code, address + bias), marks)

    def _kernel_leaf(self, user_row: int, address: int, callers: bytes) -> int:
        by_user_row = self._kernel_rows.get(callers)
        row = by_user_row.get(user_row) if by_user_row else None
        if row is None:
            row = self._add_kernel_callers(user_row, callers)
        code, bias = self._kernel_regions.at(address)
        return self._add_row((row, code, address + bias))

    def _add_kernel_callers(self, user_row: int, callers: bytes) -> int:
        row, words = user_row, _words(callers)
        if _DEFERRED_MARKER in words:  # a token for the user part follows it
            words = words[: words.index(_DEFERRED_MARKER)]
        bounds, regions = self._kernel_regions.bounds, self._kernel_regions.values
        for address in words[::-1]:
            if address < _FIRST_MARKER:
                code, bias = regions[bisect_right(bounds, address)]
                row = self._shared(self._exact, (row, code, address + bias))
        is_new = callers not in self._kernel_rows
        self._use_shared_room(_CACHE_ENTRY_BYTES + is_new * (len(callers) + 2 * _CACHE_ENTRY_BYTES))
        self._kernel_rows.setdefault(callers, {})[user_row] = row
        return row

    def _add_mixed_chain(self, space: AddressSpace, words: bytes) -> int:
        """The rare chain: empty, with a hypervisor's or a guest's part, or with no marker."""
        places = []
        context = USER_MARKER
        for address in _words(words):
            if address >= _FIRST_MARKER:
                context = address
            elif context in (KERNEL_MARKER, USER_MARKER):
                regions = self._kernel_regions if context == KERNEL_MARKER else space.regions
                code, bias = regions.at(address)
                places.append((code, address + bias))
            elif context != _DEFERRED_MARKER:
                places.append((_GUEST, address))
        row = NO_STACK
        for code, offset in places[:0:-1]:
            row = self._shared(self._exact, (row, code, offset))
        return self._add_row((row, *places[0])) if places else NO_STACK

    def _shared(
        self, known: dict[_Place, int], place: _Place, marks: array[int] | None = None
    ) -> int:
        row = known.get(place)
        if row is None:
            self._use_shared_room(2 * _CACHE_ENTRY_BYTES)
            row = known[place] = self._add_row(place, marks)
        return row

    def _add_row(self, place: _Place, marks: array[int] | None = None) -> int:
        row = self._stored_count + len(self._new_rows)
        self._new_rows.append(place)
        if marks is not None:
            marks.append(row)
        return row

    def _use_shared_room(self, size: int) -> None:
        self._shared_room -= size
        if self._shared_room < 0:
            self._clear_shared_caches()

    def clear_caches(self) -> None:
        self._clear_space_caches()
        self._clear_shared_caches()

    def _clear_shared_caches(self) -> None:
        for known in (self._exact, self._returns, self._after_links, self._unwound):
            known.clear()
        self._unwound_chains.clear()
        self._kernel_rows.clear()
        self._shared_room = _SHARED_CACHE_BYTES

    def _clear_space_caches(self) -> None:
        for space in self._caching:
            space.clear_caches()
        self._caching.clear()
        self._room = _CACHE_BYTES


class FrameLimit:
    """Marks the chains of one event that the kernel ended at its limit of frames.

    A recording holds that limit only if perf was given one. Otherwise it counts as the default,
    until a longer chain is seen.
    """

    def __init__(self, event: EventAttr) -> None:
        self._max_frames = event.max_frames or _DEFAULT_MAX_FRAMES
        # Where the kernel recorded none of its own frames, the reader has added the sampled one.
        self._counts_kernel = not event.flags & EXCLUDE_KERNEL_CHAIN
        self._is_raised = False
        self.shortest_bytes = 8 * (2 + self._max_frames)

    def mark(self, chains: Iterable[bytes]) -> list[bytes]:
        chains = list(chains)
        deep = {chain for chain in chains if len(chain) >= self.shortest_bytes}
        counts = {chain: self._frame_count(chain) for chain in deep}
        self._is_raised |= any(count > self._max_frames for count in counts.values())
        if self._is_raised:
            return chains
        marked = {chain: _with_cut(chain) for chain in deep if counts[chain] == self._max_frames}
        return list(map(marked.get, chains, chains))

    def _frame_count(self, chain: bytes) -> int:
        """Or 0, for one that is damaged or has no user part."""
        count, *words = _words(chain)
        if count > len(words) or USER_MARKER not in words[:count]:
            return 0
        first = 0 if self._counts_kernel else words.index(USER_MARKER)
        return sum(word < _FIRST_MARKER for word in words[first:count])


def _with_cut(chain: bytes) -> bytes:
    end = 8 + 8 * _word_at(chain)[0]
    words = chain[8:end]
    if words.endswith(_USER_BYTES):  # the kernel's frames left no room, and a mark needs a callee
        words += bytes(8)
    words += struct.pack("<Q", CUT_ADDRESSES[StackCut.FRAME_LIMIT])
    return struct.pack("<Q", len(words) // 8) + words + chain[end:]


def is_cut(chain: bytes) -> bool:
    return int.from_bytes(chain[-8:], "little") in CUTS_BY_ADDRESS


def user_frame_count(chain: bytes) -> int:
    return len(chain.partition(_USER_BYTES)[2]) // 8


def _words(data: bytes) -> tuple[int, ...]:
    return _word_reader(len(data))(data)


@cache
def _word_reader(size: int) -> Callable[[bytes], tuple[int, ...]]:
    return struct.Struct(f"<{size >> 3}Q").unpack_from
