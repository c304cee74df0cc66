"""A function's instructions with their lines, and the one behind each sampled offset."""

from bisect import bisect_right
from typing import NamedTuple

from perfboard_analyzer.annotate.costs import AddressCosts
from perfboard_analyzer.annotate.disassembly import Instruction
from perfboard_analyzer.annotate.matching import SampledFunction
from perfboard_converters.model import SourceLine
from perfboard_converters.symbols.dso import CALL_BYTES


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

    def entry_offset(self, offset: int, is_leaf: bool) -> int | None:
        """Of the instruction that a sample was at, or of the call that a caller was in."""
        index = bisect_right(self._starts, offset) - 1
        if index >= 0:
            start = self._starts[index]
            instruction = self._decoded[start]
            if offset >= start + instruction.size_bytes:
                return None
            # Some callers' offsets are return addresses, and were not moved back into the call.
            is_moved = offset > start or (
                instruction.is_call and instruction.size_bytes == CALL_BYTES
            )
            if not (is_leaf or is_moved) and index:
                before = self._starts[index - 1]
                call = self._decoded[before]
                start = before if call.is_call and before + call.size_bytes == start else start
            offset = start
        return offset if offset in self.entries else None
