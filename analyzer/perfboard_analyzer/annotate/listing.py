"""A function's instructions with their lines, and the one behind each sampled offset."""

from bisect import bisect_right
from typing import NamedTuple

from perfboard_analyzer.annotate.costs import AddressCosts, Role
from perfboard_analyzer.annotate.disassembly import Instruction
from perfboard_analyzer.annotate.matching import SampledFunction
from perfboard_converters.model import SourceLine
from perfboard_converters.symbols.dso import CALL_BYTES

_THUMB_BIT = 1  # in a return address


class Entry(NamedTuple):
    instruction: Instruction
    symbol: str
    # From the annotated function's own line to that of the innermost inlined code.
    lines: tuple[SourceLine, ...]
    functions: tuple[str, ...]  # that those lines are in


class CodeListing:
    """`entries` is by offset. With no disassembly, it has only the offsets that were sampled."""

    def __init__(self, function: SampledFunction, costs: AddressCosts) -> None:
        code = function.code
        self._decoded = code.disassemble(function.depths, costs.leaves[code])
        self._starts = sorted(self._decoded)
        scopes = code.scopes({*self._decoded, *function.depths})
        # Found again, since addr2line's idea of a function's first line depends on the question.
        own = {
            frame
            for offset, depth in function.depths.items()
            for frame in scopes[offset][0][depth : depth + 1]
        }
        self.entries: dict[int, Entry] = {}
        for offset in sorted(self._decoded or function.depths):
            frames, lines = scopes[offset]
            depth = next((depth for depth, frame in enumerate(frames) if frame in own), None)
            if depth is None and not any(frame.inlined for frame in own):
                depth = 0  # padding or data, of which the debug information says nothing
            if depth is not None:
                unread = Instruction(code.address_of(offset), 0, "")
                names = tuple(frame.name for frame in frames[depth:])
                instruction = self._decoded.get(offset, unread)
                self.entries[offset] = Entry(instruction, frames[0].name, lines[depth:], names)
        self.has_lines = any(at.line for entry in self.entries.values() for at in entry.lines)

    def entry_offset(self, offset: int, role: Role) -> int | None:
        """Of the instruction that a sample was at, or of the call that a caller was in."""
        index = bisect_right(self._starts, offset) - 1
        if index >= 0:
            start = self._starts[index]
            if offset >= start + self._decoded[start].size_bytes:
                return None
            before = self._starts[max(index - 1, 0)]
            offset = before if self._is_return(offset, start, before, role) else start
        return offset if offset in self.entries else None

    def _is_return(self, offset: int, start: int, before: int, role: Role) -> bool:
        """Most callers' offsets have been moved back into the call, but not all."""
        instruction, previous = self._decoded[start], self._decoded[before]
        if role is Role.SAMPLED or before + previous.size_bytes != start:
            return False
        if role is Role.ENTERING_KERNEL:
            return previous.is_system_call
        is_moved = instruction.is_call and offset >= start + instruction.size_bytes - CALL_BYTES
        return previous.is_call and not is_moved and offset - start <= _THUMB_BIT
