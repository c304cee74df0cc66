"""From a call chain's bytes to a stack, doing the work once for each distinct chain.

A chain is a count and that many words, innermost first, and on arm64 maybe the link register.
Words near 2**64 are markers, which say whose addresses follow.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache, reduce

from perfboard_converters.model import NO_STACK, Frame, StackTable
from perfboard_converters.readers.idle import idle_or_work
from perfboard_converters.readers.perf_data.places import UNKNOWN_FRAME, Placed, Places, Region
from perfboard_converters.symbols.binary import Binary
from perfboard_converters.symbols.ranges import Ranges
from perfboard_converters.symbols.symbolizer import Symbolizer

_WORD = 1 << 64
KERNEL_MARKER, USER_MARKER, GUEST_MARKER = _WORD - 128, _WORD - 512, _WORD - 2048
_FIRST_MARKER, _DEFERRED_MARKER = _WORD - 4095, _WORD - 640
_KERNEL_BYTES, _USER_BYTES = struct.pack("<Q", KERNEL_MARKER), struct.pack("<Q", USER_MARKER)
_CODE_ADDRESS_BITS = (1 << 48) - 1  # above them, arm64 may keep a pointer's signature
_CACHE_BYTES = 6 << 20
_KERNEL_CACHE_BYTES = 3 << 20
_CACHE_ENTRY_BYTES = 100
_chain_head = struct.Struct("<QQQ").unpack_from
_chain_of_two = struct.Struct("<QQQQ").unpack
_word_at = struct.Struct("<Q").unpack_from

_GUEST_FRAME = Frame("[guest]", resolved=False)

_KernelPath = tuple[list[int], dict[int, int]]  # places, and their stack on top of each user stack


class AddressSpace(dict[bytes, int]):
    """A process's code; as a dict, the stack of any call chain that was sampled in it."""

    __slots__ = ("_builder", "before_exec", "code", "outer")

    def __init__(self, builder: StackBuilder, code: Ranges[Region]) -> None:
        self._builder = builder
        self.code = code
        self.before_exec: Ranges[Region] | None = None
        self.outer: dict[bytes, int] = {}  # the stack of each run of return addresses

    def __missing__(self, chain: bytes) -> int:
        """In a system-wide recording most chains are new, so the commonest kind is done inline."""
        builder, size = self._builder, len(chain)
        builder.room -= size + _CACHE_ENTRY_BYTES
        if builder.room < 0 or not self:
            builder.make_room(self)
        if size == 32:
            count, context, address, caller = _chain_of_two(chain)
        else:
            count, context, address = _chain_head(chain) if size >= 24 else (0, 0, 0)
            caller = _FIRST_MARKER
        if context == USER_MARKER and size == 8 + 8 * count:
            code, stack = self.code, None
            # Without frame pointers, the one caller is mostly junk that will not be seen again.
            if (
                caller < _FIRST_MARKER
                and not code.values[bisect_right(code.bounds, caller)][1].binary
            ):
                stack = builder.unknown_caller
            if stack is None and (stack := self.outer.get(chain[24:])) is None:
                stack = builder.outer_stack(self, chain[24:])
            bias, learned, bounds, places = code.values[bisect_right(code.bounds, address)]
            place = places[bisect_right(bounds, address + bias)]
            stack = builder.push(stack, place if place >= 0 else learned.learn(address + bias))
        else:
            stack = builder.build(self, chain)
        self[chain] = stack
        return stack

    def forget(self) -> None:
        self.clear()
        self.outer.clear()

    def place(self, address: int) -> Placed | None:
        bias, learned, _, _ = self.code.at(address)
        return (learned.binary, address + bias) if learned.binary else None


class IdleSpace(AddressSpace):
    """Process 0, whose samples are work only while it serves an interrupt."""

    __slots__ = ()

    def __missing__(self, chain: bytes) -> int:
        stack = self[chain] = idle_or_work(self._builder.table, super().__missing__(chain))
        return stack


class StackBuilder:
    def __init__(self, table: StackTable, symbolizer: Symbolizer, kernel: Binary) -> None:
        self.table = table
        self.places = Places(table, symbolizer)
        self.push = self.places.push
        self._unmapped = self.places.fixed(UNKNOWN_FRAME)
        self._kernel_code = Ranges(self.places.region(kernel, 0))
        self._kernel_places: dict[int, int] = {}
        self._kernel_paths: dict[bytes, _KernelPath] = {}  # by return addresses
        self._kernel_room = _KERNEL_CACHE_BYTES  # apart, since these outlive any process
        self._caching: dict[int, AddressSpace] = {}
        self.unknown_caller: int | None = None  # the stack of one unmapped address, once seen
        self.room = _CACHE_BYTES  # left in the caches of chains
        self.damaged_chains = 0

    def no_code(self) -> Ranges[Region]:
        return Ranges(self._unmapped)

    def add_kernel_code(self, start: int, end: int, region: Region) -> None:
        self._kernel_code.insert(start, end, region)
        self._kernel_places.clear()
        self.forget_chains()

    def make_room(self, space: AddressSpace) -> None:
        if self.room < 0:
            self._forget_spaces()
        self._caching[id(space)] = space

    def build(self, space: AddressSpace, chain: bytes) -> int:
        """NO_STACK if the chain holds no address."""
        count, context, address = _chain_head(chain.ljust(24, b"\0"))
        end = 8 + 8 * count
        if end > len(chain):
            self.damaged_chains += 1
            return NO_STACK
        link = chain[end + 8 : end + 16]
        if context == USER_MARKER and count > 1:
            return self._user_stack(space, chain[16:end], link)
        split = chain.find(_USER_BYTES, 24, end)
        if split < 0:
            split = end
        if context != KERNEL_MARKER or count < 2 or split % 8 or address >= _FIRST_MARKER:
            return self._from_any_contexts(space, chain[8:end])
        user = chain[split + 8 : end]
        stack = self._user_stack(space, user, link) if user else NO_STACK
        return self._under_kernel(stack, address, chain[24:split])

    def with_unwound(self, chain: bytes, user: Sequence[Placed | None]) -> int:
        """The chain's kernel part, called from user frames that were found elsewhere."""
        stack = NO_STACK
        for placed in reversed(user):
            learned = self.places.of(placed[0]) if placed else self._unmapped[1]
            stack = self.push(stack, learned.place(placed[1] if placed else 0))
        kernel = chain[16:].partition(_USER_BYTES)[0] if chain[8:16] == _KERNEL_BYTES else b""
        if len(kernel) < 8:
            return stack
        return self._under_kernel(stack, _word_at(kernel)[0], kernel[8:])

    def outer_stack(self, space: AddressSpace, callers: bytes) -> int:
        """A call that ends a function returns into the next one, so look just before the return.

        Two bytes is the shortest call, and also clears Thumb's low bit. The outermost address is
        taken as it is, since it is seldom a true return; so is one with no name before it.
        """
        stack, push, unnamed = NO_STACK, self.push, self.places.unnamed
        starts, regions = space.code.bounds, space.code.values
        back = 0
        for address in _word_reader(len(callers))(callers)[::-1]:
            bias, learned, bounds, places = regions[bisect_right(starts, address)]
            place = places[bisect_right(bounds, address + bias - back)]
            if place < 0:
                place = learned.learn(address + bias - back)
            if learned.binary:
                if back and place in unnamed:
                    place = learned.place(address + bias)
                back = 2
            elif address >= _FIRST_MARKER:
                continue
            stack = push(stack, place)
        if len(callers) == 8 and stack != NO_STACK and not back:
            self.unknown_caller = stack
        self.room -= len(callers) + _CACHE_ENTRY_BYTES
        space.outer[callers] = stack
        return stack

    def _user_stack(self, space: AddressSpace, words: bytes, link: bytes) -> int:
        callers, (address,) = words[8:], _word_at(words)
        stack = space.outer.get(callers)
        if stack is None:
            stack = self.outer_stack(space, callers)
        region = space.code.values[bisect_right(space.code.bounds, address)]
        if region is self._unmapped and space.before_exec and not callers:
            region = space.before_exec.at(address)  # execve has yet to return from the old program
        bias, learned, bounds, places = region
        place = places[bisect_right(bounds, address + bias)]
        if place < 0:
            place = learned.learn(address + bias)
        if link and link[:6] != callers[:6]:
            stack = self._with_frameless_caller(stack, space, link, place)
        return self.push(stack, place)

    def _with_frameless_caller(
        self, stack: int, space: AddressSpace, link: bytes, leaf: int
    ) -> int:
        """The link register points into the caller, unless the leaf has since made a call."""
        address = int.from_bytes(link, "little") & _CODE_ADDRESS_BITS
        bias, learned, _, _ = space.code.at(address)
        if learned.binary is None:
            return stack
        caller = learned.place(address + bias - 2)
        is_leaf = self.places.function(caller) == self.places.function(leaf)
        return stack if is_leaf else self.push(stack, caller)

    def _under_kernel(self, stack: int, address: int, callers: bytes) -> int:
        places, stacks = self._kernel_paths.get(callers) or self._kernel_path(callers)
        outer = stacks.get(stack)
        if outer is None:
            outer = stacks[stack] = reduce(self.push, places, stack)
            self._kernel_room -= _CACHE_ENTRY_BYTES // 2
            if self._kernel_room < 0:
                self._forget_kernel_paths()
        return self.push(outer, self._kernel_places.get(address) or self._in_kernel(address))

    def _kernel_path(self, callers: bytes) -> _KernelPath:
        words, known = _words(callers), self._kernel_places.get
        if _DEFERRED_MARKER in words:  # a token for the user part follows it
            words = words[: words.index(_DEFERRED_MARKER)]
        places = [
            known(word) or self._in_kernel(word) for word in words[::-1] if word < _FIRST_MARKER
        ]
        self._kernel_room -= 2 * len(callers) + 4 * _CACHE_ENTRY_BYTES
        return self._kernel_paths.setdefault(callers, (places, {}))

    def _in_kernel(self, address: int) -> int:
        bias, learned, _, _ = self._kernel_code.at(address)
        place = self._kernel_places[address] = learned.place(address + bias)
        return place

    def _from_any_contexts(self, space: AddressSpace, words: bytes) -> int:
        """The rare chain: empty, with a hypervisor's or a guest's part, or with no marker."""
        places = []
        context = USER_MARKER
        for address in _words(words):
            if address >= _FIRST_MARKER:
                context = address
            elif context == KERNEL_MARKER:
                places.append(self._in_kernel(address))
            elif context == USER_MARKER:
                bias, learned, _, _ = space.code.at(address)
                places.append(learned.place(address + bias))
            elif context != _DEFERRED_MARKER:
                places.append(self.places.number((_GUEST_FRAME,)))
        stack = NO_STACK
        for place in reversed(places):
            stack = self.push(stack, place)
        return stack

    def forget_chains(self) -> None:
        self._forget_spaces()
        self._forget_kernel_paths()

    def _forget_kernel_paths(self) -> None:
        self._kernel_paths.clear()
        self._kernel_room = _KERNEL_CACHE_BYTES

    def _forget_spaces(self) -> None:
        for space in self._caching.values():
            space.forget()
        self._caching.clear()
        self.room = _CACHE_BYTES


def _words(data: bytes) -> tuple[int, ...]:
    return _word_reader(len(data))(data)


@cache
def _word_reader(size: int) -> Callable[[bytes], tuple[int, ...]]:
    return struct.Struct(f"<{size >> 3}Q").unpack_from
