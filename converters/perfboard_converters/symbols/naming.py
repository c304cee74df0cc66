"""The pass that turns decoded locations into frames and stacks."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import defaultdict
from itertools import compress, count
from operator import getitem, not_

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import BLOCK_ROWS, extend, pick
from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, StackTable
from perfboard_converters.readers.idle import idle_or_work
from perfboard_converters.symbols.dso import CALL_BYTES, Dso, RawLocations
from perfboard_converters.symbols.ranges import BEYOND, Ranges
from perfboard_converters.symbols.symbolizer import Frames, Symbolizer
from perfboard_converters.tables import gather

_NOT_LOOKED_UP = 0  # the number of no frames


def name_samples(
    profile: ProfileBuilder, raw: RawLocations, symbolizer: Symbolizer, lines_tool: str | None
) -> list[Dso]:
    """Give the profile its stacks, locations and binaries, whose Dsos it returns.

    It takes the table of `raw`.
    """
    names = _Names(raw, symbolizer)
    names.restore_unnamed_returns()
    if lines_tool:
        names.add_lines(lines_tool)
    names.drop_false_callers()
    stack_of_row = names.build_stacks(profile.stacks)
    del names  # its number for each row would add to the peak of memory
    dsos = _list_binaries(profile, raw, symbolizer)
    _mark_idle(raw, profile.stacks, stack_of_row)
    profile.locations = raw.table
    for samples in profile.samples.values():
        samples.stack = gather(stack_of_row, samples.location)
    return dsos


class _Names:
    """The frames at each row of the table."""

    def __init__(self, raw: RawLocations, symbolizer: Symbolizer) -> None:
        self._raw = raw
        self._table = raw.table
        self._symbolizer = symbolizer
        self._frames: list[Frames] = [()]
        self._numbers: dict[Frames, int] = {}  # the index of each in `_frames`
        self._known = [Ranges(_NOT_LOOKED_UP) for _ in raw.code]  # numbers, by offset
        self._of_row = array("i")
        self._look_up_rows()

    def _look_up_rows(self) -> None:
        """Most offsets are in a function that is already known, and those are found in C."""
        bounds = [known.bounds for known in self._known]
        values = [known.values for known in self._known]
        for first in range(0, len(self._table), BLOCK_ROWS):
            codes = self._table.binary[first : first + BLOCK_ROWS].tolist()
            offsets = self._table.offset[first : first + BLOCK_ROWS].tolist()
            positions = map(bisect_right, pick(bounds, codes), offsets)
            numbers = list(map(getitem, pick(values, codes), positions))
            for index in compress(count(), map(not_, numbers)):
                numbers[index] = self._look_up(codes[index], offsets[index])
            extend(self._of_row, numbers)

    def _look_up(self, code_index: int, offset: int) -> int:
        known, code = self._known[code_index], self._raw.code[code_index]
        number = known.at(offset)
        if number == _NOT_LOOKED_UP:
            if isinstance(code, Frame):
                start, end, frame = 0, BEYOND, code
            else:
                start, end, frame = self._symbolizer.symbols(code).look_up(offset)
            number = self._number((frame,))
            known.insert(start, end, number)
        return number

    def _number(self, frames: Frames) -> int:
        number = self._numbers.setdefault(frames, len(self._frames))
        if number == len(self._frames):
            self._frames.append(frames)
        return number

    def _function(self, row: int) -> Frame:
        return self._frames[self._of_row[row]][0]

    def _is_in_function(self, row: int) -> bool:
        function = self._function(row)
        return function.resolved or function.is_named_by_offset

    def restore_unnamed_returns(self) -> None:
        """An address with no name before it may be no true return, as with a signal's handler."""
        table = self._table
        for row in self._raw.return_rows:
            if not self._is_in_function(row):
                offset = table.offset[row] + CALL_BYTES
                self._of_row[row] = self._look_up(table.binary[row], offset)
                if self._is_in_function(row):
                    table.offset[row] = offset

    def add_lines(self, tool: str) -> None:
        """Each binary is asked about once, for all of its offsets."""
        table, code = self._table, self._raw.code
        wanted: dict[Dso, set[int]] = defaultdict(set)
        for row, (index, offset) in enumerate(zip(table.binary, table.offset, strict=True)):
            if isinstance(dso := code[index], Dso) and self._function(row).resolved:
                wanted[dso].add(offset)
        with_lines = self._symbolizer.read_lines(tool, wanted)
        if with_lines:
            table.lines = [()] * len(table)
        for row, (index, offset) in enumerate(zip(table.binary, table.offset, strict=True)):
            if isinstance(dso := code[index], Dso) and offset in with_lines.get(dso, ()):
                frames, table.lines[row] = with_lines[dso][offset]
                self._of_row[row] = self._number(frames)

    def drop_false_callers(self) -> None:
        callers = self._table.caller
        # The link register points into the caller, unless the leaf has since made a call.
        for row in self._raw.link_rows:
            if self._function(callers[row]) == self._function(row):
                callers[row] = callers[callers[row]]
        # perf does not check the file that it unwinds through; beyond it, all is guesswork.
        for row in self._raw.unwound_rows:
            code = self._raw.code[self._table.binary[row]]
            if isinstance(code, Dso) and self._symbolizer.symbols(code).files.replaced:
                callers[row] = NO_STACK

    def build_stacks(self, stacks: StackTable) -> array[int]:
        """The stack of each row."""
        used = {number: self._frames[number] for number in sorted(set(self._of_row))}
        if all(len(frames) == 1 for frames in used.values()):
            indexes = {number: stacks.add_frame(frames[0]) for number, frames in used.items()}
            return stacks.add_tree(self._table.caller, map(indexes.__getitem__, self._of_row))
        of_row = array("i")
        for caller, number in zip(self._table.caller, self._of_row, strict=True):
            parent = of_row[caller] if caller != NO_STACK else NO_STACK
            of_row.append(stacks.add_path(used[number], parent))
        return of_row


def _mark_idle(raw: RawLocations, stacks: StackTable, stack_of_row: array[int]) -> None:
    """Waiting is one frame, and so one location, which is in no binary."""
    table = raw.table
    sampled = dict.fromkeys(pick(stack_of_row, raw.idle_rows))
    shown = {stack: idle_or_work(stacks, stack) for stack in sampled}
    for row in raw.idle_rows:
        stack = shown[stack_of_row[row]]
        if stack != stack_of_row[row]:
            stack_of_row[row] = stack
            table.caller[row], table.binary[row], table.offset[row] = NO_STACK, UNKNOWN, 0


def _list_binaries(profile: ProfileBuilder, raw: RawLocations, symbolizer: Symbolizer) -> list[Dso]:
    """Most of what is mapped is never sampled, and is left out."""
    indexes, dsos = array("i", [UNKNOWN]) * len(raw.code), []
    for index, code in enumerate(raw.code):
        if isinstance(code, Dso) and code.key in symbolizer.used:
            indexes[index] = len(profile.binaries)
            profile.binaries.append(symbolizer.symbols(code).to_binary())
            dsos.append(code)
    raw.table.binary = gather(indexes, raw.table.binary)
    return dsos
