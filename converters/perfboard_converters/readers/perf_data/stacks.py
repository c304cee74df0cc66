"""From a call chain's bytes to a stack, doing the work once for each distinct chain."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence

from perfboard_converters.model import IDLE_FRAME, NO_STACK, Frame, FrameKind, StackTable
from perfboard_converters.symbols.binary import Binary
from perfboard_converters.symbols.ranges import Ranges
from perfboard_converters.symbols.symbolizer import Symbolizer

_WORD = 1 << 64
KERNEL_MARKER, USER_MARKER, GUEST_MARKER = _WORD - 128, _WORD - 512, _WORD - 2048
_FIRST_MARKER, _DEFERRED_MARKER = _WORD - 4095, _WORD - 640
_KERNEL_BYTES, _USER_BYTES = struct.pack("<Q", KERNEL_MARKER), struct.pack("<Q", USER_MARKER)
_CODE_ADDRESS_BITS = (1 << 48) - 1  # above them, arm64 may keep a pointer's signature
_CACHE_BYTES = 12 << 20
_CACHE_ENTRY_BYTES = 100

UNKNOWN_FRAME = Frame("[unknown]", resolved=False)
_GUEST_FRAME = Frame("[guest]", resolved=False)
_IDLING = re.compile(
    r"idle|halt|mwait|wfi|cpu_relax|cpu_startup_entry|local_irq_(en|re)|finish_task_switch"
)
_INTERRUPT = re.compile(
    r"softirq|(?<!ct_)(?<!rcu_)irq_exit|handle_\w*irq|do_IRQ|_interrupt|sysvec_|el1h?_(64_)?irq"
    r"|__irq_svc|handle_IPI|flush_smp_call_function"
)

Placed = tuple[Binary, int]  # a binary, and an offset in it or what turns an address into one
FrameIndexes = tuple[int, ...]


class AddressSpace(dict[bytes, int]):
    """A process's code; as a dict, the stack of any call chain that was sampled in it.

    A chain is a count and that many words, innermost first, and on arm64 maybe the link register.
    """

    __slots__ = ("_builder", "before_exec", "callers", "code", "leaves", "outer", "user_parts")

    def __init__(self, builder: StackBuilder, code: Ranges[Placed]) -> None:
        self._builder = builder
        self.code = code
        self.before_exec: Ranges[Placed] | None = None
        self.leaves: dict[bytes, FrameIndexes] = {}  # by sampled address
        self.callers: dict[int, FrameIndexes] = {}  # by return address
        self.outer: dict[bytes, int] = {}  # the stack of a run of return addresses

    def __missing__(self, chain: bytes) -> int:
        stack = self._builder.build(self, chain)
        self[chain] = stack
        return stack

    def forget(self) -> None:
        if self or self.leaves:
            for cache in (self, self.leaves, self.callers, self.outer):
                cache.clear()

    def place(self, address: int) -> Placed | None:
        entry = self.code.find(address)
        return (entry[2][0], address + entry[2][1]) if entry else None


class IdleSpace(AddressSpace):
    """Process 0, whose samples are work only while it serves an interrupt."""

    __slots__ = ()

    def __missing__(self, chain: bytes) -> int:
        stack = self[chain] = self._builder.idle_or_work(self._builder.build(self, chain))
        return stack


class StackBuilder:
    def __init__(self, table: StackTable, symbolizer: Symbolizer, kernel: Binary) -> None:
        self.table = table
        self._symbolizer = symbolizer
        self._kernel = kernel
        self._modules: Ranges[Placed | Frame] = Ranges()
        self._kernel_frames: dict[int, FrameIndexes] = {}
        self._kernel_runs: dict[bytes, FrameIndexes] = {}
        self._cached_bytes = 0
        self._caching: dict[int, AddressSpace] = {}
        self.damaged_chains = 0

    def add_kernel_code(self, start: int, end: int, code: Placed | Frame) -> None:
        self._modules.insert(start, end, code)
        self._kernel_frames.clear()
        self._forget_chains()

    def build(self, space: AddressSpace, chain: bytes) -> int:
        """NO_STACK if the chain holds no address."""
        self._cached_bytes += len(chain) + _CACHE_ENTRY_BYTES
        if self._cached_bytes > _CACHE_BYTES:
            self._forget_chains()
        self._caching[id(space)] = space
        end = 8 + 8 * int.from_bytes(chain[:8], "little")
        if end > len(chain):
            self.damaged_chains += 1
            return NO_STACK
        if end < 24:
            return self._from_any_contexts(space, chain[8:end])
        link = chain[end + 8 : end + 16]
        context = chain[8:16]
        if context == _USER_BYTES:
            return self._user_stack(space, chain[16:end], link)
        split = chain.find(_USER_BYTES, 16, end)
        if context != _KERNEL_BYTES or (split > 0 and split % 8):
            return self._from_any_contexts(space, chain[8:end])
        if split < 0:
            return self._push(NO_STACK, self._kernel_run(chain[16:end]))
        user = chain[split + 8 : end]
        stack = self._exec_call(space, user) if space.before_exec and len(user) == 8 else NO_STACK
        if user and stack == NO_STACK:
            stack = self._user_stack(space, user, link)
        return self._push(stack, self._kernel_run(chain[16:split]))

    def with_unwound(self, chain: bytes, user: Sequence[Placed | None]) -> int:
        """The chain's kernel part, called from user frames that were found elsewhere."""
        stack = NO_STACK
        for placed in reversed(user):
            stack = self._push(stack, self._frames(placed))
        if chain[8:16] != _KERNEL_BYTES:
            return stack
        return self._push(stack, self._kernel_run(chain[16:].partition(_USER_BYTES)[0]))

    def idle_or_work(self, stack: int) -> int:
        frames = self.table.path(stack)
        if not frames or any(frame.kind is not FrameKind.KERNEL for frame in frames):
            return stack  # in a container, every task outside it has pid 0
        names = " ".join(frame.name for frame in frames if frame.resolved)
        if names and (_INTERRUPT.search(names) or not _IDLING.search(names)):
            return stack
        return self.table.add_path([IDLE_FRAME])

    def _push(self, stack: int, frames: FrameIndexes) -> int:
        add = self.table.add_stack
        for frame in frames:
            stack = add(stack, frame)
        return stack

    def _user_stack(self, space: AddressSpace, words: bytes, link: bytes) -> int:
        sampled, callers = words[:8], words[8:]
        leaf = space.leaves.get(sampled)
        if leaf is None:
            self._cached_bytes += _CACHE_ENTRY_BYTES
            leaf = self._frames(space.place(int.from_bytes(sampled, "little")))
            space.leaves[sampled] = leaf
        stack = space.outer.get(callers)
        if stack is None:
            self._cached_bytes += len(callers) + _CACHE_ENTRY_BYTES
            stack = space.outer[callers] = self._outer_stack(space, _words(callers))
        if link and link[:6] != callers[:6]:
            stack = self._push(stack, self._frameless_caller(space, link, leaf))
        add = self.table.add_stack
        for frame in leaf:
            stack = add(stack, frame)
        return stack

    def _outer_stack(self, space: AddressSpace, addresses: Sequence[int]) -> int:
        stack, add, known = NO_STACK, self.table.add_stack, space.callers
        for address in reversed(addresses):
            frames = known.get(address)
            if frames is None:
                frames = self._caller(space, address)
            for frame in frames:
                stack = add(stack, frame)
        return stack

    def _caller(self, space: AddressSpace, address: int) -> FrameIndexes:
        """A call that ends a function returns into the next one, so look just before the return.

        Two bytes is the shortest call, and also clears Thumb's low bit. A signal's return
        address is the start of a function, with no call before it.
        """
        frames: FrameIndexes = ()
        if address < _FIRST_MARKER:
            frames = self._frames(space.place(address - 2))
            if not self.table.frames[frames[0]].resolved:
                frames = self._frames(space.place(address))
        self._cached_bytes += _CACHE_ENTRY_BYTES
        space.callers[address] = frames
        return frames

    def _frameless_caller(
        self, space: AddressSpace, link: bytes, leaf: FrameIndexes
    ) -> FrameIndexes:
        """The link register points into the caller, unless the leaf has since made a call."""
        address = int.from_bytes(link, "little") & _CODE_ADDRESS_BITS
        if space.code.find(address) is None:
            return ()
        frames = space.callers.get(address) or self._caller(space, address)
        return () if frames[0] == leaf[0] else frames

    def _exec_call(self, space: AddressSpace, word: bytes) -> int:
        """Until execve returns, the address in user code is that of the old program."""
        address = int.from_bytes(word, "little")
        old = space.before_exec.find(address) if space.before_exec else None
        if old is None or space.code.find(address):
            return NO_STACK
        return self._push(NO_STACK, self._frames((old[2][0], address + old[2][1])))

    def _kernel_run(self, words: bytes) -> FrameIndexes:
        run = self._kernel_runs.get(words)
        if run is None:
            frames: list[int] = []
            for address in _words(words):
                if address == _DEFERRED_MARKER:
                    break
                frames[:0] = self._kernel_frames.get(address) or self._in_kernel(address)
            run = self._kernel_runs[words] = tuple(frames)
            self._cached_bytes += 2 * len(words) + _CACHE_ENTRY_BYTES
        return run

    def _in_kernel(self, address: int) -> FrameIndexes:
        if address >= _FIRST_MARKER:
            return ()
        entry = self._modules.find(address)
        code = entry[2] if entry else (self._kernel, 0)
        if isinstance(code, Frame):
            frames: FrameIndexes = (self.table.add_frame(code),)
        else:
            frames = self._frames((code[0], address + code[1]))
        self._kernel_frames[address] = frames
        return frames

    def _from_any_contexts(self, space: AddressSpace, words: bytes) -> int:
        """The rare chain: with a hypervisor's or a guest's part, or with no marker."""
        frames: list[int] = []
        context = USER_MARKER
        for address in _words(words):
            if address >= _FIRST_MARKER:
                context = address
            elif context == KERNEL_MARKER:
                frames[:0] = self._in_kernel(address)
            elif context == USER_MARKER:
                frames[:0] = self._frames(space.place(address))
            elif context != _DEFERRED_MARKER:
                frames.insert(0, self.table.add_frame(_GUEST_FRAME))
        return self._push(NO_STACK, tuple(frames))

    def _frames(self, placed: Placed | None) -> FrameIndexes:
        if placed is None:
            return (self.table.add_frame(UNKNOWN_FRAME),)
        frames = self._symbolizer.symbols(placed[0]).frames(placed[1])
        return tuple(map(self.table.add_frame, frames))

    def _forget_chains(self) -> None:
        for space in self._caching.values():
            space.forget()
        self._caching.clear()
        self._kernel_runs.clear()
        self._cached_bytes = 0


def _words(data: bytes) -> Sequence[int]:
    return memoryview(data[: len(data) & ~7]).cast("Q").tolist()
